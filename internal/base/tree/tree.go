// Package tree owns the copy-on-write B+ tree under entries, indexes, deadlines and the outbox.
//
// It knows each item's rank, which is why it is not a library's: the number of items in any range is
// the difference of two ranks, so a count or a plan's size costs two descents however many match.
package tree

import (
	"cmp"
	"iter"
	"strings"
)

// An Item is an entry at its place.
type Item[K cmp.Ordered, T any] struct {
	Place K
	Entry T
}

// A Tree is a sorted set of items. The zero value is empty. To copy one, assign it, and from then on
// write to either only under a new Owner.
//
// Invariants: only the root may be empty; an inner node's items[i] is the first item under
// children[i], and never a stale one, which would keep a removed value in memory; a node's two lists
// are changed only by their owner, and anybody else copies them first.
type Tree[K cmp.Ordered, T any] struct {
	// Key orders the entries that have the same place. Without it, a place holds one entry, whose key is "".
	Key  func(T) string
	root node[K, T]
}

// A node lies in its parent's list, which saves a cache miss at each level.
type node[K cmp.Ordered, T any] struct {
	owner    *Owner
	size     int // of the items in the leaves below
	items    []Item[K, T]
	children []node[K, T] // nil in a leaf
}

// An Owner marks the nodes that a writer may change in place. It is known by its address, so it must
// not be of zero size.
type Owner byte

// seek returns the position of the first item that is not before a place.
func (n *node[K, T]) seek(place K) (at int) {
	items := n.items
	if len(items) == 0 || items[len(items)-1].Place < place { // as when items arrive in order
		return len(items)
	}
	// Unlike those of a binary search, these reads do not wait for each other's cache misses.
	const stride = 8
	for at+stride < len(items) && items[at+stride-1].Place < place {
		at += stride
	}
	for items[at].Place < place {
		at++
	}
	return at
}

// search returns the position of the first item of a node that is not before the given one.
func (t *Tree[K, T]) search(n *node[K, T], place K, key string) (at int, found bool) {
	at = n.seek(place)
	end := len(n.items)
	if at < end && n.items[end-1].Place == place { // keys often arrive in order too
		if t.key(n.items[end-1].Entry) < key {
			return end, false
		}
	} else {
		for end = at; end < len(n.items) && n.items[end].Place == place; {
			end++
		}
	}
	for at < end {
		middle := int(uint(at+end) >> 1)
		switch order := strings.Compare(t.key(n.items[middle].Entry), key); {
		case order < 0:
			at = middle + 1
		case order > 0:
			end = middle
		default:
			return middle, true
		}
	}
	return at, false
}

// route returns the position of the child that holds the item, or would.
func (t *Tree[K, T]) route(n *node[K, T], place K, key string) int {
	at, found := t.search(n, place, key)
	if found {
		return at
	}
	return max(at-1, 0)
}

func (t *Tree[K, T]) key(entry T) string {
	if t.Key == nil {
		return ""
	}
	return t.Key(entry)
}

// Len returns the number of items.
func (t *Tree[K, T]) Len() int { return t.root.size }

// First returns the first item, if there is any.
func (t *Tree[K, T]) First() (first Item[K, T], ok bool) {
	if t.root.size == 0 {
		return first, false
	}
	return t.root.items[0], true
}

// Get returns the entry with a place and a key, or the zero T.
func (t *Tree[K, T]) Get(place K, key string) (entry T) {
	n := &t.root
	for n.children != nil {
		n = &n.children[t.route(n, place, key)]
	}
	if at, found := t.search(n, place, key); found {
		entry = n.items[at].Entry
	}
	return entry
}

// Holds reports whether any item has the place. It reads no entry.
func (t *Tree[K, T]) Holds(place K) bool {
	at := t.Rank(place)
	return at < t.Len() && t.Chunk(at, at+1)[0].Place == place
}

// Rank returns the number of items before the place. It reads no entry.
func (t *Tree[K, T]) Rank(place K) (rank int) {
	n := &t.root
	for n.children != nil {
		at := max(n.seek(place)-1, 0)
		if at < len(n.children)/2 { // add up the shorter side
			rank += total(n.children[:at])
		} else {
			rank += n.size - total(n.children[at:])
		}
		n = &n.children[at]
	}
	return rank + n.seek(place)
}

func total[K cmp.Ordered, T any](children []node[K, T]) (size int) {
	for i := range children {
		size += children[i].size
	}
	return size
}

// Chunk returns the items from one rank up to another, or as many of them as share a leaf.
func (t *Tree[K, T]) Chunk(from, to int) []Item[K, T] {
	if from >= to {
		return nil
	}
	n, skip := &t.root, from
	for n.children != nil {
		at := 0
		for ; skip >= n.children[at].size; at++ {
			skip -= n.children[at].size
		}
		n = &n.children[at]
	}
	return n.items[skip:min(len(n.items), skip+to-from)]
}

// Between yields the items from one rank up to another. The tree must not change meanwhile.
func (t *Tree[K, T]) Between(from, to int) iter.Seq[Item[K, T]] {
	return func(yield func(Item[K, T]) bool) {
		for at := from; at < to; {
			for _, it := range t.Chunk(at, to) {
				if at++; !yield(it) {
					return
				}
			}
		}
	}
}
