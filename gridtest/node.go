package gridtest

import (
	"context"
	"log/slog"
	"path/filepath"
	"regexp"
	"slices"
	"sync/atomic"
	"time"

	"github.com/paygrid/paygrid/config"
	"github.com/paygrid/paygrid/grid"
	"github.com/paygrid/paygrid/internal/base/clock"
	"github.com/paygrid/paygrid/internal/raft/group"
	"github.com/paygrid/paygrid/internal/wiring"
	"github.com/paygrid/paygrid/node"
	"github.com/paygrid/paygrid/plugin"
)

const anyPort = "127.0.0.1:0"

var setsShards = regexp.MustCompile(`\bshards\s*:`)

// started is a *node.Node. Go compiles the methods of every generic type that an import leads to, so
// the type itself would cost each test's package seconds.
type started interface {
	Grid() *grid.Grid
	Failed() <-chan error
	Reload(context.Context, config.Config) ([]string, error)
	Stop(context.Context) error
}

// A Node is one member. Each start gives it new ports, as it may get in production.
type Node struct {
	cluster  *Cluster
	name     string
	expect   int
	clock    *clock.Clock
	isolated bool
	upgraded bool

	plugins   func() []plugin.Plugin
	downgrade []string

	probe   wiring.Probe
	reread  func() (config.Config, error)
	secure  bool
	last    atomic.Pointer[started]
	running atomic.Bool
	bound   bool
}

// Name returns n1, n2 and so on.
func (n *Node) Name() string { return n.name }

// DataDir returns the node's data folder.
func (n *Node) DataDir() string { return filepath.Join(n.cluster.dir, n.name) }

// Grid returns the grid as the node serves it since its last start.
func (n *Node) Grid() *grid.Grid { return (*n.last.Load()).Grid() }

// Addr returns the address of a port: "http", "resp", "hazelcast" or "cluster".
func (n *Node) Addr(protocol string) string { return n.probe.Addresses[protocol] }

// URL returns the root of the node's HTTP API.
func (n *Node) URL() string {
	if n.secure {
		return "https://" + n.Addr("http")
	}
	return "http://" + n.Addr("http")
}

// Running reports whether the node has started and not been stopped.
func (n *Node) Running() bool { return n.running.Load() }

// SetSkew makes the node's wall clock wrong by d.
func (n *Node) SetSkew(d time.Duration) { n.clock.SetSkew(d) }

// Kill stops the node as a crash would: nothing is handed over, finished or acknowledged.
func (n *Node) Kill() {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	n.stop(ctx)
}

// Stop stops the node as SIGTERM would.
func (n *Node) Stop() {
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	n.stop(ctx)
}

func (n *Node) stop(ctx context.Context) {
	n.bound = false
	if !n.running.Swap(false) {
		return
	}
	select {
	case err := <-(*n.last.Load()).Failed():
		n.cluster.t.Logf("%s had failed: %v", n.name, err)
	default:
	}
	if err := (*n.last.Load()).Stop(ctx); err != nil {
		n.cluster.t.Errorf("stopping %s: %v", n.name, err)
	}
}

// Restart is Cluster.Restart for this node.
func (n *Node) Restart() {
	n.cluster.t.Helper()
	n.cluster.Restart(n)
}

// Reload has the node take its configuration anew, as SIGHUP would, and returns the keys that need a restart.
func (n *Node) Reload() (needsRestart []string, err error) {
	c, err := n.reread()
	if err != nil {
		return nil, err
	}
	return (*n.last.Load()).Reload(context.Background(), c)
}

// Upgrade restarts the node as one that reads the newest format.
func (n *Node) Upgrade() {
	n.cluster.t.Helper()
	n.upgraded = true
	n.Stop()
	n.Restart()
}

// launch returns once the node's ports are open, so that the next one can be told where it is.
func (n *Node) launch(ctx context.Context) (wait func() error) {
	join := n.joinAddresses()
	c, err := n.configuration(join)
	if err != nil {
		return func() error { return err }
	}
	options := node.Options{Logger: slog.New(slog.NewTextHandler(n.cluster.log, nil)).With("node", n.name)}
	n.reread = func() (config.Config, error) { return n.configuration(join) }
	options.Source = n.reread
	if n.plugins != nil {
		options.Plugins = n.plugins()
	}
	probes, done := make(chan wiring.Probe, 1), make(chan struct{})
	bed := wiring.Bed{Clock: n.clock, Faults: &n.cluster.faults, Timing: group.TestTiming(), Bound: func(p wiring.Probe) { probes <- p }}
	if !n.upgraded {
		bed.Format = n.cluster.options.Format
	}
	go func() {
		defer close(done)
		var up started
		if up, err = node.Start(wiring.WithBed(ctx, bed), c, options); err == nil {
			n.last.Store(&up)
			n.running.Store(true)
		}
	}()
	select {
	case n.probe = <-probes:
		n.bound, n.secure = true, c.Security.TLS.Cert != ""
	case <-done:
	}
	return func() error {
		<-done
		return err
	}
}

func (n *Node) joinAddresses() []string {
	if len(n.cluster.nodes) == 1 {
		return nil
	}
	join := []string{anyPort} // the first node knows no address yet, and waits for the others to call
	for _, other := range n.cluster.nodes {
		if other.bound {
			join = append(join, other.Addr("cluster"))
		}
	}
	return join
}

func (n *Node) configuration(join []string) (config.Config, error) {
	options := n.cluster.options
	text := *n.cluster.text.Load()
	c, err := config.Parse("grid.yaml", []byte(text))
	if err != nil {
		return c, err
	}
	if !setsShards.MatchString(text) {
		c.Cluster.Shards = 2
	}
	c.Node.Name, c.Node.DataDir, c.Node.ClusterAddr, c.Node.HTTPAddr = n.name, n.DataDir(), anyPort, anyPort
	if join != nil {
		c.Node.Join, c.Node.Expect = slices.Clone(join), n.expect
	}
	c.Node.Downgrade = append(c.Node.Downgrade, n.downgrade...)
	if options.Configure != nil {
		options.Configure(&c)
	}
	return c, nil
}
