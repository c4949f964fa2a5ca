package outbox

import "github.com/paygrid/paygrid/internal/base/tree"

// A list holds items by their IDs. The zero value is empty.
type list struct {
	items tree.Tree[uint64, *Item]
	owner *tree.Owner // nil while the nodes are shared with a copy
}

func (l *list) Len() int { return l.items.Len() }

func (l *list) get(id uint64) *Item { return l.items.Get(id, "") }

func (l *list) put(item *Item) (old *Item) {
	return l.items.Put(l.writer(), tree.Item[uint64, *Item]{Place: item.ID, Entry: item})
}

func (l *list) delete(id uint64) { l.items.Delete(l.writer(), id, "") }

func (l *list) all(yield func(*Item) bool) {
	for it := range l.items.Between(0, l.Len()) {
		if !yield(it.Entry) {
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
