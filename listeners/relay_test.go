package listeners_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/paygrid/paygrid/grid"
	"github.com/paygrid/paygrid/gridtest"
	"github.com/paygrid/paygrid/internal/kv/api"
	"github.com/paygrid/paygrid/internal/server/httpapi"
	"github.com/paygrid/paygrid/internal/testutil/must"
	"github.com/paygrid/paygrid/plugin"
)

// One node leads all and has no handler. Each of the others has one that the rest lack, and holds no replica.
func TestALeaderPassesOnWhatItHasNoHandlerFor(t *testing.T) {
	t.Parallel()
	c := gridtest.Start(t, gridtest.Options{Nodes: 1, Config: `
cluster: {shards: 1, replicas: 1}
maps: {m: {listeners: [{name: l, on: [added, updated], handler: hear}]}}
queues:
  work: {handler: work, batch: 8, timeout: 1h, retry: {attempts: 2, backoff: 1ms}}
  brief: {handler: brief, timeout: 1ms, retry: {attempts: 1}}
  held: {handler: held, retry: {attempts: 1}}`})
	var (
		heard   record[grid.Event[string, int]]
		tries   record[string]
		holding gauge
		later   sync.Once
	)
	release := make(chan struct{})
	with := func(register setUp) func() []plugin.Plugin {
		return func() []plugin.Plugin { return []plugin.Plugin{register} }
	}
	listening := with(func(g *grid.Grid, _ string) error {
		return grid.Handle(g, "hear", func(_ context.Context, event grid.Event[string, int]) error {
			heard.add(event)
			return nil
		})
	})
	work := func(_ context.Context, job grid.Job[string]) (err error) {
		tries.add(job.Value[:min(len(job.Value), 8)])
		switch job.Value {
		case "fails":
			return errors.New("no luck")
		case "gives up":
			return grid.GiveUp(errors.New("never"))
		case "later":
			later.Do(func() { err = grid.Later(time.Millisecond) })
		}
		return err
	}
	working := with(func(g *grid.Grid, _ string) error {
		return errors.Join(
			grid.HandleTasks(g, "work", work),
			grid.HandleTasks(g, "held", func(ctx context.Context, _ grid.Job[string]) error { return holding.hold(ctx, release) }),
			grid.HandleTasks(g, "brief", func(ctx context.Context, job grid.Job[string]) error {
				if <-ctx.Done(); job.Value == "panics" {
					panic("oops")
				}
				return ctx.Err()
			}),
		)
	})
	enqueue := func(queue string, values ...string) {
		for _, value := range values {
			must.Get(grid.NewQueue[string](c.Grid(), queue).Enqueue(t.Context(), grid.Task[string]{Value: value}))
		}
	}
	deadOf := func(queue string) (causes []string) {
		for _, letter := range expect[httpapi.DeadLetters](t, c, 200, "GET /v1/queues/"+queue+"/dead", "").DeadLetters {
			causes = append(causes, letter.Error)
		}
		slices.Sort(causes)
		return causes
	}

	key := "\xff\x00\xfe"
	m := grid.NewMap[string, int](c.Grid(), "m")
	for i := range 20 {
		must.OK(t, m.Put(t.Context(), key, i))
	}
	enqueue("held", "x")
	enqueue("brief", "times out", "panics")
	enqueue("work", "fails", "gives up", "later")
	enqueue("work", slices.Repeat([]string{strings.Repeat("x", 1<<20-2)}, 5)...) // more than one call carries
	must.Get(c.AddWith(listening))
	worker := must.Get(c.AddWith(working))
	for _, name := range []string{"n2", "n3"} {
		expect[any](t, c, 204, "POST /v1/nodes/"+name+"/drain", "")
	}
	c.Settle()
	if shard := expect[api.ClusterStatus](t, c, 200, "GET /v1/cluster", "").Shards[0]; !slices.Equal(shard.Replicas, []string{"n1"}) {
		t.Fatalf("the shard is %+v", shard)
	}

	holding.await(t, 1) // and delays nothing else
	awaitSubscription(t, c, "m/l", 0, 0)
	events := slices.CompactFunc(heard.all(), func(a, b grid.Event[string, int]) bool { return a.ID == b.ID })
	for i, event := range events {
		if len(events) != 20 || event.Key != key || event.Value != i || i > 0 && event.OldValue != i-1 || event.Map != "m" || event.Attempt != 1 {
			t.Fatalf("event %d of %d is %+v", i, len(events), event)
		}
	}
	awaitSubscription(t, c, "work", 0, 2)
	awaitSubscription(t, c, "brief", 0, 2)
	want := []string{"fails", "fails", "gives up", "later", "later", "xxxxxxxx", "xxxxxxxx", "xxxxxxxx", "xxxxxxxx", "xxxxxxxx"}
	if got := slices.Sorted(slices.Values(tries.all())); !slices.Equal(got, want) {
		t.Errorf("the tries were %q", got)
	}
	if got := slices.Concat(deadOf("work"), deadOf("brief")); !slices.Equal(got, []string{"given up: never", "no luck", "context deadline exceeded", "panic: oops"}) {
		t.Errorf("the dead letters say %q", got)
	}

	// The loss of the node that runs it is no failed attempt, of which this queue allows one.
	worker.Kill()
	holding.await(t, 0)
	worker.Restart()
	holding.await(t, 1)
	close(release)
	awaitSubscription(t, c, "held", 0, 0)
}
