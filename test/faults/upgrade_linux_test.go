package faults

import (
	"context"
	"flag"
	"math/rand/v2"
	"os"
	"strings"
	"testing"

	"github.com/paygrid/paygrid/gridtest"
	"github.com/paygrid/paygrid/internal/dev/localcluster"
	"github.com/paygrid/paygrid/internal/kv/api"
	"github.com/paygrid/paygrid/internal/testutil/must"
)

var upgrading = flag.Bool("upgrade", false, "run TestUpgrade")

func release(t *testing.T) string {
	built, err := localcluster.BuildRelease(t.Context(), t.TempDir())
	must.OK(t, err)
	return built
}

func TestUpgrade(t *testing.T) {
	if !*upgrading {
		t.Skip("run by make upgrade")
	}
	current, last := binary(t), release(t)
	script := func(steps ...string) func(*testing.T) {
		return func(t *testing.T) {
			if run(t, Options{Binary: current, Release: last, Seed: 1 + rand.Uint64N(1e9), Script: steps}).Failed() {
				t.Error("a promise was broken")
			}
		}
	}
	t.Run("one node at a time, with a kill in the middle of each, and then a resize", script("upgrade", "upgrade", "kill", "upgrade", "grow", "kill-all"))
	t.Run("and back, before the last node", script("upgrade", "upgrade", "roll-back", "roll-back"))
	t.Run("nodes of either release meet a cluster of the other", func(t *testing.T) { meetAcrossReleases(t, current, last) })
}

func meetAcrossReleases(t *testing.T, current, last string) {
	ctx, cancel := context.WithTimeout(t.Context(), 2*timeout)
	defer cancel()
	joining := last
	c, err := localcluster.Start(ctx, localcluster.Options{
		Dir: t.TempDir(), Config: "cluster: {shards: 1}", Prepare: func(n *localcluster.Node) error { n.Use(joining); return nil },
	})
	must.OK(t, err)
	defer c.Kill()

	joining = current
	newcomer, err := c.Add(ctx)
	must.OK(t, err)
	awaitStatus := func(what string, holds func(api.ClusterStatus) bool) {
		t.Helper()
		gridtest.Eventually(t, what, func() bool {
			var status api.ClusterStatus
			return newcomer.Get(ctx, "/v1/cluster", &status) == nil && !status.Moving && holds(status)
		})
	}
	awaitStatus("a new node serves in an old cluster", func(s api.ClusterStatus) bool {
		return s.Format == 1 && s.Nodes[0].Format == 1 && s.Nodes[0].Version == "" && s.Nodes[3].Format == 2 && s.Nodes[3].Version != ""
	})

	upgrade := func(n *localcluster.Node) {
		must.OK(t, n.Stop(ctx))
		n.Use(current)
		must.OK(t, c.Restart(ctx))
	}
	upgrade(c.Nodes[0])
	upgrade(c.Nodes[1])
	straggler := c.Nodes[2]
	straggler.Kill()
	awaitStatus("a dead node of the last release holds the format", func(s api.ClusterStatus) bool { return s.Nodes[2].State == "dead" && s.Format == 1 })
	upgrade(straggler)
	awaitStatus("the format rises", func(s api.ClusterStatus) bool { return s.Format == 2 })
	gridtest.Eventually(t, "the last node has stored that", func() bool {
		record, _ := os.ReadFile(straggler.DataDir + "/node.json")
		return strings.Contains(string(record), `"state":{"format":2`)
	})

	wantRefusal := func(what string, err error) {
		t.Helper()
		if err == nil || !strings.Contains(err.Error(), "has format 2, and this version of paygrid reads 1: upgrade it") {
			t.Fatalf("the last release on %s: %v", what, err)
		}
	}
	must.OK(t, straggler.Stop(ctx))
	straggler.Use(last)
	wantRefusal("a folder of format 2", c.Restart(ctx))
	upgrade(straggler)
	joining = last
	_, err = c.Add(ctx)
	wantRefusal("an empty folder", err)
	awaitStatus("the cluster is as it was", func(s api.ClusterStatus) bool { return s.Format == 2 && len(s.Nodes) == 4 })
}
