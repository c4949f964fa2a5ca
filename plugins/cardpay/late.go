package cardpay

import (
	"context"
	"errors"
	"time"

	"github.com/paygrid/paygrid/grid"
	"github.com/paygrid/paygrid/internal/base/wait"
	"github.com/paygrid/paygrid/plugins/cardpay/acquirer"
)

const (
	// maxLateApprovals bounds those that are not committed yet, as while there is no quorum.
	maxLateApprovals = 1 << 15
	lateTimeout      = 10 * time.Second
)

// approvedLate is called by an adapter, which it must not block. The log has the approval first, in
// case this node dies before it is committed.
func (s *service) approvedLate(from string, p acquirer.Payment) {
	s.unexpected(from, "late_approval", "an approval came after its payment was given up, and is reversed", "payment", p.ID, "reference", p.Reference)
	s.reverseLater(from, p, "")
}

// reverseUnrecorded follows an answer that may hold money, and whose commit has failed. The deadline
// is not enough: its reversal, or a cancel's, may have overtaken the authorization and ended the payment.
func (a *attempt) reverseUnrecorded(ctx context.Context, attention string, err error) (r record, _ error) {
	if errors.Is(err, grid.ErrCondition) { // expiry or a cancel came first
		if r, err = a.reverseAgain(ctx, a.authorization.Payment, attention); err == nil {
			return r, nil
		}
	} else if a.record.InTable { // the row decides, and may have the approval
		return r, err
	}
	a.logger.Warn("an answer that may hold money could not be recorded, and is reversed unless its commit got through",
		"payment", a.record.ID, "acquirer", a.route.Name, "reference", a.record.Reference, "error", err)
	a.reverseLater(a.route.Name, a.authorization.Payment, attention)
	return r, err
}

// reverseLater commits each on its own and at once, so that one whose shard is down holds back no other.
func (s *service) reverseLater(from string, p acquirer.Payment, attention string) {
	lost := func(cause error) {
		s.unexpected(from, "late_approval_lost", "a late approval could not be reversed again; check it in the acquirer's statement",
			"payment", p.ID, "reference", p.Reference, "error", cause)
	}
	if !s.late.TryGo(func() error {
		if err := s.insistOnReversal(p, attention); err != nil {
			lost(err)
		}
		return nil
	}) {
		lost(errors.New("too many wait for the cluster"))
	}
}

// insistOnReversal tries for as long as the plugin runs. Its stop cuts no commit short.
func (s *service) insistOnReversal(p acquirer.Payment, attention string) error {
	for {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(s.background), lateTimeout)
		_, err := s.reverseAgain(ctx, p, attention)
		cancel()
		if err == nil || errors.Is(err, errNoPayment) || !wait.For(s.background, time.Second) {
			return err
		}
	}
}

// reverseAgain follows an approval that came too late. An earlier reversal may have overtaken the
// authorization, and a host may acknowledge one that it cannot match, so even a reversed payment
// gets a new round. It has dropped its card by then, which is why the caller brings it.
func (s *service) reverseAgain(ctx context.Context, p acquirer.Payment, attention string) (record, error) {
	return s.change(ctx, p.ID, func(r *record, deadlines grid.MapTxn[string, deadline]) error {
		if r.Reference != p.Reference {
			return errNoPayment
		}
		if r.Status == authorized || r.Status == held || r.Status == confirmed {
			return errUnchanged // not late after all, whatever an adapter says
		}
		if r.Verify && r.Status != authorizing {
			return errUnchanged
		}
		key, err := s.keys.Key(r.KeyID)
		if err != nil {
			return err
		}
		if r.SealedCard, err = key.Seal(r.ID, p.Card); err != nil {
			return err
		}
		r.ReversalSent = false
		reason := "the approval came too late"
		switch {
		case r.Status == declined:
			r.Attention, reason = approvalMismatch, "an approval followed the decline"
		case r.InTable && !r.Claimed:
			r.Attention = lateApproval // the reversal may be the old system's, which cannot be made to repeat it
		case attention != "":
			r.Attention = attention
		}
		r.startReversal(deadlines, s.now(), reason)
		return nil
	})
}
