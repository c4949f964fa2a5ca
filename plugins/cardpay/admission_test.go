package cardpay

import (
	"sync/atomic"
	"testing"

	"github.com/paygrid/paygrid/gridtest"
	"github.com/paygrid/paygrid/plugins/cardpay/internal/testhost"
)

func TestLimitsAreExactAcrossNodes(t *testing.T) {
	t.Parallel()
	s := start(t, "limits: {system: {max: 100, overrides: {kiosk: 2}}, merchant: {max: 5, overrides: {BIG: 50, BIGGER: 50}}, acquirer: {max: 12}}")

	for _, c := range []struct {
		limit, system, merchant string
		max                     int
	}{{"merchant", "shop", "M1", 5}, {"system", "kiosk", "BIG", 2}, {"acquirer", "shop", "BIGGER", 12}} {
		t.Run(c.limit, func(t *testing.T) {
			earlier := s.order(t, visa)
			earlier.System, earlier.Merchant = c.system, c.merchant
			earlier.authorized() // waits for its confirm, and holds no place

			orders := make([]*order, 30)
			for i := range orders {
				orders[i] = s.order(t, visa).on("010", testhost.Silent)
				orders[i].System, orders[i].Merchant = c.system, c.merchant
			}
			var answered atomic.Int64
			before, done := len(s.main.Received("010")), make(chan []reply)
			go func() {
				done <- together(len(orders), func(i int) reply {
					defer answered.Add(1)
					return orders[i].authorize()
				})
			}()
			gridtest.Eventually(t, "each to be sent or refused", func() bool {
				return int(answered.Load())+len(s.main.Received("010"))-before == len(orders)
			})
			held := s.main.Received("010")[before:]
			earlier.authorize().is(t, 201, authorized) // a repeat needs no place
			for _, request := range held {
				request.Answer("00")
			}
			replies := <-done
			equal(t, "in flight", len(held), c.max)

			for i, r := range replies {
				if r.code != 201 {
					r.is(t, 429, `"name":"`+c.limit+`"`)
					orders[i].hasSent("0", 0)
					orders[i].on("010", testhost.Answering("00")).authorized() // the refusal was not stored
				}
			}
		})
	}

	t.Run("50 identical requests take one place", func(t *testing.T) { oneDebit(t, s) })
}
