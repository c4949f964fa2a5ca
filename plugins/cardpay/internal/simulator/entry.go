package simulator

import (
	"cmp"
	"slices"
	"time"
)

// An Entry is one authorization in the ledger.
type Entry struct {
	Reference    string     `json:"reference"`
	Merchant     string     `json:"merchant"`
	Amount       int64      `json:"amount"`
	Status       string     `json:"status"` // approved, declined, reversed, or verified for a card check
	ApprovalCode string     `json:"approval_code,omitempty"`
	Refunded     int64      `json:"refunded,omitempty"`
	Requests     int        `json:"requests"` // more than one means that it was sent twice
	Time         time.Time  `json:"time"`
	ReversedAt   time.Time  `json:"reversed_at,omitzero"`
	Refunds      []Movement `json:"refunds,omitempty"` // only ever appended to
	Refused      int        `json:"refused,omitempty"` // the requests about it that broke a rule

	// Of an approved hold, Held, Captured and Released add up to what was approved.
	Hold       bool       `json:"hold,omitempty"`
	Held       int64      `json:"held,omitempty"`
	Captured   int64      `json:"captured,omitempty"`
	Released   int64      `json:"released,omitempty"`
	ReleasedAt time.Time  `json:"released_at,omitzero"` // the first time
	Captures   []Movement `json:"captures,omitempty"`   // only ever appended to

	ApprovedAmount int64 `json:"approved_amount,omitempty"` // of a partial approval
}

// charged is what the cardholder has paid, before any refund.
func (e *Entry) charged() int64 {
	if e.Hold {
		return e.Captured
	}
	return cmp.Or(e.ApprovedAmount, e.Amount)
}

func (e *Entry) refuse() verdict {
	e.Refused++
	return verdict{code: "05"}
}

// A Movement is a capture or a refund of an Entry.
type Movement struct {
	Reference string    `json:"reference"`
	Amount    int64     `json:"amount"`
	Time      time.Time `json:"time"`
}

func has(movements []Movement, reference string) bool {
	return slices.ContainsFunc(movements, func(m Movement) bool { return m.Reference == reference })
}
