package listeners

import (
	"github.com/tidwall/btree"

	"github.com/paygrid/paygrid/internal/fsm/outbox"
)

// A try is an item's first or a later one.
type try int

const (
	firstTry try = iota
	laterTry
	tries
)

func tryOf(item *outbox.Item) try { return try(min(item.Attempts, uint32(laterTry))) }

// groupQueues holds a schedule's ready items by group, so that finding work never passes over the
// backlog of a group that may not run. A group without items costs nothing.
type groupQueues struct {
	byName  map[string]*groupQueue
	pending []*groupQueue // those that may have become able to start a call
}

type groupQueue struct {
	name    string
	size    int // ready or not
	ready   [tries]*btree.BTreeG[*outbox.Item]
	pending bool
}

func (g *groupQueues) resize(name string, by int) {
	q := g.byName[name]
	if q == nil {
		q = &groupQueue{name: name, ready: [tries]*btree.BTreeG[*outbox.Item]{byDue(), byDue()}}
		g.byName[name] = q
	}
	if q.size += by; q.size == 0 {
		delete(g.byName, name)
	}
}

func (g *groupQueues) offer(item *outbox.Item) {
	q := g.byName[item.Group()]
	q.ready[tryOf(item)].Set(item)
	g.review(q)
}

func (g *groupQueues) withdraw(item *outbox.Item) {
	g.byName[item.Group()].ready[tryOf(item)].Delete(item)
}

// review has the pool look at a group again.
func (g *groupQueues) review(q *groupQueue) {
	if !q.pending {
		q.pending, g.pending = true, append(g.pending, q)
	}
}

func (g *groupQueues) popPending() *groupQueue {
	last := len(g.pending) - 1
	q := g.pending[last]
	q.pending, g.pending[last], g.pending = false, nil, g.pending[:last]
	return q
}

// earliest returns the least of limit and the times at which the ready items came due.
func (g *groupQueues) earliest(limit int64) int64 {
	for _, q := range g.byName {
		for _, ready := range q.ready {
			if item, ok := ready.Min(); ok {
				limit = min(limit, item.Due)
			}
		}
	}
	return limit
}
