package cluster

import (
	"slices"

	"github.com/paygrid/paygrid/cluster/internal/placement"
	"github.com/paygrid/paygrid/internal/base/format"
	"github.com/paygrid/paygrid/internal/raft/group"
)

type health uint8

const (
	healthy health = iota
	down           // not answering
	lost           // not answering for RebuildAfter
)

// plan begins the next split, points every group at the nodes that it should have, and lets go of
// removed members that hold nothing. It reports whether it changed s.
func (s *state) plan(healthOf func(nodeID string) health) bool {
	changed := s.grow(healthOf)
	nodes := s.candidates(healthOf)
	targets, leaders := make([][]string, len(s.Groups)), make([]string, len(s.Groups))
	for id, g := range s.Groups {
		targets[id], leaders[id] = g.Target, g.Leader
	}
	voters := metaVoters
	if s.Format >= format.V2 {
		voters = max(voters, s.Replicas)
	}
	targets = append(placement.Replicas(targets[:1], nodes, voters), placement.Replicas(targets[1:], nodes, s.Replicas)...)
	leaders = append(placement.Leaders(leaders[:1], targets[:1], nodes), placement.Leaders(leaders[1:], targets[1:], nodes)...)

	for id, target := range targets {
		g := &s.Groups[id]
		if len(target) == 0 || s.staysPut(group.ID(id), nodes) {
			continue
		}
		if !slices.Equal(target, g.Target) {
			added := without(target, g.Holders...)
			g.Holders, g.Joining = slices.Concat(g.Holders, added), slices.Concat(g.Joining, added)
			g.Target, g.Moving, changed = target, true, true
			g.Epoch++
		}
		if leaders[id] != g.Leader {
			g.Leader, changed = leaders[id], true
		}
	}
	count := len(s.Members)
	s.Members = slices.DeleteFunc(s.Members, func(m member) bool {
		return m.Removed && !slices.ContainsFunc(s.Groups, func(g groupPlacement) bool { return slices.Contains(g.Holders, m.ID) })
	})
	return changed || len(s.Members) != count
}

// staysPut reports whether a split keeps a group where it is. While more splits are to come and all nodes
// are well, no shard moves: it would copy data that is about to be divided, and put its own split off.
func (s *state) staysPut(id group.ID, nodes []placement.Node) bool {
	if s.unborn() == 0 || id == metaGroup {
		return false
	}
	well := len(nodes) == len(s.Members) && !slices.ContainsFunc(nodes, func(n placement.Node) bool { return n.Stance != placement.Open })
	return s.splits(id) || well && s.WantedShards > 0
}

// candidates lists lost nodes last, so that a replica with nowhere to go stays on a live one.
func (s *state) candidates(healthOf func(string) health) []placement.Node {
	var nodes, lostNodes []placement.Node
	for _, m := range s.Members {
		node := placement.Node{ID: m.ID, Name: m.Name, Zone: m.Zone, Favored: slices.Contains(s.LeaderZones, m.Zone)}
		switch health := healthOf(m.ID); {
		case m.Removed:
			continue
		case health == lost:
			node.Stance = placement.Shedding
			lostNodes = append(lostNodes, node)
			continue
		case m.Draining && health == healthy:
			node.Stance = placement.Reserve
		case m.Draining:
			node.Stance = placement.Shedding
		case health == down:
			node.Stance = placement.Frozen
		}
		nodes = append(nodes, node)
	}
	return append(nodes, lostNodes...)
}

// arrive records that a group has reached the target of an epoch.
func (s *state) arrive(id group.ID, epoch uint64) bool {
	if int(id) >= len(s.Groups) || s.Groups[id].Epoch != epoch || !s.Groups[id].Moving {
		return false
	}
	g := &s.Groups[id]
	g.Holders, g.Moving, g.Joining, g.InitialMembers = g.Target, false, nil, nil
	return true
}

func (c *Cluster) healthOf(nodeID string) health {
	p := c.peers.get(nodeID)
	switch {
	case nodeID == c.NodeID() && c.leaving.Load():
		return down
	case nodeID == c.NodeID():
		return healthy
	case p.up && !p.leaving:
		return healthy
	case !p.up && p.ID != "" && c.options.Clock.Monotonic()-p.downAt >= c.options.RebuildAfter:
		return lost
	default:
		return down
	}
}
