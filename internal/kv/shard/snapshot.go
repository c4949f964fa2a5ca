package shard

import (
	"context"
	"fmt"
	"io"
	"runtime"

	"github.com/hashicorp/raft"

	"github.com/paygrid/paygrid/internal/fsm"
)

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

// Restore replaces the state with a snapshot's.
func (r *Replica) Restore(from io.ReadCloser) error {
	restored, err := fsm.Restore(r.id, from)
	if err == nil {
		_, err = io.Copy(io.Discard, from) // a checksum is tested at the end
	}
	if err != nil {
		return fmt.Errorf("shard %d: %w", r.id, err)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if t := r.term.Load(); t != nil {
		t.end()
	}
	r.state, r.applied = restored, 0
	r.noteChanges()
	return nil
}

// buildIndexes fills new indexes in short steps, between which the log goes on.
func (r *Replica) buildIndexes(ctx context.Context) {
	for {
		select {
		case <-r.defined:
		case <-ctx.Done():
			return
		}
		for whole := false; !whole && ctx.Err() == nil; runtime.Gosched() {
			r.mu.Lock()
			whole = r.state.Backfill(512)
			r.mu.Unlock()
		}
	}
}
