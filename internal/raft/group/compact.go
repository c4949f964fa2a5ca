package group

import (
	"math/rand/v2"
	"time"

	"github.com/hashicorp/raft"

	"github.com/paygrid/paygrid/internal/base/wait"
)

const (
	// trailingTime is how long a follower may be away and still catch up from the log.
	trailingTime = time.Minute
	// feedingTime is how long a follower gets to catch up after it was sent a snapshot.
	feedingTime = 10 * time.Second
)

// snapshotLoop takes a snapshot whenever the log after the last one has grown as large as that
// snapshot. So snapshots cost no more than the log does, however large the state is.
func (g *Group) snapshotLoop() {
	timing := g.host.options.Timing
	// Groups fill at one rate, and so do a group's replicas. Chance spreads their snapshots.
	stagger, since := rand.Float64(), time.Now()
	for staleFor := 0.0; wait.For(g.ctx, timing.Heartbeat/2); {
		snapshot, size := g.snapshots.latest()
		budget, grown := max(size, timing.SnapshotBytes), g.log.BytesAfter(snapshot.index)
		in := g.current.Load()
		if staleFor++; !g.Stale() {
			staleFor = 0
		}
		// After a fork the leader goes first, as moves wait for it, and the others well apart.
		refresh := staleFor > 8+24*stagger || staleFor > 1 && in.raft.State() == raft.Leader
		due := float64(grown) >= float64(budget)*(1+stagger/2) || refresh
		if !due || in.isFeeding() && grown < 4*budget || g.Forking() {
			continue
		}
		select {
		case g.host.snapshotTurn <- struct{}{}:
		case <-g.ctx.Done():
			return
		}
		trailing := g.log.CountWithin(trailingBytes(budget, grown, time.Since(since)))
		in.reload(func(c *raft.ReloadableConfig) { c.TrailingLogs = trailing })
		forks := g.snapshots.stale.Load()
		err := in.raft.Snapshot().Error()
		g.snapshots.stale.Add(-forks)
		<-g.host.snapshotTurn
		if err == nil { // raft has logged a failure, and a failure of the disk has stopped the node
			stagger, since = rand.Float64(), time.Now()
		}
	}
}

// Stale reports whether the group's snapshot still has what a fork has since taken away.
func (g *Group) Stale() bool { return g.snapshots.stale.Load() > 0 }

// trailingBytes sizes the log that stays behind a snapshot. Past the budget, a follower is better
// served by the snapshot.
func trailingBytes(budget, grown int64, elapsed time.Duration) int64 {
	recent := float64(grown) * float64(trailingTime) / float64(elapsed)
	return max(budget/8, int64(min(recent, float64(budget))))
}

func (in *instance) isFeeding() bool {
	fed := in.lastFed.Load()
	return in.feeding.Load() > 0 || fed != nil && time.Since(*fed) < feedingTime
}
