package listeners

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/paygrid/paygrid/internal/base/wait"
	"github.com/paygrid/paygrid/internal/fsm/catalog"
	"github.com/paygrid/paygrid/internal/fsm/command"
	"github.com/paygrid/paygrid/internal/fsm/outbox"
)

// maxAcks is about the most that one log entry carries.
const maxAcks = 4096

// A dispatcher is one shard's part in one term of leadership. Its lock is taken under a pool's,
// never the other way round.
type dispatcher struct {
	engine *Engine
	shard  int
	log    outbox.Log
	ctx    context.Context // ends with the term
	cancel context.CancelFunc

	coordinator *coordinator // on the coordinating shard

	schedules     atomic.Pointer[map[string]*schedule] // by subscription; replaced, never changed
	subscriptions atomic.Pointer[map[string]catalog.Subscription]
	defined       chan struct{}
	submitted     chan struct{}

	mu          sync.Mutex
	paused      bool
	drained     chan struct{} // if someone waits: closed when a held schedule's last call is acked
	submissions []submission
	groupCalls  context.Context // ends with the term, or when a pause interrupts them
	interrupt   context.CancelFunc
}

// A submission is a list of acks that waits for the log.
type submission struct {
	acks      []command.Ack
	committed func(command.Result) // must not block; never called if the term ends first
}

// Lead starts to deliver a shard's items. It is an outbox.Lead.
func (e *Engine) Lead(shard int, log outbox.Log, items *outbox.Outbox) outbox.Dispatcher {
	d := &dispatcher{engine: e, shard: shard, log: log, submitted: make(chan struct{}, 1), defined: make(chan struct{}, 1)}
	d.ctx, d.cancel = context.WithCancel(e.ctx)
	d.groupCalls, d.interrupt = context.WithCancel(d.ctx)
	d.schedules.Store(new(map[string]*schedule))
	d.define(items.Subscriptions(), items)
	if shard == coordinatingShard {
		d.coordinator = newCoordinator(d)
		e.spawn(d.coordinator.gatherHoldings)
	}
	e.mu.Lock()
	e.dispatchers[shard] = d
	e.mu.Unlock()
	e.spawn(d.commit)
	e.spawn(d.keepTime)
	return d
}

func (d *dispatcher) Defined(subscriptions map[string]catalog.Subscription) {
	d.define(subscriptions, outbox.New())
}

// define gives each subscription a schedule. A new one inherits the subscription's part of items.
func (d *dispatcher) define(subscriptions map[string]catalog.Subscription, items *outbox.Outbox) {
	before, after := *d.schedules.Load(), make(map[string]*schedule, len(subscriptions))
	for name, subscription := range subscriptions {
		s := before[name]
		if s == nil {
			s = newSchedule(d, d.engine.poolFor(&subscription), subscription.Grouped())
			if waiting, _ := items.Len(name); waiting > 0 {
				s.loading = true
				inherited := items.Items(name, false)
				d.engine.spawn(func() { s.load(inherited) })
			}
		}
		s.pool.attach(s, &subscription)
		after[name] = s
	}
	for name, s := range before {
		if after[name] == nil {
			s.pool.detach(s)
		}
	}
	d.schedules.Store(&after)
	d.subscriptions.Store(&subscriptions)
	wait.Signal(d.defined)
}

func (d *dispatcher) Changed(subscription string, old, next *outbox.Item) {
	if s := (*d.schedules.Load())[subscription]; s != nil {
		s.observe(old, next)
	}
}

func (d *dispatcher) Stop() {
	d.cancel()
	for _, s := range *d.schedules.Load() {
		s.pool.detach(s)
	}
	d.engine.mu.Lock()
	defer d.engine.mu.Unlock()
	if d.engine.dispatchers[d.shard] == d {
		delete(d.engine.dispatchers, d.shard)
	}
}

// submit has acks committed, together with whatever else is waiting.
func (d *dispatcher) submit(acks []command.Ack, committed func(command.Result)) {
	d.mu.Lock()
	d.submissions = append(d.submissions, submission{acks, committed})
	d.mu.Unlock()
	wait.Signal(d.submitted)
}

// commitAcks is submit for a caller that waits. It fails only once the term has ended.
func (d *dispatcher) commitAcks(acks []command.Ack) (command.Result, error) {
	committed := make(chan command.Result, 1)
	d.submit(acks, func(result command.Result) { committed <- result })
	select {
	case result := <-committed:
		return result, nil
	case <-d.ctx.Done():
		return nil, d.ctx.Err()
	}
}

// commit proposes one entry at a time, so acks gather for as long as a commit takes.
func (d *dispatcher) commit() {
	defer d.cancel()
	for {
		taken, acks := d.takeSubmissions()
		if len(taken) == 0 {
			select {
			case <-d.submitted:
				continue
			case <-d.ctx.Done():
				return
			}
		}
		result, err := d.log.Ack(d.ctx, acks)
		if err != nil {
			return
		}
		for _, s := range taken {
			s.committed(result[:len(s.acks)])
			result = result[len(s.acks):]
		}
	}
}

func (d *dispatcher) takeSubmissions() (taken []submission, acks []command.Ack) {
	d.mu.Lock()
	defer d.mu.Unlock()
	n := 0
	for ; n < len(d.submissions) && len(acks) < maxAcks; n++ {
		acks = append(acks, d.submissions[n].acks...)
	}
	taken, d.submissions = d.submissions[:n], append([]submission(nil), d.submissions[n:]...)
	return taken, acks
}
