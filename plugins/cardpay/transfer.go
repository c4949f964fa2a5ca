package cardpay

import (
	"context"
	"slices"
	"time"

	"github.com/paygrid/paygrid/grid"
	"github.com/paygrid/paygrid/plugins/internal/problem"
)

// maxTransfers bounds a payment's refunds, and its captures.
const maxTransfers = 100

// A transfer is a capture or a refund: money that must move exactly once. It lives in its payment's
// record, so that one version check keeps the captures within the amount, and the refunds within those.
type transfer struct {
	ID           string    `json:"id"`
	Status       string    `json:"status"` // its kind's open or done, or declined
	Amount       int64     `json:"amount"`
	Final        bool      `json:"final,omitempty"` // of a capture
	Trace        int       `json:"trace"`
	Reference    string    `json:"reference"`
	ResponseCode string    `json:"response_code,omitempty"`
	Sent         bool      `json:"sent,omitempty"`
	Repeated     bool      `json:"repeated,omitempty"` // from cluster format 2, as all below CreatedAt
	CreatedAt    time.Time `json:"created_at"`
	By           string    `json:"by,omitempty"`

	// On an open transfer, Unverified says that the end of its first copy is not on record, as after
	// a crash: the host may have refused its numbers, and then a "duplicate" to a repeat proves
	// nothing. Nor does a refusal, after that or a copy that went Unanswered. A transfer that ends
	// on such an answer is Unverified until an operator has settled it.
	Unverified bool `json:"unverified,omitempty"`
	Unanswered bool `json:"unanswered,omitempty"`

	// The amount of a declined capture is Retained until an operator has settled it. Its caller
	// was told that it would not be released.
	Retained bool `json:"retained,omitempty"`
}

// A kind is what sets captures and refunds apart.
type kind struct {
	name, open, done string
	// Its marks.
	declined, mismatch, paidLate, stuck, unverified, held string
}

var (
	captures = &kind{"capture", capturing, captured, captureDeclined, captureMismatch, capturePaidLate, captureStuck, captureUnverified, captureHeld}
	refunds  = &kind{"refund", refunding, refunded, refundDeclined, refundMismatch, refundPaidLate, refundStuck, refundUnverified, refundHeld}
	kinds    = []*kind{captures, refunds}
)

func (k *kind) of(p *payment) *[]transfer {
	if k == captures {
		return &p.Captures
	}
	return &p.Refunds
}

// find returns one of a payment's, or nil.
func (k *kind) find(p *payment, id string) *transfer {
	list := *k.of(p)
	if i := slices.IndexFunc(list, func(f transfer) bool { return f.ID == id }); i >= 0 {
		return &list[i]
	}
	return nil
}

func (f transfer) open() bool { return f.Status == capturing || f.Status == refunding }

// contradicted reports whether the transfer waits for an operator. No other answer leaves it open with a code.
func (f transfer) contradicted() bool { return f.open() && f.ResponseCode != "" }

// underWay reports whether the transfer is yet to be answered.
func (f transfer) underWay() bool { return f.open() && !f.contradicted() }

// presumed reports whether the transfer has ended on an answer that does not prove its status.
func (f transfer) presumed() bool { return !f.open() && f.Unverified }

// inDoubt reports whether a capture that has not moved its money may yet.
func (f transfer) inDoubt() bool {
	return f.open() || f.Retained || f.Status == declined && f.Unverified
}

// spent reports whether its money has moved, or may have, or will.
func (f transfer) spent() bool { return f.Status != declined || f.presumed() }

func sumOf(transfers []transfer, counts func(transfer) bool) (sum int64) {
	for _, f := range transfers {
		if counts(f) {
			sum += f.Amount
		}
	}
	return sum
}

// room returns what is left to capture, or to refund.
func (k *kind) room(p *payment) int64 {
	if k == captures {
		return p.Amount - p.Reversal.Amount - sumOf(p.Captures, transfer.spent)
	}
	return p.charged() - sumOf(p.Refunds, transfer.spent)
}

// A transferRequest is also the body of a refund.
type transferRequest struct {
	ID     string `json:"id"`
	Amount int64  `json:"amount"`
	final  bool
}

// transfer commits a capture or a refund, and leaves the sending to the listener that sends reversals.
func (s *service) transfer(ctx context.Context, k *kind, id string, q transferRequest) (record, error) {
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
	waits := false
	r, err := s.changeInTime(ctx, id, k.done, func(r *record, deadlines grid.MapTxn[string, deadline]) (err error) {
		if err := r.takes(k, q); err != nil {
			waits = false
			return err
		}
		if err := s.checkAcquirerStays(ctx, r, k); err != nil {
			return err
		}
		if r.SealedCard == nil && !s.refundsWithoutCard(r) {
			return errCardDropped
		}
		if waits, err = s.waitsForOperator(ctx, r, k); waits || err != nil {
			return err
		}
		s.add(r, deadlines, k, transfer{
			ID: q.ID, Status: k.open, Amount: q.Amount, Final: q.final,
			Trace: message.Trace, Reference: message.Reference, CreatedAt: message.Time, By: s.callerName(ctx),
		})
		return nil
	})
	if err == nil && waits {
		err = errTransferHeld(k)
	}
	return r, err
}

func (s *service) add(r *record, deadlines grid.MapTxn[string, deadline], k *kind, f transfer) {
	if *k.of(&r.payment) = append(*k.of(&r.payment), f); k == captures {
		s.followCapture(r, deadlines, f.Final)
	}
}

// takes returns errUnchanged for a repeat.
func (r *record) takes(k *kind, q transferRequest) error {
	inStatus := r.Status == held || r.Status == confirmed && k == refunds || r.Status == authorized && k == captures
	switch f := k.find(&r.payment, q.ID); {
	case f != nil && f.Amount == q.Amount && f.Final == q.final:
		return errUnchanged
	case f != nil:
		return errDiffers
	case r.lost():
		return errLost
	case k == captures && !r.manual():
		return problem.Conflict("not_manual", `only a payment that was made with "capture": "manual" takes captures; a confirm is enough for this one`)
	case !inStatus:
		return wrongStatus(r, k.done)
	case r.ofOldSystem():
		return problem.Conflict("old_system_payment", "the old system authorized this payment and has its card; refund it there")
	case q.Amount > k.room(&r.payment):
		return problem.Conflict(k.name+"_too_large", "amount: only %d is left to %s", max(k.room(&r.payment), 0), k.name)
	case len(*k.of(&r.payment)) == maxTransfers:
		return problem.Conflict("too_many_"+k.name+"s", "a payment takes at most %d %ss", maxTransfers, k.name)
	}
	return nil
}

// end gives a transfer a status that is beyond doubt.
func (r *record) end(f *transfer, status string) {
	f.Status, f.Unverified, f.Retained = status, false, false
	r.review()
}
