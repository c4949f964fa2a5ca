package shard

import (
	"math/rand/v2"
	"time"

	"github.com/paygrid/paygrid/internal/fsm"
	"github.com/paygrid/paygrid/internal/fsm/command"
)

// sampleEvery is how many ops share one look at a slot.
const sampleEvery = 16

// A Load is what a leader has done in some span of time.
type Load struct {
	Busy time.Duration // applying its log, which one core must do alone
	Ops  [command.Slots]int64
}

// noteLoad needs the replica's lock.
func (t *term) noteLoad(batch *command.Batch, s *fsm.State, began time.Time) {
	for i := range batch.Commands {
		ops := batch.Commands[i].Request.Ops
		for ; t.unsampled < len(ops); t.unsampled += 1 + rand.N(2*sampleEvery-1) {
			if t.load == nil {
				t.load = new(Load)
			}
			if slot, has := s.Catalog().SlotOf(&ops[t.unsampled]); has {
				t.load.Ops[slot] += sampleEvery
			}
		}
		t.unsampled -= len(ops)
	}
	if t.load != nil {
		t.load.Busy += time.Since(began)
	}
}

// TakeLoad returns the load since the last call, or nil if there was none or this replica does not lead.
func (r *Replica) TakeLoad() (load *Load) {
	if t := r.term.Load(); t != nil {
		r.mu.Lock()
		defer r.mu.Unlock()
		load, t.load = t.load, nil
	}
	return load
}

// Weight is about what the replica keeps in memory, and a part of what it keeps on disk.
func (r *Replica) Weight() int64 {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return r.bytes.Load() + r.state.DiskBytes()/fsm.DiskDiscount
}
