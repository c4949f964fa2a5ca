package table

import (
	"bytes"
	"encoding/binary"
	"slices"
	"strings"

	"github.com/paygrid/paygrid/internal/base/wire"
	"github.com/paygrid/paygrid/internal/fsm/command"
	"github.com/paygrid/paygrid/internal/kv/predicate"
)

// On disk, a row of entries has an order for its key and holds the entries of that order: nearly always one.
// So the rows of indexes need no keys. They have a value only where their order is shared.
//
// Badger takes a block with a wrong checksum for the end of its file, also as it compacts that. So what
// decides a command has a witness in files apart: each entry its checksum, and each row of deadlines a copy.

func checkOf(entry *Entry) []byte {
	if entry == nil {
		return nil
	}
	return binary.BigEndian.AppendUint32(nil, uint32(entry.hash()))
}

func entryIn(bucket []*Entry, key string) *Entry {
	if at := slices.IndexFunc(bucket, func(e *Entry) bool { return e.Key() == key }); at >= 0 {
		return bucket[at]
	}
	return nil
}

func (c *cold) decode(value []byte) (bucket []*Entry) {
	r := wire.NewReader(value)
	for r.More() {
		bucket = append(bucket, DecodeEntry(r))
	}
	if err := r.Close(); err != nil {
		c.disk.Damaged(err)
	}
	return bucket
}

// Unflushed returns about how much memory a Flush would free, and whether the disk lacks older entries or an index.
func (t *Table) Unflushed() (bytes int64, overdue bool) {
	if t.cold == nil || t.cold.leaving {
		return 0, false
	}
	return t.Bytes() + 128*int64(t.WarmLen()+t.cold.removed.Len()), t.cold.unsaved
}

// Flush writes what a copy has in memory. The copy must be in a stored snapshot.
func (t *Table) Flush(w Writer) {
	c := t.cold
	if c == nil || c.leaving {
		return
	}
	for order, ref := range t.from(0) {
		c.write(w, order, t.Key(ref), t.At(ref))
	}
	for key := range t.Removed() {
		c.write(w, command.Order(key), key, nil)
	}
}

// write replaces or removes one entry on disk.
func (c *cold) write(w Writer, order uint64, key string, entry *Entry) {
	row := orderKey(order)
	before := c.decode(w.Get(c.entries, row))
	old, check := entryIn(before, key), checkOf(entry)
	if (old == entry || old != nil && entry != nil && old.hash() == entry.hash()) && bytes.Equal(check, w.Get(c.checks, key+row)) {
		return
	}
	after := slices.DeleteFunc(slices.Clone(before), func(e *Entry) bool { return e == old })
	if entry != nil {
		after = append(after, entry)
		slices.SortFunc(after, func(a, b *Entry) int { return strings.Compare(a.Key(), b.Key()) })
	}
	// The rows of a list may be too many for one commit. They are never counted, so a stale one does no harm.
	was, is := documents(before), documents(after)
	for _, repeats := range []bool{true, false} {
		for i := range c.indexes {
			if x := &c.indexes[i]; x.repeats == repeats {
				x.write(w, order, was, is)
			}
		}
	}
	for _, space := range []Space{c.deadlines, c.deadlineCopies} {
		if old != nil && old.Deadline != 0 {
			w.Delete(space, deadlineRow(old.Deadline, key))
		}
		if entry != nil && entry.Deadline != 0 {
			w.Set(space, deadlineRow(entry.Deadline, key), nil)
		}
	}
	var value wire.Writer
	for _, next := range after {
		next.Encode(&value)
	}
	setOrDelete(w, c.entries, row, value.Buffer)
	setOrDelete(w, c.checks, key+row, check)
	w.Boundary()
}

func setOrDelete(w Writer, space Space, key string, value []byte) {
	if value == nil {
		w.Delete(space, key)
	} else {
		w.Set(space, key, value)
	}
}

func documents(bucket []*Entry) (all []*predicate.Document) {
	for _, entry := range bucket {
		doc := document(entry)
		doc.Survey()
		all = append(all, doc)
	}
	return all
}

func (x *index) write(w Writer, order uint64, before, after []*predicate.Document) {
	var shared []byte
	if len(after) > 1 {
		shared = []byte{1}
	}
	for _, old := range before {
		for _, place := range x.appendPlaces(nil, old, order) {
			if w.Delete(x.space, place); x.repeats {
				w.Boundary()
			}
		}
	}
	for _, next := range after {
		for _, place := range x.appendPlaces(nil, next, order) {
			if w.Set(x.space, place, shared); x.repeats {
				w.Boundary()
			}
		}
	}
}

// A Release lets a table forget what a copy of it has flushed, in steps.
type Release struct {
	flushed *Table
	entries Progress
	removed int
}

// Release returns one for this copy.
func (t *Table) Release() *Release { return &Release{flushed: t} }

// Freeze takes a step, and reports whether it was the last. leaving hears of each entry before it goes.
func (t *Table) Freeze(r *Release, budget int, leaving func(*Entry)) (done bool) {
	c, flushed := t.cold, r.flushed.cold
	if c == nil || flushed == nil || c.leaving || flushed.leaving || c.entries != flushed.entries {
		return true
	}
	if !r.flushed.Walk(&r.entries, budget, func(order uint64, ref Ref) {
		entry := r.flushed.At(ref)
		if t.At(t.entries.Get(order, entry.Key())) != entry || !c.owns(command.SlotAt(order)) {
			return
		}
		leaving(entry)
		t.drop(order, entry.Key())
		if t.count(entry, +1); entry.Deadline != 0 && entry.Deadline <= c.floorAt {
			c.floor, c.floorAt = min(c.floor, deadlineRow(entry.Deadline, entry.Key())), entry.Deadline
		}
	}) {
		return false
	}
	end := min(r.removed+budget, flushed.removed.Len())
	for it := range flushed.removed.Between(r.removed, end) {
		if c.removed.Get(it.Place, it.Entry.Key()) == it.Entry {
			c.removed.Delete(t.writer(), it.Place, it.Entry.Key())
		}
	}
	if r.removed = end; end < flushed.removed.Len() {
		return false
	}
	c.unsaved = slices.ContainsFunc(c.indexes, func(x index) bool { return flushed.indexAt(x.space) == nil })
	return true
}

func (c *cold) indexAt(space Space) *index {
	if at := slices.IndexFunc(c.indexes, func(x index) bool { return x.space == space }); at >= 0 {
		return &c.indexes[at]
	}
	return nil
}

// A Fill adds the entries that were on disk before an index was, in steps.
type Fill struct {
	cold  *cold
	index *index
	next  string
}

// Fill returns one for an index that this table lacks on disk, and that a copy has flushed, or nil.
func (t *Table) Fill(flushed *Table) *Fill {
	if t.cold == nil || flushed.cold == nil || t.cold.leaving || flushed.cold.leaving {
		return nil
	}
	for _, x := range t.cold.indexes {
		if flushedIndex := flushed.cold.indexAt(x.space); !x.built.done && flushedIndex != nil {
			return &Fill{flushed.cold, flushedIndex, orderKey(x.built.next)}
		}
	}
	return nil
}

// Step writes the rows of about so many entries.
func (f *Fill) Step(w Writer, budget int) {
	from := f.next
	f.next = pastOrders
	for order, bucket := range f.cold.buckets(w, from) {
		if budget--; budget < 0 {
			f.next = orderKey(order)
			return
		}
		f.index.write(w, order, nil, documents(bucket))
		w.Boundary()
	}
}

// Filled notes a step whose rows are stored.
func (t *Table) Filled(f *Fill) {
	if t.cold != nil {
		if x := t.cold.indexAt(f.index.space); x != nil {
			x.built = Progress{next: orderOf(f.next), done: f.next == pastOrders}
		}
	}
}
