package autosplit_test

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"math"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/paygrid/paygrid/gridtest"
	"github.com/paygrid/paygrid/internal/fsm/catalog"
	"github.com/paygrid/paygrid/internal/fsm/command"
	"github.com/paygrid/paygrid/internal/kv/autosplit"
	"github.com/paygrid/paygrid/internal/kv/router"
	"github.com/paygrid/paygrid/internal/testutil/leaks"
	"github.com/paygrid/paygrid/internal/testutil/must"
	"github.com/paygrid/paygrid/internal/testutil/shardtest"
)

func TestMain(m *testing.M) { leaks.Check(m) }

type rig struct {
	*shardtest.Grid
	t      *testing.T
	router *router.Router
	inVain atomic.Bool
	looks  atomic.Int64 // windows, on all nodes
}

func (r *rig) Write(line []byte) (int, error) {
	if bytes.Contains(line, []byte("would not help")) {
		r.inVain.Store(true)
	}
	return len(line), nil
}

func start(t *testing.T, rules autosplit.Rules, spareCores float64) *rig {
	t.Parallel()
	r := &rig{Grid: shardtest.Start(t, 1, "maps: {spread: {}, whole: {single_slot: true}}"), t: t}
	rules.Window, rules.Windows, rules.SpareCores = cmp.Or(rules.Window, 30*time.Millisecond), 3, func() float64 { r.looks.Add(1); return spareCores }
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	for _, n := range r.Nodes {
		r.router = router.New(n.Cluster, n.Shards, n.Clock)
		running.Go(func() {
			(&autosplit.Splitter{Rules: rules, Cluster: n.Cluster, Shards: n.Shards, Logger: slog.New(slog.NewTextHandler(r, nil))}).Run(t.Context())
		})
	}
	return r
}

func (r *rig) put(mapName string) {
	request := command.Request{Independent: true}
	for i := range 1000 {
		request.Ops = append(request.Ops, command.Op{Kind: command.Put, Target: mapName, Key: fmt.Sprint(i), Value: make([]byte, 100)})
	}
	_, err := r.router.Write(context.Background(), must.Get(catalog.Decode(r.Nodes[0].Cluster.Catalog())), request)
	must.OK(r.t, err)
}

// writeUntil returns the reasons for the splits by then.
func (r *rig) writeUntil(mapName string, condition func() bool) (reasons string) {
	gridtest.Eventually(r.t, "the splitter to decide", func() bool { r.put(mapName); return condition() })
	for _, shard := range r.Nodes[2].Cluster.Layout().Shards {
		reasons += shard.Reason
	}
	return reasons
}

func (r *rig) hasSplit() bool { return r.router.Shards() > 1 }

func TestALargeShardSplitsUntilItsPartsAreSmallEnough(t *testing.T) {
	r := start(t, autosplit.Rules{Bytes: 80 << 10, Busy: math.Inf(1)}, 8) // the entries take about 210 KiB
	if reasons := r.writeUntil("spread", func() bool { return r.router.Shards() == 4 }); !strings.Contains(reasons, "as shard 0 held 20") {
		t.Errorf("the reasons are %q", reasons)
	}
	looked := r.looks.Load()
	if r.writeUntil("spread", func() bool { return r.looks.Load() > looked+30 }); r.router.Shards() != 4 {
		t.Errorf("there are %d shards", r.router.Shards())
	}
}

func TestASaturatedLeaderSplits(t *testing.T) {
	r := start(t, autosplit.Rules{Bytes: math.MaxInt64, Window: 500 * time.Millisecond}, 2) // which a slow write fits in
	if reasons := r.writeUntil("spread", r.hasSplit); !strings.Contains(reasons, "saturated, with 2.0 cores to spare") {
		t.Errorf("the reasons are %q", reasons)
	}
}

func TestNoShardSplitsWithoutCoresToSpare(t *testing.T) {
	r := start(t, autosplit.Rules{Bytes: math.MaxInt64, Window: 200 * time.Millisecond}, 1)
	if reasons := r.writeUntil("spread", func() bool { return r.looks.Load() > 30 }); reasons != "" {
		t.Errorf("it split %s", reasons)
	}
}

func TestNoShardSplitsForOneLargeHotSlot(t *testing.T) {
	r := start(t, autosplit.Rules{Bytes: 1}, 8)
	if reasons := r.writeUntil("whole", func() bool { return r.inVain.Load() && r.looks.Load() > 60 }); reasons != "" {
		t.Errorf("it split %s", reasons)
	}
}
