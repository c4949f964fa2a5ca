package cardpay

import (
	"cmp"
	"context"
	"net/http"
	"slices"

	"github.com/paygrid/paygrid/grid"
	"github.com/paygrid/paygrid/plugins/internal/problem"
)

// A lostRefund is one that the acquirer has paid, and that a restore has lost.
type lostRefund struct {
	ID        string `json:"id"`
	Amount    int64  `json:"amount"`
	Reference string `json:"reference"`
}

// A lostCapture is the same for a capture.
type lostCapture struct {
	captureRequest
	Reference string `json:"reference"`
}

func (s *service) replayRefund(ctx context.Context, id string, q lostRefund) (record, error) {
	return s.replay(ctx, refunds, id, transferRequest{ID: q.ID, Amount: q.Amount}, q.Reference)
}

func (s *service) replayCapture(ctx context.Context, id string, q lostCapture) (record, error) {
	return s.replay(ctx, captures, id, q.transfer(), q.Reference)
}

// replay sends nothing. From then on the transfer's ID is a repeat, and its amount is spent.
func (s *service) replay(ctx context.Context, k *kind, id string, q transferRequest, reference string) (record, error) {
	auditTransfer(ctx, k, q)
	if err := cmp.Or(checkIDAndAmount(q.ID, q.Amount), s.setup().refuseCard("id", "id", q.ID, "")); err != nil {
		return record{}, err
	}
	if !isDigits(reference, 12, 12) {
		return record{}, invalid("reference", "must be the %s's 12 digits, from its caller's records or the statement", k.name)
	}
	return s.changeInTime(ctx, id, k.done, func(r *record, deadlines grid.MapTxn[string, deadline]) error {
		if f := k.find(&r.payment, q.ID); f != nil && f.Reference != reference {
			return problem.New(http.StatusUnprocessableEntity, "id_reused", "the payment has this %s under the reference %s; if the statement has both, it was paid twice", k.name, f.Reference)
		}
		if err := r.takes(k, q); err != nil {
			return err
		}
		if !s.predatesRewind(r.CreatedAt) {
			return errNoRestore
		}
		if reference == r.Reference || slices.ContainsFunc(slices.Concat(r.Captures, r.Refunds), func(f transfer) bool { return f.Reference == reference }) {
			return invalid("reference", "belongs to the payment itself, or to another of its refunds or captures")
		}
		s.add(r, deadlines, k, transfer{
			ID: q.ID, Status: k.done, Amount: q.Amount, Final: q.final, Reference: reference, Sent: true, CreatedAt: s.now(), By: s.callerName(ctx),
		})
		r.review()
		return nil
	})
}
