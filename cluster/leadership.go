package cluster

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/hashicorp/raft"

	"github.com/paygrid/paygrid/internal/base/wait"
)

const (
	// A leader gives way to the preferred node only when both have been steady for this long, so a
	// node that comes and goes does not drag leaderships about.
	steadyAfter     = 2 * time.Second
	handOverPause   = 10 * time.Second // after a failed try at balancing
	handOverTimeout = 30 * time.Second
)

var (
	errNoSuccessor = errors.New("no other replica is fit to lead")
	errBehind      = errors.New("the replicas that could lead have not caught up")
)

func (p peer) steady() bool { return p.up && time.Since(p.since) >= steadyAfter }

// steer does a leader's duties towards the placement, for as long as the replica is open.
func (r *replica) steer(ctx context.Context) {
	c := r.cluster
	var balanceAt time.Time
	for {
		changed := c.Changed()
		var err error
		if elected := r.group.Changed(); !r.leads() {
			balanceAt, changed = time.Time{}, elected
		} else {
			if balanceAt.IsZero() {
				balanceAt = time.Now().Add(steadyAfter)
			}
			err = r.lead(ctx, &balanceAt)
		}
		if err != nil && ctx.Err() == nil {
			c.log.Debug("a placement step will be tried again", "group", groupName(r.id), "error", err)
			changed = nil
		}
		if !wait.Until(ctx, heartbeatInterval, changed) {
			return
		}
	}
}

func (r *replica) lead(ctx context.Context, balanceAt *time.Time) error {
	c := r.cluster
	ctx, cancel := context.WithTimeout(ctx, handOverTimeout)
	defer cancel()
	if r.id == metaGroup {
		if err := c.govern(ctx); err != nil {
			return err
		}
	}
	s := c.state.Load()
	placed, self := s.Groups[r.id], s.member(c.NodeID())
	if c.leaving.Load() || r.id != metaGroup && !c.trusted() || self != nil && self.Draining && placed.Leader != self.ID {
		if err := r.resign(ctx); !errors.Is(err, errNoSuccessor) {
			return err
		}
	}
	if stepped, err := r.advanceSplit(ctx, s); stepped {
		*balanceAt = time.Now().Add(steadyAfter) // while the replicas are busy with the child
		return err
	}
	if placed.Moving && r.group.Stale() {
		return nil // a new replica would be sent the child's data too
	} else if placed.Moving {
		return r.move(ctx)
	}
	better := c.betterLeaders(s, placed)
	if r.id == metaGroup || len(better) == 0 || s.splits(r.id) || time.Now().Before(*balanceAt) {
		return nil
	}
	err := r.handOver(ctx, better)
	if err != nil && !errors.Is(err, errNoSuccessor) {
		*balanceAt = time.Now().Add(handOverPause)
	}
	return err
}

// govern does the duties of the meta group's leader.
func (c *Cluster) govern(ctx context.Context) error {
	if c.state.Load().next().plan(c.healthOf) {
		if err := c.change(ctx, func(s *state) (bool, error) { return s.plan(c.healthOf), nil }); err != nil {
			return err
		}
	}
	if s := c.state.Load(); c.commonFormat(s) > s.Format {
		if err := c.change(ctx, c.raiseFormat); err != nil {
			return err
		}
		c.log.Info("every member runs a newer release, so the cluster format has risen", "format", c.Format())
	}
	return cmp.Or(c.applyLeaderZones(ctx), c.growForNodes(ctx))
}

// resign hands the group to the best node that will have it.
func (r *replica) resign(ctx context.Context) error {
	s := r.cluster.state.Load()
	placed := s.Groups[r.id]
	needed := r.cluster.leaving.Load() || !r.cluster.trusted() || !slices.Contains(placed.Target, r.cluster.NodeID())
	var best, draining []string
	for _, id := range s.successors(placed) {
		if m := s.member(id); m != nil && !m.Draining {
			best = append(best, id)
		} else if needed { // otherwise draining nodes would pass the group round for ever
			draining = append(draining, id)
		}
	}
	if r.cluster.leaving.Load() {
		draining = append(draining, without(placed.Holders, placed.Target...)...)
	}
	return r.handOver(ctx, append(best, draining...))
}

// takeTurn waits for the end of a transfer or a split.
func (r *replica) takeTurn(ctx context.Context) (release func(), _ error) {
	select {
	case r.turn <- struct{}{}:
		return func() { <-r.turn }, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// handOver transfers the leadership to the first candidate that is a fit, caught-up voter.
func (r *replica) handOver(ctx context.Context, candidates []string) error {
	release, err := r.takeTurn(ctx)
	if err != nil {
		return err
	}
	defer release()
	if !r.inUse.TryRLock() {
		return errNoSuccessor
	}
	defer r.inUse.RUnlock()
	if !r.leads() {
		return nil
	}
	suffrage, failure := r.configuration(), errNoSuccessor
	for _, id := range candidates {
		if vote, ok := suffrage[id]; !ok || vote != raft.Voter || !r.cluster.peers.get(id).up {
			continue
		}
		if !r.cluster.progressOf(ctx, id, r.id).MayLead {
			continue
		}
		if !r.awaitCatchUp(ctx, id) {
			failure = errBehind
			continue
		}
		return r.machine.HandOver(ctx, func() error {
			// Handlers may have taken a while to finish.
			if !r.cluster.progressOf(ctx, id, r.id).MayLead {
				return errors.New("the chosen successor is no longer fit to lead")
			}
			return r.group.Transfer(ctx, id)
		})
	}
	return failure
}
