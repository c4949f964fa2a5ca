package table

import (
	"iter"
	"runtime"

	"github.com/paygrid/paygrid/internal/fsm/command"
)

// Scan visits the entries in order, until visit returns false. It must not write to this table.
func (t *Table) Scan(visit func(*Entry) bool) {
	if t.cold == nil || t.cold.total.entries == 0 {
		t.ScanWarm(visit)
		return
	}
	next, stop := iter.Pull(t.ScanWarm)
	defer stop()
	placed := func(entry *Entry) item[uint64] { return item[uint64]{Place: command.Order(entry.Key()), Entry: entry} }
	head, _ := next()
	goesOn := true
	chilled{t}.Scan(func(entry *Entry) bool {
		for ; goesOn && head != nil && compareItems(placed(head), placed(entry)) < 0; head, _ = next() {
			goesOn = visit(head)
		}
		goesOn = goesOn && visit(entry)
		return goesOn
	})
	for ; goesOn && head != nil; head, _ = next() {
		goesOn = visit(head)
	}
}

// ScanWarm is Scan for the entries in memory.
func (t *Table) ScanWarm(visit func(*Entry) bool) { warm{t}.Scan(visit) }

// from yields the entries from an order on, each with its own.
func (t *Table) from(order uint64) iter.Seq2[uint64, Ref] {
	return func(yield func(uint64, Ref) bool) {
		refs := make([]Ref, 0, 64)
		for at, end := t.entries.Rank(order), t.entries.Len(); at < end; at += len(refs) {
			chunk := t.entries.Chunk(at, end)
			refs = refs[:0]
			for _, it := range chunk {
				if t.strays > 0 && !t.slots.Has(command.SlotAt(it.Place)) {
					break
				}
				refs = append(refs, it.Entry)
			}
			if len(refs) == 0 {
				at = t.pastStrays(command.SlotAt(chunk[0].Place))
			}
			t.Warm(refs)
			for i, ref := range refs {
				if !yield(chunk[i].Place, ref) {
					return
				}
			}
		}
	}
}

// Warm brings entries that lie far apart into the processor's cache. In a loop this short their
// misses overlap, where the work on each entry would wait for one at a time.
func (t *Table) Warm(refs []Ref) {
	var sum uint64
	for _, ref := range refs {
		sum += t.At(ref).Version
	}
	runtime.KeepAlive(sum)
}

// Progress is how far a Walk has come. The zero value is its start.
type Progress struct {
	next uint64 // the first order that is still ahead
	done bool
}

// Done reports whether the walk has ended.
func (p Progress) Done() bool { return p.done }

// Passed reports whether the walk is beyond a key, and so will not visit it.
func (p Progress) Passed(key string) bool { return p.done || command.Order(key) < p.next }

// Walk visits about budget more entries, and reports whether it has reached the end. The table's entries
// may change between two calls.
func (t *Table) Walk(p *Progress, budget int, visit func(order uint64, ref Ref)) (done bool) {
	if p.done {
		return true
	}
	for order, ref := range t.from(p.next) {
		if budget <= 0 && order != p.next { // never between two keys whose hashes collide
			p.next = order
			return false
		}
		budget, p.next = budget-1, order
		visit(order, ref)
	}
	p.done = true
	return true
}
