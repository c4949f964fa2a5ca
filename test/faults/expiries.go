package faults

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/paygrid/paygrid/grid"
	"github.com/paygrid/paygrid/internal/base/wait"
)

// An entry is a pending payment in small: put with a deadline, and then removed or left to expire.
type entry struct {
	Key      int
	Earliest time.Time // that it may expire: the TTL, counted from before the first try of the put
	Removed  bool      // a remove said that it did
}

func newEntry(key int) (entry, time.Duration) {
	ttl := (100*time.Millisecond + rand.N(3*time.Second)).Truncate(time.Millisecond)
	return entry{Key: key, Earliest: time.Now().Add(ttl)}, ttl
}

// awaitRemoval returns true at the time to remove the entry, or false if it is left to expire.
func (e entry) awaitRemoval(ctx context.Context, ttl time.Duration) bool {
	switch e.Key % 3 {
	case 0:
		return false
	case 1: // races the deadline
		wait.For(ctx, time.Until(e.Earliest)-30*time.Millisecond+rand.N(40*time.Millisecond))
	default:
		wait.For(ctx, rand.N(ttl/2))
	}
	return true
}

// expiries repeats each write under an idempotency key until it has an answer, so that the fate of
// every entry is known.
type expiries struct{ records[entry] }

func (w *expiries) run(ctx context.Context, s *stage, stop <-chan struct{}) {
	every(40*time.Millisecond, stop, func(key int) {
		e, ttl := newEntry(key)
		if !s.insist(ctx, func(ctx context.Context, g *grid.Grid) error {
			return grid.NewMap[int, int](g, "pending").Put(ctx, key, key, grid.TTL(ttl), grid.IdempotencyKey(fmt.Sprint("put ", key)))
		}) {
			return
		}
		if !e.awaitRemoval(ctx, ttl) {
			w.add(e)
			return
		}
		if s.insist(ctx, func(ctx context.Context, g *grid.Grid) (err error) {
			e.Removed, err = grid.NewMap[int, int](g, "pending").Remove(ctx, key, grid.IdempotencyKey(fmt.Sprint("remove ", key)))
			return err
		}) {
			w.add(e)
		}
	})
}

// portExpiries does the same through a port that has no idempotency keys. So it makes each call once,
// and leaves out an entry whose fate its caller was not told.
type portExpiries struct {
	expiries
	port  port
	first int // of its keys
}

func (w *portExpiries) run(ctx context.Context, s *stage, stop <-chan struct{}) {
	every(100*time.Millisecond, stop, func(number int) {
		e, ttl := newEntry(w.first + number)
		key, remove := strconv.Itoa(e.Key), operation{Kind: "remove"}
		if s.perform(ctx, w.port, "pending", key, &operation{Kind: "put", Value: e.Key, TTL: ttl}) != nil {
			return
		}
		if e.awaitRemoval(ctx, ttl) && errors.Is(s.perform(ctx, w.port, "pending", key, &remove), grid.ErrUnknown) {
			return
		}
		e.Removed = remove.Done
		w.add(e)
	})
}

func (w *expiries) check(ctx context.Context, s *stage) Finding {
	// A removed entry that came back would fire only at its deadline.
	for _, e := range w.All {
		wait.For(ctx, time.Until(e.Earliest.Add(time.Second)))
	}
	return settle(ctx, func() Finding { return judgeExpiries(w.All, s.receiver.all()) })
}

func judgeExpiries(entries []entry, deliveries []delivery) (f Finding) {
	events, removed, repeated := byValue(deliveries, "expired"), 0, 0
	var late []time.Duration
	for _, e := range entries {
		fired := events[e.Key]
		_, handled := firstHandled(fired)
		repeated += max(handled-1, 0)
		if e.Removed {
			removed++
		}
		if e.Removed && len(fired) > 0 {
			f.violated("entry %d was removed, and fired too", e.Key)
		} else if !e.Removed && handled == 0 {
			f.violated("entry %d was not removed, and its event was never handled", e.Key)
		}
		if len(fired) > 0 {
			late = append(late, fired[0].Arrived.Sub(e.Earliest))
		}
		for _, d := range fired {
			if d.Arrived.Before(e.Earliest) {
				f.violated("entry %d fired %v early", e.Key, e.Earliest.Sub(d.Arrived))
			}
			if d.ID != fired[0].ID || d.Key != strconv.Itoa(e.Key) {
				f.violated("entry %d fired as event %s, and as event %s of key %s", e.Key, fired[0].ID, d.ID, d.Key)
			}
		}
	}
	if removed == 0 || removed == len(entries) {
		f.violated(showsNothing+"%d of %d entries were removed", removed, len(entries))
	}
	f.Summary = fmt.Sprintf("%d entries: %d removed, %d fired, with %d repeats; the median event came %v after its deadline",
		len(entries), removed, len(entries)-removed, repeated, median(late).Round(time.Millisecond))
	return f
}
