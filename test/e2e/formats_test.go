//go:build linux

package e2e

import (
	"archive/zip"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/paygrid/paygrid/config"
	"github.com/paygrid/paygrid/grid"
	"github.com/paygrid/paygrid/gridtest"
	"github.com/paygrid/paygrid/internal/base/clock"
	"github.com/paygrid/paygrid/internal/kv/api"
	"github.com/paygrid/paygrid/internal/raft/group"
	"github.com/paygrid/paygrid/internal/server/httpapi"
	"github.com/paygrid/paygrid/internal/testutil/must"
	"github.com/paygrid/paygrid/internal/wiring"
	"github.com/paygrid/paygrid/node"
	"github.com/paygrid/paygrid/plugin"
)

var writeFixtures = flag.String("write-fixtures", "", "write the data folders, backups and archives of testdata/`NAME` anew")

// The fixtures are written and opened on a clock that is set to this day, so they never age.
var fixtureDay = time.Date(2025, 1, 1, 0, 0, 0, 0, time.UTC)

var fixtureKeys = map[string]string{"plain": "", "encrypted": "Zml4dHVyZXMtb25seS1wcm90ZWN0cy1ub3RoaW5nISE="}

// The fixtures hold these definitions. The nodes that open them are given none.
const fixtureDefinitions = `
queues:
  mail: {}
maps:
  pending:
    indexes: [merchant]
    listeners: [{name: reverse, on: expired, handler: hear}]
  inflight:
    limits: [{by: merchant, max: 1}]
` + format2Maps

const fixtureSettings = `
node: {name: n1, cluster_addr: "127.0.0.1:0", http_addr: "127.0.0.1:0"}
plugins:
  cardpay:
    confirm_within: 6h
    card_key: MDEyMzQ1Njc4OWFiY2RlZjAxMjM0NTY3ODlhYmNkZWY=
    acquirers: [{name: main, protocol: simulated, timeout: 1m}]
`

// A fixtureNode runs in this process. One that starts as the day begins writes, and postpones its events.
type fixtureNode struct {
	*node.Node
	caller
	admin  api.Admin
	clock  *clock.Clock
	events chan grid.Event[string, string]
}

type hearer struct {
	events    chan<- grid.Event[string, string]
	postpones bool
}

func (hearer) Name() string               { return "hearer" }
func (hearer) Stop(context.Context) error { return nil }

func (h hearer) Start(_ context.Context, host plugin.Host) error {
	return grid.Handle(host.Grid(), "hear", func(_ context.Context, event grid.Event[string, string]) error {
		if strings.HasPrefix(event.Key, "dead") {
			return grid.GiveUp(errors.New("no such payment"))
		} else if h.postpones {
			return grid.Later(10 * time.Minute)
		}
		h.events <- event
		return nil
	})
}

func startFixtureNode(t *testing.T, settings, dir, key string, since time.Duration, snapshotBytes int64) *fixtureNode {
	t.Helper()
	c, err := config.Parse("grid.yaml", []byte(fixtureSettings+settings))
	must.OK(t, err)
	c.Node.DataDir, c.Security.EncryptionKey = dir, key
	n := &fixtureNode{clock: clock.New(), events: make(chan grid.Event[string, string], 100)}
	n.clock.SetSkew(time.Until(fixtureDay.Add(since)))
	bed := wiring.Bed{Clock: n.clock, Timing: group.TestTiming(), Bound: func(p wiring.Probe) { n.admin = p.Admin }}
	bed.Timing.SnapshotBytes = snapshotBytes
	ctx, cancel := context.WithTimeout(wiring.WithBed(t.Context(), bed), time.Minute)
	defer cancel()
	n.Node, err = node.Start(ctx, c, node.Options{Plugins: append(withCardpay(), hearer{n.events, since == 0}), Logger: slog.New(slog.DiscardHandler)})
	must.OK(t, err)
	t.Cleanup(func() { must.OK(t, n.Stop(context.Background())) })
	n.url = "http://" + n.HTTPAddr()
	return n
}

func (n *fixtureNode) backlog(t *testing.T, subscription string) (pending, dead int64) {
	t.Helper()
	subscriptions, err := n.admin.Subscriptions(t.Context())
	must.OK(t, err)
	stats := subscriptions[slices.IndexFunc(subscriptions, func(l api.SubscriptionStats) bool { return l.Subscription == subscription })]
	return stats.Pending, stats.Dead
}

// The data folders have everything twice: in a snapshot, and in the log that follows it.
var fixtureParts = []string{"snapshot", "log"}

func (n *fixtureNode) fill(t *testing.T, part string, round int64) {
	await := func(pending int64) {
		gridtest.Eventually(t, "the events", func() bool {
			gotPending, gotDead := n.backlog(t, "pending/reverse")
			return gotPending == pending && gotDead == round
		})
	}
	entry := func(name string) string { return "PUT /v1/maps/pending/entries/" + name + "-" + part }
	n.want(t, 201, entry("kept"), `{"merchant":"M1"}`)
	n.want(t, 201, entry("bytes"), "\x00\xff")
	n.want(t, 201, entry("due")+"?expires_at=2025-01-01T12:00:00Z", "due")
	n.want(t, 201, entry("removed")+"?ttl=1h", "removed")
	n.want(t, 204, "DELETE /v1/maps/pending/entries/removed-"+part, "", "Idempotency-Key", part)
	n.want(t, 201, "PUT /v1/maps/inflight/entries/"+part, fmt.Sprintf(`{"merchant":%q}`, part))

	n.want(t, 201, entry("dead")+"?ttl=1ms", "dead")
	await(round - 1)
	n.want(t, 201, entry("waiting")+"?ttl=1ms", "waiting")
	await(round)

	n.want(t, 202, "POST /v1/queues/mail/tasks", fmt.Sprintf(`{"key":%q,"value":"first","priority":"high"}
{"key":%[1]q,"value":"second"}
{"value":"delayed","delay":"6h"}`, part))
	n.want(t, 201, "POST /v1/card/payments", payment("open-"+part, 1))
	n.want(t, 201, "POST /v1/card/payments", payment("confirmed-"+part, 2))
	n.want(t, 200, "POST /v1/card/payments/confirmed-"+part+"/confirm", "")
}

func writeFixture(t *testing.T, path, key string) {
	dir, archive := t.TempDir(), t.TempDir()
	settings := fmt.Sprintf("archive: {url: %q}", "file://"+archive) + fixtureDefinitions
	n := startFixtureNode(t, settings, dir, key, 0, 1)
	n.fill(t, fixtureParts[0], 1)
	n.fillFormat2(t, fixtureParts[0], 2)
	// A group's next snapshot comes when its log has outgrown the last, and covers all before it.
	for range 2 {
		before := snapshotsIn(dir)
		gridtest.Eventually(t, "a new snapshot of each shard", func() bool {
			for i := range 8 {
				n.want(t, 200, fmt.Sprint("PUT /v1/maps/filler/entries/", i), strings.Repeat("x", 100))
			}
			now := snapshotsIn(dir)
			return len(now) == 2 && !slices.Contains(before, now[0]) && !slices.Contains(before, now[1])
		})
	}
	n.awaitArchive(t)
	must.OK(t, n.Stop(t.Context()))

	n = startFixtureNode(t, settings, dir, key, 0, 1<<30)
	n.fill(t, fixtureParts[1], 2)
	n.fillFormat2(t, fixtureParts[1], 3)
	var backup bytes.Buffer
	must.OK(t, n.admin.Backup(t.Context(), &backup, nil))
	n.awaitArchive(t)
	must.OK(t, n.Stop(t.Context()), os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path+".backup", backup.Bytes(), 0o644))
	pack(t, dir, path+".zip")
	pack(t, archive, path+".archive.zip")
}

func pack(t *testing.T, dir, path string) {
	var packed bytes.Buffer
	packer := zip.NewWriter(&packed)
	must.OK(t, packer.AddFS(os.DirFS(dir)), packer.Close(), os.WriteFile(path, packed.Bytes(), 0o644))
}

func unpack(t *testing.T, path string) (dir string) {
	dir, packed := t.TempDir(), must.Get(zip.OpenReader(path))
	must.OK(t, os.CopyFS(dir, packed), packed.Close())
	return dir
}

// snapshotsIn names the shards' finished snapshots, of either format, by their paths and times.
func snapshotsIn(dir string) (found []string) {
	for _, name := range []string{"state", "*/*[0-9]"} {
		for _, path := range must.Get(filepath.Glob(filepath.Join(dir, "raft", "snapshots", "[1-9]", name))) {
			found = append(found, fmt.Sprint(path, must.Get(os.Stat(path)).ModTime()))
		}
	}
	return found
}

// Every folder of testdata stays readable. A change of format adds one, and replaces none that a
// release has written.
func TestStoredDataOfEveryFormatStillOpens(t *testing.T) {
	if *writeFixtures != "" {
		for name, key := range fixtureKeys {
			writeFixture(t, filepath.Join("testdata", *writeFixtures, name), key)
		}
	}
	formats, err := os.ReadDir("testdata")
	if must.OK(t, err); len(formats) == 0 {
		t.Fatal("there are no fixtures")
	}
	for _, format := range formats {
		for name, key := range fixtureKeys {
			path, first := filepath.Join("testdata", format.Name(), name), format.Name() == "format-1"
			t.Run(format.Name()+"/"+name+" folder", func(t *testing.T) {
				t.Parallel()
				dir := unpack(t, path+".zip")
				if len(snapshotsIn(dir)) < 2 {
					t.Fatal("the folder lacks a shard's snapshot")
				}
				startFixtureNode(t, "", dir, key, time.Hour, 0).check(t, first)
			})
			restore := func(t *testing.T, route, body string) {
				t.Parallel()
				n := startFixtureNode(t, "cluster: {shards: 4}", t.TempDir(), key, time.Hour, 0)
				n.want(t, 200, route, body)
				wantText(t, n.want(t, 200, "GET /v1/cluster/hold", ""), `"held":true`)
				n.want(t, 200, "POST /v1/cluster/resume", "")
				n.check(t, first)
			}
			t.Run(format.Name()+"/"+name+" backup", func(t *testing.T) {
				restore(t, "POST /v1/cluster/restore", readFile(t, path+".backup"))
			})
			if !first {
				t.Run(format.Name()+"/"+name+" archive", func(t *testing.T) {
					restore(t, "POST /v1/cluster/replay", fmt.Sprintf(`{"from":%q}`, "file://"+unpack(t, path+".archive.zip")))
				})
			}
		}
	}
}

// wantEvents waits for the expiry of the entry of this name in each part, and allows no other event.
func (n *fixtureNode) wantEvents(t *testing.T, name string) {
	t.Helper()
	gridtest.Eventually(t, "the events", func() bool {
		pending, _ := n.backlog(t, "pending/reverse")
		return pending == 0 && len(n.events) >= len(fixtureParts)
	})
	var heard []string
	for len(n.events) > 0 {
		event := <-n.events
		heard = append(heard, fmt.Sprint(event.Type, " ", event.Key, "=", event.Value))
	}
	if slices.Sort(heard); strings.Join(heard, ", ") != fmt.Sprintf("expired %s-log=%[1]s, expired %[1]s-snapshot=%[1]s", name) {
		t.Errorf("the events were %q", heard)
	}
}

// wantTasks claims all that may start, which is one task of each part, and finishes those.
func (n *fixtureNode) wantTasks(t *testing.T, value, priority string) {
	t.Helper()
	var claimed []httpapi.ClaimedTask
	gridtest.Eventually(t, "the tasks", func() bool {
		var answer struct{ Tasks []httpapi.ClaimedTask }
		must.OK(t, json.Unmarshal([]byte(n.want(t, 200, "POST /v1/queues/mail/claim?max=10&lease=10m", "")), &answer))
		claimed = append(claimed, answer.Tasks...)
		return len(claimed) >= len(fixtureParts)
	})
	for _, task := range claimed {
		if string(task.Value.Value) != strconv.Quote(value) || task.Priority != priority {
			t.Errorf("got the task %s at priority %s, not %s", task.Value.Value, task.Priority, value)
		}
		n.want(t, 200, "POST /v1/queues/mail/ack", fmt.Sprintf(`{"receipts":[%q]}`, task.Receipt))
	}
}

func (n *fixtureNode) check(t *testing.T, format1 bool) {
	pending := grid.NewMap[string, string](n.Grid(), "pending")
	dead, err := n.admin.DeadLetters(t.Context(), "pending/reverse", 10)
	must.OK(t, err)
	for _, part := range fixtureParts {
		for name, want := range map[string]grid.Entry[string, string]{
			"kept": {Value: `{"merchant":"M1"}`}, "bytes": {Value: "\x00\xff"}, "due": {Value: "due", ExpiresAt: fixtureDay.Add(12 * time.Hour)},
		} {
			got, _, err := pending.GetEntry(t.Context(), name+"-"+part)
			if must.OK(t, err); got.Value != want.Value || !got.ExpiresAt.Equal(want.ExpiresAt) {
				t.Errorf("entry %s-%s is %+v", name, part, got)
			}
		}
		if !slices.ContainsFunc(dead, func(d api.DeadLetter) bool {
			return d.Key == "dead-"+part && string(d.Value) == "dead" && d.Attempts == 1 && d.Error == "given up: no such payment"
		}) {
			t.Errorf("the dead letters are %+v", dead)
		}
		n.want(t, 404, "DELETE /v1/maps/pending/entries/removed-"+part, "")
		n.want(t, 204, "DELETE /v1/maps/pending/entries/removed-"+part, "", "Idempotency-Key", part)
		n.want(t, 429, "PUT /v1/maps/inflight/entries/another", fmt.Sprintf(`{"merchant":%q}`, part))
		wantText(t, n.want(t, 200, "GET /v1/card/payments/open-"+part, ""), `"status":"authorized"`)
	}
	wantText(t, n.want(t, 200, "GET /v1/maps/pending/count", ""), `"count":6`)
	wantText(t, n.want(t, 200, "GET /v1/maps/pending/count?where=merchant%3DM1", ""), `"count":2`)
	n.await(t, "GET /v1/maps/pending/explain?where=merchant%3DM1", "hash(merchant)")
	n.wantEvents(t, "waiting")
	n.wantTasks(t, "first", "high")
	n.wantTasks(t, "second", "normal")
	if !format1 {
		defer n.checkFormat2(t)()
	}

	n.clock.Advance(12 * time.Hour)
	n.wantEvents(t, "due")
	n.wantTasks(t, "delayed", "normal")
	for _, part := range fixtureParts {
		n.await(t, "GET /v1/card/payments/open-"+part, `"status":"reversed"`)
		if body := n.want(t, 200, "GET /v1/card/payments/confirmed-"+part, ""); !strings.Contains(body, `"status":"confirmed"`) || strings.Contains(body, "revers") {
			t.Errorf("the confirmed payment is %s", body)
		}
	}
}
