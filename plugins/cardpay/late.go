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

// A lateAnswer may hold money, and has not been recorded as far as this node knows.
type lateAnswer struct {
	acquirer.Payment
	attention string
	unsure    bool // its commit, or its row's, may have got through
}

// needsNoRound reports whether the payment is to stay as it is.
func (l *lateAnswer) needsNoRound(r *record) bool {
	switch {
	case r.Status == authorized || r.Status == held || r.Status == confirmed:
		return true // not late after all, whatever an adapter says
	case r.Verify:
		return r.Status != authorizing
	case !l.unsure:
		return false
	case r.wasApproved():
		return true // so any reversal came after it
	}
	// The row decides, and may have the approval. A reversal of ours is in the record before it is sent.
	return r.InTable && r.Status != reversing && r.Status != reversed
}

// approvedLate is called by an adapter, which it must not block. The log has the approval first, in
// case this node dies before it is committed.
func (s *service) approvedLate(from string, p acquirer.Payment) {
	s.unexpected(from, "late_approval", "an approval came after its payment was given up, and is reversed", "payment", p.ID, "reference", p.Reference)
	s.reverseLater(from, lateAnswer{Payment: p})
}

// reverseUnrecorded follows an answer that may hold money, and whose commit has failed. The deadline
// is not enough: its reversal, or a cancel's, may have overtaken the authorization and ended the payment.
func (a *attempt) reverseUnrecorded(ctx context.Context, attention string, err error) (r record, _ error) {
	late := lateAnswer{Payment: a.authorization.Payment, attention: attention, unsure: !errors.Is(err, grid.ErrCondition)}
	if !late.unsure { // expiry or a cancel came first
		if r, err = a.reverseAgain(ctx, late); err == nil {
			return r, nil
		}
	}
	a.logger.Warn("an answer that may hold money could not be recorded, and is reversed unless its commit got through",
		"payment", a.record.ID, "acquirer", a.route.Name, "reference", a.record.Reference, "error", err)
	a.reverseLater(a.route.Name, late)
	return r, err
}

// reverseLater commits each on its own and at once, so that one whose shard is down holds back no other.
func (s *service) reverseLater(from string, late lateAnswer) {
	lost := func(cause error) {
		s.unexpected(from, "late_approval_lost", "a late approval could not be reversed again; check it in the acquirer's statement",
			"payment", late.ID, "reference", late.Reference, "error", cause)
	}
	if !s.late.TryGo(func() error {
		if err := s.insistOnReversal(late); err != nil {
			lost(err)
		}
		return nil
	}) {
		lost(errors.New("too many wait for the cluster"))
	}
}

// insistOnReversal tries for as long as the plugin runs. Its stop cuts no commit short.
func (s *service) insistOnReversal(late lateAnswer) error {
	for {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(s.background), lateTimeout)
		_, err := s.reverseAgain(ctx, late)
		cancel()
		if err == nil || errors.Is(err, errNoPayment) || !wait.For(s.background, time.Second) {
			return err
		}
	}
}

// reverseAgain follows an approval that came too late. An earlier reversal may have overtaken the
// authorization, and a host may acknowledge one that it cannot match, so even a reversed payment
// gets a new round. It has dropped its card by then, which is why the caller brings it.
func (s *service) reverseAgain(ctx context.Context, late lateAnswer) (record, error) {
	return s.change(ctx, late.ID, func(r *record, deadlines grid.MapTxn[string, deadline]) error {
		if r.Reference != late.Reference {
			return errNoPayment
		}
		if late.needsNoRound(r) {
			return errUnchanged
		}
		key, err := s.keys.Key(r.KeyID)
		if err != nil {
			return err
		}
		if r.SealedCard, err = key.Seal(r.ID, late.Card); err != nil {
			return err
		}
		r.ReversalSent = false
		reason := "the approval came too late"
		switch {
		case r.Status == declined:
			r.Attention, reason = approvalMismatch, "an approval followed the decline"
		case r.InTable && !r.Claimed:
			r.Attention = lateApproval // the reversal may be the old system's, which cannot be made to repeat it
		case late.attention != "":
			r.Attention = late.attention
		}
		r.startReversal(deadlines, s.now(), reason)
		return nil
	})
}
