package outbox

import (
	"maps"

	"github.com/paygrid/paygrid/internal/fsm/catalog"
	"github.com/paygrid/paygrid/internal/kv/api"
)

// Group returns the item's group, should its queue have groups.
func (item *Item) Group() string { return api.GroupOf(item.Entry.Key()) }

// groupSizes counts each group's items, waiting and dead. It is nil without groups, and is never stored.
type groupSizes map[string]int

func (sizes groupSizes) add(item *Item, n int) {
	if sizes == nil {
		return
	}
	group := item.Group()
	if sizes[group] += n; sizes[group] == 0 {
		delete(sizes, group)
	}
}

// GroupLen returns the number of a group's items, waiting and dead.
func (o *Outbox) GroupLen(name, group string) int {
	if l := o.subscriptions[name]; l != nil {
		return l.groups[group]
	}
	return 0
}

func (o *Outbox) countGroups(name string) {
	l, definition := o.subscriptions[name], o.definitions[name]
	if l.groups = nil; !definition.Grouped() {
		return
	}
	l.groups = groupSizes{}
	for _, dead := range []bool{false, true} {
		for item := range l.part(dead).all {
			l.groups.add(item, 1)
		}
	}
}

// regrouped returns the queues that gain or lose their groups under the next definitions.
func (o *Outbox) regrouped(next map[string]catalog.Subscription) (names []string) {
	for name, before := range o.definitions {
		if after, kept := next[name]; kept && after.Grouped() != before.Grouped() {
			names = append(names, name)
		}
	}
	return names
}

// announce tells the observer of new definitions. To it, a regrouped queue goes and a new one comes
// with the same items, so that it never has to rearrange one.
func (o *Outbox) announce(regrouped []string) {
	if len(regrouped) > 0 {
		others := maps.Clone(o.definitions)
		for _, name := range regrouped {
			delete(others, name)
		}
		o.observer.Defined(others)
	}
	o.observer.Defined(o.definitions)
	for _, name := range regrouped {
		for item := range o.Items(name, false) {
			o.observer.Changed(name, nil, item)
		}
	}
}
