package listeners

import (
	"math"
	"time"

	"golang.org/x/time/rate"

	"github.com/paygrid/paygrid/internal/base/wait"
	"github.com/paygrid/paygrid/internal/fsm/catalog"
)

// A quota's times are the machine's own, like other network timeouts.
const (
	// leaseFor counts from when a report is sent, and for the coordinator from when it arrives, so a
	// node stops using a grant before the coordinator gives it to another.
	leaseFor   = 2 * time.Second
	renewEvery = 400 * time.Millisecond
	// pressEvery is how often a node reports while it has less than it wants.
	pressEvery = 100 * time.Millisecond
	// quietAfter is how long a node keeps a grant that it does not use. An idle queue costs no messages.
	quietAfter = 5 * time.Second
	// tokensLast keeps tokens that nodes could not use from adding up to a burst.
	tokensLast = 200 * time.Millisecond
	// ageStep is the least difference in age that moves a worker between nodes.
	ageStep = 100 * time.Millisecond
)

// A demand is what a node has and wants of one queue's limits.
type demand struct {
	Held   int        // the workers that it uses, or may use under its last grant
	Want   [ranks]int // workers: those in use, and those that it has tasks for
	Oldest int64      // when its longest-waiting task came due, in ageSteps
	// Starts is the tasks that wait only for the rate, and StartRank is the first one's.
	Starts, StartRank int
}

func (d *demand) wanted() int { return d.Want[0] + d.Want[1] + d.Want[2] }

// A report asks for a grant. It carries the queue's settings, so the coordinator needs no catalog.
type report struct {
	Queue       string
	Least, Most int
	Rate        float64
	demand
}

// A grant is a node's part of a queue's limits.
type grant struct {
	Workers  int
	LastRank int // other nodes have tasks waiting that go before those of any later rank
	Tokens   int // tasks that may start
	// NextToken is how long it takes until the coordinator has more.
	NextToken time.Duration
	// Contended says that some node wants more workers, so every change of demand matters.
	Contended bool
}

// A quota is a pool's side of its lease. The pool's lock guards it.
type quota struct {
	changed chan struct{}

	granted      grant
	expires      time.Time
	tokensExpire time.Time

	reported   demand
	reportedAt time.Time
	wantedAt   time.Time
	nudged     bool
	dormant    bool // no report is planned
}

func (q *quota) workers() int {
	if time.Now().After(q.expires) {
		return 0
	}
	return q.granted.Workers
}

// starts returns how many tasks the rate lets start now.
func (q *quota) starts(subscription *catalog.Subscription) int {
	switch {
	case subscription.Rate == 0:
		return math.MaxInt
	case time.Now().After(q.tokensExpire):
		return 0
	default:
		return q.granted.Tokens
	}
}

func (q *quota) spend(tasks int) { q.granted.Tokens = max(0, q.granted.Tokens-tasks) }

func (p *pool) demand() demand {
	inUse, batch := p.inUse(), p.batch()
	d := demand{Held: max(inUse, p.quota.workers()), Want: p.running, Oldest: math.MaxInt64, StartRank: ranks}
	// A lease cannot be taken back. At a later rank its worker would be promised to another node's
	// low tasks, which would then hold a grant that high ones need.
	d.Want[0] += p.leases()
	tasks := 0
	for _, s := range p.schedules {
		if p.handler == nil && !p.engine.claimable(p.subscription) || !s.open() {
			continue
		}
		for rank, ready := range s.ready {
			if item, ok := ready.Min(); ok {
				tasks += ready.Len()
				d.Want[rank] = min(d.Want[rank]+(ready.Len()+batch-1)/batch, p.subscription.Concurrency)
				d.Oldest, d.StartRank = min(d.Oldest, item.Due/int64(ageStep)), min(d.StartRank, rank)
			}
		}
	}
	if d.Held > inUse && d.StartRank <= p.quota.granted.LastRank && p.quota.starts(p.subscription) == 0 {
		d.Starts = min(tasks, burstOf(p.subscription.Rate))
	}
	return d
}

// pressing reports whether the coordinator should hear of d at once.
func (q *quota) pressing(d *demand) bool {
	if q.nudged || q.dormant && d.wanted() > 0 {
		return true
	}
	return *d != q.reported && (q.granted.Contended || d.Starts > 0 || d.wanted() > q.workers() || q.granted.LastRank < ranks-1)
}

// reviewQuota follows every change of the pool's work.
func (p *pool) reviewQuota() {
	if p.quota == nil {
		return
	}
	d := p.demand()
	if d.wanted() > 0 {
		p.quota.wantedAt = time.Now()
	}
	if p.quota.pressing(&d) {
		wait.Signal(p.quota.changed)
	}
}

// nextReport returns a report that is due, or how long it is until one will be.
func (p *pool) nextReport() (*report, time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	q, d := p.quota, p.demand()
	if !q.pressing(&d) {
		interval := renewEvery
		switch {
		case d.wanted() == 0 && time.Since(q.wantedAt) > quietAfter:
			q.dormant = true
			return nil, math.MaxInt64
		case d.Starts > 0:
			interval = min(max(q.granted.NextToken, 5*time.Millisecond), pressEvery)
		case d.wanted() > q.workers():
			interval = pressEvery
		}
		if wait := interval - time.Since(q.reportedAt); wait > 0 {
			return nil, wait
		}
	}
	q.reported, q.reportedAt, q.nudged, q.dormant = d, time.Now(), false, false
	return &report{Queue: p.name, Least: p.subscription.MinConcurrency, Most: p.subscription.Concurrency, Rate: p.subscription.Rate, demand: d}, 0
}

// renewQuota keeps a queue's grant in step with its work, with one report in flight at a time.
func (p *pool) renewQuota() {
	e := p.engine
	pace := rate.NewLimiter(500, 16)
	timer := time.NewTimer(math.MaxInt64)
	defer timer.Stop()
	for e.ctx.Err() == nil {
		r, idle := p.nextReport()
		if r == nil {
			timer.Reset(idle)
			select {
			case <-p.quota.changed:
			case <-timer.C:
			case <-e.ctx.Done():
			}
			continue
		}
		sent := time.Now()
		if granted, err := callPeer[grant](e.ctx, e, e.options.Cluster.Leader(coordinatingShard), methodReport, peerTimeout, r); err != nil {
			wait.For(e.ctx, 25*time.Millisecond)
		} else {
			p.accept(granted, sent)
			_ = pace.Wait(e.ctx) // fails only when the engine closes
		}
	}
}

func (p *pool) accept(granted *grant, asked time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	q := p.quota
	if granted.Tokens > 0 {
		q.tokensExpire = time.Now().Add(tokensLast)
	} else {
		granted.Tokens = q.granted.Tokens
	}
	q.granted, q.expires = *granted, asked.Add(leaseFor)
	if gathering := p.fill(); gathering {
		p.wake()
	}
}

// answerNudge hears that the coordinator has news of a queue. The news itself comes as the answer
// to a report, so that grants cannot overtake each other.
func (e *Engine) answerNudge(_ string, queue *string) (*struct{}, error) {
	if p := e.queuePool(*queue); p != nil {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.quota.nudged = true
		wait.Signal(p.quota.changed)
	}
	return &struct{}{}, nil
}

// answerHoldings tells a new coordinator the workers that this node holds, by queue.
func (e *Engine) answerHoldings(string, *struct{}) (*map[string]int, error) {
	holdings := map[string]int{}
	for _, p := range e.allPools() {
		if p.quota != nil {
			p.mu.Lock()
			if held := p.demand().Held; held > 0 {
				holdings[p.name] = held
			}
			p.mu.Unlock()
		}
	}
	return &holdings, nil
}
