// Package line owns the replacement of an acquirer's adapter while messages flow. Each message ends on
// the adapter that has sent it, and that one stays open for as long as it may hear a late answer.
package line

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/paygrid/paygrid/internal/base/wait"
	"github.com/paygrid/paygrid/plugins/cardpay/acquirer"
)

const (
	// afterAnswer is how long an adapter stays open after a message that has left nothing in doubt.
	afterAnswer = 2 * time.Second
	// CheckEvery is how often to ask whether an adapter that is to close has become quiet.
	CheckEvery = 20 * time.Millisecond
)

// Options are the same for all adapters of a Line.
type Options struct {
	Now func() time.Time
	// Horizon returns for how long an authorization that ended undecided may yet be answered.
	Horizon func() time.Duration
	// Exclusive says that the host takes one connection, so the old one closes before the new one opens.
	Exclusive bool
}

// A Line is an adapter that passes each call on to the latest of a series.
type Line struct {
	options  Options
	current  atomic.Pointer[generation]
	retiring atomic.Int64
}

// A generation is one adapter of the series.
type generation struct {
	adapter   acquirer.Adapter
	timeout   time.Duration
	calls     atomic.Int64
	busyUntil atomic.Int64 // in Unix nanoseconds

	next     *generation // set before replaced ends
	replaced context.Context
	replace  context.CancelFunc
}

// A successor can take over from the adapter that it replaces, before either knows.
type successor interface{ Succeed(acquirer.Adapter) }

// A retiree can be told that it has been replaced. It then opens no link, and sends back what waits for one.
type retiree interface{ Retire() }

// New returns a line of one adapter, which waits for a link or an answer for timeout.
func New(adapter acquirer.Adapter, timeout time.Duration, options Options) *Line {
	l := &Line{options: options}
	l.current.Store(newGeneration(adapter, timeout))
	return l
}

func newGeneration(adapter acquirer.Adapter, timeout time.Duration) *generation {
	g := &generation{adapter: adapter, timeout: timeout}
	g.replaced, g.replace = context.WithCancel(context.Background())
	return g
}

// Replace gives all later calls to another adapter. It must not run beside itself.
func (l *Line) Replace(adapter acquirer.Adapter, timeout time.Duration) {
	old := l.current.Load()
	if heir, ok := adapter.(successor); ok {
		heir.Succeed(old.adapter)
	}
	old.next = newGeneration(adapter, timeout)
	l.current.Store(old.next)
	old.replace()
	if former, ok := old.adapter.(retiree); ok {
		former.Retire()
	}
}

// Run runs each adapter from its arrival until it has retired, and none beyond the end of ctx.
func (l *Line) Run(ctx context.Context) {
	var all sync.WaitGroup
	defer all.Wait()
	for g := l.current.Load(); ; {
		running := g
		open, hangUp := context.WithCancel(ctx)
		all.Go(func() { running.adapter.Run(open) })
		select {
		case <-ctx.Done():
			hangUp()
			return
		case <-g.replaced.Done():
		}
		l.retiring.Add(1)
		all.Go(func() {
			defer l.retiring.Add(-1)
			defer hangUp()
			l.retire(ctx, running)
		})
		if g = g.next; l.options.Exclusive {
			all.Wait()
		}
	}
}

// retire returns once a replaced adapter may close.
func (l *Line) retire(ctx context.Context, g *generation) {
	began := time.Now()
	for g.calls.Load() > 0 && wait.For(ctx, CheckEvery) {
	}
	if l.options.Exclusive {
		return
	}
	// A host that bounds its connections may be refusing the new one because of this one. Payments wait
	// for a link no longer than the timeout, and matter more than an answer that a reversal has followed.
	patient, cancel := context.WithTimeout(ctx, max(g.next.timeout/2-time.Since(began), CheckEvery))
	defer cancel()
	if l.Ready(patient) != nil {
		return
	}
	for !l.quiet(g) && wait.For(ctx, CheckEvery) {
	}
}

// Quiet reports whether no message is in flight, and no late answer is to be expected.
func (l *Line) Quiet() bool { return l.retiring.Load() == 0 && l.quiet(l.current.Load()) }

func (l *Line) quiet(g *generation) bool {
	return g.calls.Load() == 0 && l.options.Now().UnixNano() > g.busyUntil.Load()
}

// enter counts a call. The second look keeps it off an adapter whose retirement has seen no calls.
func (l *Line) enter() *generation {
	for {
		g := l.current.Load()
		if g.calls.Add(1); g == l.current.Load() {
			return g
		}
		g.calls.Add(-1)
	}
}

// leave ends a call, whose adapter is to stay open for a while.
func (l *Line) leave(g *generation, stay time.Duration) {
	until := l.options.Now().Add(stay).UnixNano()
	for old := g.busyUntil.Load(); old < until && !g.busyUntil.CompareAndSwap(old, until); {
		old = g.busyUntil.Load()
	}
	g.calls.Add(-1)
}
