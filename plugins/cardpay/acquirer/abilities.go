package acquirer

import "context"

// A Capturer is an Adapter that can hold an amount and take it later. Only it is given an
// Authorization with Hold set. A hold of which nothing is captured ends by Reverse.
type Capturer interface {
	// Capture takes a part of a hold. A payment's captures come one at a time, and a repeat has the same Message.
	Capture(ctx context.Context, c Capture) (Answer, error)
	// Release frees what is left of a hold, once its captures have been answered. An acquirer that
	// does so by itself after the final capture needs no message for it.
	Release(ctx context.Context, r Release) (Answer, error)
}

// A Capture takes Amount of a held Payment.
type Capture struct {
	Message
	ID           string
	Amount       int64
	Final        bool // no other will follow
	Payment      Payment
	ApprovalCode string
	Repeat       bool // an earlier attempt may have arrived
}

// A Release undoes all of a held Payment but what has been captured.
type Release struct {
	Reversal
	Captured int64 // above 0, and below the Payment's amount
}

// A Capable is an Adapter that takes more kinds of Authorization than a plain payment. The plugin
// refuses, with nothing sent, a request for one that it does not name.
type Capable interface {
	Abilities() Abilities
}

// Abilities are kinds of Authorization.
type Abilities struct {
	Verify            bool // with an Amount of 0, which only checks the card
	MerchantInitiated bool
}
