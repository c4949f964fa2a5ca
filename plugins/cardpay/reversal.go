package cardpay

import (
	"errors"
	"time"

	"github.com/paygrid/paygrid/plugins/cardpay/acquirer"
)

// A reversal is the account of a payment's reversal, or of the release of what its hold did not capture.
type reversal struct {
	Status        string    `json:"status"` // reversing or reversed
	Amount        int64     `json:"amount"`
	Attempts      int       `json:"attempts"` // that may have reached the acquirer
	LastAttemptAt time.Time `json:"last_attempt_at,omitzero"`
	LastAnswer    string    `json:"last_answer,omitempty"`
	ResponseCode  string    `json:"response_code,omitempty"`
	SettledBy     string    `json:"settled_by,omitempty"`
}

// How an attempt can end without an outcome.
const unsent, unanswered, mismatch = "unsent", "none", "mismatch"

var outcomeWords = map[acquirer.Outcome]string{
	acquirer.Undecided: "undecided", acquirer.Approved: "approved", acquirer.Declined: declined, acquirer.NotFound: "not_found", acquirer.Duplicate: "duplicate",
}

// note records an attempt. One that was not sent changes nothing the second time, so that an
// acquirer that is down costs no commits.
func (v *reversal) note(answer acquirer.Answer, failure error, now time.Time) {
	switch v.ResponseCode = answer.Code; {
	case errors.Is(failure, acquirer.ErrNotSent):
		v.LastAnswer = unsent
		return
	case failure != nil:
		v.LastAnswer = unanswered
	case answer.Mismatch != "":
		v.LastAnswer = mismatch
	default:
		v.LastAnswer = outcomeWords[answer.Outcome]
	}
	v.Attempts, v.LastAttemptAt = v.Attempts+1, now
}

// mark returns the one that the last answer calls for, if it has ended the attempts.
func (v *reversal) mark() string {
	switch v.LastAnswer {
	case mismatch:
		return reversalMismatch
	case outcomeWords[acquirer.Declined], outcomeWords[acquirer.Duplicate]:
		return reversalDeclined
	}
	return ""
}

// followStatus keeps the account of a whole reversal in line with the payment's status.
func (r *record) followStatus() {
	if r.Format >= 2 && (r.Status == reversing || r.Status == reversed) {
		r.Reversal.Status, r.Reversal.Amount = r.Status, r.Amount
	} else if !r.manual() {
		r.Reversal = reversal{} // an old system, or an operator after a restore, may take a reversal back
	}
}

// owesReversal reports whether a reversal or a release has begun, and not ended.
func (p *payment) owesReversal() bool {
	return p.Status == reversing || p.manual() && p.Status == confirmed && p.Reversal.Status == reversing
}

func (r *record) endReversal(now time.Time, reason string) {
	if r.Status == confirmed {
		r.Reversal.Status = reversed
	} else {
		r.enter(reversed, now, reason)
	}
}
