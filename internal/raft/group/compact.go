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
	// feedingTime is how long the log waits for a silent follower that was sent a snapshot.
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
		if eager, ok := g.machine.fsm.(Eager); ok && eager.WantsSnapshot() {
			due = true
		}
		if !due || g.Forking() {
			continue
		}
		select {
		case g.host.snapshotTurn <- struct{}{}:
		case <-g.ctx.Done():
			return
		}
		trailing := max(g.log.CountWithin(trailingBytes(budget, grown, time.Since(since))), in.owed(snapshot.index))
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

// owed returns how many entries must stay for the followers that were sent a snapshot, which can take hours.
// None stay at the cost of more than half of the disk's room.
func (in *instance) owed(lastSnapshot uint64) (entries uint64) {
	free, _ := in.group.host.store.Disk()
	for _, p := range in.peers.Range {
		if from := p.(*peer).needs(lastSnapshot); from > 0 && in.group.log.BytesAfter(from) < free/2 {
			// Raft counts from where the log ends once the snapshot is written.
			entries = max(entries, 2*(max(in.raft.LastIndex(), from)-from)+1<<16)
		}
	}
	return entries
}

func (p *peer) feed(index uint64) (done func()) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	p.fed, p.feeding = index, true
	return func() {
		p.mutex.Lock()
		defer p.mutex.Unlock()
		p.feeding, p.fedAt = false, time.Now()
	}
}

// needs returns the index after which a peer is still owed the log, or 0.
func (p *peer) needs(lastSnapshot uint64) uint64 {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	silent := time.Since(p.fedAt) > feedingTime && time.Since(p.told) > feedingTime
	if !p.feeding && (silent || p.matched > lastSnapshot) {
		p.fed = 0
	}
	if p.fed == 0 {
		return 0
	}
	return max(p.fed, p.matched)
}
