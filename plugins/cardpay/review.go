package cardpay

import "slices"

// review brings the refunds, the mark and the card in line with the transfers.
func (r *record) review() {
	if r.manual() && !slices.ContainsFunc(r.Captures, transfer.inDoubt) {
		r.declineUncovered()
	}
	if slices.Contains(derivedMarks, r.Attention) {
		r.Attention = r.derivedMark()
	}
	if refunds.room(&r.payment) <= 0 && r.finished() && !r.anyPresumed() {
		r.SealedCard = nil
	}
}

// declineUncovered ends the refunds that have waited for captures which came to nothing.
func (r *record) declineUncovered() {
	left := r.charged()
	for i := range r.Refunds {
		if f := &r.Refunds[i]; f.open() && !f.Sent && f.Amount > left {
			f.Status = declined
			r.raise(refundDeclined)
		} else if f.spent() {
			left -= f.Amount
		}
	}
}

// raise sets a mark. A hold has several messages under way, so there it hides only one that can come back.
func (r *record) raise(attention string) {
	if !r.manual() || slices.Contains(derivedMarks, r.Attention) || r.reversalNeedsOperator() {
		r.Attention = attention
	}
}

var derivedMarks = []string{
	"", captureDeclined, captureMismatch, captureStuck, captureUnverified, refundMismatch, refundStuck, refundUnverified,
}

// derivedMark serves a payment that shows one mark at a time: what a transfer or a release needs is
// read from that, and so comes back once a mark that hid it has gone. One that is still stuck is
// marked again by its next attempt.
func (r *record) derivedMark() string {
	for _, k := range kinds {
		switch list := *k.of(&r.payment); {
		case slices.ContainsFunc(list, transfer.contradicted):
			return k.mismatch
		case slices.ContainsFunc(list, transfer.presumed):
			return k.unverified
		case slices.ContainsFunc(list, func(f transfer) bool { return f.Retained }):
			return k.declined
		}
	}
	if r.manual() && r.owesReversal() {
		return r.Reversal.mark()
	}
	return ""
}

func (p *payment) anyPresumed() bool {
	return slices.ContainsFunc(p.Captures, transfer.presumed) || slices.ContainsFunc(p.Refunds, transfer.presumed)
}

// unmark takes away the mark that is shown.
func (r *record) unmark() {
	r.Attention = ""
	r.review()
}
