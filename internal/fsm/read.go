package fsm

import (
	"github.com/paygrid/paygrid/internal/fsm/table"
)

// Get returns a key's entry, or nil. If settled is false, reading it changes it: it is overdue at
// now, or has an idle time to restart, and the read must go through the log.
func (s *State) Get(mapName, key string, now int64) (entry *table.Entry, settled bool) {
	m := s.maps[mapName]
	if m == nil {
		return nil, true
	}
	if entry = m.entries.Get(key); entry == nil {
		defer table.Catch(new(error)) // the read is then not settled, and the log fails it
		entry = m.entries.Cold(key)
	}
	return entry, entry == nil || s.catalog.Standby() || !m.overdue(entry, max(now, s.now)) && lifetimeOf(entry).maxIdle == 0
}

// Table returns a copy of a map's entries, which stays as it is and may be read at leisure.
func (s *State) Table(mapName string) *table.Table {
	if m := s.maps[mapName]; m != nil {
		return m.entries.Copy()
	}
	return table.New()
}

// Changes returns the Sequence of a map's last change, and of the last before this shard was split off.
func (s *State) Changes(mapName string) (last, inherited uint64) {
	if m := s.maps[mapName]; m != nil {
		return m.changes, m.inherited
	}
	return 0, 0
}

// Bytes is about what the state keeps in memory.
func (s *State) Bytes() int64 {
	total := s.outbox.Bytes()
	for _, m := range s.ordered {
		total += m.bytes()
	}
	return total
}

func (m *mapState) bytes() int64 {
	return m.entries.Bytes() + int64(m.entries.WarmLen())*EntryOverhead(len(m.definition.Indexes))
}

// EntryOverhead is about what the trees add to an entry in memory.
func EntryOverhead(indexes int) int64 { return int64(110 + 48*indexes) }
