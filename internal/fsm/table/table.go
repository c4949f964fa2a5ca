// Package table owns one map's entries on one shard, their indexes, and the queries over them.
//
// Entries lie in the order of command.Order, which is the same on every shard, so one integer is a
// cursor for the whole cluster. Everything is copy-on-write: a query or a snapshot works on a Copy
// for as long as it likes, and holds up no write.
package table

import (
	"cmp"
	"slices"
	"sync/atomic"

	"github.com/paygrid/paygrid/internal/base/tree"
	"github.com/paygrid/paygrid/internal/fsm/command"
)

// An item is an entry at its place: its order in the table, or a posting's text in an index.
type item[K cmp.Ordered] = tree.Item[K, *Entry]

// A Table is a set of entries. A method that changes it must run alone; all others, Copy
// included, may run together. Those that read the disk panic with a DiskError if that fails.
type Table struct {
	entries tree.Tree[uint64, Ref]
	slab    slab
	indexes []index
	idle    bool // the indexes are empty, and not kept
	bytes   int64
	cold    *cold // nil unless the table is on disk

	slots  *command.SlotSet // counts only while there are strays
	strays int
	purged Ref // how far NextStrays has come

	owner  *tree.Owner
	copied atomic.Bool // since the last write, so owner's nodes are shared
}

// New returns an empty table.
func New() *Table {
	t := new(Table)
	t.entries.Key = t.Key
	return t
}

// Copy returns a table that later writes to either do not reach, in time that does not depend on
// the number of entries. The next write copies one word for every page of the slab.
func (t *Table) Copy() *Table {
	t.copied.Store(true)
	c := &Table{entries: t.entries, slab: t.slab, indexes: slices.Clone(t.indexes), idle: t.idle, bytes: t.bytes, slots: t.slots, strays: t.strays}
	if c.entries.Key = c.Key; t.cold != nil {
		c.cold = new(*t.cold)
		if c.cold.indexes = slices.Clone(t.cold.indexes); c.cold.rows == Rows(c.cold.disk) {
			c.cold.rows = c.cold.disk.Pin()
		}
	}
	return c
}

// writer returns the mark of the nodes that this table may change in place.
func (t *Table) writer() *tree.Owner {
	if t.owner == nil || t.copied.Load() {
		t.copied.Store(false)
		t.owner = new(tree.Owner)
	}
	return t.owner
}

// Len returns the number of entries.
func (t *Table) Len() int {
	if t.cold != nil {
		return t.WarmLen() + t.cold.total.entries
	}
	return t.WarmLen()
}

// WarmLen returns the number of entries in memory.
func (t *Table) WarmLen() int { return t.entries.Len() - t.strays }

// Bytes returns the total Size of the entries in memory. While there are strays, it is an estimate.
func (t *Table) Bytes() int64 { return t.Share(t.bytes) }

// Share takes an amount that includes the strays, and estimates what it would be without them.
func (t *Table) Share(amount int64) int64 {
	if t.strays == 0 {
		return amount
	}
	return int64(float64(amount) * float64(t.WarmLen()) / float64(t.entries.Len()))
}

// Get returns the entry with the key if that is in memory, or nil.
func (t *Table) Get(key string) *Entry { return t.At(t.Find(key)) }

// Find is Get for a Ref.
func (t *Table) Find(key string) Ref { return t.entries.Get(command.Order(key), key) }

// At returns the entry that a Ref stands for, or nil.
func (t *Table) At(ref Ref) *Entry { return t.slab.get(ref) }

// Key returns the key of the entry that a Ref stands for.
func (t *Table) Key(ref Ref) string { return t.At(ref).Key() }

// Put stores an entry, and returns its Ref and the entry that it replaced, or nil. The key must not be cold.
func (t *Table) Put(entry *Entry) (_ Ref, old *Entry) {
	o, order := t.writer(), command.Order(entry.Key())
	stored := t.slab.add(o, entry)
	old = t.slab.take(o, t.entries.Put(o, tree.Item[uint64, Ref]{Place: order, Entry: stored}))
	t.bytes += int64(entry.Size())
	if old != nil {
		t.bytes -= int64(old.Size())
	}
	if t.reindex(order, old, entry); t.cold != nil {
		if t.cold.writes++; old == nil && t.cold.removed.Len() > 0 {
			t.cold.removed.Delete(o, order, entry.Key())
		}
	}
	return stored, old
}

// Delete removes the entry with the key and returns it, or nil.
func (t *Table) Delete(key string) (old *Entry) {
	t.Remove(key)
	return t.drop(command.Order(key), key)
}

func (t *Table) drop(order uint64, key string) (old *Entry) {
	o := t.writer()
	if old = t.slab.take(o, t.entries.Delete(o, order, key)); old != nil {
		if t.bytes -= int64(old.Size()); t.IsStray(key) {
			t.strays--
		}
		t.reindex(order, old, nil)
	}
	return old
}
