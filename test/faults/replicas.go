package faults

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/paygrid/paygrid/grid"
	"github.com/paygrid/paygrid/internal/base/wait"
	"github.com/paygrid/paygrid/internal/kv/api"
)

// replicas compares the replicas' hashes, during the run whenever two are at one point of a log, and
// all of them at the end. It also writes ballast: the other workloads are too light to make a shard
// take snapshots and cut its log.
type replicas struct {
	mu       sync.Mutex
	first    map[point]witness
	compared int
	differ   []string
}

type point struct {
	shard   int
	applied uint64
}

type witness struct{ node, hash string }

func (w *replicas) run(ctx context.Context, s *stage, stop <-chan struct{}) {
	w.first = map[point]witness{}
	var sampling sync.WaitGroup
	sampling.Go(func() { every(3*time.Second, stop, func(int) { w.sample(ctx, s) }) })
	ballast := strings.Repeat("ballast ", 16<<10)
	every(200*time.Millisecond, stop, func(number int) {
		_ = s.try(ctx, tryFor, func(ctx context.Context, g *grid.Grid) error { // no check reads it
			return grid.NewMap[int, string](g, "ballast").Put(ctx, number/100%12, ballast)
		})
	})
	sampling.Wait()
}

// sample returns how many replicas are at each point.
func (w *replicas) sample(ctx context.Context, s *stage) map[point]int {
	counts := map[point]int{}
	var calls sync.WaitGroup
	for _, m := range *s.serving.Load() {
		calls.Go(func() {
			var answer struct{ Digests []api.Digest }
			_ = m.Get(ctx, "/v1/node/digests", &answer) // a node that is down has none
			w.mu.Lock()
			defer w.mu.Unlock()
			for _, digest := range answer.Digests {
				if at := (point{digest.Shard, digest.Applied}); at.applied != 0 {
					counts[at]++
					w.note(at, witness{m.Name, digest.Hash})
				}
			}
		})
	}
	calls.Wait()
	return counts
}

func (w *replicas) note(at point, latest witness) {
	first, seen := w.first[at]
	if !seen {
		w.first[at] = latest
	} else if w.compared++; first.hash != latest.hash {
		w.differ = append(w.differ, fmt.Sprintf("shard %d differs on %s and %s at index %d", at.shard, first.node, latest.node, at.applied))
	}
}

// check also waits for the last moves, so a replica that never catches up is a violation.
func (w *replicas) check(ctx context.Context, s *stage) Finding {
	f := settle(ctx, func() (f Finding) {
		var status api.ClusterStatus
		if err := s.anyMember().Get(ctx, "/v1/cluster", &status); err != nil || status.Moving || len(status.Shards) < s.shards {
			f.violated("the cluster did not come to rest: %+v, %v", status, err)
		}
		// A replica that has just loaded a snapshot knows its point only from the next write on.
		everywhere := map[int]int{}
		for key := range 2000 {
			everywhere[-1-key] = 0
		}
		_ = s.try(ctx, tryFor, func(ctx context.Context, g *grid.Grid) error { // settle tries again
			return grid.NewMap[int, int](g, "ballast").PutMany(ctx, everywhere)
		})
		wait.For(ctx, 500*time.Millisecond)
		agreeing := map[int]int{}
		for at, count := range w.sample(ctx, s) {
			agreeing[at.shard] = max(agreeing[at.shard], count)
		}
		for _, shard := range status.Shards {
			if agreeing[shard.ID] < max(len(shard.Replicas), fewestMembers) {
				f.violated("only %d replicas of shard %d, which is on %v, came to one point of its log", agreeing[shard.ID], shard.ID, shard.Replicas)
			}
		}
		return f
	})
	f.Summary, f.Violations = fmt.Sprintf("%d pairs of state hashes compared", w.compared), append(w.differ, f.Violations...)
	return f
}
