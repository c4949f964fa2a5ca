// Package gridtest runs real clusters inside a test's process: real raft, gossip, ports and data
// folders, with a clock that the test can move and a network that it can break.
package gridtest

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/paygrid/paygrid/config"
	"github.com/paygrid/paygrid/grid"
	"github.com/paygrid/paygrid/internal/base/clock"
	"github.com/paygrid/paygrid/internal/base/wait"
	"github.com/paygrid/paygrid/internal/kv/api"
	"github.com/paygrid/paygrid/internal/transport/mux"
	"github.com/paygrid/paygrid/plugin"
)

// timeout is how long anything may take before the test fails. It is far beyond the usual, so that
// a busy machine fails no test.
const timeout = time.Minute

// Options describe a cluster. The zero value is three nodes with two shards.
type Options struct {
	Nodes int
	// Config is the text of grid.yaml. Names, folders and addresses are chosen for each node.
	Config string
	// Configure, if set, has the last word on a node's configuration, at each start and reload. A port
	// such as RESPAddr opens when it is set to "127.0.0.1:0".
	Configure func(*config.Config)
	// Plugins returns new plugins for each start of each node, until Node.RestartWith gives it others.
	Plugins func() []plugin.Plugin
	// Format, if set, makes the nodes state that they read no higher format, until Node.Upgrade.
	Format int
	// Log gets the nodes' logs. Without it they are shown only if the test fails.
	Log io.Writer
}

// A Cluster is a set of nodes that stop when the test ends. Call its methods, and its nodes' methods
// that start or stop them, from the test's goroutine.
type Cluster struct {
	t        testing.TB
	options  Options
	text     atomic.Pointer[string] // of grid.yaml
	dir      string
	log      *log
	faults   mux.Faults
	advanced time.Duration
	nodes    []*Node
}

// Start starts a cluster and returns once every node is ready.
func Start(t testing.TB, options Options) *Cluster {
	t.Helper()
	options.Nodes = cmp.Or(options.Nodes, 3)
	c := &Cluster{t: t, options: options, dir: t.TempDir(), log: &log{to: options.Log}}
	c.SetConfig(options.Config)
	t.Cleanup(func() {
		for _, n := range c.nodes {
			n.Kill()
		}
		if t.Failed() && options.Log == nil {
			t.Logf("the end of the nodes' logs:\n%s", c.log.tail())
		}
	})
	for range options.Nodes {
		c.newNode().expect = options.Nodes
	}
	c.Restart(c.nodes...)
	c.Settle()
	return c
}

func (c *Cluster) newNode() *Node {
	n := &Node{cluster: c, name: fmt.Sprintf("n%d", len(c.nodes)+1), clock: clock.New(), plugins: c.options.Plugins}
	n.clock.Advance(c.advanced)
	c.nodes = append(c.nodes, n)
	return n
}

// SetConfig replaces the text of grid.yaml, which each node reads at its next start or reload.
func (c *Cluster) SetConfig(text string) { c.text.Store(&text) }

// Reload is SetConfig, and Reload of each running node until one fails.
func (c *Cluster) Reload(text string) (needsRestart []string, err error) {
	c.SetConfig(text)
	for _, n := range c.nodes {
		if n.Running() && err == nil {
			needsRestart, err = n.Reload()
		}
	}
	return needsRestart, err
}

// Add starts one more node, which joins the others.
func (c *Cluster) Add() *Node {
	c.t.Helper()
	n := c.newNode()
	n.Restart()
	return n
}

// Restart starts nodes side by side from their data folders, after killing those that run, and
// returns once all are ready. That takes a quorum, so name enough of them.
func (c *Cluster) Restart(nodes ...*Node) {
	c.t.Helper()
	for _, n := range nodes {
		n.Kill()
	}
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	var waits []func() error
	for _, n := range nodes {
		waits = append(waits, n.launch(ctx))
	}
	var failure error
	for i, wait := range waits {
		if err := wait(); err != nil && failure == nil {
			failure = fmt.Errorf("%s did not start: %w", nodes[i].name, err)
			cancel()
		}
	}
	if failure != nil {
		c.t.Fatal(failure)
	}
}

// Nodes returns every node, running or not.
func (c *Cluster) Nodes() []*Node { return slices.Clone(c.nodes) }

// Node returns a node by its number, from 0.
func (c *Cluster) Node(i int) *Node { return c.nodes[i] }

// Grid returns the grid of the first node that runs.
func (c *Cluster) Grid() *grid.Grid { return c.reachable().Grid() }

// reachable returns a node that runs, and if it can one that is not isolated.
func (c *Cluster) reachable() *Node {
	c.t.Helper()
	i := slices.IndexFunc(c.nodes, func(n *Node) bool { return n.Running() && !n.isolated })
	if i < 0 {
		if i = slices.IndexFunc(c.nodes, (*Node).Running); i < 0 {
			c.t.Fatal("no node is running")
		}
	}
	return c.nodes[i]
}

// Advance makes d pass at once on every node. Their clocks also run by themselves.
func (c *Cluster) Advance(d time.Duration) {
	c.advanced += d
	for _, n := range c.nodes {
		n.clock.Advance(d)
	}
}

// Cut drops all that one node sends to another, in that direction only.
func (c *Cluster) Cut(from, to *Node) { c.faults.Cut(from.name, to.name) }

// Isolate cuts a node off from all others. Its client ports stay open.
func (c *Cluster) Isolate(n *Node) {
	n.isolated = true
	for _, other := range c.nodes {
		if other != n {
			c.Cut(n, other)
			c.Cut(other, n)
		}
	}
}

// Heal mends the network.
func (c *Cluster) Heal() {
	c.faults.Heal()
	for _, n := range c.nodes {
		n.isolated = false
	}
}

// Leader waits until the shard that holds a key has a leader, and returns it.
func (c *Cluster) Leader(mapName, key string) (leader *Node) {
	c.t.Helper()
	c.await("a leader", func(status api.ClusterStatus) bool {
		name := status.Shards[c.reachable().probe.ShardOf(mapName, key)].Leader
		if i := slices.IndexFunc(c.nodes, func(n *Node) bool { return n.name == name }); i >= 0 {
			leader = c.nodes[i]
		}
		return leader != nil
	})
	return leader
}

// Settle waits until replicas and leaders are where they belong, so that none moves by itself.
func (c *Cluster) Settle() {
	c.t.Helper()
	c.await("the cluster to settle", func(status api.ClusterStatus) bool { return !status.Moving })
}

func (c *Cluster) await(what string, condition func(api.ClusterStatus) bool) {
	c.t.Helper()
	Eventually(c.t, what, func() bool {
		status, err := c.reachable().probe.Admin.Cluster(context.Background())
		return err == nil && condition(status)
	})
}

// Eventually waits until condition holds, and fails the test if it has not within a minute.
func Eventually(t testing.TB, what string, condition func() bool) {
	t.Helper()
	deadline := time.Now().Add(timeout)
	for pauses := wait.Doubling(time.Millisecond, 50*time.Millisecond); !condition(); {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
		time.Sleep(pauses.NextBackOff())
	}
}
