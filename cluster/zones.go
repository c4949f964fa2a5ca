package cluster

import (
	"context"
	"slices"

	"github.com/paygrid/paygrid/internal/base/format"
)

// applyLeaderZones, on the meta group's leader, makes that node's setting the cluster's. Nodes whose
// files differ, as in a rolling restart, then still work to one plan. A node without the setting changes nothing.
func (c *Cluster) applyLeaderZones(ctx context.Context) error {
	if s := c.state.Load(); s.Format < format.V2 || c.options.LeaderZones == nil || slices.Equal(s.LeaderZones, c.options.LeaderZones) {
		return nil
	}
	err := c.change(ctx, func(s *state) (bool, error) {
		s.LeaderZones = c.options.LeaderZones
		return true, nil
	})
	if err == nil {
		c.log.Info("the cluster has taken this node's leader_zones", "zones", c.options.LeaderZones)
	}
	return err
}

func (s *state) inLeaderZone(nodeID string) bool {
	m := s.member(nodeID)
	return m != nil && slices.Contains(s.LeaderZones, m.Zone)
}

// successors lists the nodes that a group should have, the best to lead it first.
func (s *state) successors(placed groupPlacement) []string {
	others := without(placed.Target, placed.Leader)
	outside := slices.DeleteFunc(slices.Clone(others), s.inLeaderZone)
	return slices.Concat([]string{placed.Leader}, without(others, outside...), outside)
}

// betterLeaders lists the steady nodes to which this one should give way: the preferred node and,
// if that cannot lead and this one is outside the leader zones, any inside them.
func (c *Cluster) betterLeaders(s *state, placed groupPlacement) []string {
	outside := !s.inLeaderZone(c.NodeID()) && placed.Leader != c.NodeID() // any would hand back to the preferred one
	return slices.DeleteFunc(s.successors(placed), func(id string) bool {
		better := id == placed.Leader || outside && s.inLeaderZone(id) && !s.member(id).Draining
		return !better || !c.peers.get(id).steady()
	})
}
