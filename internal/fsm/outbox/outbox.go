// Package outbox owns a shard's undelivered events and tasks, and its dead letters. It is part of
// the replicated state, so it is pure: which item runs next is the dispatcher's affair.
package outbox

import (
	"iter"
	"maps"
	"math"
	"slices"

	"github.com/paygrid/paygrid/internal/fsm/catalog"
	"github.com/paygrid/paygrid/internal/fsm/command"
)

// An Outbox holds the items of every subscription on one shard.
type Outbox struct {
	definitions   map[string]catalog.Subscription
	subscriptions map[string]*subscription
	bytes         int64
	observer      Observer
	journal       Journal
}

// A Journal hears every change of the items and ticks, but for those of a split.
type Journal interface {
	Stored(subscription string, item *Item, dead bool)
	Removed(subscription string, item *Item)
	// Ticked gives what EncodeTicks now does.
	Ticked(subscription string, ticks []byte)
}

type subscription struct {
	waiting, dead list
	ticks         map[uint64]tick // by PeriodicID
	groups        groupSizes
}

// New returns an outbox with no subscriptions.
func New() *Outbox { return &Outbox{subscriptions: map[string]*subscription{}} }

// Observe sets the observer, which may be nil.
func (o *Outbox) Observe(observer Observer) { o.observer = observer }

// Journal sets the journal, which may be nil.
func (o *Outbox) Journal(journal Journal) { o.journal = journal }

// Copy returns a copy, without the observer, the journal and the sizes of groups, that another goroutine may
// read. It takes time only per subscription.
func (o *Outbox) Copy() *Outbox {
	copied := &Outbox{definitions: o.definitions, subscriptions: make(map[string]*subscription, len(o.subscriptions)), bytes: o.bytes}
	for name, l := range o.subscriptions {
		copied.subscriptions[name] = &subscription{waiting: l.waiting.copy(), dead: l.dead.copy(), ticks: maps.Clone(l.ticks)}
	}
	return copied
}

// Split moves the items that goes picks to a new outbox, and tells no observer. Both remember the ticks.
func (o *Outbox) Split(goes func(subscription string, item *Item) bool) *Outbox {
	all, other := o.Copy(), New()
	o.bytes, other.definitions = 0, o.definitions
	for name, l := range all.subscriptions {
		o.subscriptions[name], other.subscriptions[name] = &subscription{ticks: l.ticks}, &subscription{ticks: maps.Clone(l.ticks)}
		for _, dead := range []bool{false, true} {
			for item := range l.part(dead).all {
				to := o
				if goes(name, item) {
					to = other
				}
				to.subscriptions[name].part(dead).put(item)
				to.bytes += item.size()
			}
		}
		o.countGroups(name)
		other.countGroups(name)
	}
	return other
}

// Define sets the subscriptions, and drops the items of those that are left out.
func (o *Outbox) Define(definitions map[string]catalog.Subscription) {
	regrouped := o.regrouped(definitions)
	o.definitions = definitions
	for name := range o.subscriptions {
		if _, kept := definitions[name]; !kept {
			for _, dead := range []bool{false, true} {
				for item := range o.Items(name, dead) {
					if o.bytes -= item.size(); o.journal != nil {
						o.journal.Removed(name, item)
					}
				}
			}
			delete(o.subscriptions, name)
		}
	}
	for name := range definitions {
		if o.subscriptions[name] == nil {
			o.subscriptions[name] = &subscription{ticks: map[uint64]tick{}}
			o.countGroups(name)
		}
		maps.DeleteFunc(o.subscriptions[name].ticks, func(id uint64, _ tick) bool { return o.periodic(name, id) == nil })
	}
	for _, name := range regrouped {
		o.countGroups(name)
	}
	if o.observer != nil {
		o.announce(regrouped)
	}
}

// Subscriptions returns the subscriptions' definitions, which the caller must not change.
func (o *Outbox) Subscriptions() map[string]catalog.Subscription { return o.definitions }

// Names returns the subscriptions' names in order.
func (o *Outbox) Names() []string { return slices.Sorted(maps.Keys(o.subscriptions)) }

// Bytes is about what the items keep in memory.
func (o *Outbox) Bytes() int64 { return o.bytes }

// Len returns the number of a subscription's waiting items and dead letters.
func (o *Outbox) Len(name string) (waiting, dead int) {
	if l := o.subscriptions[name]; l != nil {
		return l.waiting.Len(), l.dead.Len()
	}
	return 0, 0
}

// Items yields a subscription's waiting items or its dead letters, oldest first.
func (o *Outbox) Items(name string, dead bool) iter.Seq[*Item] {
	return func(yield func(*Item) bool) {
		if l := o.subscriptions[name]; l != nil {
			l.part(dead).all(yield)
		}
	}
}

func (l *subscription) part(dead bool) *list {
	if dead {
		return &l.dead
	}
	return &l.waiting
}

// Add takes a new item. The bound is for the caller to check: some items must pass it.
func (o *Outbox) Add(name string, item *Item) {
	item.Turn = 1
	o.Store(name, item, false)
}

// Store keeps an item as it is, among a subscription's waiting items or its dead letters.
func (o *Outbox) Store(name string, item *Item, dead bool) {
	l := o.subscriptions[name]
	if l == nil {
		return
	}
	old := l.part(dead).put(item)
	if old != nil {
		o.bytes -= old.size()
	} else {
		l.groups.add(item, 1)
	}
	if o.bytes += item.size(); o.journal != nil {
		o.journal.Stored(name, item, dead)
	}
	if !dead && o.observer != nil {
		o.observer.Changed(name, old, item)
	}
}

// Remove forgets an item, whether it waits or is dead.
func (o *Outbox) Remove(name string, id uint64) {
	for _, dead := range []bool{false, true} {
		if l := o.subscriptions[name]; l != nil && l.part(dead).get(id) != nil {
			o.remove(name, l.part(dead).get(id), dead)
		}
	}
}

func (o *Outbox) remove(name string, item *Item, dead bool) {
	o.subscriptions[name].part(dead).delete(item.ID)
	o.subscriptions[name].groups.add(item, -1)
	if o.bytes -= item.size(); o.journal != nil {
		o.journal.Removed(name, item)
	}
	if !dead && o.observer != nil {
		o.observer.Changed(name, item, nil)
	}
}

// Ack applies an ack, and returns the number of items that it changed.
func (o *Outbox) Ack(s *command.Ack, now int64) int {
	l := o.subscriptions[s.Subscription]
	if l == nil {
		return 0
	}
	dead := s.Kind == command.Revive || s.Kind == command.Discard
	if dead && s.ID == 0 {
		items := slices.Collect(l.dead.all)
		for _, item := range items {
			o.apply(s, item, now)
		}
		return len(items)
	}
	item := l.part(dead).get(s.ID)
	if item == nil || s.Turn != 0 && s.Turn != item.Turn {
		return 0
	}
	o.apply(s, item, now)
	return 1
}

func (o *Outbox) apply(s *command.Ack, item *Item, now int64) {
	next := *item
	next.Turn, next.Due, next.Starts = item.Turn+1, now+min(s.Delay, math.MaxInt64-now), 0
	switch s.Kind {
	case command.Done, command.Discard:
		o.remove(s.Subscription, item, s.Kind == command.Discard)
		return
	case command.Failed, command.DeadLetter:
		next.Attempts, next.Error = item.Attempts+1, s.Error
	case command.Postpone, command.Tick:
	case command.Start:
		next.Starts = min(item.Starts, math.MaxUint16-1) + 1
	case command.Extend:
		next.Turn, next.Starts = item.Turn, item.Starts // the worker's receipt stays good
	case command.Revive:
		next.Attempts = 0
		o.remove(s.Subscription, item, true)
	}
	if s.Kind == command.DeadLetter {
		o.remove(s.Subscription, item, false)
	}
	o.Store(s.Subscription, &next, s.Kind == command.DeadLetter)
}
