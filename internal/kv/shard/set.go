package shard

import (
	"context"
	"iter"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/paygrid/paygrid/internal/fsm/table"
	"github.com/paygrid/paygrid/internal/kv/disk"

	"github.com/paygrid/paygrid/internal/base/clock"
	"github.com/paygrid/paygrid/internal/fsm"
	"github.com/paygrid/paygrid/internal/fsm/command"
	"github.com/paygrid/paygrid/internal/fsm/outbox"
	"github.com/paygrid/paygrid/internal/kv/api"
	"github.com/paygrid/paygrid/internal/telemetry/tracing"
	"github.com/paygrid/paygrid/internal/wiring"
)

// Options are what replicas need of their node.
type Options struct {
	Clock *clock.Clock
	// Wall returns the time of day, and whether a majority of the nodes agree with it.
	Wall func() (now time.Time, trusted bool)
	// Catalog returns the node's copy of the definitions.
	Catalog func() (version uint64, data []byte)
	// Memory says how the fullest node that holds the shard stands to its budget.
	Memory func(shard int) command.Memory
	// Hashed hears each checkpoint's digest.
	Hashed func(api.Digest)
	// Tap, unless nil, gives each new replica its own.
	Tap    func(shard int, replica *Replica, state *fsm.State) Tap
	Disk   *disk.Store // without one, all maps stay in memory
	Lead   outbox.Lead
	Logger *slog.Logger
	Fatal  func(error)
	Tracer *tracing.Tracer // nil while tracing is off
}

// A Set is the replicas on one node. The cluster decides which those are.
type Set struct {
	options  Options
	replicas [command.MaxShards]atomic.Pointer[Replica]
	leaving  atomic.Bool
	queued   atomic.Int64 // bytes of proposals
	measured histograms
}

// NewSet returns a set with no replicas.
func NewSet(options Options) *Set { return &Set{options: options, measured: newHistograms()} }

// NewReplica returns an empty replica, which joins the set when it is started.
func (s *Set) NewReplica(id int) wiring.Replica {
	state := fsm.New(id)
	state.UseDisk(s.disk())
	return s.newReplica(id, state)
}

func (s *Set) disk() table.Disk {
	if s.options.Disk == nil {
		return nil
	}
	return s.options.Disk
}

func (s *Set) newReplica(id int, state *fsm.State) *Replica {
	r := &Replica{
		id: id, set: s, logger: s.options.Logger.With("shard", id), state: state,
		defined: make(chan struct{}, 1), checkpoints: make(chan checkpoint, 1), flushing: flushing{next: make(chan flush, 1)},
	}
	if r.tap = Tap(noTap{}); s.options.Tap != nil {
		r.tap = s.options.Tap(id, r, state)
	}
	state.Observe(r.observe)
	return r
}

// Replica returns this node's replica of a shard, or nil.
func (s *Set) Replica(id int) *Replica {
	if id < 0 || id >= command.MaxShards {
		return nil
	}
	return s.replicas[id].Load()
}

func (s *Set) all() iter.Seq[*Replica] {
	return func(yield func(*Replica) bool) {
		for id := range command.MaxShards {
			if r := s.Replica(id); r != nil && !yield(r) {
				return
			}
		}
	}
}

// Bytes is about what the replicas keep in memory.
func (s *Set) Bytes() (total int64) {
	for r := range s.all() {
		total += r.bytes.Load()
	}
	return total
}

// Leave says that the node is stopping, so handovers wait for handlers as long as their callers do.
func (s *Set) Leave() { s.leaving.Store(true) }

// FinishHandlers starts no more handlers on the shards that this node still leads, and waits
// until the running ones have finished and are acknowledged, or ctx ends.
func (s *Set) FinishHandlers(ctx context.Context) {
	var pausing sync.WaitGroup
	for r := range s.all() {
		if t := r.term.Load(); t != nil {
			pausing.Go(func() { _ = t.delivering().Pause(ctx) }) // what is cut short runs again
		}
	}
	pausing.Wait()
}
