package cardpay

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/paygrid/paygrid/config"
	"github.com/paygrid/paygrid/gridtest"
	"github.com/paygrid/paygrid/internal/testutil/must"
	"github.com/paygrid/paygrid/plugin"
	"github.com/paygrid/paygrid/plugins/cardpay/internal/simulator"
)

// shops are the endpoints of all merchants, each under its name. They check every call.
type shops struct {
	*httptest.Server
	answer  atomic.Pointer[func(merchant string, r *http.Request) int] // 200 without one
	hanging atomic.Int64

	mu     sync.Mutex
	bodies map[string]string            // of each call, by ID
	taken  map[string][]notice[payment] // by payment, without repeats
}

func signingKey(merchant string) []byte { return []byte("the signing key of " + merchant) }

func secretOf(merchant string) string {
	return "whsec_" + base64.StdEncoding.EncodeToString(signingKey(merchant))
}

func newShops(t *testing.T) *shops {
	s := &shops{bodies: map[string]string{}, taken: map[string][]notice[payment]{}}
	s.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		merchant, id := r.URL.Path[1:], r.Header.Get("Webhook-Id")
		body, err := io.ReadAll(r.Body)
		if err != nil {
			return // its node was killed
		}
		mac := hmac.New(sha256.New, signingKey(merchant))
		fmt.Fprintf(mac, "%s.%s.%s", id, r.Header.Get("Webhook-Timestamp"), body)
		var event notice[payment]
		if json.Unmarshal(body, &event) != nil || event.ID != id || event.Payment.Merchant != merchant || strings.Contains(string(body), visa) ||
			r.Header.Get("Webhook-Signature") != "v1,"+base64.StdEncoding.EncodeToString(mac.Sum(nil)) {
			t.Errorf("%s got %s with %v", merchant, body, r.Header)
		}
		s.mu.Lock()
		if earlier, repeat := s.bodies[id]; repeat && earlier != string(body) {
			t.Errorf("%s came again as %s", earlier, body)
		}
		s.bodies[id] = string(body)
		s.mu.Unlock()
		if answer := s.answer.Load(); answer != nil {
			if status := (*answer)(merchant, r); status != http.StatusOK {
				w.WriteHeader(status)
				return
			}
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		if taken := s.taken[event.Payment.ID]; !slices.ContainsFunc(taken, func(e notice[payment]) bool { return e.ID == id }) {
			s.taken[event.Payment.ID] = append(taken, event)
		}
	}))
	t.Cleanup(s.Close)
	return s
}

func (s *shops) settings(merchants ...string) string {
	entries := make([]string, len(merchants))
	for i, m := range merchants {
		entries[i] = fmt.Sprintf(`{merchant: %s, webhook: "%s/%[1]s?token=hush", secret: %[3]q}`, m, s.URL, secretOf(m))
	}
	return "notify: [" + strings.Join(entries, ", ") + "]"
}

// fail makes the merchants with a prefix answer with a status, or hang for 0.
func (s *shops) fail(prefix string, status int) {
	s.answer.Store(new(func(merchant string, r *http.Request) int {
		if !strings.HasPrefix(merchant, prefix) {
			return http.StatusOK
		} else if status != 0 {
			return status
		}
		s.hanging.Add(1)
		defer s.hanging.Add(-1)
		<-r.Context().Done()
		return http.StatusInternalServerError
	}))
}

func (s *shops) events(o *order) []notice[payment] {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.taken[o.ID])
}

func (s *shops) hear(o *order, want string) []notice[payment] {
	o.t.Helper()
	gridtest.Eventually(o.t, o.ID+" to have "+want, func() bool { return len(s.events(o)) >= len(strings.Fields(want)) })
	var types []string
	events := s.events(o)
	for _, e := range events {
		types = append(types, e.Type)
	}
	equal(o.t, "events of "+o.ID, strings.Join(types, " "), want)
	return events
}

func (s *site) orderOf(t *testing.T, merchant string) *order {
	o := s.order(t, visa)
	o.Merchant = merchant
	return o
}

const (
	notifyGroups = "/v1/queues/" + notifyQueue + "/groups"
	paidEvents   = "payment.authorized payment.confirmed"
)

// awaitGroups waits for the list of merchants with a backlog to match a pattern.
func (s *site) awaitGroups(t *testing.T, pattern string) {
	t.Helper()
	gridtest.Eventually(t, "the groups "+pattern, func() bool {
		return regexp.MustCompile(pattern).MatchString(s.call("GET", s.url(0)+notifyGroups, nil).body)
	})
}

func oneNotifyingNode(options *gridtest.Options)  { options.Nodes = 1 }
func oneNotifyingShard(options *gridtest.Options) { options.Config += "\ncluster: {shards: 1}" }

func TestAMerchantHearsOfEachStepOfItsOwnPayments(t *testing.T) {
	t.Parallel()
	shops, s := newShops(t), new(site)
	s.start(t, "confirm_within: 1h, acquirers: [{name: a, protocol: simulated}], "+shops.settings("M1", "M2"), oneNotifyingNode, func(options *gridtest.Options) {
		options.Plugins = func() []plugin.Plugin {
			return []plugin.Plugin{New(WithCheck(func(_ context.Context, p CheckRequest) (CheckAnswer, error) {
				return CheckAnswer{Allow: p.System != "risky"}, nil
			}))}
		}
	})

	unlisted := s.orderOf(t, "M3").confirmed()
	paid := s.orderOf(t, "M2").confirmed()
	paid.refund("r1", 200)
	events := shops.hear(paid, paidEvents+" refund.refunded")
	equal(t, "first status", events[0].Payment.Status, authorized)
	equal(t, "refund", events[2].RefundID, "r1")
	equal(t, "payment", string(must.Get(json.Marshal(events[2].Payment))), strings.TrimSpace(paid.get().body))

	refused := s.order(t, simulator.DeclinedCard)
	refused.authorize()
	shops.hear(refused, "payment.declined")
	screened := s.order(t, visa)
	screened.System = "risky"
	screened.authorize()
	shops.hear(screened, "payment.declined")

	cancelled := s.order(t, visa).authorized()
	cancelled.cancel()
	shops.hear(cancelled, "payment.authorized payment.reversing payment.reversed")

	check := s.order(t, visa)
	check.Amount, check.Verify = 0, true
	check.authorize()
	shops.hear(check, "payment.verified")

	hold := s.order(t, visa)
	hold.Capture = manual
	hold.authorized().confirm()
	hold.do("POST", "/"+hold.ID+"/captures", `{"id":"c1","amount":100}`)
	equal(t, "capture", shops.hear(hold, "payment.authorized payment.held payment.confirmed capture.captured")[3].CaptureID, "c1")

	forgotten := s.order(t, visa).authorized()
	s.Advance(2 * time.Hour)
	shops.hear(forgotten, "payment.authorized payment.reversing payment.reversed")

	s.awaitGroups(t, `"groups":\[\]`)
	equal(t, "events of a merchant without an entry", len(shops.events(unlisted)), 0)
}

func TestEventsOutliveTheNodeThatWasSendingThem(t *testing.T) {
	t.Parallel()
	shops := newShops(t)
	s := start(t, shops.settings("M1")+", notify_delivery: {timeout: 1h}", oneNotifyingShard)
	shops.fail("M1", 0)
	var orders []*order
	for range 10 {
		orders = append(orders, s.order(t, visa).confirmed())
	}
	gridtest.Eventually(t, "a call", func() bool { return shops.hanging.Load() > 0 })
	shops.answer.Store(nil)
	s.Leader("cardpay.payments", orders[0].ID).Kill()
	gridtest.Eventually(t, "the refund", func() bool { return orders[0].refund("r1", 100).code == 202 })
	shops.hear(orders[0], paidEvents+" refund.refunded")
	for _, o := range orders[1:] {
		shops.hear(o, paidEvents)
	}
}

func TestHundredsOfHangingMerchantsAmongFiveThousandDelayNoOther(t *testing.T) {
	t.Parallel()
	const hanging = 300
	shops, s, merchants := newShops(t), new(site), make([]string, 5000)
	for i := range merchants {
		if merchants[i] = fmt.Sprint("M", i); i < hanging {
			merchants[i] = fmt.Sprint("H", i)
		}
	}
	s.start(t, "confirm_within: 1h, acquirers: [{name: a, protocol: simulated, timeout: 5m}], "+shops.settings(merchants...)+
		", notify_delivery: {timeout: 1h, total_concurrency: 16}", oneNotifyingNode)
	shops.fail("H", 0)
	for _, r := range together(10, func(i int) (r reply) {
		for _, merchant := range merchants[i*hanging/10:][:hanging/10] {
			if r = s.orderOf(t, merchant).authorize(); r.code != 201 {
				break
			}
		}
		return r
	}) {
		r.is(t, 201, authorized)
	}
	gridtest.Eventually(t, "the calls to hang", func() bool { return shops.hanging.Load() == hanging })
	for _, merchant := range merchants[len(merchants)-10:] {
		shops.hear(s.orderOf(t, merchant).confirmed(), paidEvents)
	}
	equal(t, "hanging calls", shops.hanging.Load(), hanging)
	for _, path := range []string{"/metrics", "/v1/config", "/v1/queues"} {
		shown := s.call("GET", s.url(0)+path, nil).is(t, 200, "").body
		equal(t, path+" has a merchant or a secret", strings.Contains(shown, "H299") || strings.Contains(shown, "M4999") || strings.Contains(shown, "whsec_"), false)
	}
}

func TestAFullBacklogRefusesOnlyThatMerchantsNewPayments(t *testing.T) {
	t.Parallel()
	shops := newShops(t)
	s := start(t, shops.settings("down", "M1")+", notify_delivery: {max_pending: 3}", oneNotifyingNode, oneNotifyingShard)
	shops.fail("down", http.StatusBadRequest)
	kept, cancelled, waiting := s.orderOf(t, "down").authorized(), s.orderOf(t, "down").authorized(), s.orderOf(t, "down").authorized()
	late := s.orderOf(t, "down")
	late.authorize().is(t, 507, "paygrid queue groups cardpay.notify")
	late.hasSent("010", 0)
	waiting.authorized() // a repeat
	kept.confirm().is(t, 200, confirmed)
	cancelled.cancel()
	cancelled.becomes(reversed)
	shops.hear(s.order(t, visa).confirmed(), paidEvents)

	s.awaitGroups(t, `\[{"group":"down","pending":6,[^}]*"merchant down: the webhook answered 400 Bad Request"}]`)
	gridtest.Eventually(t, "doctor's warning", func() bool {
		return strings.Contains(s.call("GET", s.url(0)+"/v1/cluster/doctor", nil).body, "paygrid queue groups cardpay.notify")
	})
	shops.answer.Store(nil)
	shops.hear(kept, paidEvents)
	shops.hear(cancelled, "payment.authorized payment.reversing payment.reversed")
	s.awaitGroups(t, `"groups":\[\]`)
	late.authorized()
}

func TestAMerchantIsAddedAndRemovedOneNodeAtATime(t *testing.T) {
	t.Parallel()
	var (
		shops   = newShops(t)
		listing sync.Map // the nodes that have the entry
		s       = new(site)
	)
	const base = "confirm_within: 1h, acquirers: [{name: a, protocol: simulated}], "
	with := must.Get(config.Parse("grid.yaml", []byte(section(base+shops.settings("M1")))))
	s.start(t, base, func(options *gridtest.Options) {
		options.Nodes, options.Configure = 2, func(c *config.Config) {
			if _, has := listing.Load(c.Node.Name); has {
				c.Plugins = with.Plugins
			}
		}
	})
	first, second := s.Node(0), s.Node(1)
	restart := func(node *gridtest.Node, has bool) {
		if listing.Delete(node.Name()); has {
			listing.Store(node.Name(), true)
		}
		node.Restart()
		s.awaitReady(t)
	}
	awaitTelling := func(want bool) {
		gridtest.Eventually(t, "the nodes to agree", func() bool {
			return s.plugins[len(s.plugins)-1].running.notifier.tells("M1") == want
		})
	}
	authorizeOnSecond := func() *order {
		o := s.order(t, visa)
		gridtest.Eventually(t, o.ID, func() bool { return s.call("POST", second.URL()+paymentsPath, o.request).code == 201 })
		return o
	}
	restart(first, true)
	restart(second, false)
	awaitTelling(true)
	early := authorizeOnSecond()
	restart(second, true)
	shops.hear(early, "payment.authorized")
	s.awaitGroups(t, `"groups":\[\]`)

	shops.fail("M1", http.StatusServiceUnavailable)
	early.confirm().is(t, 200, confirmed)
	restart(first, false)
	restart(second, false)
	awaitTelling(false)
	authorizeOnSecond()
	s.Advance(time.Minute)
	s.awaitGroups(t, `"pending":1,.*merchant M1 is not under notify on node n`)
	s.call("POST", s.url(0)+notifyGroups+"/drop?group=M1", nil).is(t, 200, `"count":1`)
	s.awaitGroups(t, `"groups":\[\]`)
}

func TestBadNotifySettingsAreRefusedWithoutQuotingASecret(t *testing.T) {
	const good = `{merchant: M1, webhook: "https://m1.example/?hush", secret: hush}`
	for settings, want := range map[string]string{
		"notify: [" + good + ", " + good + "]":                               `notify.1.merchant: "M1" is given twice`,
		`notify: [{merchant: "M1 ", webhook: "http://a", secret: hush}]`:     "notify.0.merchant: must be 1 to 64",
		`notify: [{merchant: M1, webhook: "m1.example/hush", secret: a}]`:    "notify.0.webhook: expected an http",
		`notify: [{merchant: M1, webhook: "", secret: hush}]`:                "notify.0.webhook: must not be empty",
		`notify: [{merchant: M1, webhook: "http://a"}]`:                      "secret is missing",
		`notify: [{merchant: M1, webhook: "http://a", secret: whsec_}]`:      "notify.0.secret: must not be empty",
		`notify: [{merchant: M1, webhook: "http://a", secret: whsec_hush!}]`: "notify.0.secret: expected base64",
		"notify_delivery: {timeout: 1s}":                                     "no effect without notify",
		"notify: [" + good + "], notify_delivery: {timeout: 2d}":             "at most 24h",
		"notify: [" + good + "], notify_delivery: {max_pending: -1}":         "no negative number",
	} {
		parsed := must.Get(config.Parse("grid.yaml", []byte(section("acquirers: [{name: a, protocol: simulated}], "+settings))))
		err := New().(*cardPlugin).Configure(parsed.Plugins["cardpay"])
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hush") {
			t.Errorf("%s: got %v; want %s", settings, err, want)
		}
	}
	example := regexp.MustCompile(`\$\{\w+}`).ReplaceAllString(examples(t, "merchant-events.md", "yaml")[0], secretOf("M1"))
	must.OK(t, New().(*cardPlugin).Configure(must.Get(config.Parse("grid.yaml", []byte(example))).Plugins["cardpay"]))
}
