// Package ttl owns the deadline index: entries in the order in which they fall due. It is pure,
// and holds exactly one item per entry, so rewriting a key leaves nothing behind.
package ttl

import (
	"math"

	"github.com/paygrid/paygrid/internal/base/tree"
)

// Keyed is an entry. Its key orders it among those with the same deadline.
type Keyed interface{ Key() string }

// An Index orders entries by deadline. It is not safe for concurrent use, but a Copy is
// independent of its original.
type Index[T any] struct{ state *state[T] }

type state[T any] struct {
	items tree.Tree[int64, T]
	owner *tree.Owner
}

// New returns an empty index.
func New[T Keyed]() Index[T] { return NewFunc(T.Key) }

// NewFunc is New for entries that cannot tell their own key, such as positions in a list. If those hold
// no pointer, the collector has next to nothing to follow in the index.
func NewFunc[T any](key func(T) string) Index[T] {
	return Index[T]{&state[T]{tree.Tree[int64, T]{Key: key}, new(tree.Owner)}}
}

// Add puts an entry in.
func (x Index[T]) Add(deadline int64, entry T) {
	x.state.items.Put(x.state.owner, tree.Item[int64, T]{Place: deadline, Entry: entry})
}

// AddAll puts many entries in, several times as fast as Add would if they come in no order.
func (x Index[T]) AddAll(entries []T, deadline func(T) int64) {
	items := make([]tree.Item[int64, T], len(entries))
	for i, entry := range entries {
		items[i].Place, items[i].Entry = deadline(entry), entry
	}
	x.state.items.PutAll(x.state.owner, items)
}

// Remove takes out an entry that was added with this deadline.
func (x Index[T]) Remove(deadline int64, entry T) { x.RemoveKey(deadline, x.state.items.Key(entry)) }

// RemoveKey is Remove for a caller that has only the entry's key.
func (x Index[T]) RemoveKey(deadline int64, key string) {
	x.state.items.Delete(x.state.owner, deadline, key)
}

// First returns the entry that falls due first, if there is any.
func (x Index[T]) First() (deadline int64, entry T, ok bool) {
	first, ok := x.state.items.First()
	return first.Place, first.Entry, ok
}

// Len returns the number of entries.
func (x Index[T]) Len() int { return x.state.items.Len() }

// Due counts the entries whose deadline is at or before now. It reads no entry.
func (x Index[T]) Due(now int64) int {
	if now == math.MaxInt64 {
		return x.Len()
	}
	return x.state.items.Rank(now + 1)
}

// Copy returns a copy in constant time.
func (x Index[T]) Copy() Index[T] { return x.CopyFunc(x.state.items.Key) }

// CopyFunc is Copy for an index from NewFunc whose list is copied too. key must give the same keys.
func (x Index[T]) CopyFunc(key func(T) string) Index[T] {
	x.state.owner = new(tree.Owner)
	copied := &state[T]{x.state.items, new(tree.Owner)}
	copied.items.Key = key
	return Index[T]{copied}
}
