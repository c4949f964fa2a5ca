package gridtest

import (
	"context"
	"net/http"
	"sync/atomic"
	"time"
)

type effect int

const (
	hold effect = iota
	drop
	cutOff
	fail
)

// A Fault is something that happens to a Downstream's calls.
type Fault struct {
	calls    Calls
	matcher  *http.ServeMux
	effect   effect
	onAnswer bool
	limit    time.Duration // of a hold, unless zero
	status   int

	spent    bool // guarded by the Downstream's mutex
	struck   atomic.Int64
	released context.Context
	release  context.CancelFunc
}

// Wait returns once a call has met the fault. If the fault is on the answer, the service has acted.
// Call it from the test's goroutine.
func (f *Fault) Wait() {
	t := f.calls.downstream.t
	t.Helper()
	Eventually(t, "a call of "+f.calls.pattern, func() bool { return f.Count() > 0 })
}

// Count returns how many calls have met the fault.
func (f *Fault) Count() int { return int(f.struck.Load()) }

// Release ends the fault. What it holds goes on, and callers that it keeps in silence are cut off.
func (f *Fault) Release() { f.release() }

// strike reports, once the fault has run its course, whether the call goes on.
func (f *Fault) strike(caller context.Context) bool {
	f.struck.Add(1)
	switch f.effect {
	case hold:
		var passed <-chan time.Time
		if f.limit != 0 {
			passed = time.After(f.limit)
		}
		select {
		case <-passed:
		case <-f.released.Done():
		}
		return f.calls.downstream.closed.Err() == nil
	case drop:
		select {
		case <-caller.Done():
		case <-f.released.Done():
		}
	}
	return f.effect == fail
}
