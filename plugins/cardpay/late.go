package cardpay

import (
	"context"
	"errors"
	"time"

	"github.com/paygrid/paygrid/grid"
	"github.com/paygrid/paygrid/plugins/cardpay/acquirer"
)

const (
	maxLateApprovals = 1 << 15
	lateAttempts     = 30

	lostLateApproval = "a late approval could not be reversed again; check it in the acquirer's statement"
)

// approvedLate is called by an adapter, which it must not block.
func (s *service) approvedLate(p acquirer.Payment) {
	select {
	case s.late <- &p:
	default:
		s.logger.Error(lostLateApproval, "payment", p.ID, "reference", p.Reference)
	}
}

func (s *service) reverseLateApprovals() {
	for {
		select {
		case p := <-s.late:
			if err := s.insistOnReversal(*p); err != nil {
				s.logger.Error(lostLateApproval, "payment", p.ID, "reference", p.Reference, "error", err)
			}
		case <-s.background.Done():
			return
		}
	}
}

func (s *service) insistOnReversal(p acquirer.Payment) (err error) {
	for range lateAttempts {
		if _, err = s.reverseAgain(s.background, p); err == nil || errors.Is(err, errNoPayment) {
			return err
		}
		select {
		case <-time.After(time.Second):
		case <-s.background.Done():
			return err
		}
	}
	return err
}

// reverseAgain follows an approval that came too late. An earlier reversal may have overtaken the
// authorization, and a host may acknowledge one that it cannot match, so even a reversed payment
// gets a new round. It has dropped its card by then, which is why the caller brings it.
func (s *service) reverseAgain(ctx context.Context, p acquirer.Payment) (record, error) {
	return s.change(ctx, p.ID, func(r *record, deadlines grid.MapTxn[string, deadline]) error {
		if r.Reference != p.Reference {
			return errNoPayment
		}
		if r.Status == authorized || r.Status == confirmed {
			return errUnchanged // not late after all, whatever an adapter says
		}
		key, err := s.keys.Key(r.KeyID)
		if err != nil {
			return err
		}
		if r.SealedCard, err = key.Seal(r.ID, p.Card); err != nil {
			return err
		}
		r.ReversalSent = false
		if r.InTable && !r.Claimed {
			r.Attention = lateApproval // the reversal may be the old system's, which cannot be made to repeat it
		}
		r.startReversal(deadlines, s.now(), "the approval came too late")
		return nil
	})
}
