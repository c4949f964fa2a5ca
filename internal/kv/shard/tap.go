package shard

import (
	"context"

	"github.com/paygrid/paygrid/internal/fsm"
)

// A Tap hears all that happens to one replica's state, for the archive. No method may block.
type Tap interface {
	// Loaded, Applied and Snapshotted are called with the replica's lock. Loaded gives a state that no batch led to.
	Loaded(index uint64, state *fsm.State)
	Applied(index uint64, state *fsm.State, children []fsm.Child)
	// Snapshotted says that a restart will no longer replay the batches so far.
	Snapshotted()

	Start()
	// Lead begins a term, which ends with ctx.
	Lead(ctx context.Context)
	Stop()
}

// Inspect calls read with the state as it is, which is committed but may be old. The log waits meanwhile.
func (r *Replica) Inspect(read func(*fsm.State)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	read(r.state)
}

// RestoredAt follows Restore with the snapshot's index.
func (r *Replica) RestoredAt(index uint64) {
	r.Inspect(func(state *fsm.State) { r.tap.Loaded(index, state) })
}

type noTap struct{}

func (noTap) Loaded(uint64, *fsm.State)               {}
func (noTap) Applied(uint64, *fsm.State, []fsm.Child) {}
func (noTap) Snapshotted()                            {}
func (noTap) Start()                                  {}
func (noTap) Lead(context.Context)                    {}
func (noTap) Stop()                                   {}
