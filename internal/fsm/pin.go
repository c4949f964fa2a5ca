package fsm

import (
	"github.com/paygrid/paygrid/internal/fsm/table"
	"github.com/paygrid/paygrid/internal/kv/api"
)

// A lock that is tagged with api.PinSuffix pins its key's entry: the entry does not expire until the
// lock has gone. Nothing is stored for that but the lock, so a snapshot or a backup has it too.
//
// A pinned entry keeps its deadline and is left out of the index of deadlines. It therefore stands in
// no other entry's way, and wakes no leader. The lock's own deadline does that, and whatever ends the
// lock puts the entry back.

// pinnedAge files a pinned entry behind every version, so that it is the last to be evicted.
const pinnedAge = 1 << 62

// link joins a new map with that of its locks, or of its entries, if the other is there.
func (s *State) link(m *mapState) {
	name := api.BaseMap(m.name)
	if base, locks := s.maps[name], s.maps[api.LockMap(name)]; base != nil && locks != nil {
		base.locks, locks.locked = locks, base
	}
}

// pin returns the lock that pins a key, or nil. Its lease may have run out.
func (m *mapState) pin(key string) *table.Entry {
	if !m.pinning || m.locks == nil || m.locks.entries.Len() == 0 {
		return nil
	}
	if lock := m.locks.entries.Get(key); lock != nil && lock.Deadline != 0 && api.Pins(tagOf(lock)) {
		return lock
	}
	return nil
}

func (m *mapState) pinnedAt(key string, now int64) bool {
	lock := m.pin(key)
	return lock != nil && now < lock.Deadline
}

// repin makes a change to the pins of some keys, and files their entries anew.
func (m *mapState) repin(keys []string, change func()) {
	each := func(do func(table.Ref)) {
		for _, key := range keys {
			if ref := m.entries.Find(key); ref != 0 {
				do(ref)
			}
		}
	}
	each(func(ref table.Ref) { m.unfile(m.entries.At(ref)) })
	change()
	each(m.file)
}

func (m *mapState) setPinning(on bool) {
	var locked []string
	if m.locks != nil && on != m.pinning {
		m.locks.entries.Scan(func(lock *table.Entry) bool {
			locked = append(locked, lock.Key())
			return true
		})
	}
	m.repin(locked, func() { m.pinning = on })
}

// expireUnder precedes an op on a lock. An entry that is due has expired, and no new pin brings it back.
func (s *State) expireUnder(locks *mapState, key string) {
	if m := locks.locked; m != nil && m.pinning {
		s.expireIfDue(m, m.get(key))
	}
}

// freeRoom expires some of a map's overdue entries, or the pins that hide them, and reports whether
// there were any.
func (s *State) freeRoom(m *mapState, most int) bool {
	return s.expireIn(m, most) > 0 || m.pinning && m.locks != nil && s.expireIn(m.locks, most) > 0
}
