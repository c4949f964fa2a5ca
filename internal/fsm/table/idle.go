package table

import "github.com/paygrid/paygrid/internal/base/tree"

// In a table on disk, the indexes of the few entries in memory would take most of the time of a write, for
// entries that leave within seconds. So they are idle, and queries scan those entries, until that costs more.

// mostScanned entries in memory are always indexed. A backlog of writes must stay below it: indexing one
// doubles its memory and slows the flush, so that it grows further.
const mostScanned = 1 << 19

// Tune wakes those indexes or lets them rest, and reports whether Build has work. Call it now and then.
func (t *Table) Tune() (woken bool) {
	c := t.cold
	if c == nil {
		return false
	}
	// In scans of one entry, which cost about as much as one posting.
	build := int64(len(t.indexes) * t.WarmLen())
	c.credit = min(max(c.credit+c.scanned.Swap(0)-int64(len(t.indexes)*c.writes), 0), 2*build)
	c.writes = 0
	if t.WarmLen() > mostScanned || c.leaving || c.credit > build {
		return t.setIdle(false)
	} else if c.credit == 0 {
		t.setIdle(true)
	}
	return false
}

func (t *Table) setIdle(idle bool) (changed bool) {
	if t.idle == idle {
		return false
	}
	t.idle = idle
	for i := range t.indexes {
		t.indexes[i].postings, t.indexes[i].built = tree.Tree[string, *Entry]{Key: (*Entry).Key}, Progress{}
	}
	return true
}
