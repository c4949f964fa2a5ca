// Package idempotency owns the life of a request that makes one call to a downstream service, such
// as a debit: the call takes effect once however often the request is repeated, and is undone if
// its outcome was never stored.
//
// A request is a record and a deadline, under one key in two maps. Five rules hold:
//
//  1. Both are committed, with the call's ID and the state Initial, before the call is sent.
//  2. A record leaves Initial once, by a write that checks its version. So of an attempt that
//     finishes and a repair that gives up, exactly one wins.
//  3. A call is cancelled only after it has left Initial for Cancelling or Discarded.
//  4. A frozen node can send after the repair found nothing. So a discarded call is asked about
//     until a horizon, and a node that finds that it sent too late starts that watch again.
//  5. A restore may have lost that a call was finished. So the repair does not cancel an Initial
//     call from before one, and marks it for an operator, as it does whatever it cannot end.
//
// Clocks decide only when a repeat may take over, when a watch ends, and what predates a restore.
package idempotency

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/paygrid/paygrid/config"
	"github.com/paygrid/paygrid/grid"
	"github.com/paygrid/paygrid/plugin"
)

// State says where a call stands.
type State string

// The states. All but Initial and Cancelling are final.
const (
	Initial    State = "initial" // the call may have been sent, and its outcome is not stored
	Authorized State = "authorized"
	Declined   State = "declined"
	Cancelling State = "cancelling" // it is authorized and must not stand, so the repair is undoing it
	Cancelled  State = "cancelled"
	Discarded  State = "discarded" // the repair found that it had not arrived
)

// A Result is what the downstream service made of a call.
type Result struct {
	State     State  `json:"state"`
	Reference string `json:"reference,omitempty"` // the service's own name for the call
	Reason    string `json:"reason,omitempty"`    // for a decline
}

// A Call is one call to the downstream service, as it is stored.
type Call[T any] struct {
	// ID is the key to give to the service. Unless the Request gives it, it is derived from the request
	// and the time of its first arrival, so a key that is used again after Keep makes a new call.
	ID      string    `json:"id"`
	Input   T         `json:"input"`
	Created time.Time `json:"created_at"`
	// SendBy is when the latest attempt gives up. Pass it on if the service can refuse a late call.
	SendBy time.Time `json:"send_by"`
	Result
}

// ErrContradiction is for Send and Ask to wrap when the service has authorized something other than
// the call, such as another amount. The call is then marked, and cancelled under the Reference of the
// Result that came with the error.
var ErrContradiction = errors.New("the service's approval contradicts the call")

// A Downstream is the service behind a route. It must take two calls with one ID as one, also after
// a Cancel. An error from any method, but for ErrContradiction, means that the outcome is unknown.
type Downstream[T any] interface {
	// Send makes the call. The result is Authorized, Declined or Cancelled.
	Send(ctx context.Context, call Call[T]) (Result, error)
	// Ask returns the result as it stands, and whether the service has the call at all.
	Ask(ctx context.Context, call Call[T]) (result Result, found bool, err error)
	// Cancel undoes an authorized call. It is repeated until it succeeds.
	Cancel(ctx context.Context, call Call[T]) error
}

// Options describe a Store. A zero duration takes its default.
type Options[T any] struct {
	// Name starts the names of the store's maps, as in "shop.debits.requests".
	Name       string
	Downstream Downstream[T]
	// Finish, if set, adds steps to the transaction that gives a call its final state. They must
	// have no conditions. It may run more than once, but only one of its transactions commits.
	Finish func(txn *grid.Txn, call Call[T])

	Timeout     time.Duration // of one attempt; 10 seconds
	RepairAfter time.Duration // from the start of the last attempt; Timeout and a minute
	Horizon     time.Duration // for which a discarded call is watched; 10 minutes
	Keep        time.Duration // for which a finished request is remembered; 24 hours, and no less
}

// A Store runs the requests of one route. It is safe for concurrent use.
type Store[T any] struct {
	options   Options[T]
	latest    *atomic.Pointer[Store[T]] // the copy with the newest options, which a request or repair keeps to its end
	host      plugin.Host
	records   *grid.Map[string, record[T]]
	deadlines *grid.Map[string, string]        // the value is the call's ID
	marks     *grid.Map[string, storedMark[T]] // by markKey
}

type record[T any] struct {
	Call[T]
	Fingerprint string `json:"fingerprint"`
	// Running says that an attempt has not reported back. It counts only until SendBy.
	Running bool `json:"running,omitempty"`
}

// An entry is a record with the key and version that it was read or written at.
type entry[T any] = grid.Entry[string, record[T]]

// New declares the store's maps, and serves its repairs on this node from then on. Call it from a
// plugin's Start.
func New[T any](ctx context.Context, host plugin.Host, options Options[T]) (*Store[T], error) {
	if err := options.complete(); err != nil {
		return nil, err
	}
	s := &Store[T]{
		options: options, host: host, latest: new(atomic.Pointer[Store[T]]),
		records:   grid.NewMap[string, record[T]](host.Grid(), options.Name+".requests"),
		deadlines: grid.NewMap[string, string](host.Grid(), options.Name+".deadlines"),
		marks:     grid.NewMap[string, storedMark[T]](host.Grid(), options.Name+".marks"),
	}
	s.latest.Store(s)
	for _, name := range []string{s.records.Name(), s.deadlines.Name(), s.marks.Name()} {
		var definition config.Map
		if name == s.records.Name() {
			definition.Storage = "disk"
		}
		if err := host.DeclareMap(ctx, name, definition); err != nil {
			return nil, fmt.Errorf("declare map %s: %w", name, err)
		}
	}
	if err := s.deadlines.OnExpired(repairListener, s.repair); err != nil {
		return nil, fmt.Errorf("listen to map %s: %w", s.deadlines.Name(), err)
	}
	if err := host.Metrics().Register(s.marksGauge()); err != nil {
		return nil, fmt.Errorf("register the gauge of map %s: %w", s.marks.Name(), err)
	}
	return s, nil
}

// finish gives a record its final state, unless the record has changed since it was read.
func (s *Store[T]) finish(ctx context.Context, e entry[T], result Result) (Call[T], error) {
	e.Value.Result, e.Value.Running = result, false
	keep := s.options.Keep
	if result.State == Discarded {
		keep = 0 // its watch needs it, however long the service is away
	}
	txn := s.host.Grid().Txn()
	s.records.In(txn).Put(e.Key, e.Value, grid.IfVersion(e.Version), grid.TTL(keep))
	s.deadlines.In(txn).Remove(e.Key)
	if s.options.Finish != nil {
		s.options.Finish(txn, e.Value.Call)
	}
	return e.Value.Call, txn.Commit(ctx)
}

// ask refuses a result that a service cannot have, since it would be stored for good.
func (s *Store[T]) ask(ctx context.Context, call Call[T]) (Result, bool, error) {
	ctx, cancel := context.WithTimeout(ctx, s.options.Timeout)
	defer cancel()
	result, found, err := s.options.Downstream.Ask(ctx, call)
	if err == nil && found {
		err = result.check()
	}
	return result, found, err
}

func (r Result) check() error {
	if r.State != Authorized && r.State != Declined && r.State != Cancelled {
		return fmt.Errorf("the downstream result is %.40q, and must be authorized, declined or cancelled", r.State)
	}
	return nil
}
