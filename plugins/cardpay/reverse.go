package cardpay

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/paygrid/paygrid/grid"
	"github.com/paygrid/paygrid/plugins/cardpay/acquirer"
)

// startReversal begins a new round, by making the payment's deadline expire at once.
func (r *record) startReversal(deadlines grid.MapTxn[string, deadline], now time.Time, reason string) {
	r.Round++
	r.enter(reversing, now, reason)
	deadlines.Put(r.ID, r.deadline(), grid.TTL(atOnce))
}

// awaits reports whether the record still needs the reversal that d stands for. An event can be a
// repeat, belong to an earlier round, or belong to an earlier payment with the same ID.
func (r *record) awaits(d deadline) bool {
	return r.deadline() == d && (r.undecided() || r.Status == reversing)
}

// onDeadline is the expiry listener. While it returns an error, the grid calls it again.
func (s *service) onDeadline(ctx context.Context, event grid.Event[string, deadline]) error {
	r, _, err := s.load(ctx, event.Value.Payment)
	switch {
	case errors.Is(err, errNoPayment):
		return nil // only a payment that was finished, or never sent, loses its record
	case err != nil:
		return err
	case event.Value.Refund != "":
		return s.sendRefund(ctx, r, event.Value)
	case !r.awaits(event.Value):
		return nil
	case r.InTable && !r.Claimed:
		if r, err = s.followTable(ctx, r, event); err != nil || !r.Claimed || !r.awaits(event.Value) {
			return err
		}
	}
	return s.reverse(ctx, r, event)
}

func (s *service) reverse(ctx context.Context, r record, event grid.Event[string, deadline]) error {
	route, err := s.routeOf(&r)
	if err != nil {
		return err
	}
	original, err := s.open(&r)
	if err != nil {
		return err
	}
	// "No such record" is final only once the authorization can no longer be on its way.
	horizon := event.ExpiresAt.Add(route.Timeout + s.settings.ReversalHorizon)
	pastHorizon := s.host.Now().After(horizon)

	sending, cancel := context.WithTimeout(ctx, route.Timeout)
	defer cancel()
	end := grid.Stage(ctx, "acquirer")
	answer, failure := route.adapter.Reverse(sending, acquirer.Reversal{Payment: original, ApprovalCode: r.ApprovalCode, Repeat: r.ReversalSent})
	end()
	sent, attention := !errors.Is(failure, acquirer.ErrNotSent), ""
	switch {
	case failure != nil, answer.Outcome == acquirer.Approved:
	case answer.Outcome == acquirer.NotFound && pastHorizon:
		attention = reversalUnmatched
	case answer.Outcome == acquirer.Declined:
		attention = reversalDeclined
		failure = grid.GiveUp(fmt.Errorf("acquirer %s declined the reversal of payment %s with code %q; settle it with them, then retry this dead letter", route.Name, r.ID, answer.Code))
	default:
		failure = fmt.Errorf("acquirer %s answered the reversal of payment %s with code %q", route.Name, r.ID, answer.Code)
	}
	if failure == nil && r.InTable {
		failure = s.migration.table.MarkReversed(ctx, s.row(&r))
	}

	_, err = s.change(ctx, r.ID, func(r *record, _ grid.MapTxn[string, deadline]) error {
		noNews := failure != nil && r.Status == reversing && (r.ReversalSent || !sent) && (attention == "" || attention == r.Attention)
		if noNews || !r.awaits(event.Value) {
			return errUnchanged
		}
		r.lapse(event.ExpiresAt)
		r.ReversalSent = r.ReversalSent || sent
		if failure == nil || attention != "" {
			r.Attention = attention
		}
		if failure == nil {
			r.enter(reversed, s.now(), "")
		}
		return nil
	})
	if err != nil {
		return err
	}
	return failure
}
