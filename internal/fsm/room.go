package fsm

import (
	"slices"

	"github.com/paygrid/paygrid/internal/base/format"
	"github.com/paygrid/paygrid/internal/fsm/command"
	"github.com/paygrid/paygrid/internal/fsm/table"
	"github.com/paygrid/paygrid/internal/kv/api"
)

// Memory and each listener's or queue's backlog have two bounds. The stated one refuses what is new,
// and lets a transaction on a live entry pass, so that what was admitted can finish. But one key can
// be updated for ever, so a hard bound beyond it refuses all that still adds to the excess.
const (
	// hardPending is the hard bound of a backlog, as a multiple of max_pending.
	hardPending = 2
	// smallValue is how far an entry may still grow past the hard bound of memory.
	smallValue = 1 << 10
	// awaitedWeight is how many entries a confirm may leave behind, and one more.
	awaitedWeight = 16
	// lightGroup says that a group with less than this part of its own bound passes that of its queue.
	lightGroup = 100
)

// noRoomIn returns what keeps a new entry out of a map, if anything.
func (s *State) noRoomIn(m *mapState) *command.Refusal {
	if s.txn.finishing || m.name == api.AuditMap { // the record of a cancel meets only the hard bound
		return nil
	}
	for i := range m.listeners {
		if refusal := s.noRoomForItem(1, command.Exceeded, m.listeners[i].subscription, !m.definition.SingleSlot); refusal != nil {
			return refusal
		}
	}
	return s.memoryAt(command.Exceeded)
}

// noRoomOn returns what keeps a new task out of a queue, if anything.
func (s *State) noRoomOn(op *command.Op) *command.Refusal {
	if s.txn.finishing && !s.onlyChecksRoom(op) {
		return nil
	}
	if bound := s.outbox.Subscriptions()[op.Target].Groups.MaxPending; bound > 0 {
		group := api.GroupOf(op.Key)
		if held := s.outbox.GroupLen(op.Target, group); held >= s.share(bound) {
			return &command.Refusal{Name: op.Target, Value: group, Max: bound}
		} else if held*lightGroup < s.share(bound) { // others have filled the queue, if it is full
			return s.memoryAt(command.Exceeded)
		}
	}
	return s.noRoomForItem(1, command.Exceeded, op.Target, true)
}

func (s *State) onlyChecksRoom(op *command.Op) bool {
	return op.Tag == api.AsRoomCheck && s.catalog.Format >= format.V2
}

// overflow returns the hard bound that the staged transaction would add to, unless it may pass.
func (s *State) overflow() *command.Refusal {
	if s.catalog.Format < format.V2 {
		return nil
	}
	if refusal := s.hardBound(); refusal != nil && !s.endsWork() {
		return refusal
	}
	return nil
}

func (s *State) hardBound() *command.Refusal {
	for _, st := range s.txn.steps {
		if st.silent {
			continue
		}
		eventType, entry, old := st.event()
		grows := eventType == api.Added || eventType == api.Updated && payload(entry) > max(payload(old), smallValue)
		if refusal := s.memoryAt(command.FarExceeded); grows && refusal != nil {
			return refusal
		}
		for i := range st.m.listeners {
			l := &st.m.listeners[i]
			if refusal := s.noRoomForItem(hardPending, command.FarExceeded, l.subscription, !st.m.definition.SingleSlot); refusal != nil && l.wants(eventType, entry) {
				return refusal
			}
		}
	}
	for _, t := range s.txn.tasks {
		if refusal := s.noRoomForItem(hardPending, command.FarExceeded, t.queue, true); refusal != nil {
			return refusal
		}
	}
	return nil
}

func payload(entry *table.Entry) int { return len(entry.Value()) + len(tagOf(entry)) }

// endsWork reports whether the staged transaction passes every bound: it is a plugin's step on an entry
// of its own, as a reversal is, or it removes more than it adds, which cannot go on for ever.
func (s *State) endsWork() bool {
	gained := 0
	for _, st := range s.txn.steps {
		switch {
		case st.old == nil:
			gained += st.m.weight(st.next)
		case s.catalog.Maps[st.m.name].Owner != "":
			return true
		case st.next == nil:
			gained -= st.m.weight(st.old)
		}
	}
	return gained < 0
}

// weight counts an entry whose expiry a listener awaits as many others. To remove it is to confirm it,
// and a confirm may store a few records in its place.
func (m *mapState) weight(entry *table.Entry) int {
	if entry.Deadline != 0 && slices.ContainsFunc(m.listeners, func(l listener) bool { return l.wants(api.Expired, entry) }) {
		return awaitedWeight
	}
	return 1
}

func (s *State) noRoomForItem(times int, memory command.Memory, subscription string, spread bool) *command.Refusal {
	if refusal := s.backlogAt(times, subscription, spread); refusal != nil {
		return refusal
	}
	return s.memoryAt(memory)
}

// backlogAt refuses once this shard holds so many times a max_pending, or its part of that if the
// subscription is spread over the shards.
func (s *State) backlogAt(times int, subscription string, spread bool) *command.Refusal {
	waiting, dead := s.outbox.Len(subscription)
	bound := s.outbox.Subscriptions()[subscription].MaxPending
	if held := (waiting + dead) / times; held >= bound || spread && held >= s.share(bound) {
		return &command.Refusal{Name: subscription, Max: bound}
	}
	return nil
}

func (s *State) memoryAt(level command.Memory) *command.Refusal {
	if s.memory >= level {
		return &command.Refusal{}
	}
	return nil
}
