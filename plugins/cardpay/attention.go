package cardpay

import (
	"context"
	"time"

	"github.com/paygrid/paygrid/grid"
)

// Why a payment needs an operator's attention. It shows one mark at a time.
const (
	approvalMismatch  = "approval_mismatch"
	captureDeclined   = "capture_declined"
	captureMismatch   = "capture_mismatch"
	capturePaidLate   = "capture_paid_late"
	captureStuck      = "capture_stuck"
	captureUnverified = "capture_unverified"
	reversalDeclined  = "reversal_declined"
	reversalMismatch  = "reversal_mismatch"
	reversalStuck     = "reversal_stuck"
	reversalUnmatched = "reversal_unmatched"
	refundDeclined    = "refund_declined"
	refundMismatch    = "refund_mismatch"
	refundPaidLate    = "refund_paid_late"
	refundStuck       = "refund_stuck"
	refundUnverified  = "refund_unverified"

	// After a restore.
	approvalLost      = "approval_lost"
	captureHeld       = "capture_held"
	confirmUnverified = "confirm_unverified"
	paymentLost       = "payment_lost"
	refundHeld        = "refund_held"

	// During a migration.
	lateApproval = "late_approval"
	rowAbsent    = "row_absent"
)

// tell lets the operator know of a mark that has just been committed.
func (s *service) tell(r *record) {
	s.watch.wake()
	s.metrics.marks.WithLabelValues(r.Acquirer, r.Attention).Inc()
	s.logger.Warn("a payment needs attention; see 'paygrid payment show'", "payment", r.ID, "attention", r.Attention, "acquirer", r.Acquirer, "reference", r.Reference)
}

// unexpected lets the operator know of something from an acquirer that no payment can be marked for.
func (s *service) unexpected(acquirer, kind, message string, attributes ...any) {
	s.metrics.unexpected.WithLabelValues(acquirer, kind).Inc()
	s.logger.With("acquirer", acquirer, "kind", kind).Warn(message, attributes...)
}

// pastHorizon reports whether a reversal or transfer that fell due at some time has had its time. By
// then its authorization can no longer be on its way.
func (s *service) pastHorizon(r *record, due time.Time) bool {
	horizon := due.Add(s.setup().ReversalHorizon)
	if route := s.setup().routes[r.Acquirer]; route != nil {
		horizon = horizon.Add(route.Timeout)
	}
	return s.host.Now().After(horizon)
}

// markIfStuck passes on how an attempt has ended, and marks a payment whose attempts keep failing,
// for whatever cause. It displaces no other mark: once that is settled, the next attempt comes here.
func (s *service) markIfStuck(ctx context.Context, seen *record, event grid.Event[string, deadline], failure error) error {
	if failure == nil || seen.Attention != "" || !s.pastHorizon(seen, event.ExpiresAt) {
		return failure
	}
	_, err := s.change(ctx, seen.ID, func(r *record, _ grid.MapTxn[string, deadline]) error {
		switch k, _ := event.Value.transfer(); {
		case r.Attention != "":
			return errUnchanged
		case r.awaited(event.Value) != nil:
			r.Attention = k.stuck
		case r.awaits(event.Value):
			r.lapse(event.ExpiresAt)
			r.Attention = reversalStuck
		default:
			return errUnchanged
		}
		return nil
	})
	if err != nil {
		return err
	}
	return failure
}
