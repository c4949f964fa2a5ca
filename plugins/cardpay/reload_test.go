package cardpay

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/paygrid/paygrid/gridtest"
	"github.com/paygrid/paygrid/internal/testutil/must"
	"github.com/paygrid/paygrid/plugins/cardpay/internal/iso"
	"github.com/paygrid/paygrid/plugins/cardpay/internal/simulator"
)

// reload gives some nodes, or all, a section that each must take whole.
func (s *site) reload(t *testing.T, settings string, nodes ...*gridtest.Node) {
	t.Helper()
	if s.SetConfig(section(settings)); nodes == nil {
		nodes = s.Nodes()
	}
	for _, node := range nodes {
		keys, err := node.Reload()
		must.OK(t, err)
		equal(t, "keys that need a restart", strings.Join(keys, " "), "")
	}
}

func (s *site) refusesReload(t *testing.T, settings string, texts ...string) {
	t.Helper()
	before := s.plugins[0].running.setup()
	_, err := s.Reload(section(settings))
	for _, text := range texts {
		if err == nil || !strings.Contains(err.Error(), text) {
			t.Fatalf("got %v; want %q", err, text)
		}
	}
	equal(t, "the setup after a refusal", s.plugins[0].running.setup(), before)
}

func (s *site) awaitOwed(t *testing.T, name string, want owed) {
	t.Helper()
	gridtest.Eventually(t, fmt.Sprintf("%s to be owed %+v", name, want), func() bool {
		return must.Get(s.service().countOwed(t.Context()))[name] == want
	})
}

// checking is a check's webhook that allows every payment, and counts them.
func checking(t *testing.T) (settings string, calls *atomic.Int64) {
	calls = new(atomic.Int64)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		calls.Add(1)
		fmt.Fprint(w, `{"allow": true}`)
	}))
	t.Cleanup(server.Close)
	return fmt.Sprintf("check: {webhook: %q, timeout: 1m}", server.URL), calls
}

// flow keeps payments going, confirms every other and cancels the rest. It repeats no request.
func (s *site) flow(t *testing.T) (awaitSome func(), stop func() []*order) {
	var (
		callers sync.WaitGroup
		done    atomic.Int64
		stopped atomic.Bool
		orders  [2][]*order
	)
	for i, card := range []string{visa, mastercard} {
		callers.Go(func() {
			for ; !stopped.Load(); done.Add(1) {
				o := s.order(t, card)
				end := []string{"/confirm", "/cancel"}[o.Amount/1000%2]
				orders[i] = append(orders[i], o)
				if first, second := s.call("POST", o.url(""), o.request), s.call("POST", o.url("/"+o.ID+end), nil); first.code != 201 || second.code/100 != 2 {
					t.Errorf("%s got %d %s, then %d %s", o.ID, first.code, first.body, second.code, second.body)
				}
			}
		})
	}
	stop = func() []*order {
		stopped.Store(true)
		callers.Wait()
		return append(orders[0], orders[1]...)
	}
	t.Cleanup(func() { stop() })
	return func() {
		want := done.Load() + 8
		gridtest.Eventually(t, "more payments", func() bool { return done.Load() >= want })
	}, stop
}

func TestReloadsFailNoRequestAndKeepTheBooks(t *testing.T) {
	t.Parallel()
	ledger, shops, s := simulator.New(simulator.Options{Keep: 1 << 20, Delay: 5 * time.Millisecond}), newShops(t), new(site)
	web := httptest.NewServer(ledger.Handler())
	t.Cleanup(web.Close)
	first, second := serveISO(t, ledger, iso.Format{}), serveISO(t, ledger, iso.Format{})
	check, checks := checking(t)
	acquirers := func(address, more string) string {
		return fmt.Sprintf(`acquirers: [{name: one, address: %q, prefixes: ["55"], single_link: true, timeout: 1m}, %s]`, address, more)
	}
	var (
		main      = fmt.Sprintf("{name: main, address: %q, timeout: 1m}", first)
		moved     = fmt.Sprintf("{name: main, address: %q, timeout: 2m, terminal: OTHER001", second)
		successor = fmt.Sprintf("{name: web, protocol: http, address: %q, timeout: 1m}", web.URL)
		keys      = "card_key: " + oldKey
		rest      = "confirm_within: 1h"
	)
	s.start(t, strings.Join([]string{keys, rest, acquirers(first, main)}, ", "))
	awaitSome, stop := s.flow(t)
	step := func(acquirers string) {
		t.Helper()
		for _, node := range s.Nodes() { // payments meet each mix of old and new
			s.reload(t, strings.Join([]string{keys, rest, acquirers}, ", "), node)
			awaitSome()
		}
	}
	keys += ", other_card_keys: " + newKey
	rest = "confirm_within: 2h, card_retention: 1h, limits: {merchant: {max: 50}}, velocity: [{by: card, within: 1h, max_count: 100000}], " +
		"clearing: {batch: 10}, " + check + ", " + shops.settings("M1")
	step(acquirers(second, moved+"}"))
	keys = "card_key: " + newKey + ", other_card_keys: " + oldKey
	step(acquirers(first, moved+", drain: true}, "+successor))
	s.awaitOwed(t, "main", owed{})
	step(acquirers(first, successor))
	orders := stop()

	s.awaitOwed(t, "one", owed{})
	s.awaitOwed(t, "web", owed{})
	booked := map[int64]string{}
	for _, entry := range ledger.Ledger() {
		booked[entry.Amount] += fmt.Sprint(entry.Status, entry.Requests, entry.Refused)
	}
	equal(t, "entries in the ledger", len(booked), len(orders))
	for _, o := range orders {
		equal(t, o.ID+" in the ledger", booked[o.Amount], []string{"approved1 0", "reversed1 0"}[o.Amount/1000%2])
	}

	last, checked := s.order(t, visa), checks.Load()
	equal(t, "the acquirer", last.confirmed().get().Acquirer, "web")
	equal(t, "checks", checks.Load(), checked+1)
	equal(t, "the card key", last.stored().Value.KeyID, keyIDs(&settings{CardKey: newKey})[0])
	shops.hear(last, "payment.authorized payment.confirmed")
	s.call("GET", s.url(0)+"/v1/queues/"+clearingQueue, nil).is(t, 200, `"pending"`)

	settings := "card_key: " + newKey + ", " + acquirers(first, successor)
	s.refusesReload(t, settings, "need card key "+orders[0].stored().Value.KeyID, "paygrid payment reseal")
	s.Advance(2 * time.Minute)
	s.run(t, "reseal", true)
	s.reload(t, settings+", velocity: [{by: card, within: 1h, max_count: 1}]")
	s.order(t, visa).authorize().is(t, 429, "velocity") // the card has kept its fingerprint, and so its counts
	s.reload(t, settings+", limits: {merchant: {max: 0}}")
	s.order(t, visa).authorize().is(t, 429, "merchant")
	s.reload(t, settings)
	s.order(t, visa).confirmed()
	equal(t, "checks once there is none", checks.Load(), checked+1)
	gridtest.Eventually(t, "no node to tell M1", func() bool { return !s.service().notifier.tells("M1") })
}

func TestAReloadNamesWhatNeedsARestart(t *testing.T) {
	t.Parallel()
	s := new(site)
	s.start(t, "acquirers: [{name: a, protocol: simulated, timeout: 1m}]", oneNode, func(options *gridtest.Options) { options.Format = 1 })
	keys, err := s.Reload(section(`confirm_within: 1h, acquirers: [{name: a, address: "127.0.0.1:1", single_link: true, prefixes: ["4"]}]`))
	must.OK(t, err)
	equal(t, "keys", strings.Join(keys, " "), "plugins.cardpay.acquirers.0.protocol plugins.cardpay.acquirers.0.single_link")
	open := s.order(t, visa).authorized()
	s.order(t, mastercard).authorize().is(t, 400, "no acquirer takes this card")
	s.refusesReload(t, "acquirers: [{name: a, protocol: simulated}], velocity: [{by: card, within: 1h, max_count: 1}]", "velocity needs cluster format 2")
	s.refusesReload(t, "acquirers: [{name: a, protocol: simulated, timeout: soon}]", "timeout")

	_, err = s.Reload("")
	equal(t, "the whole section is refused", strings.Contains(fmt.Sprint(err), "open payments: 1"), true)
	open.confirm().is(t, 200, confirmed)
	equal(t, "keys without the section", strings.Join(must.Get(s.Reload("")), " "), "plugins.cardpay")
}
