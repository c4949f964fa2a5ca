package fsm

import (
	"strconv"

	"github.com/paygrid/paygrid/internal/base/format"
	"github.com/paygrid/paygrid/internal/fsm/command"
	"github.com/paygrid/paygrid/internal/fsm/outbox"
	"github.com/paygrid/paygrid/internal/fsm/table"
	"github.com/paygrid/paygrid/internal/kv/api"
)

// applyOp stages an op on old, its key's present entry or nil.
func (s *State) applyOp(op *command.Op, m *mapState, old *table.Entry) command.OpResult {
	var result command.OpResult
	if !holds(op, old) || m.sealed(old) {
		result.Status = command.ConditionFailed
	}
	if old != nil {
		result.Existed, result.Version, result.Deadline = true, old.Version, old.Deadline
		if op.ReturnOld || op.Kind == command.Get {
			if s.txn.returned += payload(old); s.txn.returned > command.MaxResult {
				return command.OpResult{Status: command.TooLarge}
			}
			result.Value, result.Tag = []byte(old.Value()), tagOf(old)
		}
	}
	if result.Status != command.OK {
		return result
	}

	switch {
	case op.Kind == command.Put:
		s.put(m, op, old, op.Value, &result)
	case op.Kind == command.Increment:
		s.increment(m, op, old, &result)
	case old == nil:
	case op.Kind == command.Remove && s.catalog.Format < format.V2:
		s.stage(step{m: m, old: old})
	case op.Kind == command.Remove:
		s.stage(step{m: m, old: old, how: op.Tag})
	case op.Kind == command.SetTTL:
		if api.BaseMap(m.name) == m.name { // a lock's version is its fencing token, and stays
			s.version++
			result.Version = s.version
		}
		s.retime(m, old, m.lifetimeAfter(op, old, s.now), &result)
	case op.Kind == command.Get && lifetimeOf(old).maxIdle != 0 && !s.catalog.Standby():
		s.retime(m, old, lifetimeOf(old), &result)
	}
	return result
}

func holds(op *command.Op, entry *table.Entry) bool {
	switch op.If {
	case command.IfAbsent:
		return entry == nil
	case command.IfPresent:
		return entry != nil
	case command.IfVersion:
		return entry != nil && entry.Version == op.Version
	case command.IfValue:
		return entry != nil && entry.Value() == string(op.Expected)
	default:
		return true
	}
}

func (s *State) put(m *mapState, op *command.Op, old *table.Entry, value []byte, result *command.OpResult) {
	if old == nil {
		if refusal := s.noRoomIn(m); refusal != nil {
			*result = command.OpResult{Status: command.Full, Refusal: refusal}
			return
		}
	}
	life := m.lifetimeAfter(op, old, s.now)
	next := table.NewEntry(op.Key, value, life.extra(op.Tag, s.txn.trace))
	if refusal := m.admit(old, next); refusal.Status != command.OK {
		m.forgetBuckets()
		*result = refusal
		return
	}
	s.version++
	next.Version, next.Deadline = s.version, life.deadline(s.now)
	s.stage(step{m: m, old: old, next: next})
	result.Version, result.Deadline = next.Version, next.Deadline
}

func (s *State) increment(m *mapState, op *command.Op, old *table.Entry, result *command.OpResult) {
	var number int64
	if old != nil {
		var err error
		if number, err = strconv.ParseInt(old.Value(), 10, 64); err != nil || strconv.FormatInt(number, 10) != old.Value() {
			result.Status = command.NotInteger
			return
		}
	}
	sum := number + op.Delta
	if (sum < number) != (op.Delta < 0) {
		result.Status = command.NotInteger
		return
	}
	result.Value = strconv.AppendInt(nil, sum, 10)
	s.put(m, op, old, result.Value, result)
}

// retime gives an entry a new deadline, and the result's version.
func (s *State) retime(m *mapState, old *table.Entry, life lifetime, result *command.OpResult) {
	times := life.extra("", "")
	next := old.Retimed(times.MaxIdle, times.HardDeadline)
	next.Version, next.Deadline = result.Version, life.deadline(s.now)
	s.stage(step{m: m, old: old, next: next, silent: true})
	result.Deadline = next.Deadline
}

func (s *State) enqueue(op *command.Op) command.OpResult {
	if refusal := s.noRoomOn(op); refusal != nil {
		return command.OpResult{Status: command.Full, Refusal: refusal}
	} else if s.onlyChecksRoom(op) {
		return command.OpResult{}
	}
	item := outbox.NewTask(op, s.nextItemID(), s.now, s.txn.trace)
	s.txn.tasks = append(s.txn.tasks, task{op.Target, item})
	return command.OpResult{Version: item.ID}
}
