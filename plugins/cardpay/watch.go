package cardpay

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/paygrid/paygrid/grid"
	"github.com/paygrid/paygrid/internal/base/wait"
)

// A node sums up the unsettled payments this often, and soon after it has changed a mark itself.
const watchEvery, watchAtMost = 15 * time.Second, time.Second

var isMarked = grid.Not(grid.Field("attention").IsNull())

// Doctor and the alert rules look for these names.
var (
	markedFor = prometheus.NewDesc("paygrid_cardpay_attention_failing_seconds",
		"For how long this node has seen card payments that need an operator, or 0; paygrid payment list --attention shows them.", nil, nil)
	paymentsAtRisk = prometheus.NewDesc("paygrid_cardpay_at_risk_payments", "Card payments of the cluster whose reversal does not get through.", nil, nil)
	amountAtRisk   = prometheus.NewDesc("paygrid_cardpay_at_risk_amount", "What those reversals are for, in minor units.", []string{"currency"}, nil)
	readingAge     = prometheus.NewDesc("paygrid_cardpay_at_risk_age_seconds", "How long ago this node last counted the payments at risk.", nil, nil)
)

// A watch knows what needs an operator in the whole cluster, so that a scrape reads nothing.
type watch struct {
	now     func() time.Time
	since   atomic.Pointer[time.Time] // nil while no payment is marked
	last    atomic.Pointer[reading]
	missing atomic.Pointer[[]missingAcquirer]
	changed chan struct{}
}

type reading struct {
	summary
	began time.Time // zero before the first, which makes that as stale as can be
}

func (w *watch) wake() { wait.Signal(w.changed) }

func (s *service) startWatch() error {
	s.watch.now, s.watch.changed = s.host.Now, make(chan struct{}, 1)
	s.watch.last.Store(new(reading))
	s.watch.missing.Store(new([]missingAcquirer))
	s.workers.Go(func() {
		for {
			read := s.lookAtUnsettled()
			if read {
				s.lookForMissing()
			}
			if !wait.For(s.background, watchAtMost) {
				return
			} else if read {
				wait.Until(s.background, watchEvery-watchAtMost, s.watch.changed)
			}
		}
	})
	return s.host.Metrics().Register(&s.watch)
}

// lookAtUnsettled leaves the last reading to age if it fails.
func (s *service) lookAtUnsettled() bool {
	ctx, cancel := context.WithTimeout(s.background, watchEvery)
	defer cancel()
	next := &reading{began: time.Now()}
	if s.sumUnsettled(ctx, &next.summary) != nil {
		return false
	}
	if s.watch.last.Store(next); next.anyMarked {
		s.watch.since.CompareAndSwap(nil, new(s.host.Now()))
	} else {
		s.watch.since.Store(nil)
	}
	return true
}

// Describe is part of prometheus.Collector.
func (w *watch) Describe(to chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{markedFor, paymentsAtRisk, amountAtRisk, readingAge, missingFor} {
		to <- desc
	}
}

// Collect is part of prometheus.Collector.
func (w *watch) Collect(to chan<- prometheus.Metric) {
	gauge := func(desc *prometheus.Desc, value float64, labels ...string) {
		to <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, labels...)
	}
	var marked time.Duration
	if since := w.since.Load(); since != nil {
		marked = w.now().Sub(*since)
	}
	last := w.last.Load()
	gauge(markedFor, marked.Seconds())
	gauge(readingAge, time.Since(last.began).Seconds())
	gauge(paymentsAtRisk, float64(last.AtRisk.Payments()))
	for _, sum := range last.AtRisk {
		gauge(amountAtRisk, float64(sum.Amount), sum.Currency)
	}
	for _, m := range *w.missing.Load() {
		gauge(missingFor, w.now().Sub(m.since).Seconds(), m.name)
	}
}
