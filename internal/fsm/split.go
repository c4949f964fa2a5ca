package fsm

import (
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/paygrid/paygrid/internal/fsm/command"
	"github.com/paygrid/paygrid/internal/fsm/outbox"
	"github.com/paygrid/paygrid/internal/kv/api"
)

// A split hands some of a shard's slots to a new one, at one index of the log.
//
// To sort a million entries into two states would hold up the log for a second. So both states begin
// with a copy-on-write copy of each map, in which the other's entries are strays: no command, query or
// snapshot sees them, and Backfill removes them in steps. Both keep all remembered results, and so a
// retry finds its first answer on whichever now has its slot.

// A Child is the state that a Split command made.
type Child struct {
	*State
	Shard  int
	Voters []string
}

// TakeChildren returns the states that splits have made since the last call.
func (s *State) TakeChildren() (children []Child) {
	children, s.children = s.children, nil
	return children
}

// Youngest returns the last shard that was split from this one, or 0.
func (s *State) Youngest() int { return s.youngest }

// Slots returns the shard's slots, or nil if it has just those that it was given at bootstrap. The set
// never changes.
func (s *State) Slots() *command.SlotSet { return s.slots }

// A holding is a shard's place among the splits. Until its first split it is zero: routers have no
// other slot table than the right one then, and nothing is checked.
type holding struct {
	slots    *command.SlotSet
	width    int // slots.Len()
	youngest int
}

func hold(slots command.SlotSet, youngest int) holding { return holding{&slots, slots.Len(), youngest} }

// owns reports whether every op lies on a slot of this shard.
func (s *State) owns(ops []command.Op) bool {
	for i := range ops {
		if s.slots == nil {
			break
		}
		if slot, has := s.catalog.SlotOf(&ops[i]); !has || !s.slots.Has(slot) {
			return false
		}
	}
	return true
}

// share returns this shard's part of an amount that is set for the cluster, rounded up.
func (s *State) share(amount int) int {
	part, whole := 1, max(s.catalog.Shards, 1)
	if s.slots != nil {
		part, whole = s.width, command.Slots
	}
	return amount/whole*part + (amount%whole*part+whole-1)/whole
}

func (s *State) split(c *command.Command) error {
	d, err := c.Division()
	if err != nil || d.Child <= s.youngest {
		return err
	}
	child := New(d.Child)
	child.counters, child.catalog, child.disk = s.counters, s.catalog, s.disk
	s.holding, child.holding = hold(d.Keep, d.Child), hold(d.Give, 0)
	child.calls, child.retried, child.keyed = s.calls.clone(), s.retried.clone(), s.keyed.clone()
	child.outbox = s.outbox.Split(func(subscription string, item *outbox.Item) bool { return s.goes(subscription, item, child) })
	child.positions = maps.Clone(s.positions)
	child.KeepJournal(s.journal.on)

	all := s.ordered
	s.maps, s.ordered = map[string]*mapState{}, nil
	for _, m := range all {
		kept, given := m.divide(s, child)
		given.inherited = given.changes
		s.adopt(kept)
		child.adopt(given)
	}
	s.children = append(s.children, Child{child, d.Child, d.Voters})
	if err := s.defineMaps(); err != nil {
		return err
	}
	return child.defineMaps()
}

// divide returns the parent's and the child's part of a map. A map that lives on one slot goes whole,
// with its limits' counts.
func (m *mapState) divide(parent, child *State) (kept, given *mapState) {
	other := newMapState(m.name)
	other.changes, other.inherited = m.changes, m.inherited
	if parent.catalog.Maps[api.BaseMap(m.name)].SingleSlot {
		if slot, _ := parent.catalog.Slot(m.name, ""); child.slots.Has(slot) {
			return other, m
		}
		return m, other
	}
	other.entries, other.pinning = m.entries.Copy(), m.pinning
	other.deadlines = m.deadlines.CopyFunc(other.entries.Key)
	for _, l := range m.limits {
		other.limits = append(other.limits, l.handOver(child.slots))
	}
	m.entries.Restrict(parent.slots)
	other.entries.Restrict(child.slots)
	return m, other
}

// goes reports whether an event or task belongs to the child, as later ones of its key will. A task without a
// key has no order to keep, and unless a restore has put it on its slot's shard, goes by chance.
func (s *State) goes(subscription string, item *outbox.Item, child *State) bool {
	slot, _ := (&Record{Kind: WaitingRecord, Name: subscription, Item: item}).Slot(s.catalog)
	if s.slots.Has(slot) || child.slots.Has(slot) {
		return child.slots.Has(slot)
	}
	return xxhash.Sum64(fmt.Append(nil, item.ID, child.shard))%uint64(s.width+child.width) < uint64(child.width)
}

// purge removes the strays among about budget more entries, and reports whether none is left.
func (m *mapState) purge(budget int) (done bool) {
	for _, stray := range m.entries.NextStrays(budget) {
		m.replace(stray, nil)
	}
	return m.entries.Strays() == 0
}

// purgeAll is for a map, if any, that changes the way in which its keys get their slots.
func (m *mapState) purgeAll() {
	for m != nil && m.entries.Strays() > 0 {
		m.purge(math.MaxInt16)
	}
}

// HasStrays reports whether entries that a split gave away still take up memory.
func (s *State) HasStrays() bool {
	return slices.ContainsFunc(s.ordered, func(m *mapState) bool { return m.entries.Strays() > 0 })
}
