package fsm

import (
	"math"
	"slices"

	"github.com/paygrid/paygrid/internal/fsm/command"
	"github.com/paygrid/paygrid/internal/fsm/outbox"
	"github.com/paygrid/paygrid/internal/fsm/table"
	"github.com/paygrid/paygrid/internal/kv/api"
)

// A txn is the transaction being applied. Its ops change the entries at once, so that each sees
// those before it, and are undone if one fails. Events and tasks wait for the commit.
type txn struct {
	steps []step
	tasks []task
	// finishing says that the transaction changes or removes a live entry. It then passes the
	// stated bounds on memory and on the outbox: what was admitted can always finish.
	finishing bool
	returned  int    // bytes of values in the request's result
	trace     string // of the request
}

type step struct {
	m         *mapState
	old, next *table.Entry
	silent    bool   // only the deadline changed
	how       string // of a removal: its op's tag, from format 2
}

// event returns what listeners hear of a step that is not silent, with old as in outbox.Item.
func (st *step) event() (eventType api.EventType, entry, old *table.Entry) {
	switch {
	case st.old == nil:
		return api.Added, st.next, nil
	case st.next != nil:
		return api.Updated, st.next, st.old
	case st.how == "":
		return api.Removed, st.old, nil
	case st.how == api.AsEviction:
		return api.Evicted, st.old, nil
	case st.how == api.AsEvictionOfAll:
		return api.Evicted, st.old, table.NewEntry("", "", table.Extra{Tag: st.how})
	default:
		return api.Removed, st.old, table.NewEntry("", "", table.Extra{Tag: st.how})
	}
}

type task struct {
	queue string
	item  *outbox.Item
}

func (s *State) write(request *command.Request) command.Result {
	if !request.Independent && !s.owns(request.Ops) {
		return refuse(request, command.Moved)
	}
	result := s.newResult(len(request.Ops))
	s.txn.returned, s.txn.trace = 0, request.Trace
	if !request.Independent {
		return s.transact(request.Ops, result)
	}
	for i := range request.Ops {
		s.transact(request.Ops[i:i+1], result[i:i+1])
	}
	return result
}

// newResult cuts a result from the allocation that those of a batch share.
func (s *State) newResult(ops int) command.Result {
	result := s.spare[:ops:ops]
	s.spare = s.spare[ops:]
	return result
}

// transact applies ops all or nothing, and returns result up to the op that failed.
func (s *State) transact(ops []command.Op, result command.Result) command.Result {
	for {
		failed := s.attempt(ops, result)
		if failed < 0 {
			s.commit()
			return result
		}
		s.rollBack()
		clear(result[:failed])
		if result[failed].Status != command.OverLimit {
			return result[:failed+1]
		}
		// Overdue entries hold no room, however far behind expiry may be.
		if m := s.maps[ops[failed].Target]; !s.freeRoom(m, 64) {
			m.refused[result[failed].Refusal.Name]++
			return result[:failed+1]
		}
	}
}

// attempt returns the index of the op that failed, or -1.
func (s *State) attempt(ops []command.Op, result command.Result) int {
	s.txn.finishing = false
	var m *mapState
	var live *table.Entry
	for i := range ops {
		if op := &ops[i]; op.Kind != command.Enqueue {
			m = s.mapToWrite(op.Target)
			s.expireUnder(m, op.Key)
			if live = m.get(op.Key); s.expireIfDue(m, live) {
				live = nil
			}
			s.txn.finishing = s.txn.finishing || live != nil && (op.Kind == command.Put || op.Kind == command.Remove)
		}
	}
	for i := range ops {
		switch op := &ops[i]; {
		case op.Kind == command.Enqueue:
			result[i] = s.enqueue(op)
		case len(ops) == 1: // its entry was just found
			result[i] = s.applyOp(op, m, live)
		default:
			m = s.maps[op.Target]
			result[i] = s.applyOp(op, m, m.entries.Get(op.Key))
		}
		if result[i].Status != command.OK {
			return i
		}
	}
	if refusal := s.overflow(); refusal != nil {
		result[len(ops)-1] = command.OpResult{Status: command.Full, Refusal: refusal}
		return len(ops) - 1
	}
	return -1
}

func (s *State) stage(st step) {
	st.m.replace(st.old, st.next)
	s.txn.steps = append(s.txn.steps, st)
}

func (s *State) commit() {
	for _, st := range s.txn.steps {
		if !st.silent {
			eventType, entry, old := st.event()
			s.publish(st.m, eventType, entry, old)
		} else {
			s.journal.entry(st.m, api.Updated, st.next)
		}
	}
	for _, st := range s.txn.steps {
		s.evict(st.m)
	}
	for _, t := range s.txn.tasks {
		s.outbox.Add(t.queue, t.item)
	}
	s.txn.reset()
}

func (s *State) rollBack() {
	for _, st := range slices.Backward(s.txn.steps) {
		st.m.replace(st.next, st.old)
	}
	s.txn.reset()
}

func (t *txn) reset() {
	clear(t.steps)
	clear(t.tasks)
	t.steps, t.tasks = t.steps[:0], t.tasks[:0]
}

// evict brings a map that evicts down to its cap: overdue entries first, then the least recently
// written, and pinned ones last.
func (s *State) evict(m *mapState) {
	for m.ages != nil && m.entries.Len() > m.definition.MaxEntries {
		if !s.freeRoom(m, 1) {
			m.fillAges(math.MaxInt)
			_, ref, _ := m.ages.First()
			oldest := m.entries.At(ref)
			m.replace(oldest, nil)
			s.publish(m, api.Evicted, oldest, nil)
		}
	}
}
