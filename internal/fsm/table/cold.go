package table

import (
	"bytes"
	"encoding/binary"
	"errors"
	"math"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/paygrid/paygrid/internal/base/tree"
	"github.com/paygrid/paygrid/internal/fsm/command"
)

// A table on disk is a table in memory, of the entries that were touched of late, over a cold tier with the
// rest. Whatever memory has of a key, an entry or a note of its removal, hides what the disk has.
//
// So a command never writes to the disk: it thaws the entry that it needs, and goes on as in any table. Flush
// writes what is in memory, at leisure, and Freeze then lets go of it. Flush is only given a state that is in
// a stored snapshot. Every row that it changes is hidden in that snapshot, and so a crash at any point of it
// leaves the snapshot as true as it was. Each replica goes at its own pace, and no result shows which tier
// an entry is in.
type cold struct {
	disk  Disk
	rows  Rows             // the disk itself, or in a copy as it was then
	slots *command.SlotSet // nil for all

	entries, deadlines     Space
	checks, deadlineCopies Space // apart
	indexes                []index

	removed tree.Tree[uint64, *Entry] // stand-ins, of which only the key and the address count
	total   coldTally
	bySlot  *slotTallies

	// No cold entry has its row of deadlines before floor, or falls due before floorAt.
	floor   string
	floorAt int64

	// For Tune. Copies share scanned.
	scanned *atomic.Int64
	writes  int
	credit  int64

	leaving bool   // the entries are on their way back to memory
	thawed  string // and those before this key are there
	unsaved bool   // the disk has yet to get entries or an index that the table had before
}

// A coldTally sums up some cold entries.
type coldTally struct {
	entries, expiring int
	bytes             int64
	hash              uint64
}

type slotTallies struct {
	owner *tree.Owner
	of    [command.Slots]coldTally
}

func (t *coldTally) add(other coldTally, sign int) {
	t.entries, t.expiring = t.entries+sign*other.entries, t.expiring+sign*other.expiring
	t.bytes, t.hash = t.bytes+int64(sign)*other.bytes, t.hash+uint64(sign)*other.hash
}

func (t *Table) count(entry *Entry, sign int) {
	c, one := t.cold, coldTally{entries: 1, bytes: int64(entry.Size()), hash: entry.hash()}
	if entry.Deadline != 0 {
		one.expiring = 1
	}
	if o := t.writer(); c.bySlot == nil {
		c.bySlot = &slotTallies{owner: o}
	} else if c.bySlot.owner != o {
		c.bySlot = &slotTallies{o, c.bySlot.of}
	}
	c.total.add(one, sign)
	c.bySlot.of[command.Slot(entry.Key())].add(one, sign)
}

// SetDisk makes the table keep its entries on a disk, or with nil in memory. Either way they move later, in
// steps. It must follow SetIndexes.
func (t *Table) SetDisk(disk Disk, slots *command.SlotSet) {
	if t.cold == nil && disk != nil {
		t.cold = &cold{
			disk: disk, rows: disk, slots: slots, scanned: new(atomic.Int64),
			entries: disk.NewSpace(false), deadlines: disk.NewSpace(false), checks: disk.NewSpace(true), deadlineCopies: disk.NewSpace(true),
			removed: tree.Tree[uint64, *Entry]{Key: (*Entry).Key}, floor: pastOrders, floorAt: math.MaxInt64, unsaved: t.Len() > 0,
		}
		for _, x := range t.indexes {
			t.cold.indexes = append(t.cold.indexes, index{name: x.name, space: disk.NewSpace(false), built: Progress{done: true}})
		}
	}
	c := t.cold
	if c == nil {
		return
	}
	if c.leaving = disk == nil; !c.leaving {
		c.thawed = ""
	} else if t.setIdle(false); c.total.entries == 0 {
		t.cold = nil
		return
	}
	before := c.indexes
	c.indexes = nil
	for _, x := range t.indexes {
		kept := index{name: x.name, fields: x.fields, repeats: x.repeats}
		if at := slices.IndexFunc(before, func(b index) bool { return b.name == x.name }); at >= 0 {
			kept.space, kept.built = before[at].space, before[at].built
		} else {
			kept.space, c.unsaved = c.disk.NewSpace(false), true
		}
		c.indexes = append(c.indexes, kept)
	}
}

func (c *cold) owns(slot int) bool { return c.slots == nil || c.slots.Has(slot) }

func (c *cold) restrict(slots *command.SlotSet, o *tree.Owner) {
	if c.rows, c.slots = c.disk, slots; c.bySlot == nil {
		return
	}
	c.bySlot = &slotTallies{o, c.bySlot.of}
	for slot := range c.bySlot.of {
		if !slots.Has(slot) {
			c.total.add(c.bySlot.of[slot], -1)
			c.bySlot.of[slot] = coldTally{}
		}
	}
}

// hides reports whether memory has the last word on a key.
func (t *Table) hides(order uint64, key string) bool {
	return t.entries.Get(order, key) != 0 || t.cold.removed.Get(order, key) != nil
}

// Cold returns the entry with the key if that is only on disk, or nil. It changes nothing.
func (t *Table) Cold(key string) *Entry {
	order := command.Order(key)
	if c := t.cold; c == nil || c.bySlot == nil || c.bySlot.of[command.SlotAt(order)].entries == 0 || t.hides(order, key) {
		return nil
	}
	c, rows := t.cold, t.cold.rows
	if rows == Rows(c.disk) {
		rows = c.disk.Pin()
	}
	entry := entryIn(c.decode(rows.Get(c.entries, orderKey(order))), key)
	if !bytes.Equal(checkOf(entry), rows.Get(c.checks, key+orderKey(order))) {
		c.disk.Damaged(errors.New("an entry does not agree with its checksum"))
	}
	return entry
}

// Thaw is Put for an entry that Cold, Due or Leaving gave.
func (t *Table) Thaw(entry *Entry) Ref {
	t.count(entry, -1)
	ref, _ := t.Put(entry)
	return ref
}

func deadlineRow(deadline int64, key string) string {
	row := binary.BigEndian.AppendUint64(nil, uint64(deadline)^1<<63)
	row = append(append(row, strings.ReplaceAll(key, "\x00", "\x00\xfe")...), 0, 1) // so that rows sort as keys do
	return string(binary.BigEndian.AppendUint64(row, command.Order(key)))
}

func deadlineIn(row string) int64 { return int64(orderOf(row[:8]) ^ 1<<63) }
func keyIn(row string) string     { return strings.ReplaceAll(row[8:len(row)-10], "\x00\xfe", "\x00") }

// ColdDeadline returns a time before which no cold entry falls due, or 0 if none does.
func (t *Table) ColdDeadline() int64 {
	if t.cold == nil || t.cold.total.expiring == 0 {
		return 0
	}
	return t.cold.floorAt
}

// BeforeCold reports whether an entry's turn to expire comes before that of every cold one.
func (t *Table) BeforeCold(entry *Entry) bool {
	return entry.Deadline < t.cold.floorAt || deadlineRow(entry.Deadline, entry.Key()) < t.cold.floor
}

// mostSkipped bounds the search for the next deadline among those of other shards.
const mostSkipped = 1024

// Due returns about so many of the first cold entries that are due. The caller must thaw them.
func (t *Table) Due(now int64, most int) (due []*Entry) {
	c, floor, found := t.cold, pastOrders, map[string]bool{}
	for _, space := range []Space{c.deadlines, c.deadlineCopies} {
		taken, skipped := 0, 0
		for row := range c.rows.Range(space, c.floor, floor, false) {
			own, later := c.owns(RowSlot(row)), deadlineIn(row) > now
			if !own && (!later || skipped < mostSkipped) {
				skipped++
				continue
			} else if later || taken == most {
				floor = row
				break
			}
			if key := keyIn(row); !found[key] {
				if entry := t.Cold(key); entry != nil {
					due, found[key], taken = append(due, entry), true, taken+1
				}
			}
		}
	}
	c.floor, c.floorAt = floor, deadlineIn(floor)
	return due
}

// ColdStats describes the cold entries. It reads a row for each that is overdue.
func (t *Table) ColdStats(now int64) (bytes int64, expiring, overdue int) {
	c := t.cold
	if c == nil {
		return 0, 0, 0
	}
	if first := t.ColdDeadline(); first != 0 && first <= now {
		for row := range c.rows.Range(c.deadlines, c.floor, deadlineRow(now+1, "")[:8], false) {
			if c.owns(RowSlot(row)) && !t.hides(orderOf(row), keyIn(row)) {
				overdue++
			}
		}
	}
	return c.total.bytes, c.total.expiring, overdue
}

// ColdBytes returns the total Size of the cold entries: on one slot, or with -1 on all.
func (t *Table) ColdBytes(slot int) int64 {
	switch c := t.cold; {
	case c == nil || c.bySlot == nil:
		return 0
	case slot < 0:
		return c.total.bytes
	default:
		return c.bySlot.of[slot].bytes
	}
}

// Leaving returns about so many entries of a table that is going back to memory, for the caller to thaw.
// It returns none once all are there.
func (t *Table) Leaving(most int) (entries []*Entry) {
	c := t.cold
	if c == nil || !c.leaving {
		return nil
	} else if c.total.entries == 0 {
		t.cold = nil
		return nil
	}
	for order, entry := range (chilled{t}).from(c.thawed) {
		if len(entries) >= max(most, 1) && orderKey(order) != c.thawed {
			break
		}
		entries, c.thawed = append(entries, entry), orderKey(order)
	}
	if len(entries) == 0 {
		c.disk.Damaged(errLost)
	}
	return entries
}
