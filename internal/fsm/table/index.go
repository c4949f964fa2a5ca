package table

import (
	"encoding/binary"
	"slices"

	"github.com/paygrid/paygrid/config"
	"github.com/paygrid/paygrid/internal/base/tree"
	"github.com/paygrid/paygrid/internal/kv/predicate"
)

// An index holds every entry, null fields too, at the place made of its fields' keys and its order.
// The entries that agree in all fields therefore lie in the order of paging. With an [any] field, an
// entry has one place for each distinct element. If that field is the first, an entry without elements has
// none, so an index on a list that few entries have costs next to nothing.
//
// Hash and sorted indexes are both this. A hash table would serve fewer queries, and could be neither
// copied for a reader nor paged through.
type index struct {
	name     string
	fields   []predicate.Path
	repeats  bool // a field has [any]
	postings tree.Tree[string, *Entry]
	space    Space // in a cold tier, which has its rows there and no postings

	// Writes keep an index current from its first moment. Build adds the entries that were there before.
	built Progress
}

// SetIndexes keeps the indexes that are listed, drops the others, and starts the new ones. A new
// index serves no query until Build has filled it.
func (t *Table) SetIndexes(definitions []config.Index) {
	var indexes []index
	for _, definition := range definitions {
		name := definition.String()
		if at := slices.IndexFunc(t.indexes, func(x index) bool { return x.name == name }); at >= 0 {
			indexes = append(indexes, t.indexes[at])
			continue
		}
		x := index{name: name, postings: tree.Tree[string, *Entry]{Key: (*Entry).Key}, built: Progress{done: t.WarmLen() == 0 && !t.idle}}
		for _, field := range definition.Fields {
			// Definitions are validated before they get here. Should one not be, an index on its first
			// fields is still right, where two [any] fields would multiply an entry's places.
			path, err := predicate.ParsePath(field)
			if err != nil || path.HasAny() && x.repeats {
				break
			}
			x.fields, x.repeats = append(x.fields, path), x.repeats || path.HasAny()
		}
		if x.fields != nil {
			indexes = append(indexes, x)
		}
	}
	t.indexes = indexes
}

// Build adds about budget entries to the indexes that are not whole, and reports whether all now are.
// The larger the budget, the less each entry costs.
func (t *Table) Build(budget int) (done bool) {
	if t.idle {
		return true
	}
	for i := range t.indexes {
		x := &t.indexes[i]
		var postings []item[string]
		var places []string
		done := t.Walk(&x.built, budget, func(order uint64, ref Ref) {
			places = x.appendPlaces(places[:0], document(t.At(ref)), order)
			for _, place := range places {
				postings = append(postings, item[string]{Place: place, Entry: t.At(ref)})
			}
		})
		if x.postings.PutAll(t.writer(), postings); !done {
			return false
		}
	}
	return true
}

func document(entry *Entry) *predicate.Document {
	if entry == nil {
		return nil
	}
	return &predicate.Document{Key: entry.Key(), Value: entry.Value()}
}

func (t *Table) reindex(order uint64, old, entry *Entry) {
	if len(t.indexes) == 0 || t.idle {
		return
	}
	before, after := document(old), document(entry)
	for i := range t.indexes {
		t.indexes[i].update(t.writer(), order, entry, before, after)
	}
}

// update moves a key from its places before a write to those of the entry after it. Either may be nil.
func (x *index) update(o *tree.Owner, order uint64, entry *Entry, before, after *predicate.Document) {
	var gone, places []string
	if before != nil {
		gone = x.appendPlaces(make([]string, 0, 1), before, order)
	}
	if after != nil {
		places = x.appendPlaces(make([]string, 0, 1), after, order)
	}
	if !slices.Equal(gone, places) {
		for _, place := range gone {
			x.postings.Delete(o, place, before.Key)
		}
	}
	for _, place := range places {
		x.postings.Put(o, item[string]{Place: place, Entry: entry})
	}
}

func (x *index) appendPlaces(places []string, doc *predicate.Document, order uint64) []string {
	head, tail := make([]byte, 0, 128), make([]byte, 0, 64) // around the [any] field
	var list *predicate.Path
	for i := range x.fields {
		switch field := &x.fields[i]; {
		case field.HasAny():
			list = field
		case list == nil:
			head = field.First(doc).AppendKey(head)
		default:
			tail = field.First(doc).AppendKey(tail)
		}
	}
	tail = appendOrder(tail, order)
	if list == nil {
		return append(places, string(append(head, tail...)))
	}
	before := len(places)
	list.Some(doc, func(v predicate.Value) bool {
		if v.Kind != predicate.Null || len(head) > 0 {
			places = append(places, string(append(v.AppendKey(head), tail...)))
		}
		return false
	})
	if len(places) == before && len(head) > 0 { // an empty list: a query on the fields before it must still find the entry
		places = append(places, string(append(predicate.Value{Kind: predicate.Compound}.AppendKey(head), tail...)))
	}
	return places
}

// appendOrder ends a place. The zero keeps it inside the span of the fields before it.
func appendOrder(place []byte, order uint64) []byte {
	return binary.BigEndian.AppendUint64(append(place, 0), order)
}

func orderOf(place string) uint64 {
	return binary.BigEndian.Uint64([]byte(place[len(place)-8:]))
}
