package acquirer

import "time"

// A Message identifies one request to an acquirer.
type Message struct {
	Trace     int       // 1 to 999999; it wraps
	Reference string    // 12 digits; the retrieval reference
	Time      time.Time // when the request was made
}

// A Payment is what is durable before its authorization is sent.
type Payment struct {
	Message
	ID       string
	Merchant string
	Amount   int64  // in minor units
	Currency string // ISO 4217 letters
	Card     Card
	Memo     string // from Adapter.Prepare

	Hold              bool `json:",omitempty"` // nothing is owed until it is captured
	SavesCard         bool `json:",omitempty"` // the card will be kept for later payments
	CardOnFile        bool `json:",omitempty"` // the card was saved by an earlier payment
	MerchantInitiated bool `json:",omitempty"` // the customer is not present
}

// A Card is a card in clear. It must not be stored or logged.
type Card struct {
	Number string
	Expiry string // YYMM
}

// Masked returns the number with all but its first six and last four digits hidden. A number of
// fewer than 15 digits shows only its last four, as too few would stay hidden.
func (c Card) Masked() string {
	masked := []byte(c.Number)
	first := 6
	if len(masked) < 15 {
		first = 0
	}
	for i := first; i < len(masked)-4; i++ {
		masked[i] = '*'
	}
	return string(masked)
}

// String masks the number, so that a card printed by mistake gives nothing away.
func (c Card) String() string { return c.Masked() }

// An Authorization is a Payment with the data that is never stored.
type Authorization struct {
	Payment
	VerificationCode string
	ThreeDS          *ThreeDS
	SendBy           time.Time
}

// Overdue reports whether SendBy has passed. Check it at the last moment before sending: a
// process that was frozen may wake after its payment has been reversed.
func (a Authorization) Overdue() bool {
	// The monotonic clock can stand still while a machine is suspended, and the wall clock can be
	// set back, so either one is enough.
	now := time.Now()
	return now.After(a.SendBy) || now.Round(0).After(a.SendBy)
}

// ThreeDS is the result of a 3-D Secure authentication that the caller has made.
type ThreeDS struct {
	ECI           string `json:"eci"`
	Cryptogram    string `json:"cryptogram,omitempty"`
	TransactionID string `json:"transaction_id,omitempty"`
	Version       string `json:"version,omitempty"`
}

// A Reversal undoes the whole of a Payment.
type Reversal struct {
	Payment      Payment
	ApprovalCode string // empty if no approval was seen
	Repeat       bool   // an earlier attempt may have arrived
	Trace        int    `json:",omitempty"` // if not 0, replaces the Payment's, which was refused as a Duplicate
}

// A Refund returns Amount of a confirmed Payment.
type Refund struct {
	Message
	ID           string
	Amount       int64
	Payment      Payment
	ApprovalCode string
	Repeat       bool // an earlier attempt may have arrived
}
