package node

import (
	"context"

	"github.com/paygrid/paygrid/cluster"
	"github.com/paygrid/paygrid/internal/fsm/command"
	"github.com/paygrid/paygrid/internal/kv"
	"github.com/paygrid/paygrid/internal/kv/budget"
	"github.com/paygrid/paygrid/internal/kv/crosscheck"
	"github.com/paygrid/paygrid/internal/kv/disk"
	"github.com/paygrid/paygrid/internal/kv/router"
	"github.com/paygrid/paygrid/internal/kv/schema"
	"github.com/paygrid/paygrid/internal/kv/shard"
	"github.com/paygrid/paygrid/internal/ops/admin"
	"github.com/paygrid/paygrid/internal/ops/backup"
	"github.com/paygrid/paygrid/internal/ops/fleet"
	"github.com/paygrid/paygrid/internal/ops/settings"
	"github.com/paygrid/paygrid/internal/server/auth"
	"github.com/paygrid/paygrid/internal/telemetry/metric"
	"github.com/paygrid/paygrid/internal/transport/inflight"
	"github.com/paygrid/paygrid/internal/wiring"
	"github.com/paygrid/paygrid/listeners"
)

// assemble opens the ports and the data folder, and connects the parts.
func (n *Node) assemble() error {
	if err := n.loadSecrets(); err != nil {
		return err
	}
	n.room = inflight.New(inflight.Limit, n.logger)
	if err := n.ports.bind(&n.config.Node, &n.secrets.tls, n.room); err != nil {
		return err
	}
	options, err := clusterOptions(&n.config, n.secrets.tls.Load())
	if err != nil {
		return err
	}
	options.Advertise, options.Logger, options.Fatal, options.Budget = n.ports.addresses(), n.logger, n.fail, n.room
	options.Clock, options.Faults, options.Timing, options.Format = n.bed.Clock, n.bed.Faults, n.bed.Timing, n.bed.Format
	options.Plugins, options.Downgrade = n.versions, downgraded(n.config.Node.Downgrade)
	n.disk = disk.New()
	options.Annex = n.disk
	if n.cluster, err = cluster.New(options); err != nil {
		return err
	}
	if err := n.startTracing(); err != nil {
		return err
	}
	n.engine = listeners.New(wiring.Listeners{
		NodeID: n.cluster.NodeID(), Cluster: n.cluster, Clock: n.bed.Clock, Logger: n.logger, Metrics: n.metrics, Tracer: n.tracer,
		Others: n.others, Alive: n.ctx,
		Children: func(ctx context.Context, shard int) ([]int, error) { return n.router.Children(ctx, shard) },
	})
	if err := n.assembleArchive(); err != nil {
		return err
	}
	checker := crosscheck.New(n.cluster, n.logger)
	n.metrics.MustRegister(metric.Reader(checker.Report))
	n.shards = shard.NewSet(shard.Options{
		Clock: n.bed.Clock, Wall: n.cluster.Now, Catalog: n.cluster.Catalog, Lead: n.engine.Lead, Logger: n.logger, Fatal: n.fail,
		Memory: func(shard int) command.Memory { return n.memory.Level(shard) }, Hashed: checker.Hashed, Disk: n.disk, Tracer: n.tracer,
		Tap: n.archive.Tap,
	})
	n.memory = budget.New(n.cluster, func() budget.Use {
		return budget.Use{Bytes: n.shards.Bytes(), Budget: n.running.budget.Load(), DiskUsed: n.disk.Used(), DiskFree: n.disk.Free()}
	})
	n.router = router.New(n.cluster, n.shards, n.bed.Clock)
	n.schema = schema.New(n.cluster, n.router.Ping)
	n.store = &kv.Store{Schema: n.schema, Router: n.router, Clock: n.bed.Clock}
	if err := n.openAudit(); err != nil {
		return err
	}
	n.backups = backup.New(backup.Options{
		Logger: n.logger, Archive: n.archive.Settings,
		Cluster: n.cluster, Schema: n.schema, Router: n.router, Shards: n.shards, Full: n.memory.Full, Key: options.EncryptionKey,
		OldKeys: n.oldEncryptionKeys,
	})
	n.guard = auth.NewGuard(n.config.Security.Tokens, n.schema.Catalog)
	n.drift = fleet.NewDrift(n.cluster, n.logger, n.shared())
	n.admin = admin.New(admin.Options{
		Running: func() settings.Values { return *n.running.values.Load() }, Reloader: fleet.NewReloader(n.cluster, n.reloadSource), Drift: n.drift,
		Cluster: n.cluster, Schema: n.schema, Router: n.router,
		Memory: n.memory, Backups: n.backups, Ready: n.ready, Digests: n.shards.Digests,
	})
	n.cluster.Mux().Handle(router.MethodPlugin, n.plugins.answer)
	n.cluster.Mux().Handle(methodCredentials, n.answerCredentials)
	n.registerMetrics()
	n.serve()
	if n.bed.Bound != nil {
		n.bed.Bound(n.probe())
	}
	return nil
}
