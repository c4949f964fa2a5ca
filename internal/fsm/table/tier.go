package table

import (
	"iter"

	"github.com/paygrid/paygrid/internal/kv/predicate"
)

// A tier is where some of a table's entries are: in memory, or only on disk. A query searches each.
type tier interface {
	Len() int
	// Scan visits the entries in order, until visit returns false.
	Scan(visit func(*Entry) bool)
	indexList() []index
	// measure returns the ranks of a span's ends, or where there are none, 0 and a count that stops at some hundreds.
	measure(x *index, span predicate.Span) (from, to int)
	// places yields those of an index from one up to another, or from the other down.
	places(x *index, from, to string, backward bool) iter.Seq[string]
	// withOrder returns the entries that have an order, which is nearly always one at most.
	withOrder(order uint64) []*Entry
}

// warm is the tier in memory.
type warm struct{ *Table }

func (w warm) Len() int           { return w.WarmLen() }
func (w warm) indexList() []index { return w.indexes }

func (w warm) Scan(visit func(*Entry) bool) {
	for _, ref := range w.from(0) {
		if !visit(w.At(ref)) {
			return
		}
	}
}

func (warm) measure(x *index, span predicate.Span) (from, to int) {
	return x.postings.Rank(span.From), x.postings.Rank(span.To)
}

func (w warm) places(x *index, from, to string, backward bool) iter.Seq[string] {
	return func(yield func(string) bool) {
		low, high := w.measure(x, predicate.Span{From: from, To: to})
		for i := range high - low {
			at := low + i
			if backward {
				at = high - 1 - i
			}
			if !yield(x.postings.Chunk(at, at+1)[0].Place) {
				return
			}
		}
	}
}

func (w warm) withOrder(order uint64) (entries []*Entry) {
	for it := range w.entries.Between(w.entries.Rank(order), w.entries.Len()) {
		if it.Place != order || w.IsStray(w.Key(it.Entry)) {
			break
		}
		entries = append(entries, w.At(it.Entry))
	}
	return entries
}
