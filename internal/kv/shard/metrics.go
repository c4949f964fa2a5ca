package shard

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/paygrid/paygrid/internal/fsm"
	"github.com/paygrid/paygrid/internal/kv/api"
	"github.com/paygrid/paygrid/internal/telemetry/metric"
)

var (
	mapEntries       = metric.Gauge("paygrid_map_entries", "Entries on the shards that this node leads.", "map")
	mapBytes         = metric.Gauge("paygrid_map_bytes", "Memory taken by the entries on the shards that this node leads.", "map")
	mapDiskBytes     = metric.Gauge("paygrid_map_disk_bytes", "Size of the entries that are only on disk, before compression, on the shards that this node leads.", "map")
	mapOverdue       = metric.Gauge("paygrid_map_overdue", "Entries past their deadline on the shards that this node leads.", "map")
	subscriptionDead = metric.Gauge("paygrid_lane_dead", "Dead letters on the shards that this node leads.", "lane")
	expiryBehind     = metric.Gauge("paygrid_expiry_behind_seconds", "How long ago the oldest entry that this node has yet to expire fell due.")
	writesQueued     = metric.Gauge("paygrid_raft_queued_commands", "Commands that wait for a log entry on the shards that this node leads.")

	// Every replica reports these, so that a change of leader breaks no series.
	limitFullness = metric.Gauge("paygrid_limit_use_ratio", "Use over maximum, for the limit's fullest value. Take the maximum over the nodes.", "map", "limit")
	limitRefusals = metric.Counter("paygrid_limit_refusals_total", "Writes that the limit refused in the whole cluster. Take the maximum over the nodes.", "map", "limit")
)

// histograms are what leaders measure as they go: once per batch, and once per expiry.
type histograms struct{ commit, batch, lateness prometheus.Histogram }

func newHistograms() histograms {
	return histograms{
		commit: prometheus.NewHistogram(metric.Seconds("paygrid_raft_commit_seconds", "Time from proposing a log entry until it is on a majority and applied.")),
		batch: prometheus.NewHistogram(prometheus.HistogramOpts{
			Name: "paygrid_raft_batch_commands", Help: "Commands that shared one log entry.", Buckets: prometheus.ExponentialBuckets(1, 4, 7),
		}),
		lateness: prometheus.NewHistogram(metric.Seconds("paygrid_expiry_lateness_seconds", "Time from an entry's deadline until its expiry was committed.")),
	}
}

// record hears each change that the term commits.
func (t *term) record(change fsm.Change) {
	if change.Type == api.Expired {
		t.set.measured.lateness.Observe(time.Duration(t.Now() - change.Entry.Deadline).Seconds())
	}
	t.feeds.record(change)
}

// totals add up the replicas on one node.
type totals struct {
	maps   map[string]api.MapStats
	dead   map[string]int
	limits map[[2]string]fsm.LimitLoad
	behind time.Duration
	queued int
}

// Report adds the metrics of maps, expiry, limits and proposals to a scrape.
func (s *Set) Report(to metric.Scrape) {
	s.measured.commit.Collect(to)
	s.measured.batch.Collect(to)
	s.measured.lateness.Collect(to)

	sum := totals{maps: map[string]api.MapStats{}, dead: map[string]int{}, limits: map[[2]string]fsm.LimitLoad{}}
	for r := range s.all() {
		sum.addLimits(r)
		if t := r.term.Load(); t != nil {
			sum.addLed(t)
		}
	}
	for name, m := range sum.maps {
		mapEntries.Report(to, float64(m.Entries), name)
		mapBytes.Report(to, float64(m.Bytes), name)
		mapDiskBytes.Report(to, float64(m.DiskBytes), name)
		mapOverdue.Report(to, float64(m.Overdue), name)
	}
	for subscription, dead := range sum.dead {
		subscriptionDead.Report(to, float64(dead), subscription)
	}
	for labels, load := range sum.limits {
		limitFullness.Report(to, load.Fullness, labels[:]...)
		limitRefusals.Report(to, float64(load.Refused), labels[:]...)
	}
	expiryBehind.Report(to, sum.behind.Seconds())
	writesQueued.Report(to, float64(sum.queued))
}

func (sum *totals) addLimits(r *Replica) {
	r.mu.RLock()
	loads := r.state.LimitLoads(func() {
		r.mu.RUnlock()
		r.mu.RLock() // after any writer that waits
	})
	r.mu.RUnlock()
	for _, load := range loads {
		labels := [2]string{load.Map, load.Name}
		load.Fullness, load.Refused = max(load.Fullness, sum.limits[labels].Fullness), load.Refused+sum.limits[labels].Refused
		sum.limits[labels] = load
	}
}

func (sum *totals) addLed(t *term) {
	t.mu.Lock()
	view, defined, next, now := t.state.View(), t.state.Catalog().Maps, t.state.NextDeadline(), t.Now()
	t.mu.Unlock()
	for _, part := range view.MapStats(now) {
		if _, isMap := defined[part.Name]; isMap { // and not the locks of one
			m := sum.maps[part.Name]
			sum.maps[part.Name] = api.MapStats{Entries: m.Entries + part.Entries, Bytes: m.Bytes + part.Bytes, DiskBytes: m.DiskBytes + part.DiskBytes, Overdue: m.Overdue + part.Overdue}
		}
	}
	for _, subscription := range view.Outbox.Names() {
		_, dead := view.Outbox.Len(subscription)
		sum.dead[subscription] += dead
	}
	if next != 0 {
		sum.behind = max(sum.behind, time.Duration(now-next))
	}
	sum.queued += t.queue.length()
}
