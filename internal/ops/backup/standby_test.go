package backup_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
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
	"github.com/paygrid/paygrid/plugin"
)

// A witness is a plugin that only the standby has.
type witness struct {
	handled, promoted *atomic.Int32
}

func (witness) Name() string               { return "witness" }
func (witness) Stop(context.Context) error { return nil }

func (w witness) Start(ctx context.Context, host plugin.Host) error {
	host.Notify(func(event plugin.Event) {
		if event.Type == plugin.Promoted && !host.Standby() && !host.Rewound().IsZero() {
			w.promoted.Add(1)
		}
	})
	return errors.Join(
		host.DeclareMap(ctx, "witness.own", config.Map{}),
		grid.NewMap[string, int](host.Grid(), "left").Listen(config.Listener{Name: "witness", On: []string{"expired"}}, func(context.Context, grid.Event[string, int]) error {
			w.handled.Add(1)
			return nil
		}),
	)
}

func TestAStandbyFollowsThroughFaultsUntilItIsPromoted(t *testing.T) {
	t.Parallel()
	ctx, p := t.Context(), startPrimary(t)
	w := witness{new(atomic.Int32), new(atomic.Int32)}
	standby := gridtest.Start(t, gridtest.Options{Config: "cluster: {shards: 1}", Plugins: func() []plugin.Plugin { return []plugin.Plugin{w} }})
	n := standby.Node(0)
	caughtUp := func(what string) {
		t.Helper()
		want := dump(t, p.Node(0))
		gridtest.Eventually(t, what, func() bool { return dump(t, n) == want })
	}
	for i := range 20 {
		must.OK(t, p.pair(ctx, fmt.Sprint("k", i), i))
	}
	call(t, p.Node(0), "PUT /v1/maps/left/entries/timed?ttl=1h", []byte("1"), 201)
	call(t, n, "PUT /v1/maps/own/entries/a", []byte("1"), 201)
	call(t, n, "POST /v1/cluster/promote", nil, 409)
	replay(t, p.Node(0), api.ArchiveRestore{From: p.url(), Follow: true, Force: true}, 409, "its own standby")
	replay(t, n, api.ArchiveRestore{From: p.url(), Follow: true}, 409, "in use", "DROP")
	replay(t, n, api.ArchiveRestore{From: p.url(), Follow: true, Force: true}, 200)
	caughtUp("the first load")
	call(t, n, "GET /v1/maps/own/entries/a", nil, 404)

	for request, body := range map[string]string{
		"PUT /v1/maps/left/entries/k1": "1", "PUT /v1/maps/new/entries/k1": "1", "DELETE /v1/maps/left/entries/k1": "",
		"PUT /v1/config?force=true": "maps: {other: {}}", "POST /v1/listeners/left/audit/resume": "", "POST /v1/queues/q/claim": "",
	} {
		wantParts(t, call(t, n, request, []byte(body), 503), `"standby"`)
	}
	if err := grid.NewMap[string, int](n.Grid(), "left").Put(ctx, "k1", 1); !errors.Is(err, grid.ErrStandby) {
		t.Errorf("a put gave %v", err)
	}
	wantParts(t, call(t, n, "POST /v1/cluster/resume", nil, 409), "promote")

	// Both split, and the follower's node dies, under writes. The primary's hold is not the standby's to end.
	stop := p.churn()
	call(t, p.Node(0), "POST /v1/cluster/hold", nil, 204)
	call(t, p.Node(0), "POST /v1/cluster/resume", nil, 204)
	call(t, p.Node(0), "PUT /v1/limits/inflight/total", []byte(`{"max":7}`), 204)
	resize(t, p.Cluster, p.Node(0), 3)
	resize(t, standby, n, 2)
	first := statusOf(t, n).Shards[0].Leader
	for _, node := range standby.Nodes() {
		if node.Name() == first {
			node.Restart()
		}
	}
	stop()
	caughtUp("the standby after faults")
	wantParts(t, call(t, n, "GET /v1/limits", nil, 200), `"max":7`)
	if !holdOf(t, n).Held {
		t.Error("the standby is not held")
	}

	// What is removed during a gap goes, and nothing that falls due does.
	p.archiving(false)
	call(t, p.Node(0), "DELETE /v1/maps/left/entries/k3", nil, 204)
	call(t, p.Node(0), "DELETE /v1/maps/right/entries/k3", nil, 204)
	p.archiving(true)
	standby.Advance(2 * time.Hour)
	caughtUp("new snapshots after a gap")

	file := call(t, p.Node(0), "POST /v1/cluster/backup", nil, 200)
	must.OK(t, p.pair(ctx, "k4", -1))
	call(t, p.Node(0), "POST /v1/cluster/restore?force=true", file, 200)
	must.OK(t, p.pair(ctx, "k5", -1))
	p.awaitArchived()
	standby.Advance(time.Minute)
	caughtUp("a primary that has gone back in time")

	must.OK(t, p.pair(ctx, "last", 1))
	p.awaitArchived()
	want := dump(t, p.Node(0))
	p.Node(0).Kill()
	must.OK(t, os.Rename(p.folder, p.folder+".away"))
	standby.Advance(time.Minute)
	gridtest.Eventually(t, "the standby to miss its archive", func() bool { return statusOf(t, n).Standby.Error != "" })
	standby.Advance(time.Minute)
	if behind := statusOf(t, n).Standby.BehindSeconds; behind == nil || *behind < 60 {
		t.Errorf("without its archive the standby is %v behind", behind)
	}
	wantParts(t, call(t, n, "GET /v1/cluster/doctor", nil, 200), "does not keep up")
	wantParts(t, call(t, n, "POST /v1/cluster/promote", nil, 404), "still a standby", "--force")
	must.OK(t, os.Rename(p.folder+".away", p.folder))

	wantParts(t, call(t, standby.Node(1), "POST /v1/cluster/promote", nil, 200), `"marked":true`)
	gridtest.Eventually(t, "every node to hear of it", func() bool { return w.promoted.Load() == 3 })
	if got := dump(t, n); got != want || !holdOf(t, n).Held || w.handled.Load() != 0 {
		t.Errorf("after %d events the promoted cluster has:\n%s\nand the primary had:\n%s", w.handled.Load(), got, want)
	}
	wantParts(t, call(t, n, "GET /v1/audit", nil, 200), "cluster.resize", "cluster.promote", "limit.set") // its own, and the primary's
	call(t, n, "PUT /v1/maps/left/entries/k1", []byte("2"), 204)
	call(t, n, "POST /v1/cluster/resume", nil, 204)
	gridtest.Eventually(t, "the listener that only the standby declared", func() bool { return w.handled.Load() == 1 })
}

func TestAForcedPromotionGoesOnWithoutTheArchive(t *testing.T) {
	t.Parallel()
	p := startPrimary(t)
	must.OK(t, p.pair(t.Context(), "k", 1))
	n := gridtest.Start(t, gridtest.Options{Nodes: 1, Configure: func(c *config.Config) { c.Node.Standby, c.Archive.URL = true, p.url() }}).Node(0)
	want := dump(t, p.Node(0))
	gridtest.Eventually(t, "the standby", func() bool { return dump(t, n) == want })
	p.Node(0).Kill()
	must.OK(t, os.RemoveAll(p.folder))
	n.Restart()
	if got := dump(t, n); got != want {
		t.Errorf("after a restart without its archive the standby has:\n%s", got)
	}
	wantParts(t, call(t, n, "POST /v1/cluster/promote?force=true", nil, 200), `"marked":false`, `"incomplete"`)
	n.Restart() // still with the flag
	call(t, n, "PUT /v1/maps/left/entries/k", []byte("2"), 204)
}

func TestARecoveredStandbyLoadsAnewOnlyWhatItCanRead(t *testing.T) {
	t.Parallel()
	p := startPrimary(t)
	var last config.Config
	n := gridtest.Start(t, gridtest.Options{Nodes: 1, Configure: func(c *config.Config) { last = *c }}).Node(0)
	must.OK(t, p.pair(t.Context(), "k", 1))
	replay(t, n, api.ArchiveRestore{From: p.url(), Follow: true}, 200)
	before := dump(t, p.Node(0))
	gridtest.Eventually(t, "the standby", func() bool { return dump(t, n) == before })
	n.Stop()
	must.OK(t, node.Recover(last, nil, slog.New(slog.DiscardHandler)))

	resize(t, p.Cluster, p.Node(0), len(statusOf(t, p.Node(0)).Shards)+1)
	moment := time.Now()
	must.OK(t, p.pair(t.Context(), "k", 2))
	p.awaitArchived()
	after := dump(t, p.Node(0))
	p.Node(0).Kill()
	whole := map[string][]byte{}
	must.OK(t, filepath.WalkDir(p.folder, func(path string, entry os.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && strings.Contains(path, "/000/") && !strings.Contains(path, "/log/") {
			whole[path] = must.Get(os.ReadFile(path))
			damaged := slices.Clone(whole[path])
			damaged[len(damaged)-1]++
			err = errors.Join(os.Remove(path), os.WriteFile(path, damaged, 0o600))
		}
		return err
	}))
	n.Restart()
	gridtest.Eventually(t, "the damage to be met", func() bool { return strings.Contains(statusOf(t, n).Standby.Error, "/000/") })
	if got := dump(t, n); got != before {
		t.Fatalf("with damaged snapshots the standby has:\n%s", got)
	}
	for path, data := range whole {
		must.OK(t, os.WriteFile(path, data, 0o600))
	}
	n.Restart() // which forgets the damage
	var promoted api.Promoted
	must.OK(t, json.Unmarshal(call(t, n, "POST /v1/cluster/promote", nil, 200), &promoted))
	if got := dump(t, n); got != after {
		t.Errorf("the promoted cluster has:\n%s\nand the primary had:\n%s", got, after)
	}
	if promoted.Oldest.Year() < 2000 || !promoted.Oldest.Before(promoted.LastWrite) || promoted.LastWrite.Before(moment) {
		t.Errorf("one shard was written to after %v, and the promotion says %+v", moment, promoted)
	}
}
