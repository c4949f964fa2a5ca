package cardpay

import (
	"encoding/pem"
	"fmt"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/paygrid/paygrid/gridtest"
	"github.com/paygrid/paygrid/internal/testutil/must"
	"github.com/paygrid/paygrid/plugins/cardpay/internal/testhost"
)

func awaitLinks(t *testing.T, host *testhost.Host, count int) {
	t.Helper()
	gridtest.Eventually(t, fmt.Sprint(count, " links"), func() bool { return host.Links() == count })
}

func (o *order) through(node *gridtest.Node, path string, body any) reply {
	return o.site.call("POST", node.URL()+paymentsPath+path, body)
}

func TestAcquirersAreChangedDrainedAndDropped(t *testing.T) {
	t.Parallel()
	s, spare := &site{main: newBank(t)}, newBank(t)
	with := func(acquirers ...string) string {
		return fmt.Sprintf(`confirm_within: 1h, reversal_horizon: 10m, retention: 400d, acquirers: [{name: spare, address: %q, timeout: 5m, echo_every: 1h, prefixes: ["6"]}, %s]`,
			spare.Address, strings.Join(acquirers, ", "))
	}
	named := func(name, more string) string {
		return fmt.Sprintf("{name: %s, address: %q, timeout: 5m, echo_every: 1h, %s}", name, s.main.Address, more)
	}
	s.start(t, with(named("main", "")), func(options *gridtest.Options) { options.Nodes = 2 })
	awaitLinks(t, spare.Host, 2)

	t.Run("a changed one ends its messages, and hears late answers, on the old link", func(t *testing.T) {
		old, inFlight, undecided := s.main, s.order(t, visa), s.order(t, visa).on("010", testhost.Answering("09"))
		undecided.authorize().is(t, 504, reversing)
		undecided.becomes(reversed)
		answer, held := inFlight.hold(s.Node(0))
		s.main = newBank(t)
		s.reload(t, with(named("main", "")))
		s.order(t, visa).confirmed().hasSent("010", 1)
		held.Answer("00")
		answer().is(t, 201, authorized)
		inFlight.confirm().is(t, 200, confirmed)

		s.Advance(time.Minute)
		awaitLinks(t, old.Host, 1) // that of the undecided one
		undecided.sent("010")[0].Answer("00")
		undecided.bank = s.main
		undecided.await("042", 1)
		undecided.becomes(reversed)
		s.Advance(10 * time.Minute)
		awaitLinks(t, old.Host, 0)
	})

	s.main = newBank(t)
	s.reload(t, with(named("main", "")))
	var paid *order

	t.Run("a drained one gets all that it is owed, and cannot be dropped before", func(t *testing.T) {
		open, refused, hold, captured := s.order(t, visa).authorized(), s.order(t, visa).authorized(), s.manual(t).held(), s.manual(t).held()
		paid = s.order(t, visa).confirmed()
		signOns := len(s.main.Received("080"))
		s.reload(t, with(named("main", "drain: true")))
		s.order(t, visa).authorize().is(t, 503, "acquirer main is draining")
		open.authorize().is(t, 201, authorized)

		refused.on("042", testhost.Answering("05")).cancel()
		refused.until("a dead letter", func(p payment) bool { return p.Attention == reversalDeclined })
		s.main.On("022", testhost.Silent)
		captured.capture("c1", 10_000, true).is(t, 202, confirmed)
		paid.refund("r1", 1).is(t, 202, confirmed)
		transfers := s.main.Await("022", 2)
		s.run(t, "acquirers", true, "main draining 1 1 1 1 1", "spare active 0 0 0 0 0")
		const counts = "(open payments: 1, holds: 1, reversals: 1, captures: 1, refunds: 1)"
		s.refusesReload(t, with(named("renamed", "")), "acquirer main cannot be dropped or renamed", counts, "drain: true")

		for _, message := range transfers {
			message.Answer("00")
		}
		hold.cancel()
		s.run(t, "settle "+refused.ID, true)
		s.Advance(confirmWithin)
		open.await("042", 1)
		s.awaitOwed(t, "main", owed{})
		equal(t, "sign-ons", len(s.main.Received("080")), signOns)
	})

	t.Run("a payment that slips past the check is reversed all the same", func(t *testing.T) {
		s.reload(t, with(named("main", "")))
		var applies []func() error
		for _, p := range s.plugins {
			wanted := p.running.setup().settings
			wanted.Acquirers = wanted.Acquirers[:1]
			must.OK(t, p.running.refuseOwed(t.Context(), wanted.Acquirers))
			change := must.Get(p.running.reload(t.Context(), wanted))
			applies = append(applies, func() error { return change.Apply(t.Context()) })
		}
		between, elsewhere := s.order(t, visa).authorized(), s.order(t, visa)
		must.OK(t, applies[0]())
		elsewhere.through(s.Node(0), "", elsewhere.request).is(t, 400, "no acquirer takes this card")
		elsewhere.through(s.Node(1), "", elsewhere.request).is(t, 201, authorized)
		must.OK(t, applies[1]())
		s.Advance(time.Minute)
		awaitLinks(t, s.main.Host, 0)
		s.run(t, "acquirers", true, "main removed 2 0 0 0 0")

		s.Advance(confirmWithin)
		between.becomes(reversed)
		elsewhere.becomes(reversed)
		elsewhere.hasSent("042", 1)
		s.Advance(time.Minute)
		awaitLinks(t, s.main.Host, 0)
	})

	t.Run("a refund is refused once no node has its acquirer", func(t *testing.T) {
		paid.t = t
		paid.refund("r2", 1).is(t, 409, "acquirer_removed")
		paid.refund("r1", 1).is(t, 202, confirmed)
		s.main.On("022", testhost.Answering("00"))
		s.reload(t, with(named("main", "drain: true")), s.Node(1))
		paid.through(s.Node(0), "/"+paid.ID+"/refunds", transferRequest{ID: "r2", Amount: 1}).is(t, 202, confirmed)
		paid.until("refunded", func(p payment) bool { return p.finished() })
	})

	t.Run("a leader that lacks an event's acquirer, key or merchant loses nothing", func(t *testing.T) {
		shops, early, o := newShops(t), s.order(t, visa), s.order(t, visa)
		o.ID = early.ID + "."
		for s.Leader(mapPrefix+"payments", o.ID) != s.Leader(mapPrefix+"payments", early.ID) {
			o.ID += "."
		}
		leader, other := s.Node(0), s.Node(1)
		if s.Leader(mapPrefix+"payments", o.ID) == other {
			leader, other = other, leader
		}
		settings := with(named("new", "")) + ", card_key: " + newKey + ", " + shops.settings("M1")
		s.reload(t, settings, other)
		cancel := func(o *order) {
			o.through(other, "", o.request).is(t, 201, authorized)
			o.through(leader, "/"+o.ID+"/cancel", nil).is(t, 202, reversing)
		}
		cancel(early)
		early.becomes(reversed) // by the other node
		s.reload(t, with(named("new", "")), leader)
		cancel(o)
		s.awaitGroups(t, "merchant M1 is not under notify")
		s.Advance(time.Hour)
		o.until("marked", func(p payment) bool { return p.Attention == reversalStuck })
		o.hasSent("042", 0)
		s.reload(t, settings, leader)
		s.Advance(time.Hour)
		o.becomes(reversed)
		shops.hear(o, "payment.authorized payment.reversing payment.reversed")
	})

	equal(t, "sign-ons of the acquirer that never changed", len(spare.Received("080")), 2)
	for _, debt := range debts {
		equal(t, "a count has an index", must.Get(s.service().payments.Explain(t.Context(), debt.filter)).Index != "", true)
	}
}

func TestARewrittenCertificateFileRenewsTheLink(t *testing.T) {
	t.Parallel()
	web := httptest.NewTLSServer(nil)
	t.Cleanup(web.Close)
	host, s := testhost.Start(t, web.TLS.Clone()), new(site)
	path, authority := filepath.Join(t.TempDir(), "ca.pem"), pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: web.Certificate().Raw})
	must.OK(t, os.WriteFile(path, authority, 0o600))
	settings := fmt.Sprintf("acquirers: [{name: a, address: %q, timeout: 1m, echo_every: 1h, tls: {ca: %q}}]", host.Address, path)
	s.start(t, settings, oneNode)
	s.order(t, visa).confirmed()
	s.reload(t, settings)
	s.order(t, visa).confirmed()
	equal(t, "sign-ons", len(host.Received("080")), 1)

	host.On("010", testhost.Answering("09"))
	undecided := s.order(t, visa)
	trace := undecided.authorize().is(t, 504, reversing).Trace
	undecided.becomes(reversed)
	host.On("010", testhost.Answering("00"))

	must.OK(t, os.WriteFile(path, []byte("half written"), 0o600))
	s.refusesReload(t, settings, "holds no PEM certificate")
	must.OK(t, os.WriteFile(path, append(authority, authority...), 0o600))
	s.reload(t, settings)
	s.order(t, visa).confirmed()
	equal(t, "sign-ons", len(host.Received("080")), 2)

	// The late approval comes on the new link, and is reversed again.
	host.Received("080")[1].Send(testhost.Message{Type: "0110", Fields: map[int]string{11: fmt.Sprintf("%06d", trace), 39: "00"}})
	host.Await("042", 2)
}
