package cardpay

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/paygrid/paygrid/gridtest"
)

// warnings counts the lines of a log in which the plugin says more than INFO.
type warnings struct{ atomic.Int64 }

func (w *warnings) Write(line []byte) (int, error) {
	if text := string(line); strings.Contains(text, "plugin=cardpay") && !strings.Contains(text, "level=INFO") {
		w.Add(1)
	}
	return len(line), nil
}

// oldDatabase is an old system's database that counts its callers, and hangs up on them.
func oldDatabase(t *testing.T) (settings string, calls *atomic.Int64) {
	calls = new(atomic.Int64)
	server := httptest.NewUnstartedServer(nil)
	server.Config.ConnState = func(conn net.Conn, state http.ConnState) {
		if state == http.StateNew {
			calls.Add(1)
			_ = conn.Close()
		}
	}
	server.Start()
	t.Cleanup(server.Close)
	return fmt.Sprintf(`migration: {database: "postgres://old@%s/old", statements: {insert: &own "@id @reference", approve: *own, discard: *own,
		claim: *own, reversed: *own, confirm: "@id", state: "@id", list: all}}`, server.Listener.Addr()), calls
}

func TestAStandbyServesReadsAndSendsNothingUntilItIsPromoted(t *testing.T) {
	t.Parallel()
	s, shops := &site{main: newBank(t), hasty: newBank(t)}, newShops(t)
	check, checks := checking(t)
	var warned warnings
	table, asked := oldDatabase(t)
	with := func(timeout string) string {
		return fmt.Sprintf(`confirm_within: 1h, card_key: %s, %s, %s, %s, acquirers: [{name: main, address: %q, timeout: %s},
			{name: single, address: %q, timeout: 5m, prefixes: ["55"], single_link: true}]`, oldKey, check, table, shops.settings("M1"), s.main.Address, timeout, s.hasty.Address)
	}
	s.start(t, with("5m"), func(options *gridtest.Options) { options.Nodes, options.Log = 2, &warned })
	s.call("PUT", s.url(0)+migrationPath, phaseBody{phaseGridOnly}).is(t, 200, phaseGridOnly)
	open, paid := s.order(t, visa).authorized(), s.order(t, mastercard).confirmed()
	shops.hear(open, "payment.authorized")
	shops.hear(paid, "payment.authorized payment.confirmed")

	s.SetStandby(true)
	awaitLinks(t, s.main.Host, 0)
	awaitLinks(t, s.hasty.Host, 0)
	sent := func() int {
		return len(s.main.Received("0")) + len(s.hasty.Received("0")) + int(checks.Load()+asked.Load())
	}
	before, warnedBefore := sent(), warned.Load()
	isQuiet := func() {
		t.Helper()
		s.awaitReady(t)
		open.get().is(t, 200, authorized)
		s.service().lookAtRow(t.Context(), open.stored().Value)
		s.run(t, "list", true, open.ID, paid.ID)
		s.run(t, "export", true, paid.ID)
		s.run(t, "acquirers", true, "main active 1")
		for _, refused := range []reply{
			s.order(t, visa).through(s.Node(0), "", s.order(t, visa).request), open.through(s.Node(1), "/"+open.ID+"/confirm", nil),
			open.through(s.Node(0), "/"+open.ID+"/cancel", nil), paid.through(s.Node(1), "/"+paid.ID+"/refunds", transferRequest{ID: "r", Amount: 1}),
			s.call("POST", s.url(0)+resealPath, nil), s.call("GET", s.url(0)+migrationPath+"/differences", nil),
		} {
			equal(t, "a refusal names the standby: "+refused.body, refused.code >= 400 && strings.Contains(refused.body, `"standby"`), true)
		}
		equal(t, "messages, checks and links", sent()+s.main.Links()+s.hasty.Links(), before)
	}
	isQuiet()
	s.Restart(s.Nodes()...)
	s.reload(t, with("4m"))
	s.Advance(time.Minute)
	isQuiet()
	equal(t, "warnings", warned.Load(), warnedBefore)

	s.SetStandby(false)
	fresh := s.order(t, visa)
	fresh.through(s.Node(0), "", fresh.request).is(t, 201, authorized)
	fresh.confirm().is(t, 200, confirmed)
	s.order(t, mastercard).confirmed()
	paid.refund("r", 1).is(t, 409, refundHeld)
	s.resume(t)
	s.Advance(confirmWithin)
	open.await("042", 1)
	shops.hear(open, "payment.authorized payment.reversing payment.reversed")
	fresh.hasSent("042", 0)
}
