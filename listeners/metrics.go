package listeners

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

type metrics struct {
	deliveries   *prometheus.CounterVec
	waited, took *prometheus.HistogramVec
}

type laneMetrics struct {
	done, failed, postponed, dead prometheus.Counter
	waited, took                  prometheus.Observer
}

func newMetrics(e *Engine) *metrics {
	factory := promauto.With(e.options.Metrics)
	seconds := func(name, help string) *prometheus.HistogramVec {
		return factory.NewHistogramVec(prometheus.HistogramOpts{
			Name: name, Help: help, Buckets: []float64{.001, .005, .025, .1, .5, 2.5, 10, 60, 600},
		}, []string{"lane"})
	}
	if e.options.Metrics != nil {
		e.options.Metrics.MustRegister(newBacklogs(e))
	}
	return &metrics{
		deliveries: factory.NewCounterVec(prometheus.CounterOpts{
			Name: "paygrid_deliveries_total", Help: "Events and tasks that this node delivered, by outcome.",
		}, []string{"lane", "outcome"}),
		waited: seconds("paygrid_delivery_wait_seconds", "Time from when an event or task was due until its handler began."),
		took:   seconds("paygrid_handler_seconds", "Time that a call of a handler or webhook took."),
	}
}

func (m *metrics) of(lane string) laneMetrics {
	outcome := func(name string) prometheus.Counter { return m.deliveries.WithLabelValues(lane, name) }
	return laneMetrics{
		done: outcome("done"), failed: outcome("failed"), postponed: outcome("postponed"), dead: outcome("dead"),
		waited: m.waited.WithLabelValues(lane), took: m.took.WithLabelValues(lane),
	}
}
