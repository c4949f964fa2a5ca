package listeners

import (
	"iter"

	"github.com/paygrid/paygrid/internal/fsm/catalog"
	"github.com/paygrid/paygrid/internal/fsm/outbox"
)

// maxUnsettled is how far a subscription's handlers may run ahead of a shard's log. It bounds what a crash
// repeats, and what a leader that is cut off does before it finds out.
const maxUnsettled = 4096

// maxMerged bounds the acks of one delivery.
const maxMerged = 1000

// A schedule is one subscription's items on one shard, for one term. The pool's lock guards it.
type schedule struct {
	dispatcher   *dispatcher
	pool         *pool
	subscription *catalog.Subscription
	grouped      bool // never changes
	*readyQueue

	// These two are guarded by the dispatcher's lock.
	calls  int  // begun, and not yet acked
	exempt bool // from a pause that is waiting for other subscriptions

	unacked int // items whose handler has returned

	loading bool
	missed  [][2]*outbox.Item // changes observed while loading

	// The last leader may have died running one of the first items that this one inherited.
	lastInherited uint64
	taken         int
	// unspent has the IDs of the suspects whose last Start was for a call that no node took. It counts for their next.
	unspent map[uint64]bool
}

func newSchedule(d *dispatcher, p *pool, grouped bool) *schedule {
	s := &schedule{dispatcher: d, pool: p, grouped: grouped, unspent: map[uint64]bool{}}
	s.readyQueue = s.emptyQueue()
	return s
}

func (s *schedule) emptyQueue() *readyQueue {
	l := newReadyQueue(s.dispatcher.log.Now)
	if s.grouped {
		l.groups = &groupQueues{byName: map[string]*groupQueue{}}
	}
	return l
}

// queueOf returns nil unless the group has items here.
func (s *schedule) queueOf(group string) *groupQueue {
	if s.groups == nil {
		return nil
	}
	return s.groups.byName[group]
}

// load lines up the inherited items. It holds no lock meanwhile, so a large backlog does not hold
// up the shard's log.
func (s *schedule) load(items iter.Seq[*outbox.Item]) {
	loaded, last := s.emptyQueue(), uint64(0)
	for item := range items {
		loaded.change(nil, item)
		last = item.ID
	}
	s.pool.mu.Lock()
	defer s.pool.mu.Unlock()
	for _, change := range s.missed {
		loaded.change(change[0], change[1])
	}
	s.readyQueue, s.lastInherited, s.loading, s.missed = loaded, last, false, nil
	s.pool.wake()
}

func (s *schedule) observe(old, next *outbox.Item) {
	s.pool.mu.Lock()
	defer s.pool.mu.Unlock()
	if s.loading {
		s.missed = append(s.missed, [2]*outbox.Item{old, next})
		return
	}
	if s.change(old, next); s.grouped {
		s.pool.observeGroup(s, old, next)
	}
	s.pool.wake()
}

// open reports whether the schedule may start calls.
func (s *schedule) open() bool {
	return !s.subscription.Paused && !s.dispatcher.holds(s) && s.unacked < maxUnsettled && s.dispatcher.ctx.Err() == nil
}

// suspect reports whether an item may be what killed an earlier leader. Only such an item pays for
// a commit before it runs, which is how tries that never end are counted.
func (s *schedule) suspect(item *outbox.Item) bool {
	if s.subscription.Retry.Attempts == 0 || s.unspent[item.ID] {
		return false
	}
	return item.Starts > 0 || item.ID <= s.lastInherited && s.taken <= maxUnsettled+s.subscription.Concurrency*s.subscription.Batch
}

// mergeLimit returns how many tasks of one key a delivery may stand for.
func (s *schedule) mergeLimit() int {
	if s.subscription.Merge {
		return maxMerged
	}
	return 1
}
