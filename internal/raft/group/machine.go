package group

import (
	"errors"
	"fmt"
	"io"

	"github.com/hashicorp/raft"
)

// A machine hides restarts from a state machine. A new raft instance replays the log from the last
// snapshot, and the machine passes on only what is new. Raft makes one call at a time.
type machine struct {
	fsm       raft.FSM
	snapshots *snapshotStore
	applied   uint64 // the last index in the state
	replayed  uint64 // the last index that the current instance gave
	failed    error  // a fork could not be stored, so no snapshot may pass its entry
}

// rewind prepares for a new instance, and reports whether the state already holds the snapshot.
func (m *machine) rewind() bool {
	snapshot, _ := m.snapshots.latest()
	m.replayed = snapshot.index
	return m.applied >= snapshot.index
}

func (m *machine) advance(index uint64) (isNew bool) {
	isNew = index > m.applied
	m.replayed, m.applied = index, max(index, m.applied)
	return isNew
}

func (m *machine) Apply(entry *raft.Log) any {
	if !m.advance(entry.Index) {
		return nil
	}
	result := m.fsm.Apply(entry)
	if forker, ok := m.fsm.(Forker); ok {
		for _, fork := range forker.Forks() {
			if err := m.snapshots.host.fork(m.snapshots, entry.Index, fork); err != nil {
				m.failed = fmt.Errorf("cannot start raft group %d: %w", fork.ID, err)
				m.snapshots.host.fail(m.failed)
			}
		}
	}
	return result
}

func (m *machine) StoreConfiguration(index uint64, configuration raft.Configuration) {
	if store, wants := m.fsm.(raft.ConfigurationStore); m.advance(index) && wants {
		store.StoreConfiguration(index, configuration)
	}
}

func (m *machine) Snapshot() (raft.FSMSnapshot, error) {
	if m.failed != nil {
		return nil, m.failed
	}
	if m.replayed < m.applied {
		return nil, errors.New("the state is ahead of the replay") // raft would give it too low an index
	}
	return m.fsm.Snapshot()
}

// Restore stops the node if it fails, because raft would carry on with half a state.
func (m *machine) Restore(source io.ReadCloser) error {
	snapshot, _ := m.snapshots.latest()
	if err := m.fsm.Restore(source); err != nil {
		return m.snapshots.host.store.Fail(fmt.Errorf("cannot load the snapshot in %s: %w", m.snapshots.dir, err))
	}
	m.applied, m.replayed = snapshot.index, snapshot.index
	if told, wants := m.fsm.(interface{ RestoredAt(index uint64) }); wants {
		told.RestoredAt(snapshot.index)
	}
	return nil
}
