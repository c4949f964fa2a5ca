package cardpay

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/paygrid/paygrid/grid"
	"github.com/paygrid/paygrid/plugins/internal/problem"
)

// A settlement says who has dealt with a mark, or with one transfer.
type settlement struct {
	Attention string    `json:"attention,omitempty"`
	Transfer  string    `json:"transfer,omitempty"` // as in "refund r1"
	At        time.Time `json:"at"`
	By        string    `json:"by,omitempty"`
}

func (s *service) noteSettlement(ctx context.Context, r *record, transfer string) {
	if r.Format >= 2 {
		r.Settlements = append(slices.Clip(r.Settlements), settlement{r.Attention, transfer, s.now(), s.callerName(ctx)})
	}
}

// settle records that an operator has dealt with what a payment was marked for. If that is a
// reversal or transfer which does not get through, the money has moved another way, and it ends.
// Any other is still owed, and still being sent.
func (s *service) settle(ctx context.Context, id string) (record, error) {
	return s.change(ctx, id, func(r *record, _ grid.MapTxn[string, deadline]) (err error) {
		settled := r.Attention
		s.noteSettlement(ctx, r, "")
		switch {
		case r.Attention == "" && (r.undecided() || r.owesReversal()):
			return wrongStatus(r, "settled")
		case r.Attention == "":
			return errUnchanged
		case r.reversalNeedsOperator():
			if r.InTable && s.migration != nil {
				if err := s.migration.table.MarkReversed(ctx, s.row(r)); err != nil {
					return outcomeUnknown(err)
				}
			}
			r.Reversal.SettledBy = s.callerName(ctx)
			r.endReversal(s.now(), "settled by hand")
		case r.Attention == refundHeld, r.Attention == captureHeld:
			err = s.releaseTransfers(ctx, r.ID)
		case strings.HasPrefix(r.Attention, captures.name):
			err = s.settleMarked(r, captures)
		default:
			err = s.settleMarked(r, refunds)
		}
		if r.Attention == settled { // or else the settlement has raised the next
			r.unmark()
		}
		return err
	})
}

// markedTransfers returns the transfers that the payment's mark is for, if any.
func (s *service) markedTransfers(r *record, k *kind) (marked []*transfer) {
	for i := range *k.of(&r.payment) {
		switch f := &(*k.of(&r.payment))[i]; {
		case (r.Attention == k.stuck || r.Attention == k.mismatch) && f.open() && s.needsOperator(r, k, f),
			r.Attention == k.unverified && f.presumed(),
			r.Attention == k.declined && f.Retained:
			marked = append(marked, f)
		}
	}
	return marked
}

// settleMarked ends them.
func (s *service) settleMarked(r *record, k *kind) error {
	marked := s.markedTransfers(r, k)
	if len(marked) > 1 && marked[0].open() {
		return problem.Conflict("several_"+k.name+"s", "%d %ss do not get through; settle each by its id, as with --%[2]s %s", len(marked), k.name, marked[0].ID)
	}
	for _, f := range marked {
		if f.open() {
			r.end(f, k.done)
		} else {
			r.end(f, f.Status)
		}
	}
	return nil
}

func (r *record) reversalNeedsOperator() bool {
	return r.owesReversal() && (!r.InTable || r.Claimed) && slices.Contains(failedMarks, r.Attention)
}

// needsOperator asks an open transfer, since the payment's mark may be for another. One that waits
// for its turn has not failed yet.
func (s *service) needsOperator(r *record, k *kind, f *transfer) bool {
	hasTurn := slices.ContainsFunc(r.sendable(), func(d deadline) bool {
		of, id := d.transfer()
		return of == k && id == f.ID
	})
	return f.contradicted() || hasTurn && s.pastHorizon(r, f.CreatedAt)
}

// These say how an operator has found a transfer to have ended.
type (
	refundSettlement struct {
		Refund string `json:"refund"`
		Status string `json:"status"`
	}
	captureSettlement struct {
		Capture string `json:"capture"`
		Status  string `json:"status"`
	}
)

func (s *service) settleRefund(ctx context.Context, id string, q refundSettlement) (record, error) {
	return s.settleTransfer(ctx, refunds, id, q.Refund, q.Status)
}

func (s *service) settleCapture(ctx context.Context, id string, q captureSettlement) (record, error) {
	return s.settleTransfer(ctx, captures, id, q.Capture, q.Status)
}

// settleTransfer ends one that does not get through. It also takes an unverified one, and a declined
// one that was paid after all.
func (s *service) settleTransfer(ctx context.Context, k *kind, id, transferID, status string) (record, error) {
	if status != k.done && status != declined {
		return record{}, invalid("status", "must be %s or %s", k.done, declined)
	}
	return s.change(ctx, id, func(r *record, _ grid.MapTxn[string, deadline]) error {
		f := k.find(&r.payment, transferID)
		auditSettlement(ctx, k, f, status)
		switch {
		case f == nil:
			return problem.NotFound("%s: the payment has none with this id", k.name)
		case f.presumed():
		case f.Status == status && !f.Retained:
			return errUnchanged
		case f.Status == k.done, f.open() && !s.needsOperator(r, k, f):
			return problem.Conflict(k.name+"_"+f.Status, "the %s is %s and needs no operator, so it cannot be settled", k.name, f.Status)
		case f.Status == declined && status == k.done && f.Amount > k.room(&r.payment):
			return problem.Conflict(k.name+"_too_large", "its amount has been %s again or released since; settle the excess with the acquirer", k.done)
		}
		s.noteSettlement(ctx, r, k.name+" "+f.ID)
		r.end(f, status)
		if gone := sumOf(r.Refunds, func(f transfer) bool { return f.spent() && f.Sent }); k == captures && status == declined && gone > r.charged() {
			return problem.Conflict("capture_refunded", "more would then be refunded than captured; settle the excess with the acquirer")
		}
		return nil
	})
}
