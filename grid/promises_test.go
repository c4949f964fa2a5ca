package grid_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/paygrid/paygrid/grid"
	"github.com/paygrid/paygrid/gridtest"
)

// expiries collects the expiry events of the map "pending" from all nodes.
type expiries struct {
	mu     sync.Mutex
	events map[int][]grid.Event[int, int]
	early  int
}

func hearExpiries(t *testing.T) (*gridtest.Cluster, *expiries, *grid.Map[int, int]) {
	heard := &expiries{events: map[int][]grid.Event[int, int]{}}
	c := gridtest.Start(t, gridtest.Options{Plugins: onStart(func(g *grid.Grid) error {
		return grid.NewMap[int, int](g, "pending").OnExpired("reverse", func(_ context.Context, event grid.Event[int, int]) error {
			heard.mu.Lock()
			defer heard.mu.Unlock()
			heard.events[event.Key] = append(heard.events[event.Key], event)
			if time.Now().Before(event.ExpiresAt) {
				heard.early++
			}
			return nil
		})
	}).plugins})
	return c, heard, grid.NewMap[int, int](c.Grid(), "pending")
}

func (e *expiries) await(t *testing.T, keys int) {
	t.Helper()
	gridtest.Eventually(t, fmt.Sprint(keys, " keys to expire"), func() bool {
		e.mu.Lock()
		defer e.mu.Unlock()
		return len(e.events) >= keys
	})
	e.mu.Lock()
	t.Cleanup(e.mu.Unlock) // from here on the test reads the events
	if len(e.events) != keys {
		t.Fatalf("%d keys expired, want %d", len(e.events), keys)
	}
}

func numbers(from, count int) map[int]int {
	values := make(map[int]int, count)
	for i := range count {
		values[from+i] = from + i
	}
	return values
}

// many is the size of the large cases. The race detector's run takes a tenth.
func many(n int) int {
	if testing.Short() {
		return n / 10
	}
	return n
}

func TestAcknowledgedWritesAndDeadlinesSurviveKillingEveryNode(t *testing.T) {
	c, heard, m := hearExpiries(t)
	ok(t, m.PutMany(t.Context(), numbers(0, 200), grid.TTL(time.Hour)))
	gives(t, "100")(m.RemoveWhere(t.Context(), grid.Where("this < 100")))
	c.Restart(c.Nodes()...)
	m = grid.NewMap[int, int](c.Node(2).Grid(), "pending")
	gives(t, "100")(m.Count(t.Context(), grid.Where("this >= 100")))
	c.Advance(time.Hour)
	heard.await(t, 100)
	for key, events := range heard.events {
		if key < 100 || events[0].Value != key {
			t.Fatalf("key %d: %+v", key, events)
		}
	}
}

func TestUnreadEntriesExpireOnceAndNeverEarlyBesideManyOthers(t *testing.T) {
	_, heard, m := hearExpiries(t)
	ok(t, m.PutMany(t.Context(), numbers(1000, many(200_000)), grid.TTL(time.Hour)))
	ok(t, m.PutMany(t.Context(), numbers(0, 100), grid.TTL(300*time.Millisecond)))
	heard.await(t, 100)
	for key, events := range heard.events {
		if key >= 100 || len(events) != 1 || heard.early > 0 {
			t.Fatalf("%d events came early, and key %d has %+v", heard.early, key, events)
		}
	}
	gives(t, fmt.Sprint(many(200_000)))(m.Count(t.Context()))
}

func TestAnEntryIsRemovedOrExpiresAndNeverBoth(t *testing.T) {
	c, heard, m := hearExpiries(t)
	const callers = 50
	count := many(10_000)
	won := make([]bool, count)
	var racing sync.WaitGroup
	for caller := range callers {
		m := grid.NewMap[int, int](c.Node(caller%3).Grid(), m.Name())
		random := rand.New(rand.NewPCG(1, uint64(caller)))
		racing.Go(func() {
			for key := caller; key < count; key += callers {
				// Some deadlines are shorter than a round trip, and some are far longer.
				err := m.Put(t.Context(), key, key, grid.TTL(time.Microsecond<<random.IntN(20)))
				if err == nil && key%2 == 0 {
					won[key], err = m.Remove(t.Context(), key)
				} else if err == nil {
					won[key], err = m.Replace(t.Context(), key, key, grid.TTL(0))
				}
				if err != nil {
					t.Error(err)
				}
			}
		})
	}
	racing.Wait()
	lost := 0
	for _, saved := range won {
		if !saved {
			lost++
		}
	}
	if lost == 0 || lost == count {
		t.Fatalf("there was no race: %d of %d expired first", lost, count)
	}
	heard.await(t, lost)
	for key, saved := range won {
		if events := len(heard.events[key]); saved == (events > 0) || events > 1 {
			t.Fatalf("key %d: saved is %v, and it has %d events", key, saved, events)
		}
	}
}

func TestOneDeadlineForManyEntriesStopsNoTrafficAndCausesNoElection(t *testing.T) {
	c, heard, m := hearExpiries(t)
	count := many(100_000)
	ok(t, m.PutMany(t.Context(), numbers(0, count), grid.ExpiresAt(time.Now().Add(time.Hour))))
	other := grid.NewMap[int, int](c.Grid(), "other")
	// A watch says Missed if its shard's changes go on under another leader.
	watch, err := other.Watch(t.Context())
	ok(t, err)
	defer watch.Close()
	leader := c.Leader("pending", "0")
	c.Advance(time.Hour)
	for left, i := count, 0; left > 0; i++ {
		ok(t, other.Put(t.Context(), i, i))
		event, err := watch.Next(t.Context())
		gives(t, fmt.Sprint("added ", i))(event.Type, event.Key, err)
		left, err = m.Count(t.Context())
		ok(t, err)
	}
	if now := c.Leader("pending", "0"); now != leader {
		t.Errorf("the leader changed from %s to %s", leader.Name(), now.Name())
	}
	heard.await(t, count)
}

func TestLimitsAreExact(t *testing.T) {
	c := gridtest.Start(t, gridtest.Options{Config: "maps: {inflight: {ttl: 1h, limits: [{by: shop, max: 10, overrides: {big: 25}}]}}"})
	admit := func(shop, round string) (admitted int64) {
		var count atomic.Int64
		var callers sync.WaitGroup
		for caller := range 64 {
			m := grid.NewMap[string, sale](c.Node(caller%3).Grid(), "inflight")
			callers.Go(func() {
				err := m.Put(t.Context(), fmt.Sprint(shop, round, caller), sale{Shop: shop})
				if limit, over := errors.AsType[*grid.LimitError](err); err == nil {
					count.Add(1)
				} else if !over || !errors.Is(err, grid.ErrLimit) || limit.Name != "shop" || limit.Value != shop {
					t.Error(err)
				}
			})
		}
		callers.Wait()
		return count.Load()
	}
	gives(t, "10 25 0")(admit("small", "a"), admit("big", "a"), admit("small", "b"), nil)
	c.Restart(c.Leader("inflight", ""))
	gives(t, "0")(admit("small", "c"), nil)
	c.Advance(time.Hour) // the callers never came back
	gives(t, "10 25")(admit("small", "d"), admit("big", "d"), nil)
}

func TestACapEvictsTheOldestEntryWithAnEvent(t *testing.T) {
	evicted := make(chan int, 10)
	c := gridtest.Start(t, gridtest.Options{Config: "maps: {cache: {max_entries: 3, when_full: evict}}", Plugins: onStart(func(g *grid.Grid) error {
		return grid.NewMap[int, int](g, "cache").OnEvicted("note", func(_ context.Context, event grid.Event[int, int]) error {
			evicted <- event.Key
			return nil
		})
	}).plugins})
	m := grid.NewMap[int, int](c.Grid(), "cache")
	for _, key := range []int{1, 2, 3, 1, 4} {
		ok(t, m.Put(t.Context(), key, key))
	}
	gives(t, "2")(<-evicted, nil)
	gives(t, "3")(m.Count(t.Context()))
}
