package cluster

import (
	"errors"
	"testing"

	"github.com/paygrid/paygrid/internal/base/format"
	"github.com/paygrid/paygrid/internal/testutil/must"
	"github.com/paygrid/paygrid/internal/wiring"
)

func TestReplicasRiseAndFallUnderWrites(t *testing.T) {
	g := newGrid(t, wiring.Cluster{Shards: 5})
	nodes := g.form(5)
	if err := nodes[0].Resize(g.ctx, 0, 6); !errors.Is(err, ErrRefused) {
		t.Fatalf("more replicas than nodes gave %v", err)
	}
	g.countAll(0)
	stop := g.keepCounting()
	for _, replicas := range []int{1, 5} {
		must.OK(g, nodes[replicas-1].Resize(g.ctx, 0, replicas))
		g.settle(5)
		g.wantLoads([]int{replicas, replicas, replicas, replicas, replicas})
	}

	// Five tolerate two failed nodes, and three must then be the three that live.
	must.OK(g, nodes[0].Close(), nodes[1].Close())
	g.settle(5)
	must.OK(g, nodes[2].Resize(g.ctx, 0, 3))
	g.settle(5)
	g.wantLoads([]int{5, 5, 5})
	stop()
	g.countAll(1)
}

func TestFormat1IsNotResizedAndStoresNoLeaderZones(t *testing.T) {
	g := newGrid(t, wiring.Cluster{Shards: 1, Format: format.V1, LeaderZones: []string{"tokyo"}})
	n := g.form(1)[0]
	g.wantMessage(n.Resize(g.ctx, 0, 1), "finish the upgrade")
	must.OK(g, n.applyLeaderZones(g.ctx))
	if zones := n.Layout().LeaderZones; zones != nil {
		t.Errorf("the state has %v, which the first release would drop", zones)
	}
}
