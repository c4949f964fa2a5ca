package tree

import (
	"cmp"
	"slices"
	"strings"
)

const (
	full   = 63 // with the allocator's header, that many items just fill one of its size classes
	packed = full - 4
	roomy  = full * 3 / 4
	sparse = full / 4
)

// Put stores an item, and returns the entry that it replaced, or the zero T.
func (t *Tree[K, T]) Put(o *Owner, it Item[K, T]) (old T) {
	old, _ = t.put(&t.root, o, it, t.key(it.Entry))
	if left := t.root; len(left.items) == full {
		t.root = node[K, T]{o, left.size, []Item[K, T]{left.items[0]}, []node[K, T]{left}}
		t.root.relieve(0)
	}
	return old
}

// PutAll stores items, which it sorts. In order, they cost a fraction of what they would as they come.
func (t *Tree[K, T]) PutAll(o *Owner, items []Item[K, T]) {
	slices.SortFunc(items, func(a, b Item[K, T]) int { return cmp.Compare(a.Place, b.Place) })
	var ties []Item[string, T] // by key, each of which is read once
	for len(items) > 0 {
		place := items[0].Place
		for ties = ties[:0]; len(items) > 0 && items[0].Place == place; items = items[1:] {
			ties = append(ties, Item[string, T]{t.key(items[0].Entry), items[0].Entry})
		}
		slices.SortFunc(ties, func(a, b Item[string, T]) int { return strings.Compare(a.Place, b.Place) })
		for _, tie := range ties {
			t.Put(o, Item[K, T]{place, tie.Entry})
		}
	}
}

func (t *Tree[K, T]) put(n *node[K, T], o *Owner, it Item[K, T], key string) (old T, found bool) {
	n.own(o)
	if n.children == nil {
		at, found := t.search(n, it.Place, key)
		if found {
			old, n.items[at] = n.items[at].Entry, it
		} else {
			n.items = slices.Insert(n.items, at, it)
			n.size++
		}
		return old, found
	}
	at := t.route(n, it.Place, key)
	child := &n.children[at]
	if old, found = t.put(child, o, it, key); !found {
		n.size++
	}
	if it.Place <= n.items[at].Place {
		n.items[at] = child.items[0]
	}
	if len(child.items) == full {
		n.relieve(at)
	}
	return old, found
}

// Delete removes the entry with a place and a key and returns it, or the zero T.
func (t *Tree[K, T]) Delete(o *Owner, place K, key string) (old T) {
	old, _ = t.delete(&t.root, o, place, key)
	if len(t.root.children) == 1 {
		t.root = t.root.children[0]
	}
	return old
}

func (t *Tree[K, T]) delete(n *node[K, T], o *Owner, place K, key string) (old T, found bool) {
	n.own(o)
	if n.children == nil {
		at, found := t.search(n, place, key)
		if found {
			old = n.items[at].Entry
			n.items = slices.Delete(n.items, at, at+1)
			n.size--
		}
		return old, found
	}
	at := t.route(n, place, key)
	child := &n.children[at]
	if old, found = t.delete(child, o, place, key); found {
		n.size--
		if place == n.items[at].Place {
			n.items[at] = child.items[0]
		}
		if len(child.items) < sparse {
			n.join(max(at-1, 0))
		}
	}
	return old, found
}

// own makes a node's lists writable. Its parent's must be.
func (n *node[K, T]) own(o *Owner) {
	if n.owner != o {
		n.owner, n.items, n.children = o, withRoom(n.items), withRoom(n.children)
	}
}

func withRoom[E any](list []E) []E {
	if list == nil {
		return nil
	}
	return append(make([]E, 0, full), list...)
}

// relieve makes room in a full child. It packs the child before it sooner than split, or else items
// that arrive in order, as deadlines do, would leave every node half empty.
func (n *node[K, T]) relieve(at int) {
	if at > 0 && len(n.children[at-1].items) < roomy {
		n.share(at-1, packed)
		return
	}
	child := n.children[at]
	n.children = slices.Insert(n.children, at+1, node[K, T]{n.owner, 0, withRoom(child.items[:0]), withRoom(child.children[:0])})
	n.items = slices.Insert(n.items, at+1, Item[K, T]{})
	n.share(at, full/2)
}

// join makes one child of two neighbours, or two even ones if one would be full.
func (n *node[K, T]) join(at int) {
	both := len(n.children[at].items) + len(n.children[at+1].items)
	if both >= full {
		n.share(at, both/2)
		return
	}
	n.share(at, both)
	n.items = slices.Delete(n.items, at+1, at+2)
	n.children = slices.Delete(n.children, at+1, at+2)
}

// share moves items between a child and the next, until the first has so many.
func (n *node[K, T]) share(at, keep int) {
	left, right := &n.children[at], &n.children[at+1]
	left.own(n.owner)
	right.own(n.owner)
	both := left.size + right.size
	left.items, right.items = divide(left.items, right.items, keep)
	if left.size = keep; left.children != nil {
		left.children, right.children = divide(left.children, right.children, keep)
		left.size = total(left.children)
	}
	if right.size = both - left.size; right.size > 0 {
		n.items[at+1] = right.items[0]
	}
}

func divide[E any](left, right []E, keep int) (_, _ []E) {
	if taken := keep - len(left); taken >= 0 {
		left = append(left, right[:taken]...)
		return left, slices.Delete(right, 0, taken)
	}
	right = slices.Insert(right, 0, left[keep:]...)
	return slices.Delete(left, keep, len(left)), right
}
