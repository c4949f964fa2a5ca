// Package inflight owns the bound on the memory that a node spends on requests and answers.
//
// A node has one Budget. Each connection has an Account in it, and each call a Permit on its
// account, which travels in the call's context to wherever the answer is made. Four rules hold:
//
//   - An account's first bytes are its own. Small calls share nothing, and wait for nobody.
//   - Beyond those, an account may hold half of what is still free. So however many callers take
//     all they can, some room is left, and it goes to those who hold least.
//   - One call at a time may overdraw. Otherwise calls that each hold a part of what they need
//     would wait for each other, and the largest would never fit.
//   - While others wait for room, a caller that sends or reads too slowly is cut off.
//
// A plain semaphore would bound the bytes too, but one caller who does not read could keep them all.
// A nil Budget, Account or Permit bounds nothing, which is how the node's own work goes ahead.
package inflight

import (
	"log/slog"
	"sync"
	"sync/atomic"

	"github.com/paygrid/paygrid/internal/base/wait"
	"github.com/paygrid/paygrid/internal/kv/api"
)

// Limit is a node's budget.
const Limit = 256 << 20

const (
	allowance = 64 << 10 // of each account, outside the budget
	// A call weighs callWeight from its start, which covers its goroutine and its first smallCall bytes.
	callWeight = 8 << 10
	smallCall  = 4 << 10
	// smallForwarded is the same for a peer's call, whose account all of that peer's clients share.
	smallForwarded = 16 << 10
)

// Request returns what a request of this size takes: its bytes, what they decode to, and the
// message that carries them on.
func Request(size int) int { return 3 * size }

// Answer returns what values of this size take: their copy, and its encoding as that grows.
func Answer(size int) int { return 3 * size }

var (
	// ErrBusy refuses a call that has waited too long for room.
	ErrBusy = api.ErrUnavailable.With("this node has no room for more large requests and answers; try again, or ask for less at once")
	// ErrStalled ends the connection of a caller that held room and did not use it.
	ErrStalled = api.ErrUnavailable.With("cut off: this caller sent or read too slowly while others waited for the node's memory; send each request whole, and read its answer")

	errClosed   = api.ErrUnavailable.With("the connection is closed")
	errStanding = api.ErrFull.With("this node holds as many watches, listeners and waits for locks as it has room for; end some, or use another node")
)

// A Budget is the bytes that all of a node's connections may hold together.
type Budget struct {
	limit  int64
	logger *slog.Logger

	used     atomic.Int64
	reserved atomic.Int64 // for what writes may return
	standing atomic.Int64 // for what lasts as long as its caller likes
	accounts sync.Map     // those that have passed their allowance

	overdraft      atomic.Pointer[Permit]
	overdraftTicks atomic.Int32 // since it was last drawn on

	cut, refused atomic.Int64

	arbitrating atomic.Bool
	wake        chan struct{}
	mu          sync.Mutex // taken before any account's
	waiters     []*waiter
}

// New returns a budget of limit bytes.
func New(limit int, logger *slog.Logger) *Budget {
	return &Budget{limit: int64(limit), logger: logger, wake: make(chan struct{}, 1)}
}

// Stats are a budget's figures.
type Stats struct {
	Limit, Used, Waiting int64
	Cut, Refused         int64 // connections and calls, since the start
}

// Stats returns the figures as they are now.
func (b *Budget) Stats() Stats {
	b.mu.Lock()
	defer b.mu.Unlock()
	return Stats{b.limit, b.used.Load(), int64(len(b.waiters)), b.cut.Load(), b.refused.Load()}
}

// freed lets the waiters try again, if there are any.
func (b *Budget) freed() {
	if b.arbitrating.Load() {
		wait.Signal(b.wake)
	}
}
