package cardpay

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/paygrid/paygrid/gridtest"
	"github.com/paygrid/paygrid/internal/testutil/leaks"
	"github.com/paygrid/paygrid/plugin"
	"github.com/paygrid/paygrid/plugins/cardpay/internal/testhost"
)

func TestMain(m *testing.M) { leaks.Check(m) }

const (
	visa       = "4111111111111111" // goes to the acquirer "main", which never times out in a test
	mastercard = "5555555555554444" // goes to "hasty", which does after a second

	// Long enough that only Advance makes them pass.
	mainTimeout, confirmWithin, horizon, retention = 5 * time.Minute, time.Hour, 3 * time.Hour, 1000 * time.Hour
)

// A site is a cluster with the hosts behind it.
type site struct {
	*gridtest.Cluster
	main, hasty *bank
	client      *http.Client
	amounts     atomic.Int64

	mu      sync.Mutex
	plugins []*cardPlugin
}

// A bank is a host whose rules are set for each payment, which it knows by its amount.
type bank struct {
	*testhost.Host
	rules sync.Map
}

func newBank(t *testing.T) *bank {
	b := &bank{Host: testhost.Start(t, nil)}
	for _, kind := range []string{"010", "042", "022"} {
		b.On(kind, func(r testhost.Request) {
			if rule, ok := b.rules.Load(kind + r.Fields[4]); ok {
				rule.(func(testhost.Request))(r)
			} else {
				r.Answer("00")
			}
		})
	}
	return b
}

// start starts three nodes. Its settings are further keys of the plugin, as in "limits: {…}".
func start(t *testing.T, settings string, options ...func(*gridtest.Options)) *site {
	s := &site{main: newBank(t), hasty: newBank(t)}
	s.start(t, fmt.Sprintf(`confirm_within: %s, reversal_horizon: %s, retention: %s, acquirers: [
		{name: main, address: %q, timeout: %s},
		{name: hasty, address: %q, timeout: 1s, prefixes: ["55"]}], %s`,
		confirmWithin, horizon, retention, s.main.Address, mainTimeout, s.hasty.Address, settings), options...)
	return s
}

func section(settings string) string {
	return "plugins: {cardpay: {" + strings.ReplaceAll(settings, "\t", " ") + "}}"
}

func (s *site) start(t *testing.T, settings string, adjustments ...func(*gridtest.Options)) {
	s.client = &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 64}}
	t.Cleanup(s.client.CloseIdleConnections)
	options := gridtest.Options{Config: section(settings), Plugins: func() []plugin.Plugin {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.plugins = append(s.plugins, New().(*cardPlugin))
		return []plugin.Plugin{s.plugins[len(s.plugins)-1]}
	}}
	for _, adjust := range adjustments {
		adjust(&options)
	}
	s.Cluster = gridtest.Start(t, options)
	s.awaitReady(t)
}

func (s *site) awaitReady(t *testing.T) {
	for _, node := range s.Nodes() {
		gridtest.Eventually(t, "readiness", func() bool { return !node.Running() || s.call("GET", node.URL()+"/readyz", nil).code == 200 })
	}
}

// url returns the root of a running node, and another one's for another number.
func (s *site) url(turn int) string {
	running := slices.DeleteFunc(s.Nodes(), func(n *gridtest.Node) bool { return !n.Running() })
	return running[turn%len(running)].URL()
}

// A reply is an HTTP answer. Its code is 0 if none came.
type reply struct {
	code int
	body string
	payment
}

// call sends body as JSON, unless it is text. Headers come in pairs.
func (s *site) call(method, url string, body any, headers ...string) reply {
	encoded, _ := json.Marshal(body)
	if text, ok := body.(string); ok || body == nil {
		encoded = []byte(text)
	}
	request, _ := http.NewRequest(method, url, bytes.NewReader(encoded))
	for pair := range slices.Chunk(headers, 2) {
		request.Header.Set(pair[0], pair[1])
	}
	response, err := s.client.Do(request)
	if err != nil {
		return reply{body: err.Error()}
	}
	defer response.Body.Close()
	text, _ := io.ReadAll(response.Body)
	r := reply{code: response.StatusCode, body: string(text)}
	_ = json.Unmarshal(text, &r.payment) // a problem is no payment
	return r
}

// is checks the code, and that the payment has a status or else that the body holds the text.
func (r reply) is(t *testing.T, code int, want string) reply {
	t.Helper()
	if r.code != code || r.Status != want && (r.Status != "" || !strings.Contains(r.body, want)) {
		t.Fatalf("got %d %s; want %d %s", r.code, r.body, code, want)
	}
	return r
}

// An order is one payment of a test. Each of its calls goes through another node than the last.
type order struct {
	request
	t     *testing.T
	site  *site
	bank  *bank
	turns atomic.Int64
}

func (s *site) order(t *testing.T, card string) *order {
	o := &order{t: t, site: s, bank: s.main}
	if card == mastercard {
		o.bank = s.hasty
	}
	number := s.amounts.Add(1)
	o.turns.Store(number)
	o.ID, o.System, o.Merchant, o.Amount, o.Currency = fmt.Sprint("order-", number), "shop", "M1", 1000*number, "JPY"
	o.Card.Number, o.Card.Expiry, o.Card.CVV = card, "2812", "737"
	return o
}

func (o *order) url(path string) string { return o.site.url(int(o.turns.Add(1))) + paymentsPath + path }

// do repeats a call that was not applied, as while a shard has no leader.
func (o *order) do(method, path string, body any) (r reply) {
	for range 20 {
		if r = o.site.call(method, o.url(path), body); r.code != http.StatusServiceUnavailable {
			break
		}
	}
	return r
}

func (o *order) authorize() reply { return o.do("POST", "", o.request) }
func (o *order) confirm() reply   { return o.do("POST", "/"+o.ID+"/confirm", nil) }
func (o *order) cancel() reply    { return o.do("POST", "/"+o.ID+"/cancel", nil) }
func (o *order) get() reply       { return o.do("GET", "/"+o.ID, nil) }

func (o *order) refund(id string, amount int64) reply {
	return o.do("POST", "/"+o.ID+"/refunds", transferRequest{ID: id, Amount: amount})
}

func (o *order) authorized() *order {
	o.t.Helper()
	o.authorize().is(o.t, 201, authorized)
	return o
}

func (o *order) confirmed() *order {
	o.t.Helper()
	o.authorized().confirm().is(o.t, 200, confirmed)
	return o
}

// hold starts the authorization through a node, and returns once the host has it and keeps it waiting.
func (o *order) hold(node *gridtest.Node) (answer func() reply, held testhost.Request) {
	o.t.Helper()
	o.on("010", testhost.Silent)
	replies, url := make(chan reply, 1), node.URL()+paymentsPath
	go func() { replies <- o.site.call("POST", url, o.request) }()
	return func() reply { return <-replies }, o.await("010", 1)[0]
}

func (o *order) on(kind string, rule func(testhost.Request)) *order {
	o.bank.rules.Store(fmt.Sprintf("%s%012d", kind, o.Amount), rule)
	return o
}

// sent returns the order's messages of one kind that have reached the host.
func (o *order) sent(kind string) []testhost.Request {
	return slices.DeleteFunc(o.bank.Received(kind), func(r testhost.Request) bool {
		amount, _ := strconv.ParseInt(r.Fields[4], 10, 64)
		return amount <= o.Amount-1000 || amount > o.Amount // a refund has a part of it
	})
}

func (o *order) await(kind string, count int) []testhost.Request {
	o.t.Helper()
	gridtest.Eventually(o.t, fmt.Sprintf("%d of %s for %s", count, kind, o.ID), func() bool { return len(o.sent(kind)) >= count })
	return o.sent(kind)
}

func (o *order) hasSent(kind string, count int) {
	o.t.Helper()
	if got := len(o.sent(kind)); got != count {
		o.t.Fatalf("the host got %d of %s for %s; want %d", got, kind, o.ID, count)
	}
}

func (o *order) until(what string, condition func(payment) bool) (last payment) {
	o.t.Helper()
	gridtest.Eventually(o.t, o.ID+" to be "+what, func() bool {
		last = o.get().payment
		return condition(last)
	})
	return last
}

func (o *order) becomes(status string) payment {
	o.t.Helper()
	return o.until(status, func(p payment) bool { return p.Status == status })
}

// drain returns once no event waits for a listener, so that whatever was due has been sent.
func (s *site) drain(t *testing.T) {
	t.Helper()
	gridtest.Eventually(t, "the listeners to drain", func() bool {
		var answer struct {
			Listeners []struct{ Pending int }
		}
		r := s.call("GET", s.url(0)+"/v1/listeners", nil)
		return r.code == 200 && json.Unmarshal([]byte(r.body), &answer) == nil && len(answer.Listeners) > 0 &&
			!slices.ContainsFunc(answer.Listeners, func(l struct{ Pending int }) bool { return l.Pending > 0 })
	})
}

// together runs count calls at once, and returns their replies by number.
func together(count int, call func(i int) reply) []reply {
	replies := make([]reply, count)
	var calls sync.WaitGroup
	for i := range count {
		calls.Go(func() { replies[i] = call(i) })
	}
	calls.Wait()
	return replies
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %v; want %v", what, got, want)
	}
}

func stages(p payment) string {
	var names []string
	for _, stage := range p.History {
		names = append(names, stage.Status)
	}
	return strings.Join(names, " ")
}

// decode gets a path of any node.
func (s *site) decode(t *testing.T, path string, answer any) {
	t.Helper()
	equal(t, "error", json.Unmarshal([]byte(s.call("GET", s.url(0)+path, nil).is(t, 200, "").body), answer), nil)
}
