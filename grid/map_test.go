package grid_test

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/paygrid/paygrid/grid"
	"github.com/paygrid/paygrid/gridtest"
)

func TestConditionalWrites(t *testing.T) {
	bothWays(t, gridtest.Options{}, func(t *testing.T, _ *gridtest.Cluster, g *grid.Grid, name string) {
		ctx, m, key := t.Context(), grid.NewMap[string, string](g, name), "店/a b"
		gives(t, " false")(m.Get(ctx, key))
		gives(t, "false")(m.Remove(ctx, key))
		gives(t, "false")(m.Replace(ctx, key, "x"))
		gives(t, "true")(m.PutIfAbsent(ctx, key, "one"))
		gives(t, "false")(m.PutIfAbsent(ctx, key, "x"))
		gives(t, "false")(m.CompareAndSwap(ctx, key, "x", "x"))
		gives(t, "true")(m.CompareAndSwap(ctx, key, "one", "two"))

		entry, _, err := m.GetEntry(ctx, key)
		ok(t, err)
		ok(t, m.Put(ctx, key, "", grid.IfVersion(entry.Version)))
		fails(t, m.Put(ctx, key, "x", grid.IfVersion(entry.Version)), grid.ErrCondition)
		gives(t, " true")(m.Get(ctx, key))
		gives(t, "false")(m.CompareAndRemove(ctx, key, "x"))
		gives(t, "true")(m.CompareAndRemove(ctx, key, ""))

		ok(t, m.Put(ctx, key, "three"))
		gives(t, "true")(m.Remove(ctx, key, grid.IdempotencyKey("r")))
		gives(t, "true")(m.Remove(ctx, key, grid.IdempotencyKey("r")))
		gives(t, "false")(m.Remove(ctx, key))
		fails(t, m.Put(ctx, key, "x", grid.IdempotencyKey("r")), grid.ErrKeyReused)
	})
}

func TestAPutTakesTheDefaultTTLAndAChangeKeepsTheDeadline(t *testing.T) {
	options := gridtest.Options{Config: "maps: {m: {ttl: 1h}}"}
	bothWays(t, options, func(t *testing.T, c *gridtest.Cluster, g *grid.Grid, key string) {
		ctx, m := t.Context(), grid.NewMap[string, int](g, "m")
		deadline := func() time.Time {
			entry, _, err := m.GetEntry(ctx, key)
			ok(t, err)
			return entry.ExpiresAt
		}
		ok(t, m.Put(ctx, key, 1, grid.TTL(10*time.Minute)))
		first := deadline()
		gives(t, "true")(m.Replace(ctx, key, 2))
		gives(t, "true")(m.CompareAndSwap(ctx, key, 2, 3))
		gives(t, "4")(m.Increment(ctx, key, 1))
		gives(t, "8")(m.Update(ctx, key, func(n int, _ bool) (int, error) { return 2 * n, nil }))
		ok(t, m.Put(ctx, key, 9, grid.KeepTTL()))
		if !deadline().Equal(first) {
			t.Fatalf("the deadline moved from %v to %v", first, deadline())
		}
		ok(t, m.Put(ctx, key, 10))
		if later := deadline().Sub(first); later < 50*time.Minute || later > 52*time.Minute {
			t.Fatalf("the default TTL moved the deadline by %v", later)
		}
		gives(t, "true")(m.SetTTL(ctx, key, 0))
		gives(t, "0s true")(m.TTL(ctx, key))
		gives(t, "false")(m.SetTTL(ctx, "absent", time.Hour))

		ok(t, m.Put(ctx, key, 11, grid.MaxIdle(10*time.Minute)))
		for range 3 {
			c.Advance(6 * time.Minute)
			gives(t, "11 true")(m.Get(ctx, key))
		}
		c.Advance(10 * time.Minute)
		gives(t, "0 false")(m.Get(ctx, key))
	})
}

func TestConcurrentUpdatesLoseNothing(t *testing.T) {
	bothWays(t, gridtest.Options{}, func(t *testing.T, c *gridtest.Cluster, g *grid.Grid, name string) {
		var writers sync.WaitGroup
		for _, through := range []*grid.Grid{g, g, c.Node(1).Grid(), c.Node(2).Grid()} {
			m := grid.NewMap[int, int](through, name)
			writers.Go(func() {
				for range 15 {
					_, updating := m.Update(t.Context(), 7, func(n int, _ bool) (int, error) { return n + 1, nil })
					if _, adding := m.Increment(t.Context(), 7, 100); errors.Join(updating, adding) != nil {
						t.Error(updating, adding)
					}
				}
			})
		}
		writers.Wait()
		gives(t, "6060 true")(grid.NewMap[int, int](g, name).Get(t.Context(), 7))
	})
}

func TestManyKeysAtOnce(t *testing.T) {
	bothWays(t, gridtest.Options{}, func(t *testing.T, _ *gridtest.Cluster, g *grid.Grid, name string) {
		ctx, m, values := t.Context(), grid.NewMap[int, int](g, name), map[int]int{}
		for i := range 2500 {
			values[i] = -i
		}
		ok(t, m.PutMany(ctx, values))
		gives(t, "map[1:-1 2499:-2499]")(m.GetMany(ctx, 1, 2499, 2500))
		if err := m.PutMany(ctx, map[int]int{1: 0, 2500: 0}, grid.IfAbsent()); !errors.Is(err, grid.ErrCondition) || !strings.Contains(err.Error(), `key "1"`) {
			t.Fatal(err)
		}
		gives(t, "2501")(m.Clear(ctx))
		gives(t, "0")(m.Count(ctx))
	})
}

func TestATransactionAppliesWholeOrNotAtAll(t *testing.T) {
	bothWays(t, gridtest.Options{}, func(t *testing.T, _ *gridtest.Cluster, g *grid.Grid, name string) {
		ctx := t.Context()
		pending, done := grid.NewMap[string, int](g, name+".pending"), grid.NewMap[string, int](g, name+".done")
		ok(t, pending.Put(ctx, "{p}", 1))
		move := func() error {
			txn := g.Txn()
			done.In(txn).Increment("{p}:count", 1)
			pending.In(txn).Remove("{p}", grid.IfPresent())
			return txn.Commit(ctx)
		}
		ok(t, move())
		if refusal, is := errors.AsType[*grid.TxnError](move()); !is || refusal.Step != 1 || !errors.Is(refusal, grid.ErrCondition) {
			t.Fatalf("got %v", refusal)
		}
		gives(t, "1 true")(done.Get(ctx, "{p}:count"))

		txn := g.Txn()
		done.In(txn).Put("a", 1)
		done.In(txn).Put("b", 1)
		fails(t, txn.Commit(ctx), grid.ErrInvalid)
		gives(t, "1")(done.Count(ctx))
	})
}

func TestALockHasOneHolderAndAGrowingToken(t *testing.T) {
	bothWays(t, gridtest.Options{}, func(t *testing.T, c *gridtest.Cluster, g *grid.Grid, name string) {
		ctx, m := t.Context(), grid.NewMap[string, int](g, name)
		first, err := m.Lock(ctx, "k", 10*time.Minute)
		ok(t, err)
		ok(t, first.Extend(ctx, time.Hour))
		c.Advance(30 * time.Minute)
		gives(t, "<nil>")(m.TryLock(ctx, "k", time.Minute))
		gives(t, "0")(m.Count(ctx))

		c.Advance(30 * time.Minute)
		second, err := m.Lock(ctx, "k", time.Hour)
		if ok(t, err); second.Token <= first.Token {
			t.Fatalf("token %d after %d", second.Token, first.Token)
		}
		fails(t, first.Extend(ctx, time.Hour), grid.ErrCondition)
		fails(t, first.Unlock(ctx), grid.ErrCondition)
		ok(t, second.Extend(ctx, time.Hour))
		ok(t, second.Unlock(ctx))
	})
}

func TestJSONAfterAByteOrderMarkIsJSON(t *testing.T) {
	options := gridtest.Options{Config: "maps: {m: {indexes: [merchant], limits: [{by: merchant, max: 1}]}}"}
	bothWays(t, options, func(t *testing.T, _ *gridtest.Cluster, g *grid.Grid, name string) {
		ctx, raw := t.Context(), grid.NewMap[string, string](g, "m")
		saved := "\ufeff" + `{"merchant":"` + name + `","amount":5}` + "\r\n"
		ok(t, raw.Put(ctx, name, saved))
		fails(t, raw.Put(ctx, "second", saved), grid.ErrLimit)
		fails(t, raw.Put(ctx, "deep", "\ufeff"+strings.Repeat("[", 65)), grid.ErrInvalid)
		gives(t, "1")(raw.Count(ctx, grid.Where("merchant = ? AND amount = 5", name)))
		if text, _, err := raw.Get(ctx, name); text != saved {
			t.Errorf("read %q, %v", text, err)
		}
		if payment, _, err := grid.NewMap[string, Payment](g, "m").Get(ctx, name); payment != (Payment{name, 5}) {
			t.Errorf("decoded %v, %v", payment, err)
		}
	})
}

func TestInputPastAStatedLimitIsRefused(t *testing.T) {
	bothWays(t, gridtest.Options{}, func(t *testing.T, _ *gridtest.Cluster, g *grid.Grid, name string) {
		ctx, m := t.Context(), grid.NewMap[string, string](g, name)
		nested := func(depth int) string { return strings.Repeat("[", depth) + strings.Repeat("]", depth) }
		largest := strings.Repeat("v", 1<<20)
		ok(t, m.Put(ctx, strings.Repeat("k", 1024), largest))
		ok(t, m.Put(ctx, "deep", nested(64)))
		ok(t, m.Put(ctx, "not JSON", "x"+nested(65)))
		fails(t, m.Put(ctx, strings.Repeat("k", 1025), ""), grid.ErrTooLarge)
		fails(t, m.Put(ctx, "k", largest+"v"), grid.ErrTooLarge)
		fails(t, m.Put(ctx, "k", nested(65)), grid.ErrInvalid)
		fails(t, m.Put(ctx, "", ""), grid.ErrInvalid)
		fails(t, m.Put(ctx, "k", "", grid.TTL(-1)), grid.ErrInvalid)
		fails(t, grid.NewMap[string, string](g, "no name").Put(ctx, "k", ""), grid.ErrInvalid)
		for count, value := range map[int]string{1001: "", 17: largest} {
			txn := g.Txn()
			for i := range count {
				m.In(txn).Put(fmt.Sprint("{t}", i), value)
			}
			fails(t, txn.Commit(ctx), grid.ErrTooLarge)
		}
		_, err := m.Count(ctx, grid.Where("a = ?", largest))
		fails(t, err, grid.ErrTooLarge)
		gives(t, "3")(m.Count(ctx))
	})
}
