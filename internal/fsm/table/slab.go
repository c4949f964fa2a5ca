package table

import (
	"slices"

	"github.com/paygrid/paygrid/internal/base/tree"
)

// A slab holds a table's pointers to its entries, about in the order in which those were allocated.
// The trees hold numbers of its slots.
//
// That is for the collector. Pointers in a tree would lead it through the heap in the order of the
// keys' hashes, with a cache miss for each entry, and marking would cost more than all the writes.
//
// Like a tree, a slab is copied by assignment, and its list and each page are changed only by their owner.
type slab struct {
	owner *tree.Owner
	pages []*slabPage // nil where a page has no entries, but for the one at next
	live  int
	// The search for a free slot goes on from here.
	next struct{ page, at int }
}

type slabPage struct {
	owner   *tree.Owner
	live    int
	entries [pageSize]*Entry
}

const pageSize = 509 // with the allocator's header, a page takes 4 KiB

// A Ref is the number of an entry's slot, from 1. It stands for the entry in a long-lived index, and
// is good only until the entry leaves its table. 0 stands for none.
type Ref uint32

func (r Ref) split() (page, at int) { return int(r-1) / pageSize, int(r-1) % pageSize }

func (s *slab) get(ref Ref) *Entry {
	if ref == 0 {
		return nil
	}
	page, at := ref.split()
	return s.pages[page].entries[at]
}

// after moves a Ref on to the next entry and returns that. It stops with nil at the end of a page, so that
// its work is bounded, and goes on from the last page to the first.
func (s *slab) after(ref *Ref) *Entry {
	page, at := (*ref + 1).split()
	if page %= len(s.pages); s.pages[page] != nil {
		for ; at < pageSize; at++ {
			if entry := s.pages[page].entries[at]; entry != nil {
				*ref = Ref(page*pageSize + at + 1)
				return entry
			}
		}
	}
	*ref = Ref((page + 1) * pageSize)
	return nil
}

// add takes the next free slot, as the allocator takes the next free memory, which keeps the two in
// step. It starts another round only if a quarter of the slots are free, so a round pays for itself.
func (s *slab) add(o *tree.Owner, entry *Entry) Ref {
	for next := &s.next; ; next.page, next.at = next.page+1, 0 {
		if next.page == len(s.pages) && 4*s.live < 3*pageSize*len(s.pages) {
			next.page = 0
		}
		if next.page < len(s.pages) && s.pages[next.page] != nil && s.pages[next.page].live == pageSize {
			continue
		}
		p := s.own(o, next.page)
		for ; next.at < pageSize; next.at++ {
			if p.entries[next.at] == nil {
				p.entries[next.at], p.live, s.live = entry, p.live+1, s.live+1
				return Ref(next.page*pageSize + next.at + 1)
			}
		}
	}
}

// take empties a slot, and returns what it held.
func (s *slab) take(o *tree.Owner, ref Ref) (entry *Entry) {
	if ref == 0 {
		return nil
	}
	page, at := ref.split()
	p := s.own(o, page)
	entry, p.entries[at], p.live, s.live = p.entries[at], nil, p.live-1, s.live-1
	if p.live == 0 && page == s.next.page {
		s.next.at = 0
	} else if p.live == 0 {
		s.pages[page] = nil
	}
	return entry
}

// own returns a writable page, which it makes if need be.
func (s *slab) own(o *tree.Owner, number int) *slabPage {
	if s.owner != o {
		s.owner, s.pages = o, slices.Clone(s.pages)
	}
	if number == len(s.pages) {
		s.pages = append(s.pages, nil)
	}
	switch p := s.pages[number]; {
	case p == nil:
		s.pages[number] = &slabPage{owner: o}
	case p.owner != o:
		s.pages[number] = &slabPage{o, p.live, p.entries}
	}
	return s.pages[number]
}
