package backup_test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/paygrid/paygrid/config"
	"github.com/paygrid/paygrid/grid"
	"github.com/paygrid/paygrid/gridtest"
	"github.com/paygrid/paygrid/internal/kv/api"
	"github.com/paygrid/paygrid/internal/testutil/must"
)

const archived = `
maps:
  left: {indexes: [n], listeners: [{name: audit, on: [added, removed], handler: audit}]}
  right: {storage: disk}
  inflight: {limits: [{max: 2}]}
`

// A primary is one node that writes an archive.
type primary struct {
	*gridtest.Cluster
	t      *testing.T
	folder string
	off    bool
}

func startPrimary(t *testing.T) *primary {
	p := &primary{t: t, folder: filepath.Join(t.TempDir(), "archive")}
	p.Cluster = gridtest.Start(t, gridtest.Options{Nodes: 1, Config: archived, Configure: func(c *config.Config) {
		if !p.off {
			c.Archive.URL = p.url()
		}
	}})
	call(t, p.Node(0), "POST /v1/listeners/left/audit/pause", nil, 204)
	p.awaitArchived()
	return p
}

func (p *primary) url() string { return "file://" + p.folder }

func (p *primary) archiving(on bool) {
	p.off = !on
	must.Get(p.Node(0).Reload())
}

// awaitArchived returns once the archive can restore every write.
func (p *primary) awaitArchived() {
	gridtest.Eventually(p.t, "the archive", func() bool {
		var status api.ArchiveStatus
		must.OK(p.t, json.Unmarshal(call(p.t, p.Node(0), "GET /v1/archive", nil, 200), &status))
		return !status.Latest.IsZero() && !slices.ContainsFunc(status.Shards, func(s api.ArchiveShard) bool { return s.State != api.ArchiveWriting || s.LagSeconds > 0 })
	})
}

// pair stores one number in two maps in a transaction.
func (p *primary) pair(ctx context.Context, key string, n int) error {
	txn := p.Grid().Txn()
	grid.NewMap[string, int](p.Grid(), "left").In(txn).Put(key, n)
	grid.NewMap[string, int](p.Grid(), "right").In(txn).Put(key, n)
	return txn.Commit(ctx)
}

// churn rewrites a few pairs until it is stopped.
func (p *primary) churn() (stop func()) {
	done := make(chan struct{})
	var running sync.WaitGroup
	running.Go(func() {
		for n := 0; ; n++ {
			select {
			case <-done:
				return
			case <-time.After(2 * time.Millisecond):
			}
			if err := p.pair(context.Background(), fmt.Sprint("hot", n%8), n); err != nil {
				p.t.Error(err)
			}
		}
	})
	stop = sync.OnceFunc(func() {
		close(done)
		running.Wait()
	})
	p.t.Cleanup(stop)
	return stop
}

func resize(t *testing.T, c *gridtest.Cluster, n *gridtest.Node, shards int) {
	call(t, n, "POST /v1/cluster/resize", fmt.Appendf(nil, `{"shards":%d}`, shards), 204)
	gridtest.Eventually(t, "the split", func() bool { return len(statusOf(t, n).Shards) == shards })
	c.Settle()
}

func statusOf(t *testing.T, n *gridtest.Node) (status api.ClusterStatus) {
	t.Helper()
	must.OK(t, json.Unmarshal(call(t, n, "GET /v1/cluster", nil, 200), &status))
	return status
}

// dump returns the entries of the archived maps with their versions and deadlines, and the number of waiting events.
// It is empty if the node serves no data.
func dump(t *testing.T, n *gridtest.Node) string {
	t.Helper()
	var all bytes.Buffer
	for _, name := range []string{"left", "right", "inflight"} {
		response, err := http.Get(n.URL() + "/v1/maps/" + name + "/export")
		if err != nil {
			return ""
		}
		_, err = all.ReadFrom(response.Body)
		if response.Body.Close(); err != nil || response.StatusCode != http.StatusOK {
			return ""
		}
	}
	for _, subscription := range holdOf(t, n).Subscriptions {
		fmt.Fprintln(&all, subscription.Subscription, subscription.Pending)
	}
	return all.String()
}

func replay(t *testing.T, n *gridtest.Node, request api.ArchiveRestore, status int, parts ...string) {
	t.Helper()
	wantParts(t, call(t, n, "POST /v1/cluster/replay", must.Get(json.Marshal(request)), status), parts...)
}

func wantParts(t *testing.T, answer []byte, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !bytes.Contains(answer, []byte(part)) {
			t.Errorf("%q is missing from %s", part, answer)
		}
	}
}

func wantPairs(t *testing.T, n *gridtest.Node) {
	t.Helper()
	for i := range 8 {
		left, _, err := grid.NewMap[string, int](n.Grid(), "left").Get(t.Context(), fmt.Sprint("hot", i))
		right, _, rightErr := grid.NewMap[string, int](n.Grid(), "right").Get(t.Context(), fmt.Sprint("hot", i))
		if must.OK(t, err, rightErr); left != right {
			t.Errorf("a transaction is torn: %d and %d", left, right)
		}
	}
}

func TestAnArchiveRestoresAnyMomentOntoOtherShards(t *testing.T) {
	t.Parallel()
	ctx, p := t.Context(), startPrimary(t)
	left := grid.NewMap[string, int](p.Grid(), "left")
	for i := range 30 {
		must.OK(t, p.pair(ctx, fmt.Sprint("k", i), i), left.Put(ctx, fmt.Sprint("timed", i), i, grid.TTL(time.Hour)))
	}
	call(t, p.Node(0), "PUT /v1/maps/inflight/entries/a", []byte("1"), 201)
	stop := p.churn()
	resize(t, p.Cluster, p.Node(0), 3)
	amidWrites := time.Now()
	stop()
	before, moment := dump(t, p.Node(0)), time.Now()
	for i := range 20 {
		call(t, p.Node(0), fmt.Sprint("DELETE /v1/maps/right/entries/k", i), nil, 204)
	}
	must.OK(t, left.Put(ctx, "late", 1))
	after := dump(t, p.Node(0))
	p.awaitArchived()

	budget := config.Size(100 << 10)
	fresh := gridtest.Start(t, gridtest.Options{Nodes: 1, Config: "{cluster: {shards: 5}, maps: {notes: {bookkeeping: true}}}", Configure: func(c *config.Config) {
		c.Node.MemoryBudget = budget
	}})
	n := fresh.Node(0)
	replay(t, n, api.ArchiveRestore{From: p.url() + "/nowhere"}, 404, "node n1 cannot read")
	replay(t, n, api.ArchiveRestore{From: p.url(), To: moment.Add(time.Hour)}, 400, "yet to come")
	replay(t, n, api.ArchiveRestore{From: p.url(), To: moment.Add(-time.Hour)}, 400, "no earlier time", "the archive reaches from")
	replay(t, n, api.ArchiveRestore{From: "s3://id:hush@pay/a"}, 400, "must not hold credentials")
	if holdOf(t, n).Held {
		t.Fatal("a refused restore held the cluster")
	}

	// One that is cut short serves nothing, and the next may be to another time.
	call(t, n, "PUT /v1/maps/notes/entries/large", bytes.Repeat([]byte("a"), 200<<10), 201)
	gridtest.Eventually(t, "the budget to be passed", func() bool {
		return grid.NewMap[string, int](n.Grid(), "notes").Put(ctx, fmt.Sprint(time.Now().UnixNano()), 1) != nil
	})
	var restoring sync.WaitGroup
	restoring.Go(func() { // it waits for room
		if response, err := http.Post(n.URL()+"/v1/cluster/replay", "application/json", strings.NewReader(`{"from":"`+p.url()+`"}`)); err == nil {
			response.Body.Close()
		}
	})
	gridtest.Eventually(t, "the restore to begin", func() bool { return holdOf(t, n).Restoring })
	n.Kill()
	restoring.Wait()
	budget = 0
	n.Restart()
	call(t, n, "GET /v1/maps/left/entries/k1", nil, 503)
	call(t, n, "POST /v1/cluster/resume", nil, 409)
	replay(t, n, api.ArchiveRestore{From: p.url(), To: moment}, 200)
	if got := dump(t, n); got != before || !holdOf(t, n).Held {
		t.Errorf("restored:\n%s\nand the primary had:\n%s", got, before)
	}
	call(t, n, "PUT /v1/maps/inflight/entries/b", []byte("1"), 201)
	call(t, n, "PUT /v1/maps/inflight/entries/c", []byte("1"), 429)
	call(t, n, "DELETE /v1/maps/inflight/entries/b", nil, 204)

	replay(t, n, api.ArchiveRestore{From: p.url()}, 409, "in use")
	replay(t, n, api.ArchiveRestore{From: p.url(), Force: true}, 200)
	if got := dump(t, n); got != after {
		t.Errorf("restored:\n%s\nand the primary has:\n%s", got, after)
	}

	single := gridtest.Start(t, gridtest.Options{Nodes: 1, Config: "cluster: {shards: 1}"}).Node(0)
	p.Node(0).Kill()
	var pieces []string
	must.OK(t, filepath.WalkDir(p.folder, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && strings.Contains(path, "/000/log/") {
			pieces = append(pieces, path)
		}
		return err
	}))
	last := slices.Max(pieces)
	whole := must.Get(os.ReadFile(last))
	must.OK(t, os.Remove(last), os.WriteFile(last, whole[:len(whole)-6], 0o600))
	replay(t, single, api.ArchiveRestore{From: p.url()}, 400, strings.TrimPrefix(last, p.folder+"/"), "the latest time that can be restored")
	if holdOf(t, single).Restoring {
		t.Fatal("a damaged archive changed the cluster")
	}
	must.OK(t, os.WriteFile(last, whole, 0o600))
	replay(t, single, api.ArchiveRestore{From: p.url(), To: amidWrites}, 200)
	wantPairs(t, single)
}
