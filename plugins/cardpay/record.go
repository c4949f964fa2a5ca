package cardpay

import (
	"slices"
	"time"

	"github.com/paygrid/paygrid/plugins/cardpay/acquirer"
)

// The statuses of a payment, and those of its captures and refunds.
const (
	authorizing = "authorizing"
	authorized  = "authorized"
	declined    = "declined"
	verified    = "verified"
	held        = "held"
	confirmed   = "confirmed"
	reversing   = "reversing"
	reversed    = "reversed"

	capturing = "capturing"
	captured  = "captured"
	refunding = "refunding"
	refunded  = "refunded"
)

// A payment is what callers and the clearing feed see. A new field of it, of a stage or of a record
// also needs a line in encode.go.
type payment struct {
	ID           string     `json:"id"`
	Status       string     `json:"status"`
	System       string     `json:"system"`
	Merchant     string     `json:"merchant"`
	Amount       int64      `json:"amount"`
	Currency     string     `json:"currency"`
	Card         string     `json:"card"` // masked
	Acquirer     string     `json:"acquirer"`
	Trace        int        `json:"trace"`
	Reference    string     `json:"reference"` // also tells this payment from an earlier one with its ID
	ResponseCode string     `json:"response_code,omitempty"`
	ApprovalCode string     `json:"approval_code,omitempty"`
	ECI          string     `json:"eci,omitempty"`
	Attention    string     `json:"attention,omitempty"`
	CreatedAt    time.Time  `json:"created_at"`
	History      []stage    `json:"history"`
	Refunds      []transfer `json:"refunds,omitempty"`
	extras
}

// extras are what a plain payment lacks. They need cluster format 2, and no line in encode.go.
type extras struct {
	ownTerms
	CardToken      string       `json:"card_token,omitempty"`
	CaptureBefore  time.Time    `json:"capture_before,omitzero"`
	CapturedAmount *int64       `json:"captured_amount,omitempty"`
	Captures       []transfer   `json:"captures,omitzero"`
	Reversal       reversal     `json:"reversal,omitzero"`
	Settlements    []settlement `json:"settlements,omitempty"`
}

// A stage is one status that a payment has had.
type stage struct {
	Status       string    `json:"status"`
	At           time.Time `json:"at"`
	Reason       string    `json:"reason,omitempty"`
	By           string    `json:"by,omitempty"`          // the token of the request that led to it
	Milliseconds *int64    `json:"duration_ms,omitempty"` // until the next stage; not stored
}

// recordFormat is the newest, which needs cluster format 2. It adds extras, last4 and earlier_keys, gives
// created_at a fixed length, and may have dropped a card that could still be refunded.
const recordFormat = 2

// A record is a payment as it is stored.
type record struct {
	Format int `json:"format"`
	payment
	KeyID       string `json:"key_id,omitempty"`
	SealedCard  []byte `json:"sealed_card,omitempty"`
	Fingerprint []byte `json:"fingerprint,omitempty"`
	EarlierKeys []byte `json:"earlier_keys,omitempty"` // of a fingerprint that has outlived its key
	Memo        string `json:"memo,omitempty"`

	// Round counts the times that a reversal was asked for before the deadline did so itself. Only
	// the latest round may finish the payment: an earlier one may have overtaken the authorization.
	Round        int  `json:"round,omitempty"`
	ReversalSent bool `json:"reversal_sent,omitempty"` // and the acquirer may have acted on it

	InTable bool `json:"in_table,omitempty"` // the old system's table decides
	Claimed bool `json:"claimed,omitempty"`  // and has given the reversal to us
}

// A deadline is the entry whose expiry reverses a payment, or sends one of its transfers.
type deadline struct {
	Payment   string `json:"payment"`
	Reference string `json:"reference"`
	Round     int    `json:"round,omitempty"`
	Capture   string `json:"capture,omitempty"`
	Refund    string `json:"refund,omitempty"`
}

// transfer returns the one that the deadline sends, or a nil kind.
func (d deadline) transfer() (k *kind, id string) {
	switch {
	case d.Capture != "":
		return captures, d.Capture
	case d.Refund != "":
		return refunds, d.Refund
	}
	return nil, ""
}

// key is that of a transfer's deadline, on its payment's slot.
func (d deadline) key() string {
	if d.Capture != "" {
		return "{" + d.Payment + "}/capture/" + d.Capture
	}
	return "{" + d.Payment + "}/" + d.Refund
}

func (r *record) deadline() deadline {
	return deadline{Payment: r.ID, Reference: r.Reference, Round: r.Round}
}

// enter moves the record to a status. Stages are written by different nodes, so at may lie before
// the last one.
func (r *record) enter(status string, at time.Time, reason string) {
	if r.Verify && status == reversing {
		status = declined // it holds nothing
	}
	if r.Status == status {
		return
	}
	if count := len(r.History); count > 0 && at.Before(r.History[count-1].At) {
		at = r.History[count-1].At
	}
	r.Status = status
	r.History = append(slices.Clip(r.History), stage{Status: status, At: at.UTC().Truncate(time.Millisecond), Reason: reason})
	if status == declined || status == reversed || status == verified {
		r.SealedCard = nil
	}
}

// lapse records that the deadline has expired.
func (r *record) lapse(at time.Time) {
	switch r.Status {
	case authorizing:
		r.enter(reversing, at, "no answer was recorded in time")
	case authorized:
		r.enter(reversing, at, "not confirmed in time")
	case held:
		if r.kept() > 0 {
			r.enter(confirmed, at, "the time to capture has passed")
		} else {
			r.enter(reversing, at, "not captured in time")
		}
	}
	r.followStatus()
}

// undecided reports whether the payment may yet be confirmed, as far as its record knows.
func (p *payment) undecided() bool { return p.Status == authorizing || p.Status == authorized }

// onTheClock reports whether the payment's deadline runs, as far as its record knows.
func (p *payment) onTheClock() bool { return p.undecided() || p.Status == held }

// finished reports whether nothing remains to be sent.
func (p *payment) finished() bool {
	return !p.onTheClock() && p.Status != reversing && !p.holdsRest() &&
		!slices.ContainsFunc(p.Captures, transfer.open) && !slices.ContainsFunc(p.Refunds, transfer.open)
}

// unsettled reports whether a reversal or a release is owed, or an operator is needed.
func (p *payment) unsettled() bool { return p.owesReversal() || p.Attention != "" }

// ofOldSystem reports whether the record only notes the confirm of a payment that the old system
// authorized, or the ID of one that is lost.
func (p *payment) ofOldSystem() bool { return p.Reference == "" }

// view returns the payment with the time spent in each stage.
func (r *record) view() payment {
	view := r.payment
	view.History = slices.Clone(view.History)
	for i := 1; i < len(view.History); i++ {
		view.History[i-1].Milliseconds = new(view.History[i].At.Sub(view.History[i-1].At).Milliseconds())
	}
	return view
}

func (r *record) forAcquirer(card acquirer.Card) acquirer.Payment {
	return acquirer.Payment{
		Message: acquirer.Message{Trace: r.Trace, Reference: r.Reference, Time: r.CreatedAt},
		ID:      r.ID, Merchant: r.Merchant, Amount: r.Amount, Currency: r.Currency, Card: card, Memo: r.Memo,
		Hold: r.manual(), SavesCard: r.SaveCard, CardOnFile: r.CardToken != "" && !r.SaveCard, MerchantInitiated: r.Initiator == byMerchant,
	}
}
