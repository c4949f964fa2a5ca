package grid_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"time"

	"github.com/paygrid/paygrid/config"
	"github.com/paygrid/paygrid/grid"
	"github.com/paygrid/paygrid/node"
)

type Payment struct {
	Merchant string `json:"merchant"`
	Amount   int    `json:"amount"`
}

// start runs a lone node with this grid.yaml. The examples work the same on a client's Grid, apart
// from those that attach Go code.
func start(yaml string) (ctx context.Context, g *grid.Grid, stop func()) {
	ctx = context.Background()
	c := must(config.Parse("grid.yaml", []byte(yaml)))
	c.Node.DataDir = must(os.MkdirTemp("", "paygrid-example"))
	c.Node.ClusterAddr, c.Node.HTTPAddr = "127.0.0.1:0", ""
	n := must(node.Start(ctx, c, node.Options{Logger: slog.New(slog.DiscardHandler)}))
	return ctx, n.Grid(), func() { check(errors.Join(n.Stop(ctx), os.RemoveAll(c.Node.DataDir))) }
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func samplePayments(ctx context.Context, g *grid.Grid) *grid.Map[string, Payment] {
	payments := grid.NewMap[string, Payment](g, "payments")
	check(payments.PutMany(ctx, map[string]Payment{"a": {"M1", 500}, "b": {"M1", 1200}, "c": {"M2", 800}}))
	return payments
}

// A payment that is removed in time is never reversed, and one that is not always is.
func Example() {
	ctx, g, stop := start("")
	defer stop()

	pending := grid.NewMap[string, Payment](g, "pending")
	reversed := make(chan string)
	check(pending.OnExpired("reverse", func(_ context.Context, e grid.Event[string, Payment]) error {
		reversed <- fmt.Sprint(e.Key, " ", e.Value.Amount)
		return nil
	}))
	check(pending.Put(ctx, "confirmed", Payment{"M1", 500}, grid.TTL(time.Minute)))
	check(pending.Put(ctx, "forgotten", Payment{"M1", 1200}, grid.TTL(10*time.Millisecond)))

	fmt.Println("removed:", must(pending.Remove(ctx, "confirmed")))
	fmt.Println("reversed:", <-reversed)
	// Output:
	// removed: true
	// reversed: forgotten 1200
}

func ExampleLimitError() {
	ctx, g, stop := start("maps: {inflight: {ttl: 60s, limits: [{by: merchant, max: 1}]}}")
	defer stop()

	inflight := grid.NewMap[string, Payment](g, "inflight")
	check(inflight.Put(ctx, "a", Payment{Merchant: "M1"}))
	if limit, ok := errors.AsType[*grid.LimitError](inflight.Put(ctx, "b", Payment{Merchant: "M1"})); ok {
		fmt.Println(limit.Name, limit.Value, limit.Max)
	}
	// Output: merchant M1 1
}

func ExampleMap_CompareAndSwap() {
	ctx, g, stop := start("")
	defer stop()

	states := grid.NewMap[string, string](g, "states")
	fmt.Println(must(states.PutIfAbsent(ctx, "p1", "new")))
	fmt.Println(must(states.CompareAndSwap(ctx, "p1", "new", "sent")))
	fmt.Println(must(states.CompareAndRemove(ctx, "p1", "new")))
	// Output:
	// true
	// true
	// false
}

func ExampleMap_Update() {
	ctx, g, stop := start("")
	defer stop()

	fmt.Println(must(samplePayments(ctx, g).Update(ctx, "a", func(p Payment, _ bool) (Payment, error) {
		p.Amount += 50
		return p, nil
	})))
	// Output: {M1 550}
}

func ExampleMap_Increment() {
	ctx, g, stop := start("maps: {tries: {ttl: 1h}}")
	defer stop()

	tries := grid.NewMap[string, int](g, "tries")
	fmt.Println(must(tries.Increment(ctx, "M1", 1)), must(tries.Increment(ctx, "M1", 1)))
	// Output: 1 2
}

func ExampleMap_SetTTL() {
	ctx, g, stop := start("")
	defer stop()

	sessions := grid.NewMap[string, string](g, "sessions")
	check(sessions.Put(ctx, "s1", "open", grid.MaxIdle(5*time.Hour)))
	must(sessions.SetTTL(ctx, "s1", time.Hour))
	left, found, err := sessions.TTL(ctx, "s1")
	fmt.Println(left.Round(time.Hour), found, err)
	// Output: 1h0m0s true <nil>
}

func ExampleMap_GetMany() {
	ctx, g, stop := start("")
	defer stop()

	fmt.Println(must(samplePayments(ctx, g).GetMany(ctx, "a", "c", "z")))
	// Output: map[a:{M1 500} c:{M2 800}]
}

func ExampleTxn() {
	ctx, g, stop := start("")
	defer stop()

	pending, settled := samplePayments(ctx, g), grid.NewMap[string, bool](g, "settled")
	for range 2 {
		txn := g.Txn()
		pending.In(txn).Remove("a", grid.IfPresent())
		settled.In(txn).Put("a", true)
		fmt.Println(txn.Commit(ctx))
	}
	// Output:
	// <nil>
	// step 0: condition failed on key "a" of map payments
}

func ExampleMap_Lock() {
	ctx, g, stop := start("")
	defer stop()

	batches := grid.NewMap[string, string](g, "batches")
	lock := must(batches.Lock(ctx, "clearing", time.Minute))
	fmt.Println("taken twice:", must(batches.TryLock(ctx, "clearing", time.Minute)) != nil)
	check(lock.Unlock(ctx))
	fmt.Println("token grew:", must(batches.Lock(ctx, "clearing", time.Minute)).Token > lock.Token)
	// Output:
	// taken twice: false
	// token grew: true
}

func ExampleMap_Count() {
	ctx, g, stop := start("maps: {payments: {indexes: [merchant]}}")
	defer stop()

	payments := samplePayments(ctx, g)
	fmt.Println(must(payments.Count(ctx, grid.Where("merchant = ? AND amount > 600", "M1"))))
	fmt.Println(must(payments.Count(ctx, grid.Or(grid.Field("merchant").Eq("M2"), grid.Field("amount").Lt(600)))))
	fmt.Println(must(payments.Explain(ctx, grid.Where("merchant = M1"))).Index)
	// Output:
	// 1
	// 2
	// hash(merchant)
}

func ExampleMap_Entries() {
	ctx, g, stop := start("")
	defer stop()

	large := grid.Func(func(_ string, p Payment) bool { return p.Amount > 1000 })
	for entry, err := range samplePayments(ctx, g).Entries(ctx, large) {
		fmt.Println(entry.Key, entry.Value, err)
	}
	// Output: b {M1 1200} <nil>
}

func ExampleDefinePredicate() {
	ctx, g, stop := start("")
	defer stop()

	check(grid.DefinePredicate(g, "multiple", func(_ string, p Payment, of int) bool { return p.Amount%of == 0 }))
	fmt.Println(must(samplePayments(ctx, g).RemoveWhere(ctx, grid.Named("multiple", 400))))
	// Output: 2
}

func ExampleMap_Aggregate() {
	ctx, g, stop := start("")
	defer stop()

	for _, group := range must(samplePayments(ctx, g).Aggregate(ctx, grid.Predicate{}, []string{"merchant"}, grid.Sum("amount"))) {
		fmt.Println(group.Key[0], group.Count, group.Values[0])
	}
	// Output:
	// M1 2 1700
	// M2 1 800
}

func ExampleMap_Watch() {
	ctx, g, stop := start("")
	defer stop()

	watch := must(grid.NewMap[string, Payment](g, "payments").Watch(ctx, grid.Where("merchant = M2")))
	defer watch.Close()
	samplePayments(ctx, g)
	event := must(watch.Next(ctx))
	fmt.Println(event.Type, event.Key)
	// Output: added c
}

func ExampleMap_Page() {
	ctx, g, stop := start("")
	defer stop()

	payments := samplePayments(ctx, g)
	for cursor, more := "", true; more; more = cursor != "" {
		page, next, err := payments.Page(ctx, cursor, 2)
		fmt.Println(len(page), err)
		cursor = next
	}
	// Output:
	// 2 <nil>
	// 1 <nil>
}

func ExampleMap_Keys() {
	ctx, g, stop := start("")
	defer stop()

	keys := must(samplePayments(ctx, g).Keys(ctx, grid.Field("amount").Between(500, 800)))
	slices.Sort(keys)
	fmt.Println(keys)
	// Output: [a c]
}

func ExampleMap_Listen() {
	ctx, g, stop := start("")
	defer stop()

	large := make(chan string)
	listener := config.Listener{Name: "review", On: []string{"added"}, Where: "amount > 1000"}
	check(grid.NewMap[string, Payment](g, "payments").Listen(listener, func(_ context.Context, e grid.Event[string, Payment]) error {
		large <- e.Key
		return nil
	}))
	samplePayments(ctx, g)
	fmt.Println(<-large)
	// Output: b
}

// An entry ends once nobody has read or written it for so long.
func ExampleMaxIdle() {
	ctx, g, stop := start("")
	defer stop()

	sessions, ended := grid.NewMap[string, string](g, "sessions"), make(chan string)
	check(sessions.OnExpired("sign-out", func(_ context.Context, e grid.Event[string, string]) error {
		ended <- e.Value
		return nil
	}))
	check(sessions.Put(ctx, "s1", "alice", grid.MaxIdle(10*time.Millisecond)))
	fmt.Println(<-ended)
	// Output: alice
}

func ExampleMap_Replace() {
	ctx, g, stop := start("")
	defer stop()

	payments := samplePayments(ctx, g)
	fmt.Println(must(payments.Replace(ctx, "a", Payment{"M1", 1})), must(payments.Replace(ctx, "z", Payment{"M1", 1})))
	// Output: true false
}

func ExampleMap_Clear() {
	ctx, g, stop := start("")
	defer stop()

	fmt.Println(must(samplePayments(ctx, g).Clear(ctx)))
	// Output: 3
}

func ExampleMap_OnEvicted() {
	ctx, g, stop := start("maps: {rates: {max_entries: 1, when_full: evict}}")
	defer stop()

	rates := grid.NewMap[string, int](g, "rates")
	evicted := make(chan string)
	check(rates.OnEvicted("note", func(_ context.Context, e grid.Event[string, int]) error {
		evicted <- e.Key
		return nil
	}))
	check(rates.Put(ctx, "USD", 150))
	check(rates.Put(ctx, "EUR", 160))
	fmt.Println(<-evicted)
	// Output: USD
}

func ExampleIdempotencyKey() {
	ctx, g, stop := start("")
	defer stop()

	payments := samplePayments(ctx, g)
	fmt.Println(must(payments.Remove(ctx, "a", grid.IdempotencyKey("confirm a"))))
	fmt.Println(must(payments.Remove(ctx, "a", grid.IdempotencyKey("confirm a"))))
	fmt.Println(must(payments.Remove(ctx, "a")))
	// Output:
	// true
	// true
	// false
}
