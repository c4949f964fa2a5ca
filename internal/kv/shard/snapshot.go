package shard

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"io"
	"runtime"
	"time"

	"github.com/paygrid/paygrid/internal/kv/disk"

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
	r.tap.Snapshotted()
	return r.snapshot(), r.halted
}

// snapshot needs the replica's lock.
func (r *Replica) snapshot() snapshot {
	s := snapshot{Snapshot: r.state.Snapshot(), replica: r, state: r.state}
	s.claim = r.set.options.Disk.Claim(s.Spaces(), s.Slots())
	return s
}

type snapshot struct {
	*fsm.Snapshot
	replica *Replica
	state   *fsm.State
	claim   *disk.Claim
}

func (snapshot) Release() {}

func (s snapshot) Persist(sink raft.SnapshotSink) error {
	_, err := sink.Write(s.claim.Encode())
	if err == nil {
		err = s.EncodeLocal(sink)
	}
	if err != nil {
		_ = sink.Cancel()
		return err
	}
	if err := sink.Close(); err != nil {
		return err
	}
	s.replica.mu.Lock()
	defer s.replica.mu.Unlock()
	s.replica.stored(s)
	return nil
}

// Restore replaces the state with a snapshot's. It lets go of the old one first, since a node may not
// have the memory for two, and keeps the lock so that nobody reads what is between them.
func (r *Replica) Restore(from io.ReadCloser) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if t := r.term.Load(); t != nil {
		t.end()
	}
	drain(r.checkpoints)
	drain(r.flushing.next)
	if r.state, r.applied = fsm.New(r.id), 0; r.bytes.Load() > worthCollecting {
		runtime.GC()
	}
	restored, err := r.load(bufio.NewReaderSize(from, 256<<10))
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
	r.stored(r.snapshot())
	wait.Signal(r.defined)
	return nil
}

func (r *Replica) load(from *bufio.Reader) (*fsm.State, error) {
	claim, err := disk.ReadClaim(from)
	if err != nil {
		return nil, err
	}
	return fsm.Restore(r.id, from, r.set.disk(), cmp.Or(claim, new(disk.Claim)).Spaces...)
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
