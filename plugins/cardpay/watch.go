package cardpay

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/paygrid/paygrid/grid"
	"github.com/paygrid/paygrid/internal/base/wait"
)

// A node looks for marks this often, and soon after it has changed one itself.
const watchEvery, watchAtMost = 15 * time.Second, time.Second

var isMarked = grid.Not(grid.Field("attention").IsNull())

// A watch knows whether any payment of the cluster is marked, so that a scrape reads nothing.
type watch struct {
	since   atomic.Pointer[time.Time] // nil while none is
	changed chan struct{}
}

func (w *watch) wake() { signal(w.changed) }

// startWatch gives the gauge the name that doctor and the alert rules look for.
func (s *service) startWatch() error {
	s.watch.changed = make(chan struct{}, 1)
	s.workers.Go(func() {
		for wait.For(s.background, watchAtMost) {
			s.lookForMarks()
			wait.Until(s.background, watchEvery, s.watch.changed)
		}
	})
	return s.host.Metrics().Register(prometheus.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "paygrid_cardpay_attention_failing_seconds",
		Help: "For how long this node has seen card payments that need an operator, or 0; paygrid payment list --attention shows them.",
	}, func() float64 {
		if since := s.watch.since.Load(); since != nil {
			return s.host.Now().Sub(*since).Seconds()
		}
		return 0
	}))
}

// lookForMarks reads only the unsettled payments, and stops at the first that is marked.
func (s *service) lookForMarks() {
	ctx, cancel := context.WithTimeout(s.background, watchEvery)
	defer cancel()
	switch found, err := anyMatch(ctx, s.unsettled, isMarked); {
	case err != nil: // the last look stands, and a shard that does not answer has its own alert
	case found:
		s.watch.since.CompareAndSwap(nil, new(s.host.Now()))
	default:
		s.watch.since.Store(nil)
	}
}
