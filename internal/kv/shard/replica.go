// Package shard owns a node's replicas: it joins the pure state machine to a raft group, and does
// a leader's work of proposing, stamping time, expiring and serving reads.
package shard

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/paygrid/paygrid/internal/base/wait"
	"github.com/paygrid/paygrid/internal/fsm/table"

	"github.com/hashicorp/raft"

	"github.com/paygrid/paygrid/internal/fsm"
	"github.com/paygrid/paygrid/internal/fsm/command"
	"github.com/paygrid/paygrid/internal/raft/group"
)

// A Replica is this node's copy of one shard.
type Replica struct {
	id     int
	set    *Set
	logger *slog.Logger
	group  *group.Group
	tap    Tap

	mu      sync.RWMutex
	decoder command.Decoder
	state   *fsm.State
	applied uint64 // the log index of the last batch; 0 just after a restore
	forks   []group.Fork
	recent  recent
	halted  error // once set, the state is behind the log for good

	// These repeat what the state says, for readers that do not take the lock.
	catalogVersion           atomic.Uint64
	bytes                    atomic.Int64
	stamped                  atomic.Int64 // shard time
	slots                    atomic.Pointer[command.SlotSet]
	youngest, youngestLoaded atomic.Int32

	term        atomic.Pointer[term] // while this replica leads
	defined     chan struct{}        // there may be indexes to build, or strays to purge
	checkpoints chan checkpoint      // the one that waits to be hashed
	flushing    flushing
	stop        context.CancelFunc
	workers     sync.WaitGroup
}

// Start begins to follow the group's leadership.
func (r *Replica) Start(group *group.Group) {
	ctx, stop := context.WithCancel(context.Background())
	r.group, r.stop = group, stop
	r.tap.Start()
	r.workers.Go(func() { r.leadWhenElected(ctx) })
	r.workers.Go(func() { r.backfill(ctx) })
	r.workers.Go(func() { r.hashCheckpoints(ctx) })
	r.workers.Go(func() { r.flushLoop(ctx) })
	r.set.replicas[r.id].Store(r)
}

// Stop ends the replica's own work, before its group closes.
func (r *Replica) Stop() {
	r.set.replicas[r.id].CompareAndSwap(r, nil)
	if r.stop != nil {
		r.stop()
	}
	r.workers.Wait()
	r.tap.Stop()
}

// Leader returns the ID of the node that this replica takes for the leader, or "".
func (r *Replica) Leader() string { return r.group.Leader() }

// Apply applies one log entry, and returns its results or an error.
func (r *Replica) Apply(entry *raft.Log) any {
	time.Sleep(r.flushing.brake.beforeApplying(len(entry.Data)))
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.halted != nil {
		return r.halted
	}
	batch, err := r.decoder.Batch(entry.Data)
	defer r.decoder.Release()
	var results []command.Result
	if err == nil {
		began := time.Now()
		results, err = r.state.Apply(&batch)
		if t := r.term.Load(); t != nil {
			t.noteLoad(&batch, r.state, began)
		}
	}
	if err != nil {
		if r.halted = err; !errors.As(err, new(table.DiskError)) {
			r.halted = fmt.Errorf("shard %d cannot apply its log, so this node stops; run the release that the other nodes run: %w", r.id, err)
		}
		r.set.options.Fatal(r.halted)
		return r.halted
	}
	r.applied = entry.Index
	r.checkpointIfDue(r.stamped.Load())
	r.noteChanges()
	children := r.state.TakeChildren()
	r.tap.Applied(entry.Index, r.state, children)
	r.noteChildren(children)
	return results
}

func (r *Replica) noteChanges() {
	r.bytes.Store(r.state.Bytes())
	r.stamped.Store(r.state.Now())
	if slots := r.state.Slots(); slots != r.slots.Load() {
		r.slots.Store(slots)
		r.youngest.Store(int32(r.state.Youngest()))
	}
	if version := r.state.Catalog().Version; r.catalogVersion.Swap(version) != version {
		wait.Signal(r.defined)
	}
}

// drain empties a channel with room for one.
func drain[T any](c <-chan T) {
	select {
	case <-c:
	default:
	}
}
