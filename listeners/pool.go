package listeners

import (
	"log/slog"
	"math"
	"slices"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/paygrid/paygrid/internal/base/wait"
	"github.com/paygrid/paygrid/internal/fsm/catalog"
	"github.com/paygrid/paygrid/internal/fsm/outbox"
	"github.com/paygrid/paygrid/internal/kv/api"
)

const (
	// gatherFor is how long a batch that is not full waits for the rest of a log entry's items.
	gatherFor = 2 * time.Millisecond
	// advanceStep bounds how long a crowd of items that come due together holds the pool's lock.
	advanceStep = 1024
	// unservedAfter leaves a starting node the time to register its handlers before it warns.
	unservedAfter = 10 * time.Second
	// logEvery is the least time between two log lines of one kind about one subscription.
	logEvery = 5 * time.Second
)

// A pool runs one subscription's handler on this node, for all the shards that the node leads.
type pool struct {
	engine  *Engine
	name    string
	logger  *slog.Logger
	metrics subscriptionMetrics
	woken   chan struct{}

	failureLog, deadLetterLog, panicLog, slowLog, unservedLog, relayLog rate.Sometimes

	mu           sync.Mutex
	subscription *catalog.Subscription // as last heard from any shard
	handler      api.Handler           // nil until there is one
	relaying     bool                  // handler is a relay
	schedules    []*schedule
	running      [ranks]int
	groups       groups
	quota        *quota    // nil for a listener
	gathering    time.Time // since when a short batch has waited
	unserved     time.Time // since when items have waited for a handler
}

func newPool(e *Engine, subscription *catalog.Subscription) *pool {
	name := subscription.Name
	p := &pool{
		engine: e, name: name, subscription: subscription, groups: newGroups(),
		logger: e.options.Logger.With("lane", name), metrics: e.metrics.of(name), woken: make(chan struct{}, 1),
	}
	for _, log := range []*rate.Sometimes{&p.failureLog, &p.deadLetterLog, &p.panicLog, &p.slowLog} {
		log.Interval = logEvery
	}
	p.unservedLog.Interval, p.relayLog.Interval = time.Minute, time.Hour
	if subscription.Map == "" {
		p.quota = &quota{changed: make(chan struct{}, 1)}
	}
	return p
}

func (p *pool) wake() { wait.Signal(p.woken) }

// attach adds a schedule, or gives it a new definition.
func (p *pool) attach(s *schedule, subscription *catalog.Subscription) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if s.subscription == nil {
		p.schedules = append(p.schedules, s)
	}
	s.subscription, p.subscription, p.handler = subscription, subscription, nil
	p.wake()
}

func (p *pool) detach(s *schedule) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.schedules = slices.DeleteFunc(p.schedules, func(other *schedule) bool { return other == s })
	if len(p.schedules) > 0 && p.subscription == s.subscription {
		p.subscription, p.handler = p.schedules[0].subscription, nil // s may have been behind the others
	}
	for name := range p.groups.byName {
		p.reviewGroup(name)
	}
	p.wake()
}

// run starts calls whenever items arrive or come due.
func (p *pool) run() {
	timer := time.NewTimer(math.MaxInt64)
	defer timer.Stop()
	for {
		moved := p.engine.options.Clock.Moved()
		timer.Reset(p.step())
		select {
		case <-p.woken:
		case <-timer.C:
		case <-moved:
		case <-p.engine.ctx.Done():
			return
		}
	}
}

// step returns how long the pool may sleep if nothing wakes it.
func (p *pool) step() time.Duration {
	p.mu.Lock()
	defer p.mu.Unlock()
	sleep := p.advanceProbes()
	for _, s := range p.schedules {
		now := s.now()
		if due := s.advance(now, advanceStep); due != math.MaxInt64 {
			// Shard time can also jump ahead, when it catches up with the wall clock.
			sleep = min(sleep, time.Duration(due-now), time.Second)
		}
	}
	sleep = min(sleep, p.findHandler())
	defer p.reviewQuota()
	if p.handler == nil {
		return min(sleep, p.warnIfUnserved())
	}
	if gathering := p.fill(); gathering {
		return min(sleep, gatherFor)
	}
	return sleep
}

func (p *pool) warnIfUnserved() time.Duration {
	switch {
	case p.subscription.Handler == "" || p.backlog() == 0:
		p.unserved = time.Time{}
		return math.MaxInt64
	case p.unserved.IsZero():
		p.unserved = time.Now()
	case time.Since(p.unserved) >= unservedAfter:
		p.unservedLog.Do(func() {
			p.logger.Warn("items are waiting for a handler that this node has not registered, nor any that it can reach: see paygrid doctor",
				"handler", p.subscription.Handler)
		})
	}
	return unservedAfter
}

// fill starts as many calls as there are items and room for. It reports whether it left a short
// batch to gather.
func (p *pool) fill() (gathering bool) {
	for {
		c, gathering := p.next()
		if c == nil {
			return gathering
		}
		p.engine.group.Go(c.work) // the caller is in the group, so Close has not yet returned
	}
}

// next returns a call that may start now, or nil.
func (p *pool) next() (c *call, gathering bool) {
	if p.handler == nil {
		return nil, false
	}
	if c := p.nextOfGroups(); c != nil {
		return c, false
	}
	switch batch := p.batch(); {
	case p.room() <= 0:
		return nil, false
	case batch > 1 && p.gather(batch):
		return nil, true
	default:
		return p.take(batch, ranks-1), false
	}
}

// room returns how many more calls may start.
func (p *pool) room() int {
	if p.quota != nil {
		return p.quota.workers() - p.inUse()
	}
	return p.subscription.Concurrency - p.inUse()
}

func (p *pool) inUse() int { return p.running[0] + p.running[1] + p.running[2] + p.leases() }

func (p *pool) leases() (n int) {
	for _, s := range p.schedules {
		n += s.leased.Len()
	}
	return n
}

// batch returns the most jobs that one call takes.
func (p *pool) batch() int {
	if p.handler == nil || p.subscription.Webhook != "" {
		return 1
	}
	return p.subscription.Batch
}

// backlog returns the number of items that could start now.
func (p *pool) backlog() (n int) {
	for _, s := range p.schedules {
		if s.open() {
			n += s.ready[0].Len() + s.ready[1].Len() + s.ready[2].Len()
		}
	}
	return n
}

func (p *pool) gather(batch int) bool {
	if n := p.backlog(); n > 0 && n < batch {
		if p.gathering.IsZero() {
			p.gathering = time.Now()
		}
		return time.Since(p.gathering) < gatherFor
	}
	p.gathering = time.Time{}
	return false
}

// take makes a call of the most urgent item of any shard and up to most-1 more of that shard, or
// returns nil. It takes no item of a rank past last. The call holds a worker.
func (p *pool) take(most, last int) *call {
	if p.quota != nil {
		most, last = min(most, p.quota.starts(p.subscription)), min(last, p.quota.granted.LastRank)
	}
	for {
		s, rank := p.mostUrgent()
		if s == nil || rank > last || most == 0 {
			return nil
		}
		if !s.dispatcher.begin(s) {
			continue // paused just now
		}
		c := &call{ctx: s.dispatcher.ctx, schedule: s, subscription: s.subscription, handler: p.handler, rank: rank}
		for ; rank <= last && len(c.jobs) < most; _, rank = s.first() {
			j := job(s.take(nil, rank, s.mergeLimit()))
			s.taken += len(j)
			c.jobs, c.suspect = append(c.jobs, j), c.suspect || s.suspect(j[0])
		}
		p.running[c.rank]++
		if p.quota != nil {
			p.quota.spend(len(c.jobs))
		}
		return c
	}
}

func (p *pool) mostUrgent() (best *schedule, bestRank int) {
	var bestItem *outbox.Item
	for _, s := range p.schedules {
		item, rank := s.first()
		if item != nil && (best == nil || rank < bestRank || rank == bestRank && dueBefore(item, bestItem)) && s.open() {
			best, bestItem, bestRank = s, item, rank
		}
	}
	return best, bestRank
}
