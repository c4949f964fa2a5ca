package fsm

import (
	"slices"

	"github.com/paygrid/paygrid/internal/fsm/command"
	"github.com/paygrid/paygrid/internal/fsm/table"
)

// UseDisk gives the state a place for its maps with storage: disk. Without one they stay in memory, which
// changes no result. It must precede the first command.
func (s *State) UseDisk(disk table.Disk) { s.disk = disk }

// get returns a key's entry, which is then in memory.
func (m *mapState) get(key string) *table.Entry {
	entry := m.entries.Get(key)
	if entry == nil {
		if entry = m.entries.Cold(key); entry != nil {
			m.thaw(entry)
		}
	}
	return entry
}

// A map on disk has no limits to count and nothing to evict.
func (m *mapState) thaw(entries ...*table.Entry) {
	for _, entry := range entries {
		m.file(m.entries.Thaw(entry))
	}
}

// thawDue makes sure that the next entry to expire is in memory, if it is due.
func (m *mapState) thawDue(now int64) {
	for first := m.entries.ColdDeadline(); first != 0 && first <= now; first = m.entries.ColdDeadline() {
		if _, ref, ok := m.deadlines.First(); ok && m.entries.BeforeCold(m.entries.At(ref)) {
			return
		}
		m.thaw(m.entries.Due(now, 64)...)
	}
}

// leaveDisk takes a step for a map that goes back to memory, and reports whether none was left.
func (m *mapState) leaveDisk(budget int) (done bool) {
	entries := m.entries.Leaving(budget)
	m.thaw(entries...)
	return len(entries) == 0
}

// DiskBytes returns the size of the entries that are only on disk, before compression.
func (s *State) DiskBytes() (total int64) {
	for _, m := range s.ordered {
		total += m.entries.ColdBytes(-1)
	}
	return total
}

// Unflushed returns about how much memory a snapshot and its flush would free, how much else that snapshot
// would hold, and whether a change of definitions waits for them.
func (s *State) Unflushed() (bytes, rest int64, overdue bool) {
	rest = s.outbox.Bytes() + s.ResultBytes()
	for _, m := range s.ordered {
		more, waits := m.entries.Unflushed()
		if bytes, overdue = bytes+more, overdue || waits; more == 0 {
			rest += m.bytes()
		}
	}
	return bytes, rest, overdue
}

// Tune fits the indexes of the maps on disk to their use, and reports whether Backfill has work. It changes no result.
func (s *State) Tune() (woken bool) {
	for _, m := range s.ordered {
		woken = m.entries.Tune() || woken
	}
	return woken
}

// Spaces returns the places on disk that EncodeLocal refers to.
func (s *Snapshot) Spaces() (spaces []table.Space) {
	for _, m := range s.maps {
		spaces = append(spaces, m.entries.Spaces()...)
	}
	return spaces
}

// Slots is as on a State.
func (s *Snapshot) Slots() *command.SlotSet { return s.slots }

// Uses reports whether the state still has all of some spaces.
func (s *State) Uses(spaces []table.Space) bool {
	var own []table.Space
	for _, m := range s.ordered {
		own = append(own, m.entries.Spaces()...)
	}
	return !slices.ContainsFunc(spaces, func(space table.Space) bool { return !slices.Contains(own, space) })
}

// A Flush moves to the disk what a snapshot's maps on disk have in memory. The snapshot must be stored
// first, by EncodeLocal, and a shard's flushes must keep their order.
type Flush struct {
	maps     []*mapState
	releases []*table.Release
}

// Flush returns the snapshot's, or nil if it has no map on disk.
func (s *Snapshot) Flush() *Flush {
	f := new(Flush)
	for _, m := range s.maps {
		if m.entries.Spaces() != nil {
			f.maps, f.releases = append(f.maps, m), append(f.releases, m.entries.Release())
		}
	}
	if f.maps == nil {
		return nil
	}
	return f
}

// Write is the first step, and may run while the state moves on.
func (f *Flush) Write(w table.Writer) {
	for _, m := range f.maps {
		m.entries.Flush(w)
	}
}

// Release follows once those writes are stored. It forgets some of the entries that have not changed since,
// and reports whether it has done all.
func (s *State) Release(f *Flush, budget int) (done bool) {
	for i, flushed := range f.maps {
		if m := s.maps[flushed.name]; m != nil && !m.entries.Freeze(f.releases[i], budget, m.unfile) {
			return false
		}
	}
	return true
}

// Fill follows Release. It returns the next step in building an index on disk, or nil. Call stored, as a
// change of the state, once the step's writes are.
func (s *State) Fill(f *Flush, budget int) (step func(table.Writer), stored func()) {
	for _, flushed := range f.maps {
		if m := s.maps[flushed.name]; m != nil {
			if fill := m.entries.Fill(flushed.entries); fill != nil {
				return func(w table.Writer) { fill.Step(w, budget) }, func() { m.entries.Filled(fill) }
			}
		}
	}
	return nil, nil
}
