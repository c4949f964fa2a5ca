package shard

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/paygrid/paygrid/internal/base/wait"
	"github.com/paygrid/paygrid/internal/fsm/command"
	"github.com/paygrid/paygrid/internal/kv/api"
)

const (
	maxBatchBytes = 1 << 20 // a larger command has a batch to itself
	// maxQueuedBytes bounds the queues of all of a node's shards. They hold what other nodes forward, and
	// what callers have given up on. The last quarter is kept for small commands, such as confirms.
	maxQueuedBytes = 128 << 20
	smallCommand   = 16 << 10
)

// A batch is the commands of one log entry, and the way to each one's caller.
type batch struct {
	commands []command.Command
	callers  []caller
	bytes    int
}

type caller struct {
	queued time.Duration // on the monotonic clock
	done   func(command.Result, error)
}

var batches = sync.Pool{New: func() any { return new(batch) }}

// release lets a later batch use the memory.
func (b *batch) release() {
	clear(b.commands)
	clear(b.callers)
	*b = batch{commands: b.commands[:0], callers: b.callers[:0]}
	batches.Put(b)
}

// A queue holds the batches that wait to be proposed. The last one is still filling.
type queue struct {
	wake  chan struct{}
	bytes *atomic.Int64 // of all queues
	brake *brake

	mu      sync.Mutex
	waiting []*batch
	own     int // the bytes of those
	closed  bool
}

func newQueue(bytes *atomic.Int64, brake *brake) queue {
	return queue{wake: make(chan struct{}, 1), bytes: bytes, brake: brake}
}

func (q *queue) add(c *command.Command, now time.Duration, done func(command.Result, error)) error {
	size, bound := c.Size(), int64(maxQueuedBytes)
	if size > smallCommand {
		bound -= bound / 4
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.closed {
		return ErrNotLeader
	}
	// A shard with nothing waiting takes one command, so that one stuck shard does not stop the rest.
	if q.bytes.Load() > bound && len(q.waiting) > 0 && c.Kind != command.Acknowledge {
		return api.ErrUnavailable.With("the shard's node has more writes waiting than it can hold; nothing was applied")
	}
	if size > smallCommand && c.Kind != command.Acknowledge && q.brake.afterProposing(q.own) == longestPause {
		return api.ErrUnavailable.With("the shard has more writes waiting than its disk can take; nothing was applied")
	}
	if len(q.waiting) == 0 || q.waiting[len(q.waiting)-1].bytes+size > maxBatchBytes {
		q.waiting = append(q.waiting, batches.Get().(*batch))
		wait.Signal(q.wake)
	}
	last := q.waiting[len(q.waiting)-1]
	last.commands, last.callers = append(last.commands, *c), append(last.callers, caller{now, done})
	last.bytes, q.own = last.bytes+size, q.own+size
	q.bytes.Add(int64(size))
	return nil
}

func (q *queue) length() (commands int) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, b := range q.waiting {
		commands += len(b.commands)
	}
	return commands
}

// take returns the oldest batch, or an empty one.
func (q *queue) take() *batch {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.waiting) == 0 {
		return batches.Get().(*batch)
	}
	taken := q.waiting[0]
	q.waiting, q.own = slices.Delete(q.waiting, 0, 1), q.own-taken.bytes
	q.bytes.Add(-int64(taken.bytes))
	return taken
}

// close turns away what waits, and all that comes later.
func (q *queue) close() {
	q.mu.Lock()
	left := q.waiting
	q.waiting, q.closed = nil, true
	q.mu.Unlock()
	for _, b := range left {
		q.bytes.Add(-int64(b.bytes))
		for _, caller := range b.callers {
			caller.done(nil, ErrNotLeader)
		}
	}
}
