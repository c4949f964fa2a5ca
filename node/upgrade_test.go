package node_test

import (
	"context"
	"encoding/json"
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
	"github.com/paygrid/paygrid/internal/base/wait"
	"github.com/paygrid/paygrid/internal/kv/api"
	"github.com/paygrid/paygrid/internal/testutil/must"
	"github.com/paygrid/paygrid/plugin"
)

type order struct {
	Amount  int    `json:"amount"`
	Channel string `json:"channel,omitempty"` // from version 2
}

// A rollout is what all versions of the plugin orders have done.
type rollout struct {
	t          *testing.T
	storage    string
	hosts      sync.Map // by node
	placed     atomic.Int64
	channelled atomic.Int64 // orders with the new field
	erased     atomic.Int64 // times that version 1 rewrote one of those
	owed       sync.Map     // the orders that version 2 placed, until their receipt
	limited    atomic.Bool  // version 2 has declared its limit
	idle       atomic.Bool
}

// orders is the plugin of docs/plugins.md. Each node places orders, and amends the one that all share, until it stops.
type orders struct {
	*rollout
	version int
	host    plugin.Host
	all     *grid.Map[string, order]
	stop    context.CancelFunc
	traffic sync.WaitGroup
}

func (r *rollout) plugins(version int) func() []plugin.Plugin {
	return func() []plugin.Plugin { return []plugin.Plugin{&orders{rollout: r, version: version}} }
}

func (*orders) Name() string   { return "orders" }
func (o *orders) Version() int { return o.version }

func (o *orders) declare(ctx context.Context) error {
	definition, mail := config.Map{Storage: o.storage}, config.Queue{Delivery: config.Delivery{Concurrency: o.version}}
	if o.version >= 2 {
		definition.Indexes = []config.Index{{Fields: []string{"channel"}}}
		definition.Limits = []config.Limit{{PerTag: true, Max: 1_000_000, Overrides: map[string]int{"closed": 0}}}
	}
	err := o.host.DeclareMap(ctx, "orders", definition)
	if o.limited.Load() { // at once, before another node could mend it
		if err := o.all.Put(ctx, "{closed}1", order{}); !errors.Is(err, grid.ErrLimit) {
			o.t.Errorf("a put past the new limit, once version %d has declared: %v", o.version, err)
		}
	}
	return errors.Join(err, o.host.DeclareQueue(ctx, "mail", mail))
}

func (o *orders) Reload(context.Context, config.Section) (plugin.Change, error) {
	return plugin.Change{Apply: o.declare}, nil
}

func (o *orders) Start(ctx context.Context, host plugin.Host) error {
	o.host, o.all = host, grid.NewMap[string, order](host.Grid(), "orders")
	if lowest := host.LowestVersion(); lowest > o.version {
		o.t.Errorf("version %d starts, and the lowest is said to be %d", o.version, lowest)
	}
	err := o.declare(ctx)
	if err == nil && o.version >= 2 {
		err = o.all.OnAdded("receipt", func(_ context.Context, event grid.Event[string, order]) error {
			o.owed.Delete(event.Key)
			return nil
		})
	}
	if err != nil {
		return err
	}
	o.hosts.Store(host.Self().Name, host)
	running, stop := context.WithCancel(context.Background())
	o.stop = stop
	host.Notify(func(event plugin.Event) {
		if event.Type == plugin.Stopping {
			stop()
		}
	})
	o.traffic.Go(func() {
		for wait.For(running, 20*time.Millisecond) {
			if o.idle.Load() {
				continue
			} else if err := o.place(o.t.Context()); err != nil && o.t.Context().Err() == nil {
				o.t.Errorf("version %d: %v", o.version, err)
			}
		}
	})
	return nil
}

func (o *orders) Stop(context.Context) error {
	o.stop()
	o.traffic.Wait()
	return nil
}

func (o *orders) place(ctx context.Context) error {
	key, next := fmt.Sprint(o.placed.Add(1)), order{Amount: 100}
	shared, _, err := o.all.Get(ctx, "shared")
	switch {
	case err != nil:
		return err
	case o.version == 1 && shared.Channel != "":
		o.erased.Add(1)
		shared.Channel = ""
	case o.host.LowestVersion() >= 2:
		o.channelled.Add(1)
		next.Channel, shared.Channel = "web", "web"
	}
	if shared.Amount++; o.version >= 2 {
		o.owed.Store(key, true)
	}
	return errors.Join(o.all.Put(ctx, key, next), o.all.Put(ctx, "shared", shared))
}

func (r *rollout) lowest(n *gridtest.Node) int {
	host, _ := r.hosts.Load(n.Name())
	return host.(plugin.Host).LowestVersion()
}

// flows waits for more orders, and for the receipts of all so far.
func (r *rollout) flows() {
	r.t.Helper()
	goal := r.placed.Load() + 12
	gridtest.Eventually(r.t, "more orders", func() bool { return r.placed.Load() >= goal })
	for key := range r.owed.Range {
		gridtest.Eventually(r.t, fmt.Sprint("the receipt of ", key), func() bool { _, owed := r.owed.Load(key); return !owed })
	}
}

func answerOf[T any](t *testing.T, n *gridtest.Node, path string) (answer T) {
	t.Helper()
	must.OK(t, json.Unmarshal(request(t, n, "GET "+path, "", 200), &answer))
	return answer
}

// declaredVersion returns the version whose index, limit and queue setting are in force, or 0 for a mix.
func declaredVersion(t *testing.T, n *gridtest.Node) int {
	t.Helper()
	indexes := len(answerOf[api.MapStats](t, n, "/v1/maps/orders").Indexes)
	limits := len(answerOf[struct{ Limits []api.LimitStats }](t, n, "/v1/limits/orders").Limits)
	version := answerOf[api.Activity](t, n, "/v1/queues/mail").Concurrency
	if indexes != version-1 || limits != version-1 {
		return 0
	}
	return version
}

func awaitFinding(t *testing.T, n *gridtest.Node, check string, parts ...string) {
	t.Helper()
	gridtest.Eventually(t, fmt.Sprint("doctor to say ", parts), func() bool {
		return slices.ContainsFunc(answerOf[api.Diagnosis](t, n, "/v1/cluster/doctor").Findings, func(f api.Finding) bool {
			said := fmt.Sprint(f.Level, " ", f.Detail, " ", f.Advice)
			return f.Check == check && !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(said, part) })
		})
	})
}

func wantRefusal(t *testing.T, err error, part string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), part) {
		t.Fatalf("got %v, want an error with %q", err, part)
	}
}

func TestAPluginIsUpgradedAndTakenBackUnderTraffic(t *testing.T) {
	t.Parallel()
	r := &rollout{t: t}
	v1, v2 := r.plugins(1), r.plugins(2)
	c := gridtest.Start(t, gridtest.Options{Config: "cluster: {shards: 3}", Plugins: v1})
	n1, n2, n3 := c.Node(0), c.Node(1), c.Node(2)
	stands := func(step string, declared, lowest int) {
		t.Helper()
		for _, n := range c.Nodes()[:3] {
			gridtest.Eventually(t, fmt.Sprint(step, ": the lowest version on ", n.Name()), func() bool { return r.lowest(n) == lowest })
		}
		c.Settle() // so that each version leads a shard
		if got := declaredVersion(t, n1); got != declared {
			t.Fatalf("%s: the declarations of version %d stand, want %d", step, got, declared)
		}
		r.flows()
	}
	stands("at first", 1, 1)

	must.OK(t, n1.RestartWith(v2))
	stands("one new node", 2, 1)
	if nodes := statusOf(t, n2).Nodes; nodes[0].Plugins["orders"] != 2 || nodes[1].Plugins["orders"] != 1 {
		t.Errorf("the nodes are %+v", nodes)
	}
	awaitFinding(t, n2, "upgrades", "warning", "plugin orders to version 2 is not finished: n2 has 1, n3 has 1")
	awaitFinding(t, n2, "handlers", "ok")

	r.limited.Store(true)
	must.OK(t, n2.RestartWith(v1))
	request(t, n3, "POST /v1/config/reload", "", 200)
	stands("an old node has restarted, and all have reloaded", 2, 1)

	must.OK(t, n2.RestartWith(v2))
	n3.Stop()
	r.flows()
	if r.lowest(n1) != 1 || r.channelled.Load() > 0 {
		t.Fatal("a node that is down with version 1 did not count")
	}
	must.OK(t, n3.RestartWith(v2))
	stands("all are new", 2, 2)
	awaitFinding(t, n2, "upgrades", "ok")

	const wayBack = "--downgrade orders=1"
	wantRefusal(t, n3.RestartWith(v1), wayBack)
	wantRefusal(t, n3.RestartWith(v1, "orders=2"), "write orders=1")
	_, err := c.AddWith(v1)
	wantRefusal(t, err, wayBack)
	must.OK(t, n3.RestartWith(v2))
	stands("old nodes were refused", 2, 2)
	if members := len(statusOf(t, n1).Nodes); r.channelled.Load() == 0 || r.erased.Load() > 0 || members != 3 {
		t.Fatalf("%d orders have the new field, %d lost it, and there are %d members", r.channelled.Load(), r.erased.Load(), members)
	}

	must.OK(t, n3.RestartWith(v1, "orders=1"))
	stands("one node is back", 2, 1)
	must.OK(t, n2.RestartWith(v1))
	stands("two nodes are back", 2, 1)

	// The last new node goes with no old one starting, so the running ones must declare again.
	n1.Stop()
	request(t, n2, "DELETE /v1/nodes/n1", "", 204)
	gridtest.Eventually(t, "the old declarations", func() bool { return declaredVersion(t, n2) == 1 })
	awaitFinding(t, n2, "handlers", "problem", "orders/receipt", "version 2 of plugin orders", "paygrid listener rm orders/receipt")
	request(t, n2, "DELETE /v1/listeners/orders/receipt?force=true", "", 204)
	awaitFinding(t, n2, "handlers", "ok")
}

func TestVersionsCountOnceTheFormatHasRisenAndWhileEveryMemberHasThePlugin(t *testing.T) {
	t.Parallel()
	r := &rollout{t: t, storage: "disk"}
	r.idle.Store(true)
	c := gridtest.Start(t, gridtest.Options{Nodes: 2, Format: 1, Config: "cluster: {shards: 1}", Plugins: r.plugins(1)})
	n1, n2 := c.Node(0), c.Node(1)
	n1.Upgrade()
	if shown := statusOf(t, n1).Nodes[0].Plugins["orders"]; r.lowest(n1) != 0 || shown != 1 {
		t.Fatalf("at format 1 the lowest version is %d, and n1 shows %d", r.lowest(n1), shown)
	}
	n2.Upgrade()
	gridtest.Eventually(t, "the versions of nodes that started at format 1", func() bool { return r.lowest(n1) == 1 })
	gridtest.Eventually(t, "the map to move", func() bool { return answerOf[api.MapStats](t, n1, "/v1/maps/orders").Storage == "disk" })

	must.OK(t, n2.RestartWith(nil))
	gridtest.Eventually(t, "a node without the plugin to count", func() bool { return r.lowest(n1) == 0 })
	awaitFinding(t, n1, "upgrades", "n2 lacks it")
	wantRefusal(t, n2.RestartWith(r.plugins(0)), "--downgrade orders=0")
	wantRefusal(t, n2.RestartWith(r.plugins(-1)), "must be 0 or more")
	wantRefusal(t, n2.RestartWith(nil, "orders=0"), `no plugin "orders"`)
}
