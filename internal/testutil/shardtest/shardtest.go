// Package shardtest owns real shards for the tests of the layers right above them: raft, disks and
// the cluster port, without a router, listeners or client ports.
package shardtest

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/paygrid/paygrid/internal/kv/disk"

	"github.com/paygrid/paygrid/cluster"
	"github.com/paygrid/paygrid/config"
	"github.com/paygrid/paygrid/gridtest"
	"github.com/paygrid/paygrid/internal/base/clock"
	"github.com/paygrid/paygrid/internal/fsm/catalog"
	"github.com/paygrid/paygrid/internal/fsm/command"
	"github.com/paygrid/paygrid/internal/fsm/outbox"
	"github.com/paygrid/paygrid/internal/kv/api"
	"github.com/paygrid/paygrid/internal/kv/shard"
	"github.com/paygrid/paygrid/internal/raft/group"
	"github.com/paygrid/paygrid/internal/transport/mux"
	"github.com/paygrid/paygrid/internal/wiring"
)

// A Grid is three nodes that hold every shard, and stop when the test ends.
type Grid struct {
	Nodes  [3]*Node
	Faults mux.Faults
	t      testing.TB
}

// A Node is one member.
type Node struct {
	Cluster *cluster.Cluster
	Shards  *shard.Set
	Clock   *clock.Clock
	// Memory, if set, is asked as each batch is stamped, so it can also hold a batch up.
	Memory atomic.Pointer[func() command.Memory]
	// Hashed, if set, hears each checkpoint.
	Hashed atomic.Pointer[func(api.Digest)]
}

// Start bootstraps a cluster with the maps of a grid.yaml, and waits until its leaders are in place.
func Start(t testing.TB, shards int, yaml string) *Grid {
	t.Helper()
	g, first := &Grid{t: t}, catalog.New(shards)
	definitions, err := config.ParseDefinitions("grid.yaml", []byte(yaml))
	g.check(err)
	g.check(first.Apply(definitions))
	var join []string
	for i := range g.Nodes {
		g.Nodes[i] = g.open(wiring.Cluster{Name: fmt.Sprint("n", i+1), Join: join, Expect: len(g.Nodes), Shards: shards, Catalog: first.Encode()})
		join = append(join, g.Nodes[i].Cluster.Addr())
	}
	var starting sync.WaitGroup
	for _, n := range g.Nodes {
		starting.Go(func() {
			if err := n.Cluster.Start(t.Context(), n.Shards); err != nil {
				t.Error(err)
			}
		})
	}
	starting.Wait()
	gridtest.Eventually(t, "the leaders are in place", g.Nodes[0].Cluster.Settled)
	return g
}

func (g *Grid) open(options wiring.Cluster) *Node {
	n := &Node{Clock: clock.New()}
	options.DataDir, options.BindAddr, options.Reformat = g.t.TempDir(), "127.0.0.1:0", catalog.Reformat
	options.Clock, options.Faults, options.Timing = n.Clock, &g.Faults, group.TestTiming()
	options.Fatal = func(err error) { g.t.Error(err) }
	maps := disk.New()
	options.Annex = maps
	var err error
	n.Cluster, err = cluster.New(options)
	g.check(err)
	g.t.Cleanup(func() { g.check(n.Cluster.Close()) })
	n.Shards = shard.NewSet(shard.Options{
		Clock: n.Clock, Wall: n.Cluster.Now, Catalog: n.Cluster.Catalog, Logger: slog.New(slog.DiscardHandler), Fatal: options.Fatal,
		Disk: maps,
		Lead: func(int, outbox.Log, *outbox.Outbox) outbox.Dispatcher { return idle{} },
		Hashed: func(digest api.Digest) {
			if hear := n.Hashed.Load(); hear != nil {
				(*hear)(digest)
			}
		},
		Memory: func(int) command.Memory {
			if ask := n.Memory.Load(); ask != nil {
				return (*ask)()
			}
			return command.Spare
		},
	})
	return n
}

func (g *Grid) check(err error) {
	g.t.Helper()
	if err != nil {
		g.t.Fatal(err)
	}
}

// Leader waits until a shard is served, and returns its leader and the other nodes.
func (g *Grid) Leader(id int) (leader *Node, others []*Node) {
	g.t.Helper()
	gridtest.Eventually(g.t, "the shard is served", func() bool {
		leader, others = nil, nil
		for _, n := range g.Nodes {
			if n.leads(id) {
				leader = n
			} else {
				others = append(others, n)
			}
		}
		return len(others) == len(g.Nodes)-1
	})
	return leader, others
}

func (n *Node) leads(id int) (leads bool) {
	if replica := n.Shards.Replica(id); replica != nil {
		leads, _ = replica.Serving()
	}
	return leads
}

// Isolate cuts a node off from the others.
func (g *Grid) Isolate(n *Node) {
	for _, other := range g.Nodes {
		if other != n {
			g.Faults.Cut(n.Cluster.Name(), other.Cluster.Name())
			g.Faults.Cut(other.Cluster.Name(), n.Cluster.Name())
		}
	}
}

// Advance makes d pass at once on every node.
func (g *Grid) Advance(d time.Duration) {
	for _, n := range g.Nodes {
		n.Clock.Advance(d)
	}
}

// idle is a dispatcher that delivers nothing, so events stay in the outbox.
type idle struct{}

func (idle) Defined(map[string]catalog.Subscription)    {}
func (idle) Changed(string, *outbox.Item, *outbox.Item) {}
func (idle) Pause(context.Context) error                { return nil }
func (idle) Resume()                                    {}
func (idle) Stop()                                      {}
