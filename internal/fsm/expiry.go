package fsm

import (
	"github.com/paygrid/paygrid/internal/fsm/command"
	"github.com/paygrid/paygrid/internal/fsm/table"
	"github.com/paygrid/paygrid/internal/kv/api"
)

// NextDeadline returns when an entry next falls due, or 0 if none does.
func (s *State) NextDeadline() int64 {
	var next int64
	for _, m := range s.ordered {
		if deadline, _, ok := m.deadlines.First(); ok && !m.held && (next == 0 || deadline < next) {
			next = deadline
		}
		if deadline := m.entries.ColdDeadline(); deadline != 0 && !m.held && (next == 0 || deadline < next) {
			next = deadline
		}
	}
	return next
}

// expireDue expires up to most entries. Maps take turns, so a flood in one delays no other.
func (s *State) expireDue(most int) {
	const turn = 64
	for more := true; more && most > 0; {
		more = false
		for _, m := range s.ordered {
			expired := s.expireIn(m, turn)
			most -= expired
			more = more || expired == turn
		}
	}
}

func (s *State) expireIn(m *mapState, most int) (expired int) {
	for expired < most {
		m.thawDue(s.now)
		deadline, ref, ok := m.deadlines.First()
		if !ok || deadline > s.now {
			break
		}
		if entry := m.entries.At(ref); m.entries.IsStray(entry.Key()) {
			m.replace(entry, nil) // uncounted, as another replica may have purged it
		} else if s.expireIfDue(m, entry) {
			expired++
		} else {
			break
		}
	}
	return expired
}

func (s *State) expireIfDue(m *mapState, entry *table.Entry) bool {
	if !m.overdue(entry, s.now) {
		return false
	}
	m.replace(entry, nil)
	s.publish(m, api.Expired, entry, nil)
	return true
}

func (m *mapState) overdue(entry *table.Entry, now int64) bool {
	return entry != nil && entry.Deadline != 0 && entry.Deadline <= now && !m.held && !m.pinnedAt(entry.Key(), now)
}

// A lifetime is what decides an entry's deadline. Zero means none.
type lifetime struct {
	hard    int64 // the deadline that the TTL sets
	maxIdle int64
}

func lifetimeOf(entry *table.Entry) lifetime {
	if extra := entry.Extra(); extra.MaxIdle != 0 {
		return lifetime{extra.HardDeadline, extra.MaxIdle}
	}
	return lifetime{hard: entry.Deadline}
}

// lifetimeAfter returns the lifetime that a write gives the entry that replaces old.
func (m *mapState) lifetimeAfter(op *command.Op, old *table.Entry, now int64) lifetime {
	life := lifetime{maxIdle: int64(m.definition.MaxIdle)}
	if old != nil && (op.TTLMode == command.TTLKeep || op.Kind == command.SetTTL) {
		life = lifetimeOf(old)
	}
	switch {
	case op.TTLMode == command.TTLKeep && old != nil:
	case op.TTLMode == command.TTLAfter:
		life.hard = now + op.TTL
	case op.TTLMode == command.TTLAt:
		life.hard = op.TTL
	case op.TTLMode == command.TTLNone || m.definition.TTL == 0:
		life.hard = 0
	default:
		life.hard = now + int64(m.definition.TTL)
	}
	if op.MaxIdle != 0 {
		life.maxIdle = max(int64(op.MaxIdle), 0)
	}
	return life
}

// extra returns what an entry of this lifetime stores beside its value.
func (life lifetime) extra(tag, trace string) table.Extra {
	if life.maxIdle == 0 {
		return table.Extra{Tag: tag, Trace: trace}
	}
	return table.Extra{MaxIdle: life.maxIdle, HardDeadline: life.hard, Tag: tag, Trace: trace}
}

// deadline returns when an entry that is used now falls due.
func (life lifetime) deadline(now int64) int64 {
	if idle := now + life.maxIdle; life.maxIdle != 0 && (life.hard == 0 || idle < life.hard) {
		return idle
	}
	return life.hard
}

func tagOf(entry *table.Entry) string { return entry.Extra().Tag }
