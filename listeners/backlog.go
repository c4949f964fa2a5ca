package listeners

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

// backlogs reports each subscription's work on the shards that this node leads. Each item is on one node,
// so a sum over the nodes, or for the age their maximum, describes the cluster.
type backlogs struct {
	engine                                   *Engine
	waiting, ready, running, oldest, failing *prometheus.Desc
}

func newBacklogs(e *Engine) *backlogs {
	gauge := func(name, help string) *prometheus.Desc { return prometheus.NewDesc(name, help, []string{"lane"}, nil) }
	return &backlogs{
		engine:  e,
		waiting: gauge("paygrid_lane_waiting", "Events or tasks that are neither done nor dead."),
		ready:   gauge("paygrid_lane_ready", "Events or tasks that wait only for a worker."),
		running: gauge("paygrid_lane_running", "Handler calls and outside workers' leases."),
		oldest:  gauge("paygrid_lane_oldest_seconds", "Age of the oldest event or task, leaving out tasks whose delay has not passed."),
		failing: gauge("paygrid_lane_failing_groups", "Groups of a queue whose deliveries keep failing, and are only probed."),
	}
}

func (b *backlogs) Describe(to chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{b.waiting, b.ready, b.running, b.oldest, b.failing} {
		to <- desc
	}
}

func (b *backlogs) Collect(to chan<- prometheus.Metric) {
	for _, p := range b.engine.allPools() {
		waiting, oldest := 0, time.Duration(0)
		p.mu.Lock()
		for _, s := range p.schedules {
			waiting, oldest = waiting+s.size, max(oldest, s.oldest())
		}
		values := map[*prometheus.Desc]float64{
			b.waiting: float64(waiting), b.ready: float64(p.backlog()), b.running: float64(p.inUse() + p.groups.running), b.oldest: oldest.Seconds(),
		}
		if p.subscription.Grouped() {
			values[b.failing] = float64(p.groups.failing())
		}
		p.mu.Unlock()
		for desc, value := range values {
			to <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, p.name)
		}
	}
}

// oldest needs no look at the items behind the head of a line, which are younger than it.
func (l *readyQueue) oldest() time.Duration {
	now := l.now()
	since := now
	if _, created, ok := l.tried.Min(); ok {
		since = created
	}
	for _, ready := range l.ready {
		if item, ok := ready.Min(); ok {
			since = min(since, item.Due)
		}
	}
	if l.groups != nil {
		since = l.groups.earliest(since)
	}
	for _, item := range l.out {
		if item != nil {
			since = min(since, item.Due)
		}
	}
	return time.Duration(now - since)
}
