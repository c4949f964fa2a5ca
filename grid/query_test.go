package grid_test

import (
	"strings"
	"testing"
	"time"

	"github.com/paygrid/paygrid/grid"
	"github.com/paygrid/paygrid/gridtest"
)

type sale struct {
	Shop   string `json:"shop"`
	Amount int    `json:"amount"`
}

func TestQueriesSeeEveryShard(t *testing.T) {
	options := gridtest.Options{Config: `maps: {"*": {indexes: [shop]}}`, Plugins: onStart(func(g *grid.Grid) error {
		return grid.DefinePredicate(g, "multiple", func(_ int, s sale, of int) bool { return s.Amount%of == 0 })
	}).plugins}
	bothWays(t, options, func(t *testing.T, _ *gridtest.Cluster, g *grid.Grid, name string) {
		ctx, m, sales := t.Context(), grid.NewMap[int, sale](g, name), map[int]sale{}
		gives(t, "0")(m.Count(ctx))
		for i := range 3000 {
			sales[i] = sale{[]string{"a", "b", "Kim's"}[i%3], i}
		}
		ok(t, m.PutMany(ctx, sales))

		shop, amount := grid.Field("shop"), grid.Field("amount")
		odd := grid.Func(func(_ int, s sale) bool { return s.Amount%2 == 1 })
		gives(t, "1000")(m.Count(ctx, grid.Where("shop = ?", "Kim's")))
		gives(t, "0")(m.Count(ctx, shop.Eq("a' OR shop = 'b")))
		gives(t, "1007")(m.Count(ctx, grid.Or(shop.Like("K%"), amount.Between(0, 9))))
		gives(t, "1000")(m.Count(ctx, grid.Not(shop.In("a", "b"))))
		gives(t, "0")(m.Count(ctx, shop.In()))
		gives(t, "500")(m.Count(ctx, shop.Eq("a"), odd))
		gives(t, "[300]")(m.Keys(ctx, grid.Named("multiple", 100), shop.Eq("a"), amount.Gt(0), amount.Lt(600)))
		gives(t, "[{[a] 2 [3 0 3 1.5]} {[b] 2 [5 1 4 2.5]}]")(m.Aggregate(ctx, grid.Where("amount < 5 AND shop IN (a, b)"), []string{"shop"},
			grid.Sum("amount"), grid.Min("amount"), grid.Max("amount"), grid.Avg("amount")))
		if plan, err := m.Explain(ctx, shop.Eq("a")); err != nil || plan.Index != "hash(shop)" {
			t.Fatalf("plan %+v, %v", plan, err)
		}

		for _, bad := range []grid.Predicate{grid.Where("a ="), grid.Field("a b").Eq(1), grid.Not(odd), grid.Named("unknown", nil)} {
			_, err := m.Count(ctx, bad)
			fails(t, err, grid.ErrInvalid)
		}
		if _, err := m.Count(ctx, grid.Named("multiple", 0)); err == nil || !strings.Contains(err.Error(), "panicked") {
			t.Fatalf("a predicate that divides by zero gave %v", err)
		}

		seen := map[int]int{}
		for entry, err := range m.Entries(ctx) {
			ok(t, err)
			seen[entry.Key]++
		}
		for cursor, more := "", true; more; more = cursor != "" {
			page, next, err := m.Page(ctx, cursor, 700)
			ok(t, err)
			for _, entry := range page {
				seen[entry.Value.Amount]++
			}
			cursor = next
		}
		for i := range 3000 {
			if seen[i] != 2 {
				t.Fatalf("two passes gave entry %d %d times", i, seen[i])
			}
		}

		gives(t, "1000")(m.RemoveWhere(ctx, shop.Ne("a"), odd))
		gives(t, "2000")(m.Count(ctx))
	})
}

func TestAScanHoldsUpNeitherWritesNorExpiry(t *testing.T) {
	scanning, release := make(chan struct{}, 8), make(chan struct{})
	c := gridtest.Start(t, gridtest.Options{Config: "maps: {m: {single_slot: true}}", Plugins: onStart(func(g *grid.Grid) error {
		return grid.DefinePredicate(g, "stuck", func(string, string, any) bool {
			scanning <- struct{}{}
			<-release
			return true
		})
	}).plugins})
	ctx, m := t.Context(), grid.NewMap[string, string](c.Grid(), "m")
	ok(t, m.Put(ctx, "old", "", grid.TTL(time.Hour)))
	counted := make(chan []any)
	go func() {
		n, err := m.Count(ctx, grid.Named("stuck", nil))
		counted <- []any{n, err}
	}()
	<-scanning
	ok(t, m.PutMany(ctx, map[string]string{"a": "", "b": ""}))
	c.Advance(time.Hour)
	gridtest.Eventually(t, "the expiry", func() bool { n, _ := m.Count(ctx); return n == 2 })
	close(release)
	gives(t, "1")(<-counted...)
}

func TestAWatchGivesEventsInOrderAndSaysWhenItMissedSome(t *testing.T) {
	bothWays(t, gridtest.Options{}, func(t *testing.T, c *gridtest.Cluster, g *grid.Grid, name string) {
		ctx, m := t.Context(), grid.NewMap[string, sale](g, name)
		watch, err := m.Watch(ctx, grid.Where("shop = a"))
		ok(t, err)
		defer watch.Close()
		next := func() (grid.EventType, int, int, error) {
			event, err := watch.Next(ctx)
			return event.Type, event.Value.Amount, event.OldValue.Amount, err
		}
		ok(t, m.Put(ctx, "other", sale{"b", 9}))
		ok(t, m.Put(ctx, "k", sale{"a", 1}))
		ok(t, m.Put(ctx, "k", sale{"a", 2}, grid.TTL(time.Hour)))
		c.Advance(time.Hour)
		gives(t, "added 1 0")(next())
		gives(t, "updated 2 1")(next())
		gives(t, "expired 2 0")(next())

		// Far more than a shard and the connection keep for a watcher that does not read.
		large := grid.NewMap[string, string](g, name)
		for range 40 {
			ok(t, large.Put(ctx, "k", `{"shop":"a","pad":"`+strings.Repeat("x", 900<<10)+`"}`))
		}
		for range 40 {
			eventType, _, _, err := next()
			if ok(t, err); eventType == grid.Missed {
				return
			}
		}
		t.Fatal("the watch kept every event")
	})
}
