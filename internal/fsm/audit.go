package fsm

import (
	"github.com/paygrid/paygrid/internal/fsm/table"
	"github.com/paygrid/paygrid/internal/kv/api"
)

// mapToWrite is mapNamed, and gives the audit trail its definition with its first record. Until then a
// shard has nothing of it, in its snapshots or on the disk.
func (s *State) mapToWrite(name string) *mapState {
	m := s.mapNamed(name)
	if name == api.AuditMap && m.definition.Storage == "" {
		_ = m.define(s) // only listeners and limits can fail, and it has none
	}
	return m
}

// sealed reports whether an entry, if any, is the record of an action that has ended. Neither a late
// write of its beginning nor a restore replaces that.
func (m *mapState) sealed(entry *table.Entry) bool {
	return entry != nil && m.name == api.AuditMap && tagOf(entry) != api.AuditOpen
}
