package cardpay

import (
	"context"
	"slices"
	"time"

	"github.com/paygrid/paygrid/grid"
	"github.com/paygrid/paygrid/plugins/internal/problem"
)

const maxRefunds = 100

// A refund lives in its payment's record, so that one version check keeps the sum of all refunds
// within the payment's amount.
type refund struct {
	ID           string    `json:"id"`
	Status       string    `json:"status"` // refunding, refunded or declined
	Amount       int64     `json:"amount"`
	Trace        int       `json:"trace"`
	Reference    string    `json:"reference"`
	ResponseCode string    `json:"response_code,omitempty"`
	Sent         bool      `json:"sent,omitempty"`
	Repeated     bool      `json:"repeated,omitempty"` // from cluster format 2
	CreatedAt    time.Time `json:"created_at"`

	// Both from cluster format 2. On an open refund, Unverified says that the end of its first copy is
	// not on record, as after a crash: the host may have refused its numbers, and then a "duplicate"
	// to a repeat proves nothing. Nor does a refusal, after that or a copy that went Unanswered.
	// A refund that ends on such an answer is Unverified until an operator has settled it.
	Unverified bool `json:"unverified,omitempty"`
	Unanswered bool `json:"unanswered,omitempty"`
}

// contradicted reports whether the refund waits for an operator. No other answer leaves it open with a code.
func (f refund) contradicted() bool { return f.Status == refunding && f.ResponseCode != "" }

// presumed reports whether the refund has ended on an answer that does not prove its status.
func (f refund) presumed() bool { return f.Status != refunding && f.Unverified }

type refundRequest struct {
	ID     string `json:"id"`
	Amount int64  `json:"amount"`
}

func (p *payment) indexOfRefund(id string) int {
	return slices.IndexFunc(p.Refunds, func(r refund) bool { return r.ID == id })
}

func (p *payment) openRefunds() (open []*refund) {
	for i := range p.Refunds {
		if p.Refunds[i].Status == refunding {
			open = append(open, &p.Refunds[i])
		}
	}
	return open
}

func (p *payment) refundable() int64 {
	left := p.Amount
	for _, r := range p.Refunds {
		if r.Status != declined || r.presumed() {
			left -= r.Amount
		}
	}
	return left
}

// refund commits the refund, and leaves the sending to the listener that sends reversals.
func (s *service) refund(ctx context.Context, id string, q refundRequest) (record, error) {
	if err := checkIDAndAmount(q.ID, q.Amount); err != nil {
		return record{}, err
	}
	if s.migration != nil { // the old system may have confirmed the payment, which the record learns here
		if r, err := s.lookUp(ctx, id); err != nil {
			return r, err
		}
	}
	message, err := s.traces.Next(ctx, s.now())
	if err != nil {
		return record{}, problem.Unavailable("%v", err)
	}
	held := false
	r, err := s.change(ctx, id, func(r *record, deadlines grid.MapTxn[string, deadline]) (err error) {
		if err := r.takesRefund(q); err != nil {
			held = false
			return err
		}
		if r.SealedCard == nil && !s.refundsWithoutCard(r) {
			return errCardDropped
		}
		switch held, err = s.holdsRefunds(ctx, r); {
		case err != nil:
			return err
		case held && r.Attention != "":
			return errUnchanged
		case held:
			r.Attention = refundHeld
			return nil
		case r.Attention == refundHeld:
			r.unmark()
		}
		r.Refunds = append(r.Refunds, refund{
			ID: q.ID, Status: refunding, Amount: q.Amount, Trace: message.Trace, Reference: message.Reference, CreatedAt: message.Time,
		})
		deadlines.Put("{"+r.ID+"}/"+q.ID, deadline{Payment: r.ID, Reference: r.Reference, Refund: q.ID}, grid.TTL(atOnce))
		return nil
	})
	if err == nil && held {
		err = errRefundHeld
	}
	return r, err
}

// takesRefund returns errUnchanged for a repeat.
func (r *record) takesRefund(q refundRequest) error {
	switch i := r.indexOfRefund(q.ID); {
	case i >= 0 && r.Refunds[i].Amount == q.Amount:
		return errUnchanged
	case i >= 0:
		return errDiffers
	case r.lost():
		return errLost
	case r.Status != confirmed:
		return wrongStatus(r, refunded)
	case r.ofOldSystem():
		return problem.Conflict("old_system_payment", "the old system authorized this payment and has its card; refund it there")
	case q.Amount > r.refundable():
		return problem.Conflict("refund_too_large", "amount: only %d is left to refund", max(r.refundable(), 0))
	case len(r.Refunds) == maxRefunds:
		return problem.Conflict("too_many_refunds", "a payment takes at most %d refunds", maxRefunds)
	}
	return nil
}

func (r *record) endRefund(f *refund, status string) {
	f.Status, f.Unverified = status, false
	r.reviewRefunds()
}

// reviewRefunds brings the mark and the card in line with the refunds. A payment shows one mark, so
// what a refund needs is read from the refund, and comes back once a mark that hid it has gone. One
// that is still stuck is marked again by its next attempt.
func (r *record) reviewRefunds() {
	presumed := slices.ContainsFunc(r.Refunds, refund.presumed)
	switch {
	case !slices.Contains([]string{"", refundStuck, refundMismatch, refundUnverified}, r.Attention):
	case slices.ContainsFunc(r.Refunds, refund.contradicted):
		r.Attention = refundMismatch
	case presumed:
		r.Attention = refundUnverified
	default:
		r.Attention = ""
	}
	if r.refundable() <= 0 && r.finished() && !presumed {
		r.SealedCard = nil
	}
}

// unmark takes away the mark that is shown.
func (r *record) unmark() {
	r.Attention = ""
	r.reviewRefunds()
}
