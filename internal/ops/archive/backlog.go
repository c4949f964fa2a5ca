package archive

import (
	"encoding/binary"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/paygrid/paygrid/internal/base/format"
	"github.com/paygrid/paygrid/internal/base/wait"
	"github.com/paygrid/paygrid/internal/fsm"
	"github.com/paygrid/paygrid/internal/fsm/catalog"
	"github.com/paygrid/paygrid/internal/kv/api"
	"github.com/paygrid/paygrid/internal/kv/shard"
)

const chunkBytes = 32 << 10

// A point is a place in a shard's log.
type point struct {
	index uint64
	stamp int64
}

// A chunk holds whole steps. It only grows at its end, so a copy of it can be read without a lock.
type chunk struct {
	steps []byte
	last  point
}

// A split is a step that made a child.
type split struct {
	birth
	given []byte
}

// A backlog is a replica's recent steps. Followers keep one too, so that whichever leads next can go on from
// where the archive ends. It holds bytes and not records, which are larger and would each cost the collector.
type backlog struct {
	writer  *Writer
	shard   int
	replica *shard.Replica
	size    atomic.Int64
	leader  atomic.Pointer[leader]
	turn    sync.Mutex    // held by the leader
	wake    chan struct{} // there is something for the leader to do

	mu      sync.Mutex
	wanted  bool // by the settings
	on      bool // and the definitions allow it
	catalog *catalog.Catalog
	era     int   // counts the times that it began anew
	from    point // it has every step after this
	last    point
	chunks  []chunk
	splits  []split
	chores  chores
	urgent  uint64 // the last step that must not wait
	waiting int64  // the stamp of the first such that is not archived, or 0
}

// unfit says why a cluster with these definitions writes no archive, if it does not.
func unfit(c *catalog.Catalog) error {
	switch {
	case c.Standby():
		return api.ErrConflict.With("a standby writes no archive until it is promoted")
	case c.Restoring != "" || c.Source != nil:
		return api.ErrConflict.With("no archive is written until the restore is complete")
	}
	return c.Require(format.V2, "the archive")
}

func (b *backlog) Loaded(index uint64, state *fsm.State) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.last = point{index, state.Now()}
	b.restart(state)
}

// restart needs both the replica's lock and the backlog's.
func (b *backlog) restart(state *fsm.State) {
	b.catalog, b.wanted = state.Catalog(), b.writer.on.Load()
	b.on = b.wanted && unfit(b.catalog) == nil
	state.KeepJournal(b.on)
	b.era, b.from, b.chunks, b.splits, b.urgent, b.waiting = b.era+1, b.last, nil, nil, 0, 0
	b.size.Store(0)
	wait.Signal(b.wake)
}

// adjust follows the settings and the definitions. Steps from before a rewind belong to another history.
func (b *backlog) adjust(state *fsm.State, wanted bool) {
	c := state.Catalog()
	if b.on != (wanted && unfit(c) == nil) || c.VersionFloor != b.catalog.VersionFloor {
		b.restart(state)
	} else if b.catalog, b.wanted = c, wanted; !b.on {
		wait.Signal(b.wake) // the reason may have changed
	}
}

func (b *backlog) Applied(index uint64, state *fsm.State, children []fsm.Child) {
	b.mu.Lock()
	b.last = point{index, state.Now()}
	grew := b.on && b.add(state, children)
	if wanted := b.writer.on.Load(); state.Catalog() != b.catalog || wanted != b.wanted {
		b.adjust(state, wanted)
	}
	b.mu.Unlock()
	if grew {
		b.writer.bound(b)
	}
}

// add appends the last batch's step, and reports whether that took more memory.
func (b *backlog) add(state *fsm.State, children []fsm.Child) bool {
	if n := len(b.chunks); n == 0 || len(b.chunks[n-1].steps) >= chunkBytes {
		b.chunks = append(b.chunks, chunk{})
	}
	c := &b.chunks[len(b.chunks)-1]
	steps, start, room := c.steps, len(c.steps), cap(c.steps)
	if room == 0 && len(b.chunks) > 1 {
		steps = make([]byte, 0, chunkBytes+chunkBytes/4)
	}
	steps = binary.BigEndian.AppendUint64(steps, b.last.index)
	steps = append(binary.BigEndian.AppendUint64(steps, uint64(b.last.stamp)), 0, 0, 0, 0)
	records, urgent := state.TakeJournal(), false
	for i := range records {
		steps = records[i].Append(steps)
		urgent = urgent || !b.chores.canWait(&records[i], b.catalog, b.last.stamp)
	}
	binary.BigEndian.PutUint32(steps[start+16:], uint32(len(steps)-start-stepHeader))
	c.steps, c.last = steps, b.last
	for _, child := range children { // a split has a batch to itself
		b.splits, urgent = append(b.splits, split{birth{child.Shard, b.last.index, b.last.stamp}, child.Slots()[:]}), true
	}
	if urgent {
		b.hasten()
	}
	b.size.Add(int64(cap(steps) - room))
	return cap(steps) != room
}

// hasten needs the backlog's lock.
func (b *backlog) hasten() {
	if b.urgent = b.last.index; b.waiting == 0 {
		b.waiting = b.last.stamp
	}
	wait.Signal(b.wake)
}

func (b *backlog) Snapshotted() { b.hurry() }

// hurry has all steps so far sent without delay, and returns the last.
func (b *backlog) hurry() point {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.urgent = b.last.index
	wait.Signal(b.wake)
	return b.last
}

// dropFirst needs the backlog's lock.
func (b *backlog) dropFirst() {
	b.from = b.chunks[0].last
	b.size.Add(-int64(cap(b.chunks[0].steps)))
	b.chunks[0] = chunk{}
	b.chunks = b.chunks[1:]
	b.splits = slices.DeleteFunc(b.splits, func(s split) bool { return s.Index <= b.from.index })
}

// shed drops the oldest steps, archived or not, and reports whether there were any.
func (b *backlog) shed() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.chunks) == 0 {
		return false
	}
	b.dropFirst()
	return true
}

// archived lets go of the steps up to a point.
func (b *backlog) archived(upTo point) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for len(b.chunks) > 0 && b.chunks[0].last.index <= upTo.index {
		b.dropFirst()
	}
	if b.urgent <= upTo.index {
		b.waiting = 0
	} else if b.waiting != 0 {
		b.waiting = max(b.waiting, upTo.stamp)
	}
}

// A view is a backlog at one moment.
type view struct {
	on         bool
	catalog    *catalog.Catalog
	era        int
	from, last point
	chunks     []chunk
	splits     []split
	urgent     uint64
	waiting    int64
}

func (b *backlog) view() view {
	b.mu.Lock()
	defer b.mu.Unlock()
	return view{b.on, b.catalog, b.era, b.from, b.last, slices.Clone(b.chunks), slices.Clone(b.splits), b.urgent, b.waiting}
}
