package node_test

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/json"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/paygrid/paygrid/config"
	"github.com/paygrid/paygrid/grid"
	"github.com/paygrid/paygrid/gridtest"
	"github.com/paygrid/paygrid/internal/kv/api"
	"github.com/paygrid/paygrid/internal/testutil/must"
	"github.com/paygrid/paygrid/node"
)

const onDisk = "maps: {still: {storage: disk, indexes: [this]}}"

func stillStats(t *testing.T, n *gridtest.Node) (stats api.MapStats) {
	t.Helper()
	must.OK(t, json.Unmarshal(request(t, n, "GET /v1/maps/still", "", 200), &stats))
	return stats
}

func awaitDisk(t *testing.T, c *gridtest.Cluster) {
	t.Helper()
	gridtest.Eventually(t, "every node has the map only on disk", func() bool {
		return !slices.ContainsFunc(statusOf(t, c.Node(0)).Nodes, func(n api.NodeStatus) bool { return n.MemoryUsed > 0 && n.State == "alive" })
	})
}

func wantBelow(t *testing.T, g *grid.Grid, bound int) {
	t.Helper()
	still, below := grid.NewMap[int, int](g, "still"), grid.Where("this < ?", bound)
	gridtest.Eventually(t, "the index serves", func() bool { return must.Get(still.Explain(t.Context(), below)).Index != "" })
	if count, keys := must.Get(still.Count(t.Context(), below)), must.Get(still.Keys(t.Context(), below)); count != bound || len(keys) != bound {
		t.Errorf("counted %d and found %d below %d", count, len(keys), bound)
	}
}

func TestAMapOnDiskOutlastsCrashesSplitsAndItsNodes(t *testing.T) {
	t.Parallel()
	const entries = 5000
	c := gridtest.Start(t, gridtest.Options{Config: "cluster: {shards: 1}\n" + onDisk, Configure: func(c *config.Config) {
		c.Security.EncryptionKey = base64.StdEncoding.EncodeToString(make([]byte, 32))
	}})
	fill(t, c.Grid(), entries)
	secret := grid.NewMap[string, string](c.Grid(), "still")
	must.OK(t, secret.Put(t.Context(), "plain to see", "plain to see"))
	awaitDisk(t, c)
	for _, path := range must.Get(filepath.Glob(filepath.Join(c.Node(0).DataDir(), "raft/maps/*/*"))) {
		if bytes.Contains(must.Get(os.ReadFile(path)), []byte("plain to see")) {
			t.Errorf("%s is not encrypted", path)
		}
	}
	must.Get(secret.Remove(t.Context(), "plain to see"))
	if stats := stillStats(t, c.Node(1)); stats.Storage != "disk" || stats.DiskBytes < 2*entries || stats.Entries != entries {
		t.Errorf("got %+v", stats)
	}

	resize(t, c.Node(0), 4)
	awaitShards(t, c.Node(0), 4)
	c.Restart(c.Nodes()...)
	wantFilled(t, c.Grid(), entries)

	// The new nodes get their rows from the old, which are then drained.
	old := c.Nodes()
	for range 3 {
		c.Add()
	}
	for _, n := range old {
		request(t, c.Node(3), "POST /v1/nodes/"+n.Name()+"/drain", "", 204)
		gridtest.Eventually(t, "the node holds nothing", func() bool {
			return !slices.ContainsFunc(statusOf(t, c.Node(3)).Shards, func(s api.ShardStatus) bool { return slices.Contains(s.Replicas, n.Name()) })
		})
	}
	wantFilled(t, c.Node(3).Grid(), entries)
	wantBelow(t, c.Node(4).Grid(), 700)
}

func TestAMapMovesBetweenMemoryAndDiskWhileItServes(t *testing.T) {
	t.Parallel()
	const entries = 3000
	c := gridtest.Start(t, gridtest.Options{})
	fill(t, c.Grid(), entries)
	stop := meanwhile(t, func() { wantFilled(t, c.Node(1).Grid(), entries); time.Sleep(50 * time.Millisecond) })
	request(t, c.Node(0), "PUT /v1/config", "maps: {still: {storage: disk}}", 204)
	awaitDisk(t, c)
	request(t, c.Node(0), "PUT /v1/config", onDisk, 204)
	wantBelow(t, c.Grid(), 1234)
	request(t, c.Node(0), "PUT /v1/config", "maps: {still: {indexes: [this]}}", 204)
	gridtest.Eventually(t, "the map is in memory", func() bool { return stillStats(t, c.Node(0)).DiskBytes == 0 })
	stop()
	c.Restart(c.Nodes()...)
	wantFilled(t, c.Grid(), entries)
	wantBelow(t, c.Grid(), 1234)
}

func TestAnEntryOnDiskExpiresOnceAndAMapThatWouldNotFitStaysThere(t *testing.T) {
	t.Parallel()
	c := gridtest.Start(t, gridtest.Options{Config: "node: {memory_budget: 100KiB}\nmaps: {still: {storage: disk, ttl: 400d}}"})
	var expired atomic.Int64
	still := grid.NewMap[int, int](c.Grid(), "still")
	for _, n := range c.Nodes() {
		must.OK(t, grid.NewMap[int, int](n.Grid(), "still").OnExpired("count", func(context.Context, grid.Event[int, int]) error { expired.Add(1); return nil }))
	}
	for part := range 4 {
		values := map[int]int{}
		for i := range 500 {
			values[500*part+i] = i
		}
		gridtest.Eventually(t, "there is room", func() bool { return still.PutMany(t.Context(), values) == nil })
	}
	awaitDisk(t, c)
	if answer := request(t, c.Node(0), "PUT /v1/config", "maps: {still: {}}", 507); !bytes.Contains(answer, []byte("--force")) {
		t.Errorf("got %s", answer)
	}
	must.Get(still.Remove(t.Context(), 7))
	c.Advance(400 * 24 * time.Hour)
	gridtest.Eventually(t, "the expiries", func() bool { return expired.Load() == 1999 && stillStats(t, c.Node(0)).Entries == 0 })
}

func TestANodeWhoseMapsOnDiskAreGoneDoesNotStart(t *testing.T) {
	t.Parallel()
	settings := config.Default()
	settings.Node.DataDir, settings.Node.ClusterAddr, settings.Node.HTTPAddr = t.TempDir(), "127.0.0.1:0", "127.0.0.1:0"
	settings.Maps = map[string]config.Map{"still": {Storage: "disk"}}
	quiet := node.Options{Logger: slog.New(slog.DiscardHandler)}
	n := must.Get(node.Start(t.Context(), settings, quiet))
	fill(t, n.Grid(), 100)
	folder := filepath.Join(settings.Node.DataDir, "raft", "maps")
	gridtest.Eventually(t, "the maps' folder", func() bool { _, err := os.Stat(folder); return err == nil })
	must.OK(t, grid.NewMap[int, string](n.Grid(), "still").Put(t.Context(), 0, "0"))
	snapshot := filepath.Join(settings.Node.DataDir, "raft", "snapshots", "1", "state")
	first := must.Get(os.Stat(snapshot))
	gridtest.Eventually(t, "a snapshot that counts on the rows", func() bool { return !os.SameFile(first, must.Get(os.Stat(snapshot))) })
	must.OK(t, n.Stop(t.Context()))
	must.OK(t, os.RemoveAll(folder))
	if _, err := node.Start(t.Context(), settings, quiet); err == nil || !strings.Contains(err.Error(), "the maps on disk are gone") {
		t.Errorf("got %v", err)
	}
}

func TestABackupOfAMapOnDiskIsRestoredThroughAMemoryThatCouldNotHoldIt(t *testing.T) {
	t.Parallel()
	const entries = 150_000
	old := gridtest.Start(t, gridtest.Options{Nodes: 1, Config: onDisk})
	fill(t, old.Grid(), entries)
	backup := request(t, old.Node(0), "POST /v1/cluster/backup", "", 200)
	fresh := gridtest.Start(t, gridtest.Options{Nodes: 1, Config: "node: {memory_budget: 1MiB}"})
	request(t, fresh.Node(0), "POST /v1/cluster/restore", string(backup), 200)
	awaitDisk(t, fresh)
	wantBelow(t, fresh.Grid(), 500)
	if stats := stillStats(t, fresh.Node(0)); stats.Entries != entries {
		t.Errorf("got %+v", stats)
	}
}
