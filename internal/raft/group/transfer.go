package group

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/hashicorp/raft"

	"github.com/paygrid/paygrid/internal/base/wait"
)

// ErrNoSuccessor reports that no voter, or not the one that was named, is alive and caught up.
var ErrNoSuccessor = errors.New("no voter is ready to take over")

// Transfer hands leadership to a voter, or with "" to the one that is furthest along, and returns
// once this node has heard from the new leader. It gives raft.ErrNotLeader on a follower.
func (g *Group) Transfer(ctx context.Context, nodeID string) error {
	in := g.current.Load()
	term := in.raft.CurrentTerm()
	if raft.ServerID(nodeID) == in.self() && in.leads(term) {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, 4*in.timing.Heartbeat)
	defer cancel()
	defer context.AfterFunc(in.ctx, cancel)()
	successor, err := in.awaitSuccessor(ctx, term, raft.ServerID(nodeID))
	if err != nil {
		return err
	}

	answered := make(chan error, 1) // which raft may never do, if it is shut down this moment
	go func() {
		answered <- in.raft.LeadershipTransferToServer(successor, raft.ServerAddress(successor)).Error()
	}()
	select {
	case err = <-answered:
	case <-ctx.Done():
		err = ctx.Err()
	}
	if !errors.Is(err, raft.ErrLeadershipTransferInProgress) {
		in.transfers.Add(1)
	}
	for err == nil {
		changed := g.Changed()
		switch leader := g.Leader(); leader {
		case string(successor):
			return nil
		case "":
			select {
			case <-changed:
			case <-ctx.Done():
				err = ctx.Err()
			}
		default:
			err = fmt.Errorf("%s won the election", leader)
		}
	}
	if ctx.Err() != nil {
		err = ctx.Err()
	}
	return fmt.Errorf("cannot hand raft group %d to %s: %w", g.id, successor, err)
}

// awaitSuccessor lets a voter catch up first, because raft refuses writes during a transfer, and
// can stick if the voter does not answer.
func (in *instance) awaitSuccessor(ctx context.Context, term uint64, wanted raft.ServerID) (raft.ServerID, error) {
	began, goal := time.Now(), in.raft.LastIndex()
	for {
		if !in.leads(term) {
			return "", raft.ErrNotLeader
		}
		candidates := slices.DeleteFunc(in.voters(), func(id raft.ServerID) bool {
			return id == in.self() || wanted != "" && id != wanted
		})
		var best raft.ServerID
		for _, id := range candidates {
			if matched := in.peer(id).matchedSince(term, began); matched >= goal {
				best, goal = id, matched
			}
		}
		if best != "" {
			return best, nil
		}
		if len(candidates) == 0 || time.Since(began) > in.timing.Heartbeat {
			return "", ErrNoSuccessor
		}
		if !wait.For(ctx, time.Millisecond) {
			return "", ctx.Err()
		}
	}
}
