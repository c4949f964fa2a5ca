package cardpay

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/paygrid/paygrid/grid"
	"github.com/paygrid/paygrid/plugins/cardpay/acquirer"
)

// startReversal has the whole payment reversed.
func (r *record) startReversal(deadlines grid.MapTxn[string, deadline], now time.Time, reason string) {
	r.enter(reversing, now, reason)
	r.startRound(deadlines)
}

// startRound makes the payment's deadline expire at once.
func (r *record) startRound(deadlines grid.MapTxn[string, deadline]) {
	r.Round++
	deadlines.Put(r.ID, r.deadline(), grid.TTL(atOnce))
}

// awaits reports whether the record still needs the reversal that d stands for. An event can be a
// repeat, belong to an earlier round, or belong to an earlier payment with the same ID.
func (r *record) awaits(d deadline) bool {
	return r.deadline() == d && (r.onTheClock() || r.owesReversal())
}

// onDeadline is the expiry listener. While it returns an error, the grid calls it again.
func (s *service) onDeadline(ctx context.Context, event grid.Event[string, deadline]) error {
	r, _, err := s.load(ctx, event.Value.Payment)
	switch {
	case errors.Is(err, errNoPayment):
		return nil // only a payment that was finished, or never sent, loses its record
	case err != nil:
		return err
	case r.awaited(event.Value) != nil:
		return s.markIfStuck(ctx, &r, event, s.sendTransfer(ctx, r, event.Value))
	case !r.awaits(event.Value):
		return nil
	case r.Status == held, r.Verify: // neither need end in a reversal
		if r, err = s.noteLapse(ctx, event); err != nil || !r.awaits(event.Value) {
			return err
		}
	case r.InTable && !r.Claimed:
		if r, err = s.followTable(ctx, r, event); err != nil || !r.Claimed || !r.awaits(event.Value) {
			return err
		}
	}
	return s.markIfStuck(ctx, &r, event, s.reverse(ctx, r, event))
}

func (s *service) noteLapse(ctx context.Context, event grid.Event[string, deadline]) (record, error) {
	return s.change(ctx, event.Value.Payment, func(r *record, _ grid.MapTxn[string, deadline]) error {
		if !r.awaits(event.Value) || !r.onTheClock() {
			return errUnchanged
		}
		r.lapse(event.ExpiresAt)
		return nil
	})
}

// reverse sends a reversal, or for a confirmed payment the release of its hold's rest.
func (s *service) reverse(ctx context.Context, r record, event grid.Event[string, deadline]) error {
	route, err := s.useRouteOf(&r)
	if err != nil {
		return err
	}
	defer route.done()
	original, err := s.open(&r)
	if err != nil {
		return err
	}
	pastHorizon := s.pastHorizon(&r, event.ExpiresAt) // only then is "no such record" final
	answer, mayBeDone, lost := s.sendReversal(ctx, route, r.release(original))
	attention, failure := "", lost
	switch {
	case failure != nil, answer.Outcome == acquirer.Approved:
	case answer.Outcome == acquirer.NotFound && pastHorizon:
		attention = reversalUnmatched
	case answer.Mismatch != "":
		attention = reversalMismatch
		failure = grid.GiveUp(fmt.Errorf("acquirer %s answered the reversal of payment %s with %s; settle it with them, then retry this dead letter", route.Name, r.ID, answer.Mismatch))
	case answer.Outcome == acquirer.Declined, answer.Outcome == acquirer.Duplicate:
		attention = reversalDeclined
		failure = grid.GiveUp(fmt.Errorf("acquirer %s declined the reversal of payment %s with code %q; settle it with them, then retry this dead letter", route.Name, r.ID, answer.Code))
	default:
		failure = fmt.Errorf("acquirer %s answered the reversal of payment %s with code %q", route.Name, r.ID, answer.Code)
	}
	if failure == nil && r.InTable {
		failure = s.migration.table.MarkReversed(ctx, s.row(&r))
	}

	_, err = s.change(ctx, r.ID, func(r *record, _ grid.MapTxn[string, deadline]) error {
		before := r.Reversal
		if r.Format >= 2 {
			r.Reversal.note(answer, lost, s.now())
		}
		noNews := failure != nil && r.owesReversal() && r.ReversalSent == mayBeDone && r.Reversal == before && (attention == "" || attention == r.Attention)
		if noNews || !r.awaits(event.Value) {
			return errUnchanged
		}
		r.lapse(event.ExpiresAt)
		r.ReversalSent = mayBeDone
		if attention != "" {
			r.raise(attention)
		} else if failure == nil && r.reversalEndsMark() {
			r.Attention = ""
		}
		if failure == nil {
			r.endReversal(s.now(), "")
			r.review()
		}
		return nil
	})
	if err != nil {
		return err
	}
	return failure
}

// reversalEndsMark reports whether the mark has lost its reason once the reversal has got through.
func (r *record) reversalEndsMark() bool {
	if r.manual() {
		return r.reversalNeedsOperator()
	}
	return r.Attention != approvalMismatch
}

// release returns the message that the record owes. With nothing Captured it is a whole reversal.
func (r *record) release(original acquirer.Payment) acquirer.Release {
	q := acquirer.Release{Reversal: acquirer.Reversal{Payment: original, ApprovalCode: r.ApprovalCode, Repeat: r.ReversalSent}}
	if r.Status == confirmed {
		q.Captured = r.Amount - r.Reversal.Amount
	}
	if len(r.Captures) > 0 && r.Round > 1 { // a "duplicate" could then be of an earlier release, of less
		q.Repeat = false
	}
	return q
}

// sendReversal also reports whether the acquirer may have acted on a copy under the payment's own
// trace number. Only then can "duplicate" mean done, so only then may the next copy be a repeat.
//
// Some hosts refuse that number, since the authorization had it. They get the reversal under a new
// one, which is not stored: a second reversal does no harm, so the next attempt starts over.
func (s *service) sendReversal(ctx context.Context, route *route, q acquirer.Release) (_ acquirer.Answer, mayBeDone bool, _ error) {
	send := func(ctx context.Context) (acquirer.Answer, error) {
		if q.Captured == 0 {
			return route.adapter.Reverse(ctx, q.Reversal)
		}
		capturer, err := route.capturer()
		if err != nil {
			return acquirer.Answer{}, err
		}
		return capturer.Release(ctx, q)
	}
	answer, err := s.ask(ctx, route, q.Payment, send)
	switch {
	case err != nil:
		return answer, q.Repeat || !errors.Is(err, acquirer.ErrNotSent), err
	case answer.Outcome == acquirer.Duplicate && q.Repeat:
		answer.Outcome = acquirer.Approved
		return answer, true, nil
	case answer.Outcome != acquirer.Duplicate:
		refused := answer.Outcome == acquirer.Declined || answer.Outcome == acquirer.NotFound || answer.Mismatch != ""
		return answer, !refused, nil
	}
	message, err := s.traces.Next(ctx, s.now())
	if err != nil {
		return answer, false, err
	}
	q.Trace = message.Trace
	answer, err = s.ask(ctx, route, q.Payment, send)
	return answer, false, err
}
