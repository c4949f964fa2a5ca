package outbox

import "github.com/paygrid/paygrid/internal/base/tree"

// A list holds items by their IDs. The zero value is empty.
type list struct {
	items tree.Tree[uint64, listed]
	owner *tree.Owner // nil while the nodes are shared with a copy
}

// A listed item needs no key, since no two have one ID.
type listed struct{ *Item }

func (listed) Key() string { return "" }

func (l *list) Len() int { return l.items.Len() }

func (l *list) get(id uint64) *Item { return l.items.Get(id, "").Item }

func (l *list) put(item *Item) (old *Item) {
	return l.items.Put(l.writer(), tree.Item[uint64, listed]{Place: item.ID, Entry: listed{item}}).Item
}

func (l *list) delete(id uint64) { l.items.Delete(l.writer(), id, "") }

func (l *list) all(yield func(*Item) bool) {
	for it := range l.items.Between(0, l.Len()) {
		if !yield(it.Entry.Item) {
			return
		}
	}
}

func (l *list) copy() list {
	l.owner = nil
	return *l
}

func (l *list) writer() *tree.Owner {
	if l.owner == nil {
		l.owner = new(tree.Owner)
	}
	return l.owner
}
