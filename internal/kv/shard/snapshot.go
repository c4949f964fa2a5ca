package shard

import (
	"context"
	"fmt"
	"io"
	"runtime"
	"time"

	"github.com/hashicorp/raft"

	"github.com/paygrid/paygrid/internal/base/wait"
	"github.com/paygrid/paygrid/internal/fsm"
)

// worthCollecting is the size of a state whose memory the next should reuse.
const worthCollecting = 16 << 20

// Snapshot returns the state as it is. Writing it out holds nothing up.
func (r *Replica) Snapshot() (raft.FSMSnapshot, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return snapshot{r.state.Snapshot()}, r.halted
}

type snapshot struct{ *fsm.Snapshot }

func (snapshot) Release() {}

func (s snapshot) Persist(sink raft.SnapshotSink) error {
	if err := s.Encode(sink); err != nil {
		_ = sink.Cancel()
		return err
	}
	return sink.Close()
}

// Restore replaces the state with a snapshot's. It lets go of the old one first, since a node may not
// have the memory for two, and keeps the lock so that nobody reads what is between them.
func (r *Replica) Restore(from io.ReadCloser) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if t := r.term.Load(); t != nil {
		t.end()
	}
	select {
	case <-r.checkpoints:
	default:
	}
	if r.state, r.applied = fsm.New(r.id), 0; r.bytes.Load() > worthCollecting {
		runtime.GC()
	}
	restored, err := fsm.Restore(r.id, from)
	if err == nil {
		_, err = io.Copy(io.Discard, from) // a checksum is tested at the end
	}
	if err != nil {
		r.halted = fmt.Errorf("shard %d: %w", r.id, err)
		return r.halted
	}
	r.state, r.recent = restored, recent{}
	restored.Observe(r.observe)
	r.noteChanges()
	r.youngestLoaded.Store(r.youngest.Load())
	return nil
}

// backfill fills new indexes, limits and size caps in short steps, between which the log goes on. It
// purges strays in the same way, with pauses, since no caller waits for that.
func (r *Replica) backfill(ctx context.Context) {
	for {
		select {
		case <-r.defined:
		case <-ctx.Done():
			return
		}
		for whole := false; !whole && ctx.Err() == nil; runtime.Gosched() {
			for r.group.Forking() && wait.For(ctx, tick) { // one load on the processor at a time
			}
			r.mu.Lock()
			began, purging := time.Now(), r.state.HasStrays()
			whole = r.state.Backfill(512)
			r.bytes.Store(r.state.Bytes())
			if r.mu.Unlock(); purging {
				wait.For(ctx, 3*time.Since(began))
			}
		}
	}
}
