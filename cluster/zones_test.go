package cluster

import (
	"slices"
	"testing"
	"time"

	"github.com/paygrid/paygrid/internal/testutil/must"
	"github.com/paygrid/paygrid/internal/wiring"
)

func TestLeadersStayInTheirZoneWhileAReplicaThereCanLead(t *testing.T) {
	g := newGrid(t, wiring.Cluster{Shards: 4, Replicas: 5, LeaderZones: []string{"tokyo"}})
	nodes := g.initialMembers(5, 5)
	for i, zone := range []string{"tokyo", "tokyo", "osaka", "osaka", "seoul"} {
		nodes[i].Cluster.options.Zone = zone
	}
	g.start(nodes...)
	wantLeaders := func(what string, want ...int) {
		t.Helper()
		g.eventually(what, func() bool {
			_, first := g.load(nodes[0])
			_, second := g.load(nodes[1])
			return slices.Equal([]int{first, second}, want)
		})
	}
	wantLeaders("the zone's nodes share the shards", 2, 2)
	g.countAll(0)

	nodes[0].options.Clock.SetSkew(time.Hour)
	wantLeaders("the one with a good clock leads all", 0, 4)
	must.OK(g, nodes[0].Close(), nodes[1].Close())
	g.countAll(1)

	nodes[0] = g.again(nodes[0])
	nodes[0].Cluster.options.Zone = "tokyo"
	g.start(nodes[0])
	wantLeaders("the one that is back leads all", 4, 0)
	g.countAll(2)
}

func TestOnlyAnEmptyListClearsTheLeaderZones(t *testing.T) {
	g := newGrid(t, wiring.Cluster{Shards: 1, LeaderZones: []string{"tokyo"}})
	n := g.form(1)[0]
	for want, zones := range slices.Backward([][]string{{}, nil}) {
		must.OK(g, n.Close())
		n = g.again(n)
		n.Cluster.options.LeaderZones = zones
		g.start(n)
		g.settle(1)
		must.OK(g, n.Sync(g.ctx), n.applyLeaderZones(g.ctx))
		if got := n.Layout().LeaderZones; len(got) != want {
			t.Errorf("with %#v, the zones are %v", zones, got)
		}
	}
}
