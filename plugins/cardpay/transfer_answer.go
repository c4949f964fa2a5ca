package cardpay

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/paygrid/paygrid/grid"
	"github.com/paygrid/paygrid/plugins/cardpay/acquirer"
)

const askWhatWasPaid = "ask the acquirer what was paid, then settle the payment"

var errSentElsewhere = errors.New("another node has sent it too")

// noteAnswer ends a transfer. An operator or another node may have ended it while this copy was on its way.
func (s *service) noteAnswer(ctx context.Context, d deadline, answer acquirer.Answer, repeat bool) error {
	k, _ := d.transfer()
	_, err := s.change(ctx, d.Payment, func(r *record, _ grid.MapTxn[string, deadline]) error {
		f, duplicate := r.transferOf(d), answer.Outcome == acquirer.Duplicate
		paid := answer.Outcome == acquirer.Approved || duplicate && repeat
		switch {
		case f == nil:
			return errUnchanged
		case f.Status == declined && paid: // and its amount has been free meanwhile
			r.end(f, k.done)
			r.Attention = k.paidLate
		case !f.underWay():
			return errUnchanged
		case duplicate && !repeat && f.Repeated:
			return errSentElsewhere // whose copy may have come first
		case duplicate && repeat:
			f.Status = k.done // and stays unverified, if it is
			r.review()
		case paid:
			r.end(f, k.done)
		case f.Unanswered, repeat && f.Unverified: // an earlier copy may have been paid
			f.Status, f.Unverified = declined, true
			r.review()
		case k == captures:
			f.Status, f.Unverified, f.Retained = declined, false, true
			r.review()
		default:
			r.end(f, declined)
			r.raise(k.declined)
		}
		f.ResponseCode = answer.Code
		return nil
	})
	return err
}

// noteContradiction leaves the transfer open, with its amount spent, until an operator ends it.
func (s *service) noteContradiction(ctx context.Context, d deadline, answer acquirer.Answer) error {
	err := s.changeTransfer(ctx, d, func(r *record, f *transfer) error {
		f.ResponseCode = cmp.Or(answer.Code, "none")
		r.review()
		return nil
	})
	return cmp.Or(err, grid.GiveUp(fmt.Errorf("the answer to %s has %s; %s", d.describe(), answer.Mismatch, askWhatWasPaid)))
}
