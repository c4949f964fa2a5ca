package doctor

import (
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/paygrid/paygrid/internal/base/minor"
	"github.com/paygrid/paygrid/internal/kv/api"
)

// The card plugin of each node counts for the whole cluster, every 15 seconds.
const (
	paymentsAtRisk = "paygrid_cardpay_at_risk_payments"
	amountAtRisk   = "paygrid_cardpay_at_risk_amount"
	countAge       = "paygrid_cardpay_at_risk_age_seconds"
	countStale     = 30 * time.Second
)

// money goes by the newest count.
func (e *exam) money() {
	var newest *vitals
	for n := range e.answering() {
		if n.Gauges[countAge] != nil && (newest == nil || n.gauge(countAge) < newest.gauge(countAge)) {
			newest = n.vitals
		}
	}
	if newest == nil {
		return
	}
	if count := int(newest.gauge(paymentsAtRisk)); count > 0 {
		amounts := map[string]int64{}
		for currency, amount := range newest.Gauges[amountAtRisk] {
			amounts[currency] = int64(amount)
		}
		e.note(api.Problem, "the console's work list has the next step for each, and paygrid payment list --status reversing lists them",
			"a reversal does not get through for %s (%s)", english.Plural(count, "card payment", ""), minor.Format(amounts))
	}
	if newest.gauge(countAge) > countStale.Seconds() {
		e.note(api.Warning, "every shard must answer for that; see the check quorum", "no node has counted the card reversals that are owed in the last %v", countStale)
	}
}
