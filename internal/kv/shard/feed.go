package shard

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/paygrid/paygrid/internal/fsm"
	"github.com/paygrid/paygrid/internal/fsm/outbox"
	"github.com/paygrid/paygrid/internal/kv/api"
	"github.com/paygrid/paygrid/internal/kv/predicate"
	"github.com/paygrid/paygrid/internal/transport/inflight"
)

const (
	feedChanges  = 16384
	feedBytes    = 16 << 20         // of all of a shard's feeds
	changeWeight = 128              // what a change takes beside its text
	feedIdle     = 15 * time.Second // a feed that nobody polls is dropped
	pollWait     = time.Second
	pollBytes    = 2 << 20
)

// feeds keeps the recent changes of the maps that somebody watches. A watcher holds its own place,
// as a count of the map's changes, so a slow one costs the leader nothing and can be told exactly
// how many it lost, also under the next leader.
type feeds struct {
	mu    sync.Mutex
	byMap map[string]*feed
	bytes int
}

type feed struct {
	changes []fsm.Change
	last    uint64 // the sequence of the newest change, kept or not
	bytes   int
	polled  time.Time
	grown   chan struct{} // made by a poll that waits
}

func changeSize(change *fsm.Change) int {
	size := changeWeight + change.Entry.Size()
	if change.Old != nil {
		size += change.Old.Size()
	}
	return size
}

func (f *feeds) record(change fsm.Change) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.add(change)
}

func (f *feeds) add(change fsm.Change) {
	watched := f.byMap[change.Map]
	if watched == nil {
		return
	}
	watched.changes, watched.last = append(watched.changes, change), change.Sequence
	size := changeSize(&change)
	if watched.bytes, f.bytes = watched.bytes+size, f.bytes+size; len(watched.changes) > feedChanges {
		f.dropOldest(watched)
	}
	for f.bytes > feedBytes {
		f.dropOldest(f.largest())
	}
	watched.wake()
}

func (f *feed) wake() {
	if f.grown != nil {
		close(f.grown)
		f.grown = nil
	}
}

func (f *feeds) dropOldest(watched *feed) {
	size := changeSize(&watched.changes[0])
	watched.bytes, f.bytes = watched.bytes-size, f.bytes-size
	watched.changes[0] = fsm.Change{}
	watched.changes = watched.changes[1:]
}

// largest is the feed that gives way, so that a flood on one map costs another's watchers nothing.
func (f *feeds) largest() (largest *feed) {
	for _, watched := range f.byMap {
		if largest == nil || watched.bytes > largest.bytes {
			largest = watched
		}
	}
	return largest
}

// feed returns a map's feed, which it begins if need be. It needs the replica's lock and the feeds'.
func (t *term) feed(mapName string) *feed {
	if t.feeds.byMap[mapName] == nil {
		last, _ := t.state.Changes(mapName)
		t.feeds.byMap[mapName] = &feed{last: last}
		t.recent.replay(mapName, t.feeds.add)
	}
	return t.feeds.byMap[mapName]
}

// wakeAll ends the polls that wait, so that their watchers hear of a split.
func (f *feeds) wakeAll() {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, watched := range f.byMap {
		watched.wake()
	}
}

func (f *feeds) sweep() {
	f.mu.Lock()
	defer f.mu.Unlock()
	for name, watched := range f.byMap {
		if time.Since(watched.polled) > feedIdle {
			f.bytes -= watched.bytes
			delete(f.byMap, name)
		}
	}
}

// BeginWatch returns the place in a map's changes from which a new watcher polls.
func (r *Replica) BeginWatch(ctx context.Context, mapName string) (uint64, error) {
	t, err := r.confirm(ctx)
	if err != nil {
		return 0, err
	}
	_, last, _ := t.changesAfter(mapName, ^uint64(0))
	return last, nil
}

// Poll returns the events after a place that pass filter, and the next place. If nothing has
// changed it waits a little. The place 0 stands for the shard's beginning, also if that was a split.
func (r *Replica) Poll(ctx context.Context, mapName string, filter *predicate.Expr, after uint64) ([]api.Event, uint64, error) {
	t := r.term.Load()
	if t == nil {
		return nil, 0, ErrNotLeader
	}
	r.mu.RLock()
	_, inherited := r.state.Changes(mapName)
	r.mu.RUnlock()
	after = max(after, inherited)
	changes, next, grown := t.changesAfter(mapName, after)
	if next <= after {
		select {
		case <-grown:
		case <-time.After(pollWait):
		case <-ctx.Done():
		case <-t.ctx.Done():
		}
		if changes, next, _ = t.changesAfter(mapName, after); next <= after {
			return nil, after, nil
		}
	}
	var events []api.Event
	if missed := next - after - uint64(len(changes)); missed > 0 {
		events = append(events, api.Event{Type: api.Missed, Missed: missed})
	}
	changes = slices.DeleteFunc(changes, func(change fsm.Change) bool { return !filter.Match(change.Entry.Key(), change.Entry.Value()) })
	size := 0
	for i := range changes {
		size += changeSize(&changes[i])
	}
	if err := inflight.From(ctx).Claim(inflight.Answer(size)); err != nil {
		return nil, 0, err
	}
	for _, change := range changes {
		events = append(events, outbox.NewEvent(change.Type, change.Entry, change.Old))
	}
	return events, next, nil
}

// changesAfter returns a reply's worth of the kept changes after a place, the place after those,
// and a channel that closes at the next change.
func (t *term) changesAfter(mapName string, after uint64) ([]fsm.Change, uint64, <-chan struct{}) {
	t.mu.RLock()
	defer t.mu.RUnlock()
	t.feeds.mu.Lock()
	defer t.feeds.mu.Unlock()
	watched := t.feed(mapName)
	if watched.polled = time.Now(); watched.grown == nil {
		watched.grown = make(chan struct{})
	}
	newer := watched.last - min(after, watched.last)
	changes := watched.changes[len(watched.changes)-int(min(newer, uint64(len(watched.changes)))):]
	n := 0
	for bytes := 0; n < len(changes) && bytes < pollBytes; n++ {
		bytes += changeSize(&changes[n])
	}
	return slices.Clone(changes[:n]), watched.last - uint64(len(changes)-n), watched.grown
}
