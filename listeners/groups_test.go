package listeners_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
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
	"github.com/paygrid/paygrid/plugin"
)

// A groupOwner is a plugin with the queue q.
type groupOwner struct {
	definition config.Queue
	handler    func(ctx context.Context, group string) error
	host       atomic.Value // of the last node that started
}

func (*groupOwner) Name() string               { return "test" }
func (*groupOwner) Stop(context.Context) error { return nil }
func (o *groupOwner) Start(ctx context.Context, host plugin.Host) error {
	o.host.Store(host)
	return errors.Join(host.DeclareQueue(ctx, "q", o.definition), o.queue(host).Handle(func(ctx context.Context, j job) error {
		return o.handler(ctx, api.GroupOf(j.Key))
	}))
}

func (*groupOwner) queue(host plugin.Host) *grid.Queue[int] {
	return grid.NewQueue[int](host.Grid(), "q")
}

func (o *groupOwner) start(t *testing.T, options gridtest.Options) *gridtest.Cluster {
	options.Plugins = func() []plugin.Plugin { return []plugin.Plugin{o} }
	return gridtest.Start(t, options)
}

// add gives each group so many tasks, of which none waits for another.
func (o *groupOwner) add(t *testing.T, each int, groups ...string) error {
	var tasks []grid.Task[int]
	for _, group := range groups {
		for i := range each {
			tasks = append(tasks, grid.Task[int]{Key: fmt.Sprintf("{%d}%s", i, group)})
		}
	}
	_, err := o.queue(o.host.Load().(plugin.Host)).EnqueueMany(t.Context(), tasks)
	return err
}

func (o *groupOwner) checkRoom(t *testing.T, group string) error {
	host := o.host.Load().(plugin.Host)
	txn := host.Grid().Txn()
	o.queue(host).In(txn).CheckRoom("{0}" + group)
	return txn.Commit(t.Context())
}

func grouped(concurrency, maxPending int, groups config.Groups) config.Queue {
	retry := config.Retry{Backoff: time.Hour, MaxBackoff: 10 * time.Hour}
	return config.Queue{Delivery: config.Delivery{Concurrency: concurrency, MaxPending: maxPending, Retry: retry}, Groups: groups}
}

func named(prefix string, n int) (names []string) {
	for i := range n {
		names = append(names, fmt.Sprint(prefix, i))
	}
	return names
}

func groupsOf(t *testing.T, c *gridtest.Cluster) []api.GroupStats {
	return expect[httpapi.QueueGroups](t, c, 200, "GET /v1/queues/q/groups", "").Groups
}

func TestGroupsThatHangHoldOneCallEachAndDelayNeitherOthersNorASplit(t *testing.T) {
	t.Parallel()
	var hanging gauge
	release := make(chan struct{})
	o := &groupOwner{definition: grouped(8, 0, config.Groups{Concurrency: 4, MaxPending: 100_000}), handler: func(ctx context.Context, group string) error {
		if strings.HasPrefix(group, "hangs") {
			return hanging.hold(ctx, release)
		}
		return nil
	}}
	c := o.start(t, gridtest.Options{Nodes: 1})
	must.OK(t, o.add(t, 5000, "hangs0"))
	must.OK(t, o.add(t, 3, named("hangs", 300)...))
	must.OK(t, o.add(t, 1, named("fine", 4700)...))
	awaitSubscription(t, c, "q", 5900, 0)
	hanging.await(t, 300)
	if _, peak := hanging.add(0); peak != 300 || metric(t, c, `paygrid_lane_running{lane="q"}`) != 300 {
		t.Fatalf("300 groups held %d calls", peak)
	}

	if status, body := fetch(t, c, "POST", "/v1/cluster/resize", `{"shards":3}`); status/100 != 2 {
		t.Fatalf("%d %s", status, body)
	}
	gridtest.Eventually(t, "the split", func() bool { return len(expect[api.ClusterStatus](t, c, 200, "GET /v1/cluster", "").Shards) == 3 })
	if groups := groupsOf(t, c); len(groups) != 300 || groups[0].Group != "hangs0" || groups[0].Pending != 5003 || groups[0].Error != "" {
		t.Fatalf("got %d groups, the first %+v", len(groups), groups[0])
	}
	if n := expect[httpapi.Count](t, c, 200, "POST /v1/queues/q/groups/drop?group=hangs0", "").Count; n != 5003 {
		t.Fatalf("dropped %d", n)
	}
	close(release)
	awaitSubscription(t, c, "q", 0, 0)
}

func TestAGroupEarnsItsWorkersAndGetsItsShareBesideSlowOnes(t *testing.T) {
	t.Parallel()
	var calls sync.Map
	gaugeOf := func(group string) *gauge { g, _ := calls.LoadOrStore(group, new(gauge)); return g.(*gauge) }
	releases := map[string]chan struct{}{"slow": make(chan struct{}), "late": make(chan struct{})}
	o := &groupOwner{definition: grouped(4, 0, config.Groups{Concurrency: 5, MaxPending: 1000}), handler: func(ctx context.Context, group string) error {
		return gaugeOf(group).hold(ctx, releases[group])
	}}
	o.start(t, gridtest.Options{Nodes: 1})
	for _, step := range []struct {
		group string
		calls int
	}{{"slow", 5}, {"late", 3}} { // one each, and then all of the four, or half
		must.OK(t, o.add(t, 50, step.group))
		for range 10 {
			releases[step.group] <- struct{}{}
		}
		gaugeOf(step.group).await(t, step.calls)
		if _, peak := gaugeOf(step.group).add(0); peak != step.calls {
			t.Fatalf("%s had %d calls at once", step.group, peak)
		}
	}
}

func TestADeadGroupIsOnlyProbedAndCatchesUp(t *testing.T) {
	t.Parallel()
	var (
		calls atomic.Int64
		up    atomic.Bool
	)
	o := &groupOwner{definition: grouped(0, 0, config.Groups{Concurrency: 4, MaxPending: 10_000}), handler: func(_ context.Context, group string) error {
		if group == "down" && !up.Load() {
			calls.Add(1)
			return errors.New("refused")
		}
		return nil
	}}
	c := o.start(t, gridtest.Options{Nodes: 1})
	awaitCalls := func(least, most int64) {
		t.Helper()
		gridtest.Eventually(t, "the probes", func() bool { return calls.Load() >= least })
		must.OK(t, o.add(t, 20, "fine"))
		if awaitSubscription(t, c, "q", 500, 0); calls.Load() > most {
			t.Fatalf("%d calls, want at most %d", calls.Load(), most)
		}
	}
	must.OK(t, o.add(t, 500, "down"))
	awaitCalls(3, 3)
	gridtest.Eventually(t, "the metric", func() bool { return metric(t, c, `paygrid_lane_failing_groups{lane="q"}`) == 1 })
	if groups := groupsOf(t, c); len(groups) != 1 || groups[0].Pending != 500 || groups[0].Error != "refused" {
		t.Fatalf("got %+v", groups)
	}
	c.Advance(90 * time.Minute)
	awaitCalls(3+1, 3+1+3) // one probe, and the retries until their own breaker opens

	up.Store(true)
	gridtest.Eventually(t, "the backlog to drain", func() bool {
		expect[httpapi.Count](t, c, 200, "POST /v1/queues/q/groups/retry?group=down", "") // an ack may have been on its way
		return len(groupsOf(t, c)) == 0
	})
	if failing := metric(t, c, `paygrid_lane_failing_groups{lane="q"}`); failing != 0 {
		t.Fatalf("%v groups are failing", failing)
	}
}

func TestEachGroupHasItsOwnBoundAlsoAfterARestart(t *testing.T) {
	t.Parallel()
	o := &groupOwner{definition: grouped(0, 250, config.Groups{Concurrency: 1, MaxPending: 200}), handler: func(context.Context, string) error {
		return errors.New("refused")
	}}
	c := o.start(t, gridtest.Options{Nodes: 1, Config: "cluster: {shards: 1}"})
	full := func(group, want string) {
		t.Helper()
		for _, err := range []error{o.checkRoom(t, group), o.add(t, 1, group)} {
			if !errors.Is(err, grid.ErrFull) || !strings.Contains(err.Error(), want) {
				t.Fatalf("%s: got %v", group, err)
			}
		}
	}
	must.OK(t, o.add(t, 200, "a"))
	c.Restart(c.Nodes()...)
	full("a", `200 items for "a"`)
	must.OK(t, o.add(t, 50, "b"))
	full("b", "250 items waiting")
	must.OK(t, o.checkRoom(t, "c"))
	must.OK(t, o.add(t, 2, "c"))
	full("c", "250 items waiting")
	awaitSubscription(t, c, "q", 252, 0)

	expect[httpapi.Count](t, c, 200, "POST /v1/queues/q/groups/drop?group=a", "")
	must.OK(t, errors.Join(o.checkRoom(t, "a"), o.checkRoom(t, "b")))
	if err := o.add(t, 1, ""); !errors.Is(err, grid.ErrInvalid) {
		t.Fatalf("a task without a group: %v", err)
	}
	expect[api.Error](t, c, 400, "POST /v1/queues/q/groups/drop", "")
	expect[api.Error](t, c, 404, "GET /v1/queues/other/groups", "")
}

func TestAQueueGainsGroupsWithItsTasksOnceTheFormatAllows(t *testing.T) {
	t.Parallel()
	var done record[string]
	o := &groupOwner{definition: grouped(0, 0, config.Groups{}), handler: func(_ context.Context, group string) error {
		done.add(group)
		return nil
	}}
	c := o.start(t, gridtest.Options{Nodes: 1, Format: 1, Config: "cluster: {shards: 1}"})
	declare := func() error {
		return o.host.Load().(plugin.Host).DeclareQueue(t.Context(), "q", grouped(0, 0, config.Groups{Concurrency: 1, MaxPending: 2}))
	}
	for _, err := range []error{declare(), o.checkRoom(t, "a")} {
		if err == nil || !strings.Contains(err.Error(), "needs cluster format 2") {
			t.Fatalf("got %v", err)
		}
	}
	fetch(t, c, "POST", "/v1/queues/q/pause", "")
	must.OK(t, o.add(t, 2, "a", "b"))
	c.Node(0).Upgrade()
	gridtest.Eventually(t, "the groups", func() bool { return declare() == nil })
	if err := o.checkRoom(t, "a"); !errors.Is(err, grid.ErrFull) {
		t.Fatalf("got %v", err)
	}
	fetch(t, c, "POST", "/v1/queues/q/resume", "")
	if got := slices.Sorted(slices.Values(done.await(t, 4))); !slices.Equal(got, []string{"a", "a", "b", "b"}) {
		t.Fatalf("got %v", got)
	}
}
