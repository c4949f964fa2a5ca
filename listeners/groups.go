package listeners

import (
	"math"
	"time"

	"github.com/tidwall/btree"

	"github.com/paygrid/paygrid/internal/fsm/command"
	"github.com/paygrid/paygrid/internal/fsm/outbox"
)

// groups are a pool's workers for a queue with groups. Its lock guards them.
//
// They need no quota and have no common limit that stuck calls could fill: each group may always have
// one call, and those that want more divide the queue's concurrency equally.
type groups struct {
	byName  map[string]*group
	running int
	wide    int // the groups with more than one call
	probes  *btree.BTreeG[probe]
}

// A probe is when to look at a group with an open breaker again.
type probe struct {
	at    time.Duration
	group string
}

func newGroups() groups {
	before := func(a, b probe) bool { return a.at < b.at || a.at == b.at && a.group < b.group }
	return groups{byName: map[string]*group{}, probes: btree.NewBTreeGOptions(before, unlocked)}
}

func (gs *groups) addCalls(g *group, n int) {
	if g.running > 1 {
		gs.wide--
	}
	gs.running += n
	if g.running += n; g.running > 1 {
		gs.wide++
	}
}

func (gs *groups) failing() (n int) {
	for _, g := range gs.byName {
		if g.failing() {
			n++
		}
	}
	return n
}

// nextOfGroups returns a call of any group that may start one, or nil.
func (p *pool) nextOfGroups() *call {
	for _, s := range p.schedules {
		for s.groups != nil && len(s.groups.pending) > 0 && s.open() {
			if q := s.groups.popPending(); q.size > 0 {
				if c := p.takeOfGroup(q.name); c != nil {
					s.groups.review(q)
					return c
				}
			}
		}
	}
	return nil
}

// takeOfGroup returns nil only if something will review the group again: the end of a call, a probe, or a new item.
func (p *pool) takeOfGroup(name string) *call {
	g := p.groups.byName[name]
	if g == nil {
		g = &group{name: name, window: 1}
		p.groups.byName[name] = g
	}
	if g.running >= g.window || g.running > p.subscription.Concurrency/max(p.groups.wide, 1) {
		return nil
	}
	for {
		s, item := p.firstOfGroup(g)
		if s == nil {
			return nil
		}
		if !s.dispatcher.begin(s) {
			continue // paused just now
		}
		s.groups.withdraw(item)
		s.taken++
		p.groups.addCalls(g, 1)
		return &call{
			ctx: s.dispatcher.interruptible(), schedule: s, subscription: s.subscription, handler: p.handler,
			group: g, jobs: []job{s.takeFrom(nil, item, 1)}, suspect: s.suspect(item),
		}
	}
}

// firstOfGroup returns the item of any shard that has been due longest, of those that the breakers admit.
func (p *pool) firstOfGroup(g *group) (best *schedule, first *outbox.Item) {
	now := p.engine.options.Clock.Monotonic()
	for _, s := range p.schedules {
		q := s.queueOf(g.name)
		if q == nil {
			continue
		} else if !s.open() {
			s.groups.review(q)
			continue
		}
		for t, ready := range q.ready {
			if item, ok := ready.Min(); ok && g.admits(try(t), now) && (first == nil || dueBefore(item, first)) {
				best, first = s, item
			}
		}
	}
	return best, first
}

// finishOfGroup frees the call's worker, and learns from its ack. A dead letter says nothing of the receiver.
func (p *pool) finishOfGroup(c *call, acks []command.Ack) {
	g := c.group
	p.groups.addCalls(g, -1)
	switch {
	case len(acks) == 0:
	case acks[0].Kind == command.Done:
		g.succeed(c.subscription.Groups.Concurrency)
	case acks[0].Kind == command.Failed:
		if at := g.fail(tryOf(c.jobs[0].newest()), c.subscription.Retry, p.engine.options.Clock.Monotonic()); at != 0 {
			p.groups.probes.Set(probe{at, g.name})
			p.wake()
		}
	}
	p.reviewGroup(g.name)
}

// reviewGroup follows a change of what a group may run or has left, and forgets one that has nothing.
func (p *pool) reviewGroup(name string) {
	idle := true
	for _, s := range p.schedules {
		if q := s.queueOf(name); q != nil {
			idle = false
			s.groups.review(q)
		}
	}
	if g := p.groups.byName[name]; g != nil && idle && g.running == 0 {
		delete(p.groups.byName, name)
	}
}

// observeGroup follows a change of an item. An ack that none of this node's calls made is an operator's retry.
func (p *pool) observeGroup(s *schedule, old, next *outbox.Item) {
	if old == nil {
		return
	}
	_, out := s.out[old.ID]
	if g := p.groups.byName[old.Group()]; g != nil && next != nil && !out {
		g.breakers = [tries]breaker{}
	}
	p.reviewGroup(old.Group())
}

// advanceProbes reviews the groups whose probes are due, and returns the time until the next.
func (p *pool) advanceProbes() time.Duration {
	for next, ok := p.groups.probes.Min(); ok; next, ok = p.groups.probes.Min() {
		if left := next.at - p.engine.options.Clock.Monotonic(); left > 0 {
			return left
		}
		p.groups.probes.PopMin()
		p.reviewGroup(next.group)
	}
	return math.MaxInt64
}
