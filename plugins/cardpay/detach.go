package cardpay

import (
	"context"
	"errors"
	"runtime"
	"runtime/debug"
)

// authorizeDetached goes on after its caller has hung up, so that a repeat finds the approval that
// would otherwise cost a reversal. Only the plugin's stop cuts it short.
func (s *service) authorizeDetached(caller context.Context, settings *setup, q *request) (record, error) {
	var (
		r    record
		err  error
		done = make(chan struct{})
	)
	s.workers.Go(func() {
		defer close(done)
		defer func() {
			if recover() != nil { // the value is left out: it comes from an adapter, and may hold the card
				s.logger.Error("an authorization panicked", "payment", q.ID, "stack", string(debug.Stack()))
				err = outcomeUnknown(errors.New("the acquirer's adapter failed"))
			}
		}()
		growStack()
		r, err = s.authorize(detached{s.background, context.WithoutCancel(caller)}, settings, q)
	})
	select {
	case <-done:
		return r, err
	case <-caller.Done():
		return record{}, outcomeUnknown(caller.Err())
	}
}

// A detached context ends with the plugin, and has its caller's values, such as the trace.
type detached struct {
	context.Context
	caller context.Context // without its cancellation
}

func (d detached) Value(key any) any {
	if value := d.caller.Value(key); value != nil {
		return value
	}
	return d.Context.Value(key) // by which package context finds a parent that it can cancel from
}

// growStack gives a new goroutine the stack that an authorization needs, while there is little to
// copy. Otherwise it doubles several times, deep inside the calls.
//
//go:noinline
func growStack() {
	var room [10 << 10]byte
	runtime.KeepAlive(&room)
}
