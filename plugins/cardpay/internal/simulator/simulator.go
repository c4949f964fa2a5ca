// Package simulator owns a stand-in for an acquirer: a host with a ledger of its own, which speaks
// ISO 8583 and JSON over HTTP, and can be slow, decline, and lose its answers.
package simulator

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/paygrid/paygrid/internal/base/wait"
)

// DeclinedCard is always declined, and the answer to SilentCard, an approval, is always lost.
// PartialCard is approved for half of the amount.
const (
	DeclinedCard = "4000000000000002"
	SilentCard   = "4000000000000119"
	PartialCard  = "4000001000000109"
)

// Options say how the acquirer behaves.
type Options struct {
	Delay   time.Duration // before each answer
	Decline float64       // the share of authorizations that is declined
	Drop    float64       // the share of answers that is lost after the ledger was written
	Seed    uint64
	Keep    int // how many entries the ledger holds before it forgets the oldest

	// AcknowledgeUnknown answers 00, not 25, to a reversal or refund whose original is not in the
	// ledger. It suits a simulator inside a node, which has not seen what other nodes authorized.
	// Nor has it seen their captures, so it books a hold as a sale and acknowledges what follows.
	AcknowledgeUnknown bool
}

// An Acquirer is the ledger and its rules, whatever protocol reaches it.
type Acquirer struct {
	options Options

	mu        sync.Mutex
	random    *rand.Rand
	entries   map[string]*Entry // by what a reversal names its original with
	order     []string          // oldest first
	approvals int
}

// New returns an acquirer with an empty ledger.
func New(options Options) *Acquirer {
	return &Acquirer{options: options, random: rand.New(rand.NewPCG(options.Seed, 0)), entries: map[string]*Entry{}}
}

// Ledger returns a copy of the entries, oldest first.
func (a *Acquirer) Ledger() []Entry {
	a.mu.Lock()
	defer a.mu.Unlock()
	ledger := make([]Entry, len(a.order))
	for i, key := range a.order {
		ledger[i] = *a.entries[key]
	}
	return ledger
}

// A verdict is an answer before it is put into a protocol.
type verdict struct {
	code, approvalCode string
	approvedAmount     int64 // of a partial approval
	lost               bool
}

// decide runs rule under the lock, then waits out the delay.
func (a *Acquirer) decide(ctx context.Context, rule func() verdict) verdict {
	a.mu.Lock()
	v := rule()
	v.lost = v.lost || a.random.Float64() < a.options.Drop
	a.mu.Unlock()
	if a.options.Delay > 0 {
		wait.For(ctx, a.options.Delay)
	}
	return v
}

func (a *Acquirer) authorize(key, card string, entry Entry) verdict {
	if first := a.entries[key]; first != nil {
		first.Requests++
		return verdict{code: "94"}
	}
	entry.Requests, entry.Time = 1, time.Now().UTC()
	entry.Hold = entry.Hold && !a.options.AcknowledgeUnknown
	a.entries[key] = &entry
	a.order = append(a.order, key)
	if len(a.order) > a.options.Keep {
		delete(a.entries, a.order[0])
		a.order = a.order[1:]
	}
	if card == DeclinedCard || a.random.Float64() < a.options.Decline {
		entry.Status = "declined"
		return verdict{code: "05"}
	}
	a.approvals++
	entry.Status, entry.ApprovalCode = "approved", fmt.Sprintf("%06d", a.approvals%1_000_000)
	v := verdict{code: "00", approvalCode: entry.ApprovalCode, lost: card == SilentCard}
	switch {
	case entry.Amount == 0:
		entry.Status, v.code = "verified", "85"
	case card == PartialCard && entry.Amount > 1:
		entry.ApprovedAmount = entry.Amount / 2
		v.code, v.approvedAmount = "10", entry.ApprovedAmount
	}
	if entry.Hold {
		entry.Held = cmp.Or(entry.ApprovedAmount, entry.Amount)
	}
	return v
}

func (a *Acquirer) reverse(key string, amount int64) verdict {
	entry := a.entries[key]
	switch {
	case entry == nil:
		return a.unknown()
	case entry.Amount != amount || entry.Captured > 0:
		return entry.refuse()
	case entry.Status == "approved":
		entry.Status, entry.ReversedAt = "reversed", time.Now().UTC()
		entry.free(entry.Held)
	}
	return verdict{code: "00"}
}

func (a *Acquirer) refund(key, reference string, amount int64) verdict {
	entry := a.entries[key]
	switch {
	case entry == nil:
		return a.unknown()
	case has(entry.Refunds, reference):
		return verdict{code: "94"}
	case entry.Status != "approved" || entry.Refunded+amount > entry.charged():
		return entry.refuse()
	}
	entry.Refunds = append(entry.Refunds, Movement{Reference: reference, Amount: amount, Time: time.Now().UTC()})
	entry.Refunded += amount
	return verdict{code: "00"}
}

func (a *Acquirer) unknown() verdict {
	if a.options.AcknowledgeUnknown {
		return verdict{code: "00"}
	}
	return verdict{code: "25"}
}
