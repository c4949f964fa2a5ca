package table

import (
	"iter"
	"math"
	"slices"
	"sync/atomic"

	"github.com/cespare/xxhash/v2"

	"github.com/paygrid/paygrid/internal/base/tree"
	"github.com/paygrid/paygrid/internal/base/wire"
	"github.com/paygrid/paygrid/internal/fsm/command"
)

// Encode appends the entry to w.
func (e *Entry) Encode(w *wire.Writer) {
	w.Text(e.Key())
	w.Text(e.Value())
	w.Uint(e.Version)
	w.Int(e.Deadline)
	extra := e.Extra()
	has := extra != Extra{}
	if w.Bool(has); has {
		w.Buffer = extra.Append(w.Buffer)
	}
}

// DecodeEntry reads an entry.
func DecodeEntry(r *wire.Reader) *Entry {
	key, value, version, deadline := r.Bytes(), r.Bytes(), r.Uint(), r.Int()
	var extra Extra
	if r.Bool() {
		extra = Extra{MaxIdle: r.Int(), HardDeadline: r.Int(), Tag: r.Text(), Trace: r.Text()}
	}
	entry := NewEntry(key, value, extra)
	entry.Version, entry.Deadline = version, deadline
	return entry
}

func (e *Entry) hash() uint64 {
	w := wire.Writer{Buffer: make([]byte, 0, 1024)}
	e.Encode(&w)
	return xxhash.Sum64(w.Buffer)
}

// Hash sums up the entries, whichever tier they are in. It reads nothing from the disk.
func (t *Table) Hash() (sum uint64) {
	if t.cold != nil {
		sum = t.cold.total.hash
	}
	t.ScanWarm(func(entry *Entry) bool { sum += entry.hash(); return true })
	return sum
}

// Spaces returns those that the table has rows in, or will have.
func (t *Table) Spaces() (spaces []Space) {
	if c := t.cold; c != nil {
		spaces = []Space{c.entries, c.deadlines, c.checks, c.deadlineCopies}
		for _, x := range c.indexes {
			spaces = append(spaces, x.space)
		}
	}
	return spaces
}

// EncodeCold returns what a node's own snapshot has of the cold tier, but for its Spaces and Removed; or nil.
func (t *Table) EncodeCold() []byte {
	c := t.cold
	if c == nil {
		return nil
	}
	var w wire.Writer
	w.Count(len(c.indexes))
	for _, x := range c.indexes {
		w.Text(x.name)
		w.Bool(x.built.done)
		w.Uint(x.built.next)
	}
	for slot := 0; c.bySlot != nil && slot < command.Slots; slot++ {
		if sum := c.bySlot.of[slot]; sum.entries > 0 {
			w.Count(slot)
			w.Count(sum.entries)
			w.Count(sum.expiring)
			w.Int(sum.bytes)
			w.Uint(sum.hash)
		}
	}
	return w.Buffer
}

// LoadCold takes what EncodeCold gave, and its spaces from the front of a list. SetDisk must follow.
func (t *Table) LoadCold(data []byte, disk Disk, slots *command.SlotSet, spaces []Space) (rest []Space, _ error) {
	r := wire.NewReader(data)
	indexes := wire.List(r, func(r *wire.Reader) index {
		return index{name: r.Text(), built: Progress{done: r.Bool(), next: r.Uint()}}
	})
	if disk == nil || len(spaces) < 4+len(indexes) {
		return nil, wire.ErrMalformed
	}
	c := &cold{
		disk: disk, rows: disk, slots: slots, entries: spaces[0], deadlines: spaces[1], checks: spaces[2], deadlineCopies: spaces[3], indexes: indexes, scanned: new(atomic.Int64),
		removed: tree.Tree[uint64, *Entry]{Key: (*Entry).Key}, floor: pastOrders, floorAt: math.MaxInt64,
	}
	for i := range indexes {
		indexes[i].space = spaces[4+i]
	}
	for r.More() {
		if c.bySlot == nil {
			c.bySlot = new(slotTallies)
		}
		sum := &c.bySlot.of[r.Uint()%command.Slots]
		*sum = coldTally{entries: int(r.Uint()), expiring: int(r.Uint()), bytes: r.Int(), hash: r.Uint()}
		c.total.add(*sum, +1)
	}
	if t.cold, t.idle = c, true; c.total.expiring > 0 {
		c.floor = ""
		t.Due(math.MinInt64, 0)
	}
	return slices.Clip(spaces[4+len(indexes):]), r.Close()
}

// Removed yields the keys whose removal the disk has yet to hear of. Remove notes one again.
func (t *Table) Removed() iter.Seq[string] {
	return func(yield func(string) bool) {
		if c := t.cold; c != nil {
			for it := range c.removed.Between(0, c.removed.Len()) {
				if c.owns(command.SlotAt(it.Place)) && !yield(it.Entry.Key()) {
					return
				}
			}
		}
	}
}

// Remove hides what the disk has of a key that is not in memory.
func (t *Table) Remove(key string) {
	if order := command.Order(key); t.cold != nil && t.cold.owns(command.SlotAt(order)) {
		t.cold.removed.Put(t.writer(), item[uint64]{Place: order, Entry: NewEntry(key, "", Extra{})})
	}
}
