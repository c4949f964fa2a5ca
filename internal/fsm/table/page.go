package table

import (
	"cmp"
	"container/heap"
	"context"
	"iter"
	"slices"

	"github.com/paygrid/paygrid/internal/fsm/command"
	"github.com/paygrid/paygrid/internal/kv/api"
)

const (
	defaultLimit = 100
	pageBytes    = 4 << 20 // a page ends once it has passed this
	minExamined  = 2048
)

// A page collects entries that arrive in order. It never ends between two of one order, because the
// cursor could not tell them apart.
type page struct {
	api.QueryResult
	limit, bytes int
	last         uint64
}

func newPage(q api.Query) *page { return &page{limit: cmp.Or(q.Limit, defaultLimit)} }

func (p *page) full() bool { return len(p.Entries) >= p.limit || p.bytes >= pageBytes }

// admits reports whether an entry fits, and otherwise ends the page before it.
func (p *page) admits(order uint64) bool {
	if p.full() && order != p.last {
		p.Next = order
		return false
	}
	p.last = order
	return true
}

func (p *page) add(entry api.Entry) {
	p.Entries = append(p.Entries, entry)
	p.bytes += len(entry.Key) + len(entry.Value) + len(entry.Tag)
}

// page returns the matches from the cursor on. It may end short, after a bounded search: otherwise a
// shard with no matches would scan to its end for every page that the other shards fill.
func (s *search) page(ctx context.Context, q api.Query) (api.QueryResult, error) {
	p := newPage(q)
	budget, previous := max(minExamined, 4*p.limit), uint64(0)
	for it := range s.inOrder(q.Cursor, p.limit) {
		if budget--; budget < 0 && it.Place != previous {
			p.Next = it.Place
			break
		}
		if err := stopped(ctx); err != nil {
			return api.QueryResult{}, err
		}
		if previous = it.Place; !s.passes(document(it.Entry)) {
			continue
		}
		if !p.admits(it.Place) {
			break
		}
		p.add(export(it.Entry, q.Kind == api.QueryEntries))
	}
	return p.QueryResult, nil
}

func export(entry *Entry, withValue bool) api.Entry {
	exported := api.Entry{Key: entry.Key(), Version: entry.Version, Deadline: entry.Deadline, Tag: entry.Extra().Tag}
	if withValue {
		exported.Value = []byte(entry.Value())
	}
	return exported
}

// inOrder yields each candidate from the cursor on once, in order.
//
// A range of an index is not in that order, so every page must sort all of it. Over all pages that is
// size²/limit, where walking the table is its length once. Taking the smaller keeps paging linear.
func (s *search) inOrder(cursor uint64, limit int) iter.Seq[item[uint64]] {
	switch disk, onDisk := s.tier.(chilled); {
	case onDisk:
		return disk.inOrder(s.plan, cursor, limit+1)
	case s.plan == nil:
	case !slices.ContainsFunc(s.plan.runs, func(r run) bool { return r.point == "" }):
		s.trustPlan()
		return distinct(s.plan.merged(cursor))
	case s.plan.size*s.plan.size <= s.tier.Len()*limit:
		s.trustPlan()
		return distinct(s.plan.sorted(cursor))
	}
	return func(yield func(item[uint64]) bool) {
		for order, ref := range s.table.from(cursor) {
			if !yield(item[uint64]{Place: order, Entry: s.table.At(ref)}) {
				return
			}
		}
	}
}

func compareItems(a, b item[uint64]) int {
	if a.Place != b.Place {
		return cmp.Compare(a.Place, b.Place)
	}
	return cmp.Compare(a.Entry.Key(), b.Entry.Key())
}

func distinct(sorted iter.Seq[item[uint64]]) iter.Seq[item[uint64]] {
	return func(yield func(item[uint64]) bool) {
		var previous *Entry
		for it := range sorted {
			if it.Entry != previous && !yield(it) {
				return
			}
			previous = it.Entry
		}
	}
}

func (p *plan) sorted(cursor uint64) iter.Seq[item[uint64]] {
	var items []item[uint64]
	for _, r := range p.runs {
		for it := range r.postings.Between(r.from, r.to) {
			if order := orderOf(it.Place); order >= cursor {
				items = append(items, item[uint64]{Place: order, Entry: it.Entry})
			}
		}
	}
	slices.SortFunc(items, compareItems)
	return slices.Values(items)
}

// merged interleaves runs that are each in order already.
func (p *plan) merged(cursor uint64) iter.Seq[item[uint64]] {
	return func(yield func(item[uint64]) bool) {
		var open readers
		for _, r := range p.runs {
			r.from = r.postings.Rank(string(appendOrder([]byte(r.point), cursor)))
			if next := (&reader{run: r}); next.advance() {
				heap.Push(&open, next)
			}
		}
		for len(open) > 0 && yield(open[0].head) {
			if open[0].advance() {
				heap.Fix(&open, 0)
			} else {
				heap.Pop(&open)
			}
		}
	}
}

// A reader stands at one item of a run.
type reader struct {
	run
	head   item[uint64]
	buffer []item[string]
}

func (r *reader) advance() bool {
	if len(r.buffer) == 0 {
		if r.buffer = r.postings.Chunk(r.from, r.to); r.buffer == nil {
			return false
		}
		r.from += len(r.buffer)
	}
	r.head, r.buffer = item[uint64]{Place: orderOf(r.buffer[0].Place), Entry: r.buffer[0].Entry}, r.buffer[1:]
	return true
}

// readers is a heap, with the earliest head first.
type readers []*reader

func (h readers) Len() int           { return len(h) }
func (h readers) Less(i, j int) bool { return compareItems(h[i].head, h[j].head) < 0 }
func (h readers) Swap(i, j int)      { h[i], h[j] = h[j], h[i] }
func (h *readers) Push(r any)        { *h = append(*h, r.(*reader)) }
func (h *readers) Pop() any          { *h = (*h)[:len(*h)-1]; return nil }

// merge adds the shards' entries up to the first place where any of them stopped.
func (p *page) merge(q api.Query, parts []api.QueryResult) {
	if q.Descend != "" {
		field, _ := parseDescent(q.Descend) // a part has run with it
		p.mergeDown(field, parts)
		return
	}
	type placed struct {
		order uint64
		*api.Entry
	}
	var entries []placed
	p.Next = 0
	for _, part := range parts {
		if part.Next != 0 && (p.Next == 0 || part.Next < p.Next) {
			p.Next = part.Next
		}
		for i := range part.Entries {
			entries = append(entries, placed{command.Order(part.Entries[i].Key), &part.Entries[i]})
		}
	}
	slices.SortStableFunc(entries, func(a, b placed) int { return cmp.Compare(a.order, b.order) })
	for _, entry := range entries {
		if p.Next != 0 && entry.order >= p.Next || !p.admits(entry.order) {
			return
		}
		p.add(*entry.Entry)
	}
}
