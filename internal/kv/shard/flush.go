package shard

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"sync/atomic"
	"time"

	"github.com/paygrid/paygrid/internal/base/wait"
	"github.com/paygrid/paygrid/internal/fsm"
	"github.com/paygrid/paygrid/internal/fsm/command"
	"github.com/paygrid/paygrid/internal/fsm/table"
	"github.com/paygrid/paygrid/internal/kv/disk"
	"github.com/paygrid/paygrid/internal/raft/group"
)

// What a map on disk has in memory is written to the disk after each snapshot, and then let go.
const (
	// unflushedBytes is how much of that a node's replicas gather before they ask for a snapshot.
	unflushedBytes = 32 << 20
	// unflushedTime is how long they wait for that much, and as long again for every 16 of them.
	unflushedTime = 5 * time.Second
	// slightBytes of other state are no reason to put a snapshot off.
	slightBytes = 4 << 20
)

// A flush is the work that one stored snapshot allows.
type flush struct {
	*fsm.Flush
	state *fsm.State
	claim *disk.Claim
}

// flushing is how far a replica is with its maps on disk.
type flushing struct {
	next    chan flush // the one that waits
	brake   brake
	pending atomic.Bool // a flush waits or runs

	// These need the replica's lock.
	claim *disk.Claim // of the stored snapshot
	since time.Time   // when all was last on its way to the disk
}

// stored needs the replica's lock.
func (r *Replica) stored(s snapshot) {
	if r.state != s.state {
		return
	}
	r.flushing.claim, r.flushing.since = s.claim, time.Now()
	drain(r.flushing.next)
	r.flushing.pending.Store(true)
	r.flushing.next <- flush{s.Flush(), s.state, s.claim}
}

// WantsSnapshot reports whether one would free enough memory to be worth writing the rest of the state, or
// whether a change of definitions waits for one.
func (r *Replica) WantsSnapshot() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.state.Tune() {
		wait.Signal(r.defined)
	}
	f := &r.flushing
	unflushed, rest, overdue := r.state.Unflushed()
	if unflushed == 0 {
		f.since = time.Now()
	}
	backlog := unflushed - rest // a snapshot waits for some of the rest's size
	if overdue {                // entries that were in memory before are no sign of a slow disk
		backlog = 0
	}
	f.brake.note(backlog, r.term.Load() == nil)
	switch {
	case f.pending.Load() || r.halted != nil:
		return false
	case overdue || f.claim != nil && !r.state.Uses(f.claim.Spaces):
		return true
	case unflushed == 0 || unflushed < (rest-slightBytes)/4:
		return false
	}
	replicas := int64(len(slices.Collect(r.set.all())))
	return unflushed*replicas > unflushedBytes || time.Since(f.since) > unflushedTime*time.Duration(1+replicas/16) || r.set.options.Memory(r.id) != command.Spare
}

// flushLoop ends at a failure of the disk, which has stopped the node.
func (r *Replica) flushLoop(ctx context.Context) {
	for {
		select {
		case f := <-r.flushing.next:
			if err := r.flush(ctx, f); err != nil && !errors.Is(err, errOvertaken) {
				return
			}
		case <-ctx.Done():
			return
		}
	}
}

var errOvertaken = errors.New("a later snapshot is stored")

func (r *Replica) flush(ctx context.Context, f flush) error {
	if f.Flush != nil {
		if err := r.write(ctx, f, f.Write); err != nil {
			return err
		}
	}
	for released := false; !released; runtime.Gosched() {
		r.mu.Lock()
		if released = f.Flush == nil || f.state != r.state || f.state.Release(f.Flush, 256); released {
			r.flushing.pending.Store(len(r.flushing.next) > 0)
		}
		r.bytes.Store(r.state.Bytes())
		r.mu.Unlock()
	}
	for f.Flush != nil {
		r.mu.Lock()
		step, stored := f.state.Fill(f.Flush, 8192)
		r.mu.Unlock()
		if step == nil {
			break
		} else if len(r.flushing.next) > 0 {
			return errOvertaken // whose flush goes on from here
		} else if err := r.write(ctx, f, step); err != nil {
			return err
		}
		r.mu.Lock()
		stored()
		r.mu.Unlock()
	}
	return nil
}

func (r *Replica) write(ctx context.Context, f flush, work func(table.Writer)) error {
	for ctx.Err() == nil {
		if err := r.set.options.Disk.Write(ctx, group.ID(r.id+1), f.claim, work); !errors.Is(err, disk.ErrNotNow) {
			return err
		} else if len(r.flushing.next) > 0 {
			return errOvertaken
		}
		wait.For(ctx, tick)
	}
	return ctx.Err()
}
