package cardpay

import (
	"context"
	"errors"

	"github.com/paygrid/paygrid/grid"
)

const cancelled = "cancelled"

// errAskTable ends a change to a payment that the old system's table decides.
var errAskTable = errors.New("the table decides")

// confirm removes the deadline, or renews it for a hold. Whether it is in time is for the grid alone to say, so that a
// confirm can be replayed into a restored cluster whose expiry is held.
func (s *service) confirm(ctx context.Context, id string) (record, error) {
	edit := func(r *record, deadlines grid.MapTxn[string, deadline]) error {
		switch {
		case r.Status == confirmed:
			return errUnchanged
		case r.Status == held:
			deadlines.Check(r.ID, grid.IfPresent())
			return nil
		case r.InTable && r.undecided():
			return errAskTable
		case r.Status != authorized:
			return wrongStatus(r, confirmed)
		}
		// A lost state may have reversed the payment. Refusing would reverse one that it had confirmed.
		if s.predatesRewind(r.CreatedAt) {
			r.Attention = confirmUnverified
		}
		s.accept(r, deadlines, "")
		return nil
	}
	if guess := s.recent.take(id); guess != nil && guess.isOwn(ctx) {
		if r, err := s.commit(ctx, guess.record, guess.version, edit); !errors.Is(err, grid.ErrCondition) {
			return r, err
		}
	}
	r, err := s.changeInTime(ctx, id, confirmed, edit)
	switch {
	case errors.Is(err, errAskTable):
		return s.confirmInTable(ctx, r)
	case errors.Is(err, errNoPayment) && s.migration != nil && new(payment).isOwn(ctx): // a row has no tenant
		return s.confirmForOldSystem(ctx, id)
	}
	return r, err
}

func (s *service) cancel(ctx context.Context, id string) (record, error) {
	claimed, waits := false, false
	edit := func(r *record, deadlines grid.MapTxn[string, deadline]) (err error) {
		if waits = false; r.manual() && r.onTheClock() { // a restore may have lost a capture
			if waits, err = s.waitsForOperator(ctx, r, captures); waits || err != nil {
				return err
			}
		}
		switch {
		case r.Status == reversing || r.Status == reversed:
			return errUnchanged
		case r.Status == confirmed && r.History[len(r.History)-1].Reason == cancelled:
			return errUnchanged
		case !r.onTheClock():
			return wrongStatus(r, cancelled)
		case r.kept() > 0: // only the rest is released
			r.enter(confirmed, s.now(), cancelled)
			deadlines.Remove(r.ID)
			return nil
		case r.InTable && !claimed:
			return errAskTable
		}
		r.Claimed = claimed
		r.startReversal(deadlines, s.now(), cancelled)
		return nil
	}
	r, err := s.change(ctx, id, edit)
	if err == nil && waits {
		return r, errTransferHeld(captures)
	} else if !errors.Is(err, errAskTable) {
		return r, err
	}
	if r, claimed, err = s.claimForCancel(ctx, r); !claimed {
		return r, err
	}
	if r, err = s.change(ctx, id, edit); err != nil {
		return r, outcomeUnknown(err) // the row is claimed, so the deadline will reverse it
	}
	return r, nil
}
