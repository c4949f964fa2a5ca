package cardpay

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/paygrid/paygrid/grid"
	"github.com/paygrid/paygrid/plugins/cardpay/acquirer"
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
	CreatedAt    time.Time `json:"created_at"`
}

type refundRequest struct {
	ID     string `json:"id"`
	Amount int64  `json:"amount"`
}

func (p *payment) indexOfRefund(id string) int {
	return slices.IndexFunc(p.Refunds, func(r refund) bool { return r.ID == id })
}

func (p *payment) refundable() int64 {
	left := p.Amount
	for _, r := range p.Refunds {
		if r.Status != declined {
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
		return record{}, unavailable("%v", err)
	}
	return s.change(ctx, id, func(r *record, deadlines grid.MapTxn[string, deadline]) error {
		switch i := r.indexOfRefund(q.ID); {
		case i >= 0 && r.Refunds[i].Amount == q.Amount:
			return errUnchanged
		case i >= 0:
			return errDiffers
		case r.Status != confirmed:
			return wrongStatus(r, refunded)
		case r.ofOldSystem():
			return problem(http.StatusConflict, "old_system_payment", "the old system authorized this payment and has its card; refund it there")
		case q.Amount > r.refundable():
			return problem(http.StatusConflict, "refund_too_large", "amount: only %d is left to refund", r.refundable())
		case len(r.Refunds) == maxRefunds:
			return problem(http.StatusConflict, "too_many_refunds", "a payment takes at most %d refunds", maxRefunds)
		}
		r.Refunds = append(r.Refunds, refund{
			ID: q.ID, Status: refunding, Amount: q.Amount, Trace: message.Trace, Reference: message.Reference, CreatedAt: message.Time,
		})
		deadlines.Put("{"+r.ID+"}/"+q.ID, deadline{Payment: r.ID, Reference: r.Reference, Refund: q.ID}, grid.TTL(atOnce))
		return nil
	})
}

func (s *service) sendRefund(ctx context.Context, r record, d deadline) error {
	i := r.indexOfRefund(d.Refund)
	if r.Reference != d.Reference || i < 0 || r.Refunds[i].Status != refunding {
		return nil
	}
	route, err := s.routeOf(&r)
	if err != nil {
		return err
	}
	original, err := s.open(&r)
	if err != nil {
		return err
	}
	// Unlike a second reversal, a second refund would pay twice. So the refund is marked before it
	// goes, and after any crash the host sees a repeat.
	pending := r.Refunds[i]
	sending, cancel := context.WithTimeout(ctx, route.Timeout)
	defer cancel()
	if err := route.adapter.Ready(sending); err != nil {
		return err
	}
	repeat := true
	err = s.changeRefund(ctx, d, func(_ *record, r *refund) error {
		if repeat = r.Sent; repeat {
			return errUnchanged
		}
		r.Sent = true
		return nil
	})
	if err != nil {
		return err
	}
	answer, err := route.adapter.Refund(sending, acquirer.Refund{
		Message: acquirer.Message{Trace: pending.Trace, Reference: pending.Reference, Time: pending.CreatedAt},
		ID:      pending.ID, Amount: pending.Amount, Payment: original, ApprovalCode: r.ApprovalCode, Repeat: repeat,
	})
	if err != nil {
		return err
	}
	if answer.Outcome == acquirer.Undecided {
		return fmt.Errorf("acquirer %s answered refund %s of payment %s with code %q", route.Name, d.Refund, r.ID, answer.Code)
	}
	return s.changeRefund(ctx, d, func(r *record, sent *refund) error {
		sent.Status, sent.ResponseCode = refunded, answer.Code
		if answer.Outcome != acquirer.Approved {
			sent.Status, r.Attention = declined, refundDeclined
		}
		if r.refundable() == 0 && r.finished() {
			r.SealedCard = nil
		}
		return nil
	})
}

func (s *service) changeRefund(ctx context.Context, d deadline, edit func(*record, *refund) error) error {
	_, err := s.change(ctx, d.Payment, func(r *record, _ grid.MapTxn[string, deadline]) error {
		i := r.indexOfRefund(d.Refund)
		if i < 0 || r.Refunds[i].Status != refunding {
			return errors.New("another node has finished the refund")
		}
		return edit(r, &r.Refunds[i])
	})
	return err
}
