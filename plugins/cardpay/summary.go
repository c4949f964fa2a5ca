package cardpay

import (
	"context"
	"encoding/json"
	"net/http"
	"slices"

	"github.com/paygrid/paygrid/grid"
	"github.com/paygrid/paygrid/plugins/cardpay/acquirer"
	"github.com/paygrid/paygrid/plugins/internal/exposure"
)

const summaryPath = "/v1/card/summary"

// A summary is the money that the caller's payments still owe their cardholders, or need an operator for.
type summary struct {
	Owed     exposure.Sums      `json:"reversals_owed"`
	AtLeast  bool               `json:"at_least,omitempty"` // more are past their deadlines than were counted
	AtRisk   exposure.Sums      `json:"at_risk"`            // the owed ones that do not get through
	Marked   exposure.Sums      `json:"marked"`             // the marked ones that are not at risk, with their whole amounts
	Findings []exposure.Finding `json:"findings"`

	anyMarked bool
}

var (
	// "No such record" is not among these: until the horizon it is what a lost authorization gets.
	failedAnswers = []string{
		unsent, unanswered, mismatch, outcomeWords[acquirer.Declined], outcomeWords[acquirer.Duplicate], outcomeWords[acquirer.Undecided],
	}
	failedMarks = []string{reversalDeclined, reversalMismatch, reversalStuck, paymentLost}

	isOwed   = grid.Where("status = ? OR reversal.status = ?", reversing, reversing)
	isAtRisk = grid.And(isOwed, grid.Where("attention IN ? OR reversal.last_answer IN ?", failedMarks, failedAnswers))
)

// atRisk is isAtRisk for a payment at hand.
func (p *payment) atRisk() bool {
	return p.owesReversal() && (slices.Contains(failedMarks, p.Attention) || slices.Contains(failedAnswers, p.Reversal.LastAnswer))
}

// sumUnsettled is one query, which the shards answer from the copies of unsettled payments alone.
func (s *service) sumUnsettled(ctx context.Context, sums *summary) error {
	groups, err := s.unsettled.Aggregate(ctx, grid.And(ownFilters(ctx)...),
		[]string{"currency", "status", "attention", "capture", "reversal.status", "reversal.last_answer"}, grid.Sum("amount"), grid.Sum("reversal.amount"))
	for _, group := range groups {
		var p payment
		for i, field := range []*string{&p.Currency, &p.Status, &p.Attention, &p.Capture, &p.Reversal.Status, &p.Reversal.LastAnswer} {
			*field, _ = group.Key[i].(string)
		}
		for i, field := range []*int64{&p.Amount, &p.Reversal.Amount} {
			if number, ok := group.Values[i].(json.Number); ok {
				if *field, err = number.Int64(); err != nil {
					return err
				}
			}
		}
		sums.anyMarked = sums.anyMarked || p.Attention != ""
		owed := exposure.Sum{Currency: p.Currency, Payments: group.Count, Amount: p.toReverse()}
		if p.owesReversal() {
			sums.Owed.Add(owed)
		}
		if p.atRisk() {
			sums.AtRisk.Add(owed)
		} else if p.Attention != "" {
			sums.Marked.Add(exposure.Sum{Currency: p.Currency, Payments: group.Count, Amount: p.Amount})
		}
	}
	return err
}

// toReverse returns the whole amount, or the rest of a hold.
func (p *payment) toReverse() int64 {
	if p.Status == confirmed {
		return p.Reversal.Amount
	}
	return p.Amount
}

// sumLapsed adds the payments whose deadlines have passed while their listener is behind or paused, so
// that their records do not say so yet. The index by status finds those that are old enough, mostly none.
func (s *service) sumLapsed(ctx context.Context, sums *summary) error {
	old := createdAt.Lt(secondOf(s.now().Add(-s.setup().ConfirmWithin)))
	entries, next, err := s.payments.PageDown(ctx, "created_at", "", maxPage, append(ownFilters(ctx), grid.Field("status").In(authorizing, authorized), old)...)
	if err != nil {
		return err
	}
	sums.AtLeast = next != ""
	byAcquirer, ids := map[string][]*record{}, map[string][]string{}
	for i := range entries {
		if r := &entries[i].Value; !r.Verify && !r.InTable {
			byAcquirer[r.Acquirer], ids[r.Acquirer] = append(byAcquirer[r.Acquirer], r), append(ids[r.Acquirer], r.ID)
		}
	}
	for name, records := range byAcquirer {
		running, err := s.deadlinesOf(records[0]).GetMany(ctx, ids[name]...)
		if err != nil {
			return err
		}
		for _, r := range records {
			if _, inTime := running[r.ID]; !inTime {
				sums.Owed.Add(exposure.Sum{Currency: r.Currency, Payments: 1, Amount: r.Amount})
			}
		}
	}
	return nil
}

// summarize reads in the order of a payment's life, so one that moves on meanwhile is not missed.
func (s *service) summarize(r *http.Request) (summary, error) {
	sums := summary{Owed: exposure.Sums{}, AtRisk: exposure.Sums{}, Marked: exposure.Sums{}, Findings: []exposure.Finding{}}
	if s.host.Format() >= 2 {
		if err := s.sumLapsed(r.Context(), &sums); err != nil {
			return sums, err
		}
	}
	err := s.sumUnsettled(r.Context(), &sums)
	if len(ownFilters(r.Context())) == 0 { // the count is of all tenants
		for _, m := range *s.watch.missing.Load() {
			sums.Findings = append(sums.Findings, exposure.Finding{Level: exposure.Danger, Text: m.String()})
		}
	}
	if len(sums.AtRisk) > 0 {
		sums.Findings = append(sums.Findings, exposure.Finding{Level: exposure.Danger, Text: "A reversal does not get through for " + sums.AtRisk.Describe("card") + "."})
	}
	if len(sums.Marked) > 0 {
		sums.Findings = append(sums.Findings, exposure.Finding{Level: exposure.Warning, Text: "Marked for an operator: " + sums.Marked.Describe("card") + "."})
	}
	return sums, err
}
