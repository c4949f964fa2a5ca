package node_test

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/paygrid/paygrid/config"
	"github.com/paygrid/paygrid/grid"
	"github.com/paygrid/paygrid/gridtest"
	"github.com/paygrid/paygrid/node"
)

// scrape returns the values of the series that begin with prefix, on all running nodes.
func scrape(t *testing.T, cluster *gridtest.Cluster, prefix string) (values []float64) {
	t.Helper()
	for _, n := range cluster.Nodes() {
		if !n.Running() {
			continue
		}
		response, err := (&http.Client{Transport: &http.Transport{DisableKeepAlives: true}}).Get(n.URL() + "/metrics")
		if err != nil {
			t.Fatal(err)
		}
		text, _ := io.ReadAll(response.Body)
		response.Body.Close()
		for line := range strings.Lines(string(text)) {
			if fields := strings.Fields(line); strings.HasPrefix(line, "paygrid_"+prefix) {
				value, _ := strconv.ParseFloat(fields[len(fields)-1], 64)
				values = append(values, value)
			}
		}
	}
	return values
}

func TestMetricsAddUpOverTheNodes(t *testing.T) {
	t.Parallel()
	cluster := gridtest.Start(t, gridtest.Options{
		Config:    `maps: {inflight: {limits: [{by: merchant, max: 4, overrides: {M2: 1}}]}}`,
		Configure: func(c *config.Config) { c.Node.RESPAddr = "127.0.0.1:0" },
	})
	expect := func(prefix string, want float64) {
		t.Helper()
		gridtest.Eventually(t, prefix+" adding up to "+strconv.Itoa(int(want)), func() bool {
			sum := 0.0
			for _, value := range scrape(t, cluster, prefix) {
				sum += value
			}
			return sum == want
		})
	}
	ctx := t.Context()
	inflight := grid.NewMap[string, map[string]string](cluster.Grid(), "inflight")
	for i, merchant := range []string{"M1", "M1", "M2", "M2"} {
		if err := inflight.Put(ctx, strconv.Itoa(i), map[string]string{"merchant": merchant}, grid.TTL(time.Minute)); errors.Is(err, grid.ErrLimit) != (i == 3) {
			t.Fatalf("put %d: %v", i, err)
		}
	}
	redis, err := net.Dial("tcp", cluster.Node(1).Addr("resp"))
	if err != nil {
		t.Fatal(err)
	}
	defer redis.Close()
	_, _ = io.WriteString(redis, "MSET a 1 b 2 c 3\r\nSET a 1 NX\r\nGET a\r\n")

	expect(`requests_total{op="write",outcome="ok",port="go"}`, 3)
	expect(`requests_total{op="write",outcome="limit",port="go"}`, 1)
	expect(`request_duration_seconds_count{op="write",port="go"}`, 4)
	expect(`requests_total{op="write",outcome="ok",port="resp"}`, 3)
	expect(`requests_total{op="write",outcome="condition_failed",port="resp"}`, 1)
	expect(`requests_total{op="get",outcome="ok",port="resp"}`, 1)
	expect(`map_entries{map="inflight"}`, 3)
	expect(`limit_refusals_total{limit="merchant",map="inflight"}`, 3) // one, on each replica
	expect(`limit_use_ratio{limit="merchant",map="inflight"}`, 3)      // M2 is full, though M1 has more
	expect(`raft_leader{`, 3)                                          // two shards and the meta group

	cluster.Advance(time.Hour)
	expect(`expiry_lateness_seconds_count`, 3)
	expect(`expiry_lateness_seconds_bucket{le="16.384"}`, 0)
	expect(`map_entries{map="inflight"}`, 0)

	cluster.Node(1).Kill()
	cluster.Node(2).Kill()
	expect(`cluster_leaderless_shards`, 2)
	expect(`cluster_nodes{state="alive"}`, 1)
}

func TestStagesMakeABoundedNumberOfSeries(t *testing.T) {
	t.Parallel()
	cluster := gridtest.Start(t, gridtest.Options{Nodes: 1})
	queue := grid.NewQueue[int](cluster.Grid(), "q")
	err := queue.Handle(func(ctx context.Context, job grid.Job[int]) error {
		grid.Stage(ctx, strconv.Itoa(job.Value))()
		return nil
	})
	for i := 0; i < 50 && err == nil; i++ {
		_, err = queue.Enqueue(t.Context(), grid.Task[int]{Value: i})
	}
	if err != nil {
		t.Fatal(err)
	}
	gridtest.Eventually(t, "18 stages under other", func() bool {
		other := scrape(t, cluster, `handler_stage_seconds_count{lane="q",stage="other"}`)
		return len(other) == 1 && other[0] == 18
	})
	if series := scrape(t, cluster, "handler_stage_seconds_count"); len(series) != 33 {
		t.Errorf("%d series, want 32 and other", len(series))
	}
}

type journalWriter struct{ *journal }

func (w journalWriter) Write(line []byte) (int, error) {
	w.note(string(line))
	return len(line), nil
}

func TestLibrariesLogThroughTheNodesLogger(t *testing.T) {
	t.Parallel()
	log := new(journal)
	options := node.Options{Logger: slog.New(slog.NewTextHandler(journalWriter{log}, &slog.HandlerOptions{Level: slog.LevelDebug}))}
	var join []string
	for range 2 {
		settings := lone(t, "")
		settings.Node.Join = join
		n, err := node.Start(t.Context(), settings, options)
		if err != nil {
			t.Fatal(err)
		}
		defer n.Stop(t.Context()) //nolint:errcheck // the test is about the start
		join = []string{n.ClusterAddr()}
	}
	for _, library := range []string{"raft", "memberlist"} {
		gridtest.Eventually(t, "a line from "+library, func() bool {
			log.mu.Lock()
			defer log.mu.Unlock()
			return strings.Contains(strings.Join(log.lines, "\n"), "library="+library)
		})
	}
}
