package node_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"log/slog"
	"net/http"
	"os"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/paygrid/paygrid/config"
	"github.com/paygrid/paygrid/grid"
	"github.com/paygrid/paygrid/gridtest"
	"github.com/paygrid/paygrid/internal/kv/api"
	"github.com/paygrid/paygrid/internal/server/httpapi"
	"github.com/paygrid/paygrid/internal/testutil/must"
	"github.com/paygrid/paygrid/node"
)

func request(t *testing.T, n *gridtest.Node, pattern, body string, status int) []byte {
	t.Helper()
	method, path, _ := strings.Cut(pattern, " ")
	response, err := http.DefaultClient.Do(must.Get(http.NewRequestWithContext(t.Context(), method, n.URL()+path, strings.NewReader(body))))
	must.OK(t, err)
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if err != nil || response.StatusCode != status {
		t.Fatalf("%s gave %d, not %d: %.300s %v", pattern, response.StatusCode, status, answer, err)
	}
	return answer
}

func statusOf(t *testing.T, n *gridtest.Node) (status api.ClusterStatus) {
	t.Helper()
	must.OK(t, json.Unmarshal(request(t, n, "GET /v1/cluster", "", 200), &status))
	return status
}

func resize(t *testing.T, n *gridtest.Node, shards int) {
	t.Helper()
	request(t, n, "POST /v1/cluster/resize", fmt.Sprintf(`{"shards":%d}`, shards), 204)
}

func awaitShards(t *testing.T, n *gridtest.Node, shards int) (status api.ClusterStatus) {
	t.Helper()
	gridtest.Eventually(t, fmt.Sprint(shards, " shards"), func() bool {
		status = statusOf(t, n)
		return len(status.Shards) == shards && !status.Moving
	})
	return status
}

func fill(t *testing.T, g *grid.Grid, entries int) {
	t.Helper()
	values := map[int]int{}
	for i := range entries {
		values[i] = i
	}
	must.OK(t, grid.NewMap[int, int](g, "still").PutMany(t.Context(), values))
}

func wantFilled(t *testing.T, g *grid.Grid, entries int) {
	t.Helper()
	seen, still := map[int]bool{}, grid.NewMap[int, int](g, "still")
	for entry, err := range still.Entries(t.Context()) {
		if err != nil || seen[entry.Key] || entry.Value != entry.Key {
			t.Errorf("a scan gave %+v, %v", entry, err)
			return
		}
		seen[entry.Key] = true
	}
	if count, err := still.Count(t.Context()); len(seen) != entries || count != entries {
		t.Errorf("a scan found %d of %d entries, and a count %d, %v", len(seen), entries, count, err)
	}
}

// meanwhile repeats steps side by side until the function that it returns is called.
func meanwhile(t *testing.T, steps ...func()) (stop func()) {
	var stopped atomic.Bool
	var running sync.WaitGroup
	for _, step := range steps {
		running.Go(func() {
			for !stopped.Load() && !t.Failed() {
				step()
			}
		})
	}
	stop = func() { stopped.Store(true); running.Wait() }
	t.Cleanup(stop)
	return stop
}

func TestNoCallNoticesSplits(t *testing.T) {
	t.Parallel()
	const entries, counters = 3000, 24
	ctx, c := t.Context(), gridtest.Start(t, gridtest.Options{Config: "cluster: {shards: auto}"})
	awaitShards(t, c.Node(0), 1)
	fill(t, c.Grid(), entries)

	// A counter only rises by one, so each event or read that is lost, doubled or late shows.
	var heard, sent [counters]atomic.Int64
	for _, n := range c.Nodes() {
		listener := config.Listener{Name: "order", On: []string{"added", "updated"}}
		must.OK(t, grid.NewMap[int, int64](n.Grid(), "counters").Listen(listener, func(_ context.Context, event grid.Event[int, int64]) error {
			if last := heard[event.Key].Swap(event.Value); event.Value != last+1 {
				t.Errorf("counter %d: the listener heard %d after %d", event.Key, event.Value, last)
			}
			return nil
		}))
	}
	watch := must.Get(grid.NewMap[int, int64](c.Node(2).Grid(), "counters").Watch(ctx))
	defer watch.Close()
	var watched [counters]int64
	hear := func(patience time.Duration) {
		ctx, cancel := context.WithTimeout(ctx, patience)
		defer cancel()
		if event, err := watch.Next(ctx); err == nil {
			if watched[event.Key]++; event.Value != watched[event.Key] {
				t.Errorf("the watch gave %+v, not %d", event, watched[event.Key])
			}
		} else if ctx.Err() == nil {
			t.Error(err)
		}
	}
	steps := []func(){func() { hear(10 * time.Millisecond) }, func() { wantFilled(t, c.Node(1).Grid(), entries) }}
	for i, n := range c.Nodes() {
		mine, theirs := grid.NewMap[int, int64](n.Grid(), "counters"), grid.NewMap[int, int64](c.Node((i+1)%3).Grid(), "counters")
		steps = append(steps, func() {
			for key := i; key < counters; key += 3 {
				sum, err := mine.Increment(ctx, key, 1)
				read, _, readErr := theirs.Get(ctx, key)
				if want := sent[key].Add(1); sum != want || read != want {
					t.Errorf("counter %d is %d and reads %d, not %d: %v, %v", key, sum, read, want, err, readErr)
				}
			}
		})
	}
	stop := meanwhile(t, steps...)
	resize(t, c.Node(1), 6)
	var backups [][]byte
	for status := statusOf(t, c.Node(0)); len(status.Shards) < 6; status = statusOf(t, c.Node(0)) {
		backup := request(t, c.Node(0), "POST /v1/cluster/backup", "", 200)
		if len(backups) < len(status.Shards) {
			backups = append(backups, backup)
		}
	}
	status := awaitShards(t, c.Node(0), 6)
	stop()
	for _, shard := range status.Shards {
		if shard.Slots < 682 || shard.Slots > 683 || shard.ID > 0 && shard.Reason != "for a resize to 6 shards" {
			t.Errorf("%+v", shard)
		}
	}
	gridtest.Eventually(t, "every event", func() bool {
		for key := range sent {
			for want := sent[key].Load(); watched[key] < want && !t.Failed(); {
				hear(time.Second)
			}
			if heard[key].Load() < sent[key].Load() {
				return t.Failed()
			}
		}
		return true
	})
	c.Restart(c.Nodes()...)
	wantFilled(t, c.Grid(), entries)
	for _, backup := range backups[max(0, len(backups)-2):] {
		fresh := gridtest.Start(t, gridtest.Options{Nodes: 1})
		request(t, fresh.Node(0), "POST /v1/cluster/restore", string(backup), 200)
		wantFilled(t, fresh.Grid(), entries)
	}
}

func TestLeasesLocksLimitsAndDeadlinesOutlastSplits(t *testing.T) {
	t.Parallel()
	const count = 20
	ctx, c := t.Context(), gridtest.Start(t, gridtest.Options{Nodes: 1, Config: `
cluster: {shards: 1}
maps: {inflight: {limits: [{max: 1}]}}
queues: {ticks: {periodic: [{name: a, every: 1h}, {name: b, every: 1h}, {name: c, every: 1h}, {name: d, every: 1h}]}}`})
	n, pending, inflight := c.Node(0), grid.NewMap[int, int](c.Grid(), "pending"), grid.NewMap[int, int](c.Grid(), "inflight")
	var expired, ticks atomic.Int64
	must.OK(t, inflight.Put(ctx, 1, 1), pending.OnExpired("count", func(context.Context, grid.Event[int, int]) error { expired.Add(1); return nil }),
		grid.NewQueue[any](c.Grid(), "ticks").Handle(func(context.Context, grid.Job[any]) error { ticks.Add(1); return nil }))
	var tasks bytes.Buffer
	var locks []*grid.Lock
	for i := range count {
		must.OK(t, pending.Put(ctx, i, i, grid.TTL(50*time.Minute)))
		locks = append(locks, must.Get(pending.TryLock(ctx, i+count, 10*time.Hour)))
		fmt.Fprintf(&tasks, `{"key":%q,"value":1}`+"\n", strings.Repeat(strconv.Itoa(i), i%2))
	}
	request(t, n, "POST /v1/queues/q/tasks", tasks.String(), 202)
	var receipts []string
	gridtest.Eventually(t, "all tasks to be claimed", func() bool {
		var claimed httpapi.Claimed
		must.OK(t, json.Unmarshal(request(t, n, "POST /v1/queues/q/claim?lease=10h&max=100", "", 200), &claimed))
		for _, task := range claimed.Tasks {
			receipts = append(receipts, task.Receipt)
		}
		return len(receipts) == count
	})

	resize(t, n, 5)
	awaitShards(t, n, 5)
	request(t, n, "POST /v1/cluster/resize", `{"shards":4}`, 409)
	if err := inflight.Put(ctx, 2, 2); err == nil {
		t.Error("the limit was passed")
	}
	for i, lock := range locks {
		if other, err := pending.TryLock(ctx, i+count, time.Hour); other != nil {
			t.Errorf("a lock was given twice: %v", err)
		}
		must.OK(t, lock.Unlock(ctx))
	}
	ack := string(must.Get(json.Marshal(map[string]any{"receipts": receipts})))
	if answer := request(t, n, "POST /v1/queues/q/ack", ack, 200); bytes.Contains(answer, []byte(`-`)) {
		t.Errorf("receipts were lost: %s", answer)
	}
	request(t, n, "POST /v1/queues/q/ack", ack, 409)
	before := ticks.Load() // the hour may have turned meanwhile
	c.Advance(time.Hour)
	gridtest.Eventually(t, "expiries and ticks", func() bool { return expired.Load() == count && ticks.Load() >= before+4 })
}

func TestAReplicaThatMissesASplitGetsTheChildFromItsLeader(t *testing.T) {
	t.Parallel()
	var sent childSnapshots
	c := gridtest.Start(t, gridtest.Options{Config: "cluster: {shards: 1}", Log: &sent})
	fill(t, c.Grid(), 500)
	away := c.Node(2)
	away.Kill()
	resize(t, c.Node(0), 3)
	awaitShards(t, c.Node(0), 3)
	bulky := grid.NewMap[int, string](c.Grid(), "bulky")
	for i := range 240 { // past what any log keeps
		must.OK(t, bulky.Put(t.Context(), i%30, strings.Repeat("x", 64<<10)))
	}
	away.Restart()
	c.Settle()
	c.Node(0).Kill()
	fill(t, away.Grid(), 600) // which needs its vote on every shard
	c.Node(1).Kill()
	c.Restart(c.Node(0), away)
	if wantFilled(t, away.Grid(), 600); sent.Load() < 2 {
		t.Errorf("the two children sent %d snapshots", sent.Load())
	}
}

// childSnapshots counts, in the logs, those that the groups after the first shard's have sent.
type childSnapshots struct{ atomic.Int64 }

func (c *childSnapshots) Write(line []byte) (int, error) {
	if bytes.Contains(line, []byte("sent a snapshot")) && !bytes.Contains(line, []byte("group=1")) {
		c.Add(1)
	}
	return len(line), nil
}

func TestASurvivorThatMissedASplitRecoversAllThatItHad(t *testing.T) {
	t.Parallel()
	var last config.Config
	c := gridtest.Start(t, gridtest.Options{Config: "cluster: {shards: 1}", Configure: func(c *config.Config) { last = *c }})
	survivor := c.Node(2)
	fill(t, c.Grid(), 500)
	resize(t, c.Node(0), 2)
	awaitShards(t, c.Node(0), 2)
	gridtest.Eventually(t, "the survivor to have both shards", func() bool {
		return bytes.Count(request(t, survivor, "GET /v1/node/digests", "", 200), []byte("hash")) == 2
	})
	survivor.Kill()
	resize(t, c.Node(0), 4)
	awaitShards(t, c.Node(0), 4)
	// It hears of the splits, as a node does before it opens its shards, and then all others are lost.
	c.Node(0).Kill()
	c.Node(1).Kill()
	copyState(t, c.Node(0).DataDir(), survivor.DataDir())
	must.OK(t, node.Recover(last, nil, slog.New(slog.DiscardHandler)))
	survivor.Restart()
	awaitShards(t, survivor, 4)
	wantFilled(t, survivor.Grid(), 500)
}

// copyState puts one stopped node's version of the cluster's state into another's record.
func copyState(t *testing.T, from, to string) {
	type envelope struct {
		Format   int                        `json:"format"`
		Checksum uint32                     `json:"checksum"`
		Record   map[string]json.RawMessage `json:"record"`
	}
	var source, target envelope
	must.OK(t, json.Unmarshal(must.Get(os.ReadFile(from+"/node.json")), &source), json.Unmarshal(must.Get(os.ReadFile(to+"/node.json")), &target))
	target.Record["state"] = source.Record["state"]
	target.Checksum = crc32.ChecksumIEEE(must.Get(json.Marshal(target.Record)))
	must.OK(t, os.WriteFile(to+"/node.json", must.Get(json.Marshal(target)), 0o600))
}

func TestNodesBeyondTheReplicasGetTheirShare(t *testing.T) {
	t.Parallel()
	c := gridtest.Start(t, gridtest.Options{Nodes: 2, Config: "cluster: {shards: auto, replicas: 2}"})
	fill(t, c.Grid(), 1000)
	c.Add()
	c.Add()
	leads, holds := map[string]int{}, map[string]int{}
	for _, shard := range awaitShards(t, c.Node(0), 4).Shards {
		leads[shard.Leader]++
		for _, name := range shard.Replicas {
			holds[name]++
		}
	}
	if fmt.Sprint(leads, holds) != "map[n1:1 n2:1 n3:1 n4:1] map[n1:2 n2:2 n3:2 n4:2]" {
		t.Errorf("the nodes lead %v and hold %v", leads, holds)
	}
	wantFilled(t, c.Node(3).Grid(), 1000)
}

func TestARestoreGoesOnThroughSplits(t *testing.T) {
	t.Parallel()
	const entries, tasks = 40_000, 500
	old := gridtest.Start(t, gridtest.Options{Nodes: 1})
	fill(t, old.Grid(), entries)
	request(t, old.Node(0), "POST /v1/queues/q/tasks", strings.Repeat(`{"value":1}`+"\n", tasks), 202)
	backup := string(request(t, old.Node(0), "POST /v1/cluster/backup", "", 200))

	fresh := gridtest.Start(t, gridtest.Options{Nodes: 1, Config: "cluster: {shards: 1}"})
	n := fresh.Node(0)
	request(t, n, "POST /v1/cluster/restore", backup[:len(backup)-1], 400)
	resize(t, n, 3)
	awaitShards(t, n, 3)
	resize(t, n, 12)
	request(t, n, "POST /v1/cluster/restore", backup, 200)
	awaitShards(t, n, 12)
	wantFilled(t, fresh.Grid(), entries)
	if queues := request(t, n, "GET /v1/queues", "", 200); !bytes.Contains(queues, fmt.Append(nil, `"pending":`, tasks)) {
		t.Errorf("the queues are %s", queues)
	}
}

func TestARepeatOfATransactionWhoseSlotsHavePartedGetsItsFirstAnswer(t *testing.T) {
	t.Parallel()
	c := gridtest.Start(t, gridtest.Options{Nodes: 1, Config: "cluster: {shards: 1}\nmaps: {spread: {}, whole: {single_slot: true}}"})
	var txns []*grid.Txn
	for i := range 8 {
		txn := c.Grid().TxnAcross(strconv.Itoa(i), "spread", "whole")
		grid.NewMap[int, int](c.Grid(), "spread").In(txn).Put(i, 1, grid.IfAbsent())
		grid.NewMap[int, int](c.Grid(), "whole").In(txn).Put(i, 1)
		must.OK(t, txn.Commit(t.Context(), grid.IdempotencyKey(strconv.Itoa(i))))
		txns = append(txns, txn)
	}
	resize(t, c.Node(0), 4)
	awaitShards(t, c.Node(0), 4)
	parted := 0
	for i, txn := range txns {
		must.OK(t, txn.Commit(t.Context(), grid.IdempotencyKey(strconv.Itoa(i))))
		if errors.Is(txn.Commit(t.Context(), grid.IdempotencyKey("new")), grid.ErrInvalid) {
			parted++
		}
	}
	if parted == 0 {
		t.Error("no new transaction was refused")
	}
}

func TestAStuckHandlerPutsOffASplitOnlyForAWhile(t *testing.T) {
	t.Parallel()
	c := gridtest.Start(t, gridtest.Options{Nodes: 1, Config: "cluster: {shards: 1}"})
	var calls atomic.Int64
	stuck := grid.NewMap[int, int](c.Grid(), "stuck")
	must.OK(t, stuck.OnAdded("wait", func(ctx context.Context, _ grid.Event[int, int]) error {
		if calls.Add(1) == 1 {
			<-ctx.Done()
		}
		return ctx.Err()
	}), stuck.Put(t.Context(), 1, 1))
	gridtest.Eventually(t, "the handler to run", func() bool { return calls.Load() == 1 })
	resize(t, c.Node(0), 2)
	gridtest.Eventually(t, "the event to come again", func() bool { c.Advance(time.Second); return calls.Load() == 2 })
	awaitShards(t, c.Node(0), 2)
}
