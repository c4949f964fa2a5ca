// Package node owns the wiring of one paygrid node, and the order in which its parts start and
// stop. It embeds a node in any Go program.
package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/paygrid/paygrid/cluster"
	"github.com/paygrid/paygrid/config"
	"github.com/paygrid/paygrid/grid"
	"github.com/paygrid/paygrid/internal/base/wait"
	"github.com/paygrid/paygrid/internal/kv"
	"github.com/paygrid/paygrid/internal/kv/api"
	"github.com/paygrid/paygrid/internal/kv/autosplit"
	"github.com/paygrid/paygrid/internal/kv/budget"
	"github.com/paygrid/paygrid/internal/kv/disk"
	"github.com/paygrid/paygrid/internal/kv/router"
	"github.com/paygrid/paygrid/internal/kv/schema"
	"github.com/paygrid/paygrid/internal/kv/shard"
	"github.com/paygrid/paygrid/internal/ops/admin"
	"github.com/paygrid/paygrid/internal/ops/archive"
	"github.com/paygrid/paygrid/internal/ops/audit"
	"github.com/paygrid/paygrid/internal/ops/backup"
	"github.com/paygrid/paygrid/internal/ops/fleet"
	"github.com/paygrid/paygrid/internal/server/auth"
	"github.com/paygrid/paygrid/internal/telemetry/logfold"
	"github.com/paygrid/paygrid/internal/telemetry/metric"
	"github.com/paygrid/paygrid/internal/telemetry/tracing"
	"github.com/paygrid/paygrid/internal/transport/inflight"
	"github.com/paygrid/paygrid/internal/wiring"
	"github.com/paygrid/paygrid/listeners"
	"github.com/paygrid/paygrid/plugin"
)

// Options are what a node is given beside its configuration.
type Options struct {
	Plugins []plugin.Plugin
	Logger  *slog.Logger // slog.Default() if nil
	// LogLevel, if set, is Logger's level, which a reload sets to node.log_level.
	LogLevel *slog.LevelVar
	// Source, if set, reads the configuration again for `paygrid config reload`.
	Source func() (config.Config, error)
}

// A Node is one running member of a cluster.
type Node struct {
	config   config.Config // as of the start
	options  Options
	running  running
	secrets  secrets
	bed      wiring.Bed
	logger   *slog.Logger
	metrics  *prometheus.Registry
	requests *metric.Requests
	tracer   *tracing.Tracer // nil while tracing is off

	stopTracing, flushLog func()

	cluster  *cluster.Cluster
	engine   *listeners.Engine
	shards   *shard.Set
	disk     *disk.Store
	router   *router.Router
	schema   *schema.Schema
	store    *kv.Store
	memory   *budget.Monitor
	room     *inflight.Budget
	admin    *admin.Admin
	audit    *audit.Trail
	archive  *archive.Writer
	backups  *backup.Service
	guard    *auth.Guard
	drift    *fleet.Drift
	ports    ports
	plugins  plugins
	loaders  sync.Map // by map
	declared declarations

	versions map[string]int // by plugin

	started  atomic.Bool
	stopping atomic.Bool
	failed   chan error

	ctx     context.Context // of the node's own goroutines; its cause is why the node cannot go on
	cancel  context.CancelCauseFunc
	workers sync.WaitGroup
	stop    sync.Once
}

// Check returns the first fault that Start would find before it touches a file or a port.
func Check(c config.Config, all []plugin.Plugin) error {
	if err := cmp.Or(c.Validate(), checkExposure(&c)); err != nil {
		return err
	}
	_, err := firstCatalog(&c)
	return cmp.Or(err, checkVersions(versionsOf(all), c.Node.Downgrade), configure(&c, all), checkTenants(c.Security.Tokens, all))
}

// Start starts a node and returns once it is ready, which takes a quorum. Until then its HTTP port
// answers /healthz and the status. ctx bounds only the start.
func Start(ctx context.Context, c config.Config, options Options) (*Node, error) {
	if err := Check(c, options.Plugins); err != nil {
		return nil, err
	}
	n := &Node{
		config: c, options: options, bed: wiring.BedFrom(ctx), versions: versionsOf(options.Plugins),
		metrics: prometheus.NewRegistry(), failed: make(chan error, 1), stopTracing: func() {},
	}
	n.running.budget.Store(int64(c.Node.MemoryBudget))
	n.logger, n.flushLog = logfold.Fold(cmp.Or(options.Logger, slog.Default()))
	n.ctx, n.cancel = context.WithCancelCause(context.Background())
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(n.ctx, cancel)()

	err := n.assemble()
	if err == nil {
		err = n.join(ctx, options.Plugins)
	}
	if err != nil {
		err = cmp.Or(context.Cause(n.ctx), err)
		cancel()
		_ = n.Stop(ctx) // the first error is the one to tell
		return nil, err
	}
	return n, nil
}

// join takes the node from open ports to ready.
func (n *Node) join(ctx context.Context, all []plugin.Plugin) error {
	if err := n.cluster.Start(ctx, n.shards); err != nil {
		return err
	}
	n.workers.Go(func() { n.memory.Run(n.ctx) })
	n.workers.Go(func() { n.audit.Run(n.ctx) })
	if n.config.Cluster.Shards == config.AutoShards {
		splitter := &autosplit.Splitter{Rules: autosplit.DefaultRules(), Cluster: n.cluster, Shards: n.shards, Logger: n.logger}
		n.workers.Go(func() { splitter.Run(n.ctx) })
	}
	if err := n.untilQuorum(ctx, n.router.Ping); err != nil {
		return err
	}
	if err := n.checkRole(); err != nil {
		return err
	}
	if err := n.recordVersions(ctx); err != nil {
		return err
	}
	n.warnOfDowngrades()
	if err := n.applyFileAtStart(ctx); err != nil {
		return err
	}
	known, standby := n.members(), n.standby()
	for _, p := range all {
		if err := n.plugins.start(ctx, n, p); err != nil {
			return fmt.Errorf("plugin %s: %w", p.Name(), err)
		}
	}
	n.started.Store(true)
	n.announce(plugin.Started, n.self())
	n.workers.Go(func() { n.announceMembers(known) })
	n.workers.Go(func() { n.announceRole(standby) })
	n.workers.Go(func() { n.backups.Follow(n.ctx) })
	n.workers.Go(func() { n.drift.Run(n.ctx) })
	n.workers.Go(n.followVersions)
	n.logger.Info("ready", "name", n.cluster.Name(), "http", n.HTTPAddr(), "cluster", n.cluster.Addr())
	return nil
}

// untilQuorum repeats a step of the start, which must tolerate repeating, until there is a quorum for it.
func (n *Node) untilQuorum(ctx context.Context, step func(context.Context) error) error {
	for {
		attempt, cancel := context.WithTimeout(ctx, api.Timeout)
		err := step(attempt)
		cancel()
		if ctx.Err() != nil || !errors.Is(err, api.ErrUnavailable) && !errors.Is(err, api.ErrUnknown) {
			return err
		}
		n.logger.Warn("waiting for a quorum; start the other nodes, or see paygrid recover if they are lost", "cause", err)
		wait.For(ctx, 100*time.Millisecond)
	}
}

// readyTimeout is longer than a planned change of leader, and shorter than a probe's usual timeout.
const readyTimeout = 900 * time.Millisecond

func (n *Node) ready(ctx context.Context) error {
	if !n.started.Load() {
		return errStarting
	} else if n.stopping.Load() {
		return api.ErrUnavailable.With("this node is stopping")
	}
	ctx, cancel := context.WithTimeout(ctx, readyTimeout)
	defer cancel()
	if err := cmp.Or(n.router.Ping(ctx), n.schema.Whole(ctx)); err != nil {
		return err
	}
	return n.plugins.ready(ctx)
}

// Grid returns the grid, as this node serves it.
func (n *Node) Grid() *grid.Grid { return grid.New(n.backend(n.ctx, "")) }

// HTTPAddr returns the address that the HTTP port is bound to.
func (n *Node) HTTPAddr() string { return n.ports.addresses()["http"] }

// ClusterAddr returns the address at which other nodes join this one.
func (n *Node) ClusterAddr() string { return n.cluster.Addr() }

// Failed yields the reason if the node cannot go on, such as a full disk. Call Stop then.
func (n *Node) Failed() <-chan error { return n.failed }

func (n *Node) fail(err error) {
	n.cancel(err)
	select {
	case n.failed <- err:
	default:
	}
}

// Stop hands this node's shards to others, lets running requests and handlers finish, and stops the
// plugins. When ctx ends it cuts all that short, which loses nothing: it is no worse than a crash.
// The node stays a member of its cluster.
func (n *Node) Stop(ctx context.Context) (err error) {
	n.stop.Do(func() {
		n.stopping.Store(true)
		n.running.end(ctx)
		gentle := ctx.Err() == nil && n.ctx.Err() == nil && n.started.Load()
		if gentle {
			n.announce(plugin.Stopping, n.self())
			n.shards.Leave()
			if err := n.cluster.Leave(ctx); err != nil {
				n.logger.Warn("not every shard was handed over; the others will elect leaders", "cause", err)
			}
			n.ports.finish(ctx)
			n.shards.FinishHandlers(ctx)
			n.engine.FinishRelayed(ctx)
			err = n.plugins.stop(ctx)
		}
		n.cancel(errors.New("the node has stopped"))
		if n.cluster != nil {
			err = errors.Join(err, n.cluster.Close())
		}
		n.ports.close()
		if n.archive != nil {
			n.archive.Close(ctx)
		}
		if n.engine != nil {
			// Every handler's context has ended. One that ignores that is left behind.
			wait, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
			defer cancel()
			_ = n.engine.Close(wait)
		}
		err = errors.Join(err, n.plugins.stop(n.ctx))
		n.workers.Wait()
		if n.audit != nil {
			n.audit.Close()
		}
		n.stopTracing()
		n.flushLog()
	})
	return err
}
