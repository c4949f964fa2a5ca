package table

import (
	"iter"

	"github.com/paygrid/paygrid/internal/fsm/command"
)

// A stray is an entry on a slot that a split gave away. Only Get, Find and Delete still see it.

// Restrict makes strays of the entries on all other slots. No entry may be put there afterwards.
func (t *Table) Restrict(slots *command.SlotSet) {
	t.slots, t.strays, t.purged = slots, 0, 0
	if t.cold != nil {
		t.cold.restrict(slots, t.writer())
	}
	for slot, count := range t.slotSizes() {
		if !slots.Has(slot) {
			t.strays += count
		}
	}
}

// Strays returns the number of strays.
func (t *Table) Strays() int { return t.strays }

// IsStray reports whether an entry with this key would be a stray.
func (t *Table) IsStray(key string) bool { return t.strays > 0 && !t.slots.Has(command.Slot(key)) }

// NextStrays returns the strays among about so many more entries, all of which the caller must remove.
//
// It goes through the slab, which has entries about in the order of their arrival, and so of their deadlines and
// addresses. In the order of their keys, each removal would miss the cache all through the index of deadlines.
func (t *Table) NextStrays(budget int) (strays []*Entry) {
	for ; budget > 0 && len(strays) < t.strays; budget-- {
		entry := t.slab.after(&t.purged)
		if entry != nil && t.IsStray(entry.Key()) {
			strays = append(strays, entry)
		}
	}
	return strays
}

// SlotSizes yields the slots that have entries, with the number of those.
func (t *Table) SlotSizes() iter.Seq2[int, int] {
	return func(yield func(int, int) bool) {
		for slot, count := range t.slotSizes() {
			if (t.strays == 0 || t.slots.Has(slot)) && !yield(slot, count) {
				return
			}
		}
	}
}

func (t *Table) slotSizes() iter.Seq2[int, int] {
	return func(yield func(int, int) bool) {
		for at := 0; at < t.entries.Len(); {
			slot := command.SlotAt(t.entries.Chunk(at, at+1)[0].Place)
			end := t.start(slot + 1)
			if !yield(slot, end-at) {
				return
			}
			at = end
		}
	}
}

// start returns the number of entries before a slot.
func (t *Table) start(slot int) int {
	if slot == command.Slots {
		return t.entries.Len()
	}
	return t.entries.Rank(command.FirstOrder(slot))
}

// pastStrays returns the rank of the first entry on a slot of the table's own, after a given slot.
func (t *Table) pastStrays(slot int) int {
	for slot < command.Slots && !t.slots.Has(slot) {
		slot++
	}
	return t.start(slot)
}
