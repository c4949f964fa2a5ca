package cardpay

import (
	"slices"
	"time"

	"github.com/paygrid/paygrid/grid"
)

// A hold keeps its payment's deadline, so a capture and the expiry exclude each other as a confirm
// and the expiry do. The hold ends with the first of its final capture, a cancel and that expiry.
// What it has not captured by then is released, once the acquirer has answered the captures: a
// release tells the acquirer how much stays, and may close the authorization.

const manual = "manual"

func (t *ownTerms) manual() bool { return t.Capture == manual }

// charged returns what the payment takes from the cardholder once it is confirmed, before refunds.
func (p *payment) charged() int64 {
	if !p.manual() {
		return p.Amount
	}
	return sumOf(p.Captures, func(f transfer) bool { return f.Status != declined })
}

// kept returns the part of a hold that must not be released.
func (p *payment) kept() int64 {
	return min(p.Amount, sumOf(p.Captures, func(f transfer) bool { return f.spent() || f.Retained }))
}

// holdsRest reports whether a hold has ended, and the acquirer may still have more than its captures.
func (p *payment) holdsRest() bool {
	return p.manual() && p.Status == confirmed && (p.Reversal.Status == reversing || p.charged()+p.Reversal.Amount < p.Amount)
}

// accept is the step from "authorized" that a confirm takes.
func (s *service) accept(r *record, deadlines grid.MapTxn[string, deadline], reason string) {
	if !r.manual() {
		r.enter(confirmed, s.now(), reason)
		deadlines.Remove(r.ID, grid.IfPresent())
		return
	}
	within := durationOr(r.CaptureWithin, s.setup().CaptureWithin)
	r.enter(held, s.now(), reason)
	r.CaptureBefore = s.now().Add(within)
	deadlines.Put(r.ID, r.deadline(), grid.TTL(within), grid.IfPresent())
}

// followCapture makes the capture that was just added depend on the deadline.
func (s *service) followCapture(r *record, deadlines grid.MapTxn[string, deadline], final bool) {
	switch {
	case final || captures.room(&r.payment) == 0:
		r.enter(held, s.now(), "")
		r.enter(confirmed, s.now(), "")
		deadlines.Remove(r.ID, grid.IfPresent())
	case r.Status == authorized:
		s.accept(r, deadlines, "")
	default:
		deadlines.Check(r.ID, grid.IfPresent())
	}
}

// reviewHold follows every edit of a manual payment, and starts the release when it is due. Giving up
// a declined capture causes another, of more, and a capture that is paid late lowers one that is under way.
func (r *record) reviewHold(deadlines grid.MapTxn[string, deadline], now time.Time) {
	r.CapturedAmount = new(r.charged())
	rest := r.Amount - r.kept()
	due := rest > r.Reversal.Amount || rest < r.Reversal.Amount && r.Reversal.Status == reversing
	if r.Status != confirmed || !due || slices.ContainsFunc(r.Captures, transfer.underWay) {
		return
	}
	markedForLast := r.reversalNeedsOperator()
	switch r.ReversalSent, r.Reversal = false, (reversal{}); {
	case rest == r.Amount:
		r.startReversal(deadlines, now, "its captures were declined, and given up")
	case rest > 0:
		r.Reversal = reversal{Status: reversing, Amount: rest}
		r.startRound(deadlines)
	}
	if markedForLast {
		r.unmark()
	}
}

// sendable returns the transfers that wait for nothing: the first capture, since they keep their
// order, and the refunds of what the acquirer has taken.
func (r *record) sendable() (ready []deadline) {
	if i := slices.IndexFunc(r.Captures, transfer.underWay); i >= 0 {
		ready = append(ready, deadline{Payment: r.ID, Reference: r.Reference, Capture: r.Captures[i].ID})
	}
	taken := sumOf(r.Captures, func(f transfer) bool { return f.Status == captured })
	for _, f := range r.Refunds {
		if f.spent() {
			taken -= f.Amount
		}
		if f.open() && (taken >= 0 || !r.manual()) {
			ready = append(ready, deadline{Payment: r.ID, Reference: r.Reference, Refund: f.ID})
		}
	}
	return ready
}

// schedule hands the transfers that an edit has made sendable to the listener.
func schedule(deadlines grid.MapTxn[string, deadline], before, after *record) {
	scheduled := before.sendable()
	for _, d := range after.sendable() {
		if !slices.Contains(scheduled, d) {
			deadlines.Put(d.key(), d, grid.TTL(atOnce))
		}
	}
}
