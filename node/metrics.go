package node

import (
	"runtime"

	"github.com/prometheus/client_golang/prometheus/collectors"

	"github.com/paygrid/paygrid/internal/base/release"
	"github.com/paygrid/paygrid/internal/telemetry/metric"
)

var (
	buildInfo    = metric.Gauge("paygrid_build_info", "Always 1; the labels name this node and its release.", "node", "version", "go")
	startedFlag  = metric.Gauge("paygrid_started", "1 once this node has joined and its plugins have started, until it begins to stop.")
	heldFlag     = metric.Gauge("paygrid_held", "1 while expiry and delivery are held.")
	memoryUsed   = metric.Gauge("paygrid_memory_used_bytes", "Memory taken by this node's replicas, as the budget counts it.")
	memoryBudget = metric.Gauge("paygrid_memory_budget_bytes", "This node's memory budget; 0 for none.")
	diskUsed     = metric.Gauge("paygrid_disk_maps_bytes", "Room that the maps on disk take on this node, with their indexes.")

	inflightBytes   = metric.Gauge("paygrid_inflight_bytes", "Memory taken by requests and answers in flight, beyond each connection's own 64 KiB.")
	inflightLimit   = metric.Gauge("paygrid_inflight_limit_bytes", "The bound on the bytes in flight.")
	inflightWaiting = metric.Gauge("paygrid_inflight_waiting", "Calls that wait for room under that bound.")
	inflightRefused = metric.Counter("paygrid_inflight_refused_total", "Calls that were refused for lack of room.")
	inflightCut     = metric.Counter("paygrid_inflight_cut_off_total", "Connections that were cut off, because they held room and had stopped sending or reading.")
)

// registerMetrics adds what is read from the node's parts at each scrape.
func (n *Node) registerMetrics() {
	n.requests = metric.NewRequests(n.metrics)
	n.metrics.MustRegister(
		collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}),
		metric.Reader(n.cluster.Report), metric.Reader(n.shards.Report), metric.Reader(n.report), metric.Reader(n.reportSecrets),
		metric.Reader(n.backups.Report),
		metric.Reader(n.guard.Report), metric.Reader(n.drift.Report),
	)
}

func (n *Node) report(to metric.Scrape) {
	buildInfo.Report(to, 1, n.cluster.Name(), release.Version(), runtime.Version())
	startedFlag.Report(to, metric.Flag(n.started.Load() && !n.stopping.Load()))
	memoryUsed.Report(to, float64(n.shards.Bytes()))
	memoryBudget.Report(to, float64(n.running.budget.Load()))
	diskUsed.Report(to, float64(n.disk.Used()))
	room := n.room.Stats()
	inflightBytes.Report(to, float64(room.Used))
	inflightLimit.Report(to, float64(room.Limit))
	inflightWaiting.Report(to, float64(room.Waiting))
	inflightRefused.Report(to, float64(room.Refused))
	inflightCut.Report(to, float64(room.Cut))
	if c, err := n.schema.Catalog(); err == nil {
		heldFlag.Report(to, metric.Flag(c.Held))
	}
}
