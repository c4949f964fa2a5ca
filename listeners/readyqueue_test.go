package listeners

import (
	"runtime"
	"slices"
	"strconv"
	"testing"

	"github.com/tidwall/btree"
	"pgregory.net/rapid"

	"github.com/paygrid/paygrid/internal/fsm/catalog"
	"github.com/paygrid/paygrid/internal/fsm/command"
	"github.com/paygrid/paygrid/internal/fsm/outbox"
)

type readyQueueObserver struct{ *readyQueue }

func (readyQueueObserver) Defined(map[string]catalog.Subscription)    {}
func (o readyQueueObserver) Changed(_ string, old, next *outbox.Item) { o.change(old, next) }

func observedOutbox(now *int64) (*outbox.Outbox, *readyQueue) {
	items, l := outbox.New(), newReadyQueue(func() int64 { return *now })
	items.Define(map[string]catalog.Subscription{"q": {}})
	items.Observe(readyQueueObserver{l})
	return items, l
}

func TestAReadyQueueOffersExactlyWhatMayRun(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		now, id := int64(1), uint64(0)
		items, l := observedOutbox(&now)
		var taken []*outbox.Item
		t.Repeat(map[string]func(*rapid.T){
			"add": func(t *rapid.T) {
				id++
				items.Add("q", outbox.NewTask(&command.Op{
					Key: rapid.SampledFrom([]string{"", "a", "b"}).Draw(t, "key"), Priority: command.Priority(rapid.IntRange(0, 2).Draw(t, "priority")),
					TTLMode: command.TTLAfter, TTL: rapid.Int64Range(0, 2).Draw(t, "delay"),
				}, id, now, ""))
			},
			"take": func(t *rapid.T) {
				if item, rank := l.first(); item != nil {
					taken = l.take(taken, rank, rapid.IntRange(1, 3).Draw(t, "merged"))
				}
			},
			"release": func(*rapid.T) {
				if len(taken) > 0 {
					l.release(taken[0])
					taken = taken[1:]
				}
			},
			"settle": func(t *rapid.T) {
				items.Ack(&command.Ack{
					Subscription: "q", ID: rapid.Uint64Range(0, id).Draw(t, "id"), Delay: rapid.Int64Range(0, 2).Draw(t, "delay"),
					Kind: command.AckKind(rapid.IntRange(0, int(command.Discard)).Draw(t, "verdict")),
				}, now)
			},
			"wait": func(*rapid.T) {
				now++
				l.advance(now, advanceStep)
			},
			"": func(t *rapid.T) {
				waiting := slices.Collect(items.Items("q", false))
				blocked := map[string]bool{}
				for _, item := range taken {
					blocked[item.Entry.Key()] = true
				}
				for _, item := range waiting {
					blocked[item.Entry.Key()] = blocked[item.Entry.Key()] || item.Starts > 0 && item.Due > now
				}
				var want, got []uint64
				for i, item := range waiting {
					key := item.Entry.Key()
					out := slices.ContainsFunc(taken, func(other *outbox.Item) bool { return other.ID == item.ID })
					if !out && item.Due <= now && (key == "" || !blocked[key]) {
						want = append(want, item.ID)
						best := rankOf(item)
						for _, behind := range waiting[i:] {
							if key != "" && behind.Entry.Key() == key {
								best = min(best, rankOf(behind))
							}
						}
						if !slices.ContainsFunc(l.ready[:best+1], func(ready *btree.BTreeG[*outbox.Item]) bool { _, ok := ready.Get(item); return ok }) {
							t.Fatalf("item %d is not ready at rank %d", item.ID, best)
						}
					}
					blocked[key] = true
				}
				for _, ready := range l.ready {
					for _, item := range ready.Items() {
						got = append(got, item.ID)
					}
				}
				if slices.Sort(got); !slices.Equal(got, want) || l.size != len(waiting) {
					t.Fatalf("ready: %v of %d, want %v of %d", got, l.size, want, len(waiting))
				}
				if len(waiting)+len(taken) == 0 && len(l.busy)+len(l.out)+len(l.urged)+l.lines.Len()+l.tried.Len()+l.delayed.Len()+l.leased.Len() > 0 {
					t.Fatalf("an empty lineup keeps %+v", l)
				}
			},
		})
	})
}

func TestAWaitingTaskTakesUnder300BytesBeyondItsPayload(t *testing.T) {
	const tasks, payload = 100_000, 8 + 56
	heap := func() int {
		var stats runtime.MemStats
		runtime.GC()
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int(stats.HeapAlloc)
	}
	before, now := heap(), int64(1)
	items, _ := observedOutbox(&now)
	for i := range tasks {
		items.Add("q", outbox.NewTask(&command.Op{Key: strconv.Itoa(10_000_000 + i), Value: make([]byte, 56)}, uint64(i+1), now, ""))
	}
	each := (heap()-before)/tasks - payload
	runtime.KeepAlive(items)
	if t.Logf("%d bytes", each); each > 300 {
		t.Errorf("a task takes %d bytes beyond its payload", each)
	}
}
