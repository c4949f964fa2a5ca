package shard

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"

	"github.com/paygrid/paygrid/internal/base/wait"
	"github.com/paygrid/paygrid/internal/fsm/command"
	"github.com/paygrid/paygrid/internal/fsm/outbox"
	"github.com/paygrid/paygrid/internal/raft/group"
)

// ErrNotLeader means that nothing was applied, and that the shard's leader should be asked.
var ErrNotLeader = errors.New("not the shard's leader")

const (
	// tick is how often a leader looks at what does not wake it: its clock, the definitions, watches.
	tick = 200 * time.Millisecond
	// handOverTimeout is how long a leader that could stay holds back new deliveries while it waits
	// for running ones. A long task thus puts off a move, and hardly delays other listeners.
	handOverTimeout = time.Second
)

// A term is one spell of leadership. It serves only once a batch of its own is applied, which means
// that the replica has applied everything that any earlier leader acknowledged.
type term struct {
	*Replica
	number uint64 // raft's
	ctx    context.Context
	end    context.CancelFunc

	// offset is shard time less the monotonic clock. It only grows, so shard time never runs
	// slower than real time, and follows the wall clock only when that is trusted and ahead.
	offset atomic.Int64

	queue     queue
	flights   *group.Flights
	sentBytes atomic.Int64 // of the batches in flight
	proposing sync.Mutex   // held while a batch is sent, and by a handover
	feeds     feeds

	splitting  atomic.Bool
	splitTries int           // that slow handlers have foiled
	splitTried time.Duration // the last, on the monotonic clock

	// The replica's lock guards these.
	dispatcher outbox.Dispatcher
	load       *Load
	unsampled  int // ops to pass before the next sample
}

func (r *Replica) leadWhenElected(ctx context.Context) {
	for ctx.Err() == nil {
		changed := r.group.Changed()
		number := r.group.Raft().CurrentTerm()
		var again <-chan time.Time
		if r.leads(number) {
			r.lead(ctx, number)
			again = time.After(10 * time.Millisecond)
		}
		select {
		case <-changed:
		case <-again:
		case <-ctx.Done():
		}
	}
}

func (r *Replica) leads(number uint64) bool {
	instance := r.group.Raft()
	return instance.State() == raft.Leader && instance.CurrentTerm() == number
}

func (r *Replica) lead(ctx context.Context, number uint64) {
	t := &term{Replica: r, number: number, queue: newQueue(&r.set.queued, &r.flushing.brake), flights: r.group.NewFlights(), feeds: feeds{byMap: map[string]*feed{}}}
	t.ctx, t.end = context.WithCancel(ctx)
	var supervisor sync.WaitGroup
	supervisor.Go(t.supervise)
	defer supervisor.Wait()
	defer t.end()
	if !t.begin() {
		return
	}

	r.mu.Lock()
	t.deliver()
	observed := r.state
	r.term.Store(t)
	r.mu.Unlock()
	r.tap.Lead(t.ctx)

	t.propose()

	t.flights.Wait()
	r.mu.Lock()
	r.term.Store(nil)
	observed.Outbox().Observe(nil)
	r.mu.Unlock()
	t.queue.close()
	t.delivering().Stop()
}

// deliver starts a dispatcher. It needs the replica's lock.
func (t *term) deliver() {
	t.dispatcher = t.set.options.Lead(t.id, t, t.state.Outbox().Copy())
	t.state.Outbox().Observe(t.dispatcher)
}

func (t *term) delivering() outbox.Dispatcher {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return t.dispatcher
}

// begin commits the term's first batch. It needs a trusted clock: the last stamp may be hours old,
// and a deadline counted from there would come early once time caught up.
func (t *term) begin() bool {
	for !t.followWall() {
		if !wait.For(t.ctx, 10*time.Millisecond) {
			return false
		}
	}
	if _, err := t.send(t.stamp(), nil)(); err != nil {
		return false
	}
	t.mu.RLock()
	defer t.mu.RUnlock()
	t.advanceTo(t.state.Now())
	return true
}

// supervise ends the term when raft does. A leader whose clock is no longer trusted goes on by its
// monotonic clock, until the cluster has handed the shard on.
func (t *term) supervise() {
	defer t.end()
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	for changed := t.group.Changed(); t.leads(t.number); changed = t.group.Changed() {
		select {
		case <-changed:
			continue
		case <-t.ctx.Done():
			return
		case <-ticker.C:
		}
		wait.Signal(t.queue.wake)
		t.feeds.sweep()
		t.followWall()
		t.beginPeriod()
	}
}

// followWall moves shard time up to the wall clock if that is trusted, and reports whether it is.
func (t *term) followWall() bool {
	wall, trusted := t.set.options.Wall()
	if trusted {
		t.advanceTo(wall.UnixNano())
	}
	return trusted
}

func (t *term) advanceTo(now int64) {
	offset := now - int64(t.set.options.Clock.Monotonic())
	for current := t.offset.Load(); offset > current && !t.offset.CompareAndSwap(current, offset); {
		current = t.offset.Load()
	}
}

// Now returns shard time.
func (t *term) Now() int64 { return t.offset.Load() + int64(t.set.options.Clock.Monotonic()) }

// Ack commits a dispatcher's acks. They do not count against the queue's bound.
func (t *term) Ack(ctx context.Context, acks []command.Ack) (command.Result, error) {
	return t.await(ctx, command.Command{Kind: command.Acknowledge, Acks: acks})
}

// HandOver runs a planned transfer of leadership, once running handlers have finished and are
// acknowledged. If they have not by the time ctx ends, the leader stays.
func (r *Replica) HandOver(ctx context.Context, transfer func() error) error {
	t := r.term.Load()
	if t == nil {
		return transfer()
	}
	if !r.set.leaving.Load() {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, handOverTimeout)
		defer cancel()
	}
	dispatcher := t.delivering()
	defer dispatcher.Resume()
	if err := dispatcher.Pause(ctx); err != nil {
		return err
	}
	t.proposing.Lock()
	defer t.proposing.Unlock()
	t.flights.Wait()
	err := transfer()
	if !t.leads(t.number) {
		t.end()
		dispatcher.Stop() // before it is resumed, or it would start what the new leader starts too
	}
	return err
}
