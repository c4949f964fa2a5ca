//go:build linux

package e2e

import (
	"fmt"
	"slices"
	"syscall"
	"testing"

	"github.com/paygrid/paygrid/gridtest"
	"github.com/paygrid/paygrid/internal/kv/api"
)

func TestAClusterResizedToFiveReplicasServesWithoutItsLeaderZone(t *testing.T) {
	startsProcesses(t)
	config := writeFile(t, "grid.yaml", "cluster: {shards: 2, leader_zones: [t, tokio]}")
	first := newServer(t, "s1", config).start(t, "--zone=s").awaitReady(t)
	first.want(t, 200, "PUT /v1/maps/kept/entries/k", "kept")
	operator := shellFor(first.url)
	wantText(t, operator.run(t, 2, "cluster", "resize"), "--shards or --replicas is missing")
	wantText(t, operator.run(t, 1, "cluster", "resize", "--replicas=5"), "the cluster has 1 in service")

	traffic := startLoad(t, first)
	var nodes []*server
	for _, name := range []string{"t1", "t2", "o1", "o2"} {
		nodes = append(nodes, newServer(t, name, config).start(t, "--zone", name[:1], "--join", first.clusterAddr).awaitReady(t))
	}
	wantText(t, operator.run(t, 0, "cluster", "resize", "--replicas=5"), "the cluster is resized (replicas: 5)")
	ledFromTheZone := func() bool {
		return !slices.ContainsFunc(first.status().Shards, func(s api.ShardStatus) bool { return s.Leader != "t1" && s.Leader != "t2" })
	}
	gridtest.Eventually(t, "the leaders to be in their zone", ledFromTheZone)
	wantText(t, operator.run(t, 0, "status"), "Leader zones t")
	wantText(t, first.want(t, 200, "GET /v1/cluster/doctor", ""), `no node is in the leader zone \"tokio\"`)
	traffic.stop()

	nodes[0].signal(syscall.SIGKILL)
	nodes[1].signal(syscall.SIGKILL)
	first.await(t, "GET /v1/maps/kept/entries/k", "kept")
	startLoad(t, first)
	nodes[1].start(t, "--zone=t")
	gridtest.Eventually(t, "the leaders to return", ledFromTheZone)
	operator.run(t, 0, "cluster", "resize", "--replicas=3")
	for _, shard := range first.status().Shards {
		if len(shard.Replicas) != 3 || !slices.Contains(shard.Replicas, "s1") || !slices.Contains(shard.Replicas, "t2") {
			t.Errorf("shard %d is on %v", shard.ID, shard.Replicas)
		}
	}
}

func TestAResizeOutlastsItsCommandAndTheDeathOfEveryNode(t *testing.T) {
	startsProcesses(t)
	only := newServer(t, "only", writeFile(t, "grid.yaml", "cluster: {shards: Auto}")).start(t).awaitReady(t)
	operator := shellFor(only.url)
	for i := range 50 {
		only.want(t, 200, fmt.Sprint("PUT /v1/maps/kept/entries/k", i), "kept")
	}
	wantText(t, operator.run(t, 1, "cluster", "resize", "--shards=257"), "between 1 and 256")
	wantText(t, operator.run(t, 0, "cluster", "resize", "--shards=70", "--no-wait"), "is resizing (shards: 70)")
	only.awaitLog(t, "split a shard")
	only.signal(syscall.SIGKILL)
	only.start(t).awaitReady(t)
	wantText(t, operator.run(t, 0, "cluster", "resize", "--shards=70"), "is resized (shards: 70)")
	wantText(t, operator.run(t, 0, "status"), "\n69 ", "for a resize to 70 shards")
	wantText(t, operator.run(t, 1, "cluster", "resize", "--shards=8"), "shards never merge")
	wantText(t, operator.run(t, 0, "map", "count", "kept"), "50")
}
