package cluster

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/paygrid/paygrid/internal/base/format"
	"github.com/paygrid/paygrid/internal/base/wait"
	"github.com/paygrid/paygrid/internal/fsm/command"
	"github.com/paygrid/paygrid/internal/raft/group"
	"github.com/paygrid/paygrid/internal/wiring"
)

// Shards split one at a time, in three steps. Whoever leads at the time takes each, and may repeat it.
//
//  1. The meta group adds the child to the state, as unborn: on its parent's nodes, and with its slots.
//     Neither moves from now on.
//  2. The parent's leader commits the split in the parent's log, and each replica starts the child.
//  3. The child's leader, once a majority has the child, tells the meta group that it is born.
//
// From the first step each node has both slot tables. It turns to the second when a shard's answer says
// that the split is made, so calls do not wait for the third step, nor for the meta group.

// unborn returns the child of the split that is under way, or 0.
func (s *state) unborn() group.ID {
	if last := len(s.Groups) - 1; s.Groups[last].Unborn {
		return group.ID(last)
	}
	return 0
}

// splits reports whether a group is the parent or the child of the split that is under way.
func (s *state) splits(id group.ID) bool {
	child := s.unborn()
	return child != 0 && (id == child || id == s.Groups[child].Parent)
}

func (s *state) shards() int { return len(s.Groups) - 1 }

// slotsOf returns the slots that a shard had while there were only so many shards.
func (s *state) slotsOf(id group.ID, shards int) (slots command.SlotSet) {
	for slot, shard := range s.Slots {
		holder := group.ID(shard) + 1
		for int(holder) > shards {
			holder = s.Groups[holder].Parent
		}
		if holder == id {
			slots.Add(slot)
		}
	}
	return slots
}

// conceive is the first step.
func (s *state) conceive(parent group.ID, give *command.SlotSet, reason string) {
	s.Slots = slices.Clone(s.Slots)
	for slot := range give.All() {
		s.Slots[slot] = uint8(s.shards())
	}
	p := &s.Groups[parent]
	p.Epoch++ // by which its leader sees who knows of the child
	s.Groups = append(s.Groups, groupPlacement{
		Holders: p.Holders, Target: p.Target, Leader: p.Leader, InitialMembers: p.Holders, Parent: parent, Unborn: true, Reason: reason,
	})
}

// canSplit reports whether a split could end, and let the shard's replicas move again.
func (s *state) canSplit(id group.ID, healthOf func(string) health) bool {
	g := s.Groups[id]
	live := slices.DeleteFunc(slices.Clone(g.Holders), func(node string) bool { return healthOf(node) != healthy })
	return s.Format >= format.V2 && s.unborn() == 0 && s.shards() < command.MaxShards && !g.Moving && 2*len(live) > len(g.Holders)
}

// split grants a leader's request to hand on some of its shard's slots.
func (s *state) split(q request, healthOf func(string) health) (bool, error) {
	if q.Shards != s.shards() || q.Group == metaGroup || int(q.Group) > s.shards() || !s.canSplit(q.Group, healthOf) {
		return false, refuse(ErrRefused, "the shard cannot split now")
	}
	var give command.SlotSet
	copy(give[:], q.Slots)
	own := s.slotsOf(q.Group, s.shards())
	if give.Len() == 0 || give.Len() == own.Len() || slices.ContainsFunc(slices.Collect(give.All()), func(slot int) bool { return !own.Has(slot) }) {
		return false, refuse(ErrRefused, "a split must hand on some of the shard's own slots, and not all")
	}
	s.conceive(q.Group, &give, q.Reason)
	return true, nil
}

// grow begins the next split on the way to the wanted number of shards. It deals that number out to the
// shards by their slots, and splits the one that is to become the most, so that they end as even as they can.
func (s *state) grow(healthOf func(string) health) (changed bool) {
	if s.WantedShards == 0 || s.unborn() != 0 {
		return false
	}
	if s.shards() >= s.WantedShards {
		s.WantedShards, s.WantedReason = 0, ""
		return true
	}
	widths, parts := make([]int, s.shards()), slices.Repeat([]int{1}, s.shards())
	for _, shard := range s.Slots {
		widths[shard]++
	}
	for range s.WantedShards - s.shards() {
		widest := 0
		for shard := range widths {
			if widths[shard]*parts[widest] > widths[widest]*parts[shard] {
				widest = shard
			}
		}
		parts[widest]++
	}
	chosen := -1
	for shard := range parts {
		if parts[shard] > 1 && (chosen < 0 || parts[shard] > parts[chosen]) && s.canSplit(group.ID(shard+1), healthOf) {
			chosen = shard
		}
	}
	if chosen < 0 {
		return false
	}
	own := s.slotsOf(group.ID(chosen+1), s.shards())
	var give command.SlotSet
	for _, slot := range slices.Collect(own.All())[widths[chosen]-widths[chosen]*(parts[chosen]/2)/parts[chosen]:] {
		give.Add(slot)
	}
	s.conceive(group.ID(chosen+1), &give, s.WantedReason)
	return true
}

// growAfter is how many heartbeats the nodes in service must stay the same before shards split for them.
// Nodes that join together are then served by even splits, and one that only replaces another by none.
const growAfter = 12

// A census is how many nodes the meta group's leader has seen in service, and since when.
type census struct {
	nodes int
	since time.Time
}

// growForNodes wants a shard for each node, once there are more nodes than replicas. Each then leads one.
func (c *Cluster) growForNodes(ctx context.Context) error {
	s, nodes := c.state.Load(), 0
	for _, m := range s.Members {
		if !m.Draining && !m.Removed && c.healthOf(m.ID) == healthy {
			nodes++
		}
	}
	if nodes != c.census.nodes {
		c.census = census{nodes, time.Now()}
	}
	lacking := func(s *state) bool {
		return s.Format >= format.V2 && nodes > s.Replicas && min(nodes, command.MaxShards) > max(s.shards(), s.WantedShards)
	}
	if !c.options.Grow || !lacking(s) || time.Since(c.census.since) < growAfter*c.host.Heartbeat() {
		return nil
	}
	return c.change(ctx, func(s *state) (bool, error) {
		if !lacking(s) {
			return false, nil
		}
		s.WantedShards, s.WantedReason = min(nodes, command.MaxShards), fmt.Sprintf("to give each of %d nodes its share", nodes)
		return true, nil
	})
}

// nextChild returns the first child of a shard that its log has not made, or 0. Only after a recovery
// can that be another than the unborn one.
func (s *state) nextChild(parent group.ID, youngest int) group.ID {
	for id := max(group.ID(youngest)+2, parent); int(id) < len(s.Groups); id++ {
		if s.Groups[id].Parent == parent {
			return id
		}
	}
	return 0
}

// advanceSplit takes the second or the third step, if one falls to this leader.
func (r *replica) advanceSplit(ctx context.Context, s *state) (stepped bool, _ error) {
	c := r.cluster
	if s.Groups[r.id].Unborn {
		if err := await(r.group.Raft().Barrier(raftTimeout)); err != nil {
			return true, err
		}
		return true, c.callMeta(ctx, request{Kind: requestBorn, Group: r.id})
	}
	parent, splits := r.machine.(wiring.Splitter)
	if !splits {
		return false, nil
	}
	youngest, _ := parent.Youngest()
	child := s.nextChild(r.id, youngest)
	if child == 0 {
		return false, nil
	}
	placed := s.Groups[child]
	d := &command.Division{Child: int(child) - 1, Keep: s.slotsOf(r.id, int(child)), Give: s.slotsOf(child, int(child)), Voters: placed.InitialMembers}
	if slices.Contains(d.Voters, c.NodeID()) {
		d.Voters = append([]string{c.NodeID()}, without(d.Voters, c.NodeID())...)
	}
	if err := r.awaitInformed(ctx, s.Groups[r.id]); err != nil {
		return true, err
	}
	release, err := r.takeTurn(ctx)
	if err != nil {
		return true, err
	}
	defer release()
	if err := parent.Split(ctx, d); err != nil {
		return true, err
	}
	c.log.Info("split a shard", "shard", int(r.id)-1, "new", d.Child, "slots", d.Give.Len(), "reason", placed.Reason)
	return true, nil
}

// awaitInformed waits until each live replica has the child on its disk, and so can open it at once.
func (r *replica) awaitInformed(ctx context.Context, placed groupPlacement) error {
	c, began := r.cluster, time.Now()
	for _, id := range placed.Holders {
		for c.healthOf(id) == healthy && c.progressOf(ctx, id, r.id).Epoch < placed.Epoch && time.Since(began) < catchUpWindow {
			if !wait.For(ctx, hurry/2) {
				return ctx.Err()
			}
		}
	}
	return nil
}

// awaitsFork reports whether this node's replica of a child is still to come from its parent's log.
// Opened empty, it would be sent all its data.
func (c *Cluster) awaitsFork(s *state, id group.ID) bool {
	g := s.Groups[id]
	if g.Parent == metaGroup || !slices.Contains(g.InitialMembers, c.NodeID()) || !s.holds(c.NodeID(), g.Parent) {
		return false
	}
	parent := c.replicas.get(g.Parent)
	if parent == nil {
		return true
	}
	_, loaded := parent.machine.(wiring.Splitter).Youngest()
	return loaded < int(id)-1
}

// Split asks for some of a shard's slots to be handed to a new one. layout is what they were chosen by.
func (c *Cluster) Split(ctx context.Context, layout *Layout, shard int, slots []int, reason string) error {
	var give command.SlotSet
	for _, slot := range slots {
		give.Add(slot)
	}
	return c.callMeta(ctx, request{Kind: requestSplit, Group: group.ID(shard + 1), Shards: len(layout.Shards), Slots: give[:], Reason: reason})
}

// NoteShard hears that a split has made a shard, and so all before it.
func (c *Cluster) NoteShard(shard int) {
	for seen := c.shardsSeen.Load(); int(seen) <= shard; seen = c.shardsSeen.Load() {
		if c.shardsSeen.CompareAndSwap(seen, int32(shard+1)) {
			c.changed.notify()
		}
	}
}

// AwaitLayout returns once the layout has every shard that was noted. It seldom waits.
func (c *Cluster) AwaitLayout(ctx context.Context, timeout time.Duration) error {
	seen := int(c.shardsSeen.Load())
	if c.Shards() >= seen {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	for changed := c.Changed(); c.Shards() < seen; changed = c.Changed() {
		if !wait.Until(ctx, timeout, changed) {
			return ctx.Err()
		}
	}
	return nil
}
