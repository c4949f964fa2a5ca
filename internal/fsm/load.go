package fsm

import (
	"encoding/binary"

	"github.com/paygrid/paygrid/internal/fsm/catalog"
	"github.com/paygrid/paygrid/internal/fsm/command"
	"github.com/paygrid/paygrid/internal/fsm/table"
	"github.com/paygrid/paygrid/internal/kv/api"
)

// A Load command brings records from another cluster. Those of a backup can be taken twice and in any order.
// Those of an archive cannot, since a later one undoes an earlier. So each run of them follows its position in the
// log of the shard that wrote it, and a shard ignores what lies before the position that it has reached.

// Position returns the record that precedes those of one batch in a source shard's log.
func Position(source int, index uint64) Record {
	return Record{Kind: positionRecord, Number: index, Data: binary.BigEndian.AppendUint16(nil, uint16(source))}
}

func (record *Record) source() int { return int(binary.BigEndian.Uint16(record.Data)) }

// Bookmark returns a record that has a shard keep a note of the loader's, until the run ends.
func Bookmark(note []byte) Record { return Record{Kind: bookmarkRecord, Data: note} }

// Bookmark returns the last such note, or nil.
func (s *State) Bookmark() []byte { return s.bookmark }

// reached is how far a shard has come in the run of the catalog's Source.
type reached struct {
	positions map[int]uint64 // by shard of the source
	bookmark  []byte
}

// awaitsLoad keeps a repeat that comes after its restore has ended from undoing later writes.
func (s *State) awaitsLoad(run uint64) bool {
	if source := s.catalog.Source; source != nil {
		return run == source.Run
	}
	return run == 0 && s.catalog.Restoring != ""
}

func (s *State) loadAll(c *command.Command) (command.Result, error) {
	if !s.awaitsLoad(c.Number) {
		if c.Number != 0 {
			return command.Result{{Status: command.ConditionFailed}}, nil
		}
		return nil, nil
	}
	passed := false
	return nil, ReadRecords(c.Data, func(record *Record) error {
		if record.Kind == positionRecord {
			passed = record.Number <= s.positions[record.source()]
		}
		// After a split, the restore sends the same command to the child.
		if slot, has := record.Slot(s.catalog); passed || has && s.slots != nil && !s.slots.Has(slot) {
			return nil
		}
		return s.load(record)
	})
}

func (s *State) loadEntry(m *mapState, entry *table.Entry) {
	old := m.get(entry.Key())
	if m.sealed(old) {
		return
	}
	m.replace(old, entry)
	switch {
	case old == nil:
		s.loaded(m, api.Added, entry, nil)
	case old.Value() != entry.Value() || old.Deadline == entry.Deadline:
		s.loaded(m, api.Updated, entry, old)
	default: // as far as the record tells, only the deadline has changed
		s.journal.entry(m, api.Updated, entry)
	}
}

func (s *State) unloadEntry(m *mapState, key string, how api.EventType) {
	if old := m.get(key); old != nil {
		m.replace(old, nil)
		s.loaded(m, how, old, nil)
	}
}

// loaded tells no listener, whose events come as records of their own. A standby's watches and near caches hear of it.
func (s *State) loaded(m *mapState, eventType api.EventType, entry, old *table.Entry) {
	if s.journal.entry(m, eventType, entry); s.catalog.Standby() && !s.catalog.Loading() {
		s.observe(m, eventType, entry, old)
	}
}

// changeSource begins or ends a run of loads, as the catalog turns from before to the one that the state has now.
func (s *State) changeSource(before *catalog.Source) {
	source := s.catalog.Source
	if source != nil && before != nil && source.Run == before.Run {
		return
	}
	if s.reached = (reached{}); source == nil || !source.Clear || s.catalog.Restoring == "" {
		return
	}
	all := s.ordered
	s.maps, s.ordered = map[string]*mapState{}, nil
	for _, m := range all {
		if s.catalog.Clears(m.name) {
			empty := newMapState(m.name)
			empty.changes, empty.inherited = m.changes+1, m.inherited // so that a watch learns that it has missed something
			m = empty
		}
		s.adopt(m)
	}
	s.outbox.Define(nil)
	s.outbox.Define(s.catalog.Subscriptions())
	s.keyed = results{}
}
