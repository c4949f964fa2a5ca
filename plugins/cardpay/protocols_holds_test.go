package cardpay

import (
	"encoding/json"
	"fmt"
	"net/http/httptest"
	"slices"
	"testing"

	"github.com/paygrid/paygrid/plugins/cardpay/internal/iso"
	"github.com/paygrid/paygrid/plugins/cardpay/internal/simulator"
)

func TestHoldsAndCardChecksWorkOverEveryProtocol(t *testing.T) {
	t.Parallel()
	bank := simulator.New(simulator.Options{Keep: 100})
	web := httptest.NewServer(bank.Handler())
	t.Cleanup(web.Close)
	s := new(site)
	s.start(t, fmt.Sprintf(`confirm_within: 1h, acquirers: [
		{name: iso, prefixes: ["1", "4000001"], address: %q, timeout: 1m},
		{name: http, prefixes: ["2"], protocol: http, address: %q, timeout: 1m},
		{name: single_link, prefixes: ["3"], address: %[1]q, single_link: true, timeout: 1m},
		{name: simulated, prefixes: ["5"], protocol: simulated, timeout: 1m}]`, serveISO(t, bank, iso.Format{}), web.URL))

	for name, prefix := range map[string]string{"iso": "1", "http": "2", "single_link": "3"} {
		t.Run(name, func(t *testing.T) { s.agreesWithLedger(t, web.URL, s.holdVoidAndCheck(t, card(prefix))) })
	}
	t.Run("simulated", func(t *testing.T) { s.holdVoidAndCheck(t, card("5")) })
	t.Run("a partial approval is reversed", func(t *testing.T) {
		o := s.order(t, simulator.PartialCard)
		o.Capture = manual
		o.authorize().is(t, 504, reversing)
		s.agreesWithLedger(t, web.URL, []simulator.Entry{{Reference: o.becomes(reversed).Reference, Released: o.Amount / 2}})
	})
}

// holdVoidAndCheck makes three payments with a card, and returns what its acquirer's ledger must have of them.
func (s *site) holdVoidAndCheck(t *testing.T, card string) []simulator.Entry {
	shipped, voided, checked := s.order(t, card), s.order(t, card), s.order(t, card)
	shipped.Merchant, voided.Merchant, checked.Merchant = "M001", "M001", "M001"
	shipped.Capture, voided.Capture, checked.Verify, checked.Amount = manual, manual, true, 0

	shipped.authorized().confirm().is(t, 200, held)
	shipped.do("POST", "/"+shipped.ID+"/captures", `{"id":"first","amount":300,"final":false}`).is(t, 202, held)
	shipped.do("POST", "/"+shipped.ID+"/captures", `{"id":"last","amount":400}`).is(t, 202, confirmed)
	shipped.refund("returned", 500).is(t, 202, confirmed)
	voided.authorized().confirm().is(t, 200, held)
	voided.cancel().is(t, 202, reversing)
	check := checked.authorize().is(t, 201, verified)

	sale := shipped.until("finished", func(p payment) bool { return p.finished() && p.Status == confirmed })
	equal(t, "the ends", fmt.Sprint(sale.Captures[0].Status, sale.Captures[1].Status, sale.Refunds[0].Status), captured+captured+refunded)
	equal(t, "the mark", sale.Attention, "")
	equal(t, "what was released", sale.Reversal.Amount, sale.Amount-700)
	return []simulator.Entry{
		{Reference: sale.Reference, Captured: 700, Released: sale.Amount - 700, Refunded: 500},
		{Reference: voided.becomes(reversed).Reference, Released: voided.Amount},
		{Reference: check.Reference},
	}
}

func (s *site) agreesWithLedger(t *testing.T, url string, want []simulator.Entry) {
	t.Helper()
	var ledger []simulator.Entry
	equal(t, "error", json.Unmarshal([]byte(s.call("GET", url+"/ledger", nil).body), &ledger), nil)
	amounts := func(e simulator.Entry) [4]int64 { return [4]int64{e.Held, e.Captured, e.Released, e.Refunded} }
	for _, entry := range want {
		i := slices.IndexFunc(ledger, func(e simulator.Entry) bool { return e.Reference == entry.Reference })
		equal(t, "in the ledger", i >= 0, true)
		equal(t, "held, captured, released and refunded", amounts(ledger[i]), amounts(entry))
		equal(t, "refused", ledger[i].Refused, 0)
	}
}
