package cluster

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/hashicorp/raft"

	"github.com/paygrid/paygrid/internal/base/wait"
	"github.com/paygrid/paygrid/internal/raft/group"
)

// catchUpWindow is how far behind, in time, a replica may be and still count as caught up.
const catchUpWindow = time.Second

var errQuorumAtRisk = errors.New("the step would leave too few live voters")

// progress is a node's account of its replica of one group.
type progress struct {
	Open    bool   `json:"open"`
	Epoch   uint64 `json:"epoch"` // of the placement that the node has acted on
	Applied uint64 `json:"applied"`
	MayLead bool   `json:"may_lead"`
}

func (c *Cluster) answerProgress(_ context.Context, id group.ID) progress {
	acted, r := c.replicas.acted.Load(), c.replicas.get(id)
	if r == nil || acted == nil || int(id) >= len(acted.Groups) {
		return progress{Open: r != nil}
	}
	return progress{
		Open: true, Epoch: acted.Groups[id].Epoch, Applied: r.group.Raft().AppliedIndex(),
		MayLead: !c.leaving.Load() && (id == metaGroup || c.trusted()),
	}
}

// progressOf reports a node that does not answer as not open.
func (c *Cluster) progressOf(ctx context.Context, nodeID string, id group.ID) progress {
	p, _ := callJSON[progress](ctx, c.mux, nodeID, methodProgress, id)
	return p
}

func (r *replica) awaitCatchUp(ctx context.Context, nodeID string) bool {
	goal := r.group.Raft().CommitIndex()
	for began := time.Now(); ; {
		p := r.cluster.progressOf(ctx, nodeID, r.id)
		if !p.Open || p.Applied >= goal || time.Since(began) > catchUpWindow || !wait.For(ctx, hurry/2) {
			return p.Open && p.Applied >= goal
		}
	}
}

func (r *replica) configuration() map[string]raft.ServerSuffrage {
	suffrage := map[string]raft.ServerSuffrage{}
	for _, server := range r.group.Raft().GetConfiguration().Configuration().Servers {
		suffrage[string(server.ID)] = server.Suffrage
	}
	return suffrage
}

// move takes the group to its target, one change of raft's configuration at a time: add as a
// non-voter, catch up, promote, and only then remove. Any leader can pick it up at any point.
func (r *replica) move(ctx context.Context) error {
	c := r.cluster
	select {
	case c.moves <- struct{}{}:
		defer func() { <-c.moves }()
	case <-ctx.Done():
		return ctx.Err()
	}
	for r.leads() && !c.leaving.Load() {
		// A new leader may hold an old target, which would undo its predecessor's work.
		if err := c.Sync(ctx); err != nil {
			return err
		}
		placed := c.state.Load().Groups[r.id]
		if !placed.Moving {
			break
		}
		if err := r.step(ctx, placed); err != nil {
			return err
		}
	}
	return nil
}

func (r *replica) step(ctx context.Context, placed groupPlacement) error {
	c, suffrage := r.cluster, r.configuration()
	var voters, surplus []string
	for _, id := range slices.Sorted(maps.Keys(suffrage)) {
		wanted := slices.Contains(placed.Target, id)
		if suffrage[id] != raft.Voter && !wanted {
			return await(r.group.Raft().RemoveServer(raft.ServerID(id), 0, raftTimeout))
		}
		if suffrage[id] == raft.Voter {
			voters = append(voters, id)
			if !wanted {
				surplus = append(surplus, id)
			}
		}
	}
	// A voter goes as soon as its replacement is in, so a second newcomer that is slow, or dead,
	// does not keep the quorum large.
	var waiting error
	if len(voters) > len(placed.Target) {
		if waiting = r.dismiss(ctx, voters, surplus); waiting == nil {
			return nil
		}
	}
	for _, id := range placed.Target {
		if !slices.Contains(voters, id) {
			_, added := suffrage[id]
			if waiting = r.recruit(ctx, id, added, placed.Epoch, voters); waiting == nil {
				return nil
			}
		}
	}
	if waiting != nil {
		return waiting
	}
	// The configuration that was read may not be committed yet.
	if err := await(r.group.Raft().Barrier(raftTimeout)); err != nil {
		return err
	}
	if !maps.Equal(suffrage, r.configuration()) {
		return nil
	}
	return c.callMeta(ctx, request{Kind: requestArrived, Group: r.id, Epoch: placed.Epoch})
}

// recruit takes a node one step towards a vote. Waiting for it to catch up counts as a step.
func (r *replica) recruit(ctx context.Context, id string, added bool, epoch uint64, voters []string) error {
	// A node that has not acted on this epoch may be about to erase the copy that it has open.
	for began := time.Now(); ; {
		if p := r.cluster.progressOf(ctx, id, r.id); p.Open && p.Epoch >= epoch {
			break
		}
		if !r.cluster.peers.get(id).up || time.Since(began) > catchUpWindow || !wait.For(ctx, hurry) {
			return fmt.Errorf("node %s has not opened its replica", id)
		}
	}
	if !added {
		return await(r.group.Raft().AddNonvoter(raft.ServerID(id), raft.ServerAddress(id), 0, raftTimeout))
	}
	if !r.awaitCatchUp(ctx, id) {
		return ctx.Err()
	}
	if !r.hasQuorum(ctx, append(slices.Clone(voters), id)) {
		return errQuorumAtRisk
	}
	return await(r.group.Raft().AddVoter(raft.ServerID(id), raft.ServerAddress(id), 0, raftTimeout))
}

// dismiss removes one surplus voter: a dead one first, and this node last, by its successor.
func (r *replica) dismiss(ctx context.Context, voters, surplus []string) error {
	c := r.cluster
	rank := func(id string) int {
		switch {
		case id == c.NodeID():
			return 2
		case c.peers.get(id).up:
			return 1
		default:
			return 0
		}
	}
	id := slices.MinFunc(surplus, func(a, b string) int { return rank(a) - rank(b) })
	if !r.hasQuorum(ctx, without(voters, id)) {
		return errQuorumAtRisk
	}
	if id == c.NodeID() {
		return r.resign(ctx)
	}
	return await(r.group.Raft().RemoveServer(raft.ServerID(id), 0, raftTimeout))
}

// hasQuorum asks the voters, now, whether a majority of them is running and means to go on.
func (r *replica) hasQuorum(ctx context.Context, voters []string) bool {
	c, live := r.cluster, 0
	for _, id := range voters {
		if c.healthOf(id) == healthy && r.cluster.progressOf(ctx, id, r.id).Open {
			live++
		}
	}
	return 2*live > len(voters)
}
