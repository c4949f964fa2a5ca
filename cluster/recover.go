package cluster

import (
	"errors"
	"fmt"
	"slices"

	"github.com/hashicorp/raft"

	"github.com/paygrid/paygrid/internal/raft/group"
	"github.com/paygrid/paygrid/internal/wiring"
)

// lostCatalogs is more versions of the catalog than a survivor can have missed. A shard may have
// applied one of those, and takes only a higher one.
const lostCatalogs = 1 << 20

// Recover rewrites a stopped node's data folder so that the named survivors are the whole cluster.
// Stop every survivor, run it on each with the same names, and start them again. No names means
// this node alone. The other nodes are shut out for good.
//
// Writes that reached no survivor are lost, and writes that were never acknowledged may appear. A
// shard with no surviving replica starts empty. Each such shard is logged as a warning.
//
// The edits change the catalog, and every shard takes the result before anything else.
func Recover(options wiring.Cluster, shards wiring.ShardHost, survivors []string, edits ...func(catalog []byte) ([]byte, error)) (err error) {
	options.BindAddr, options.AdvertiseAddr = "127.0.0.1:0", "" // nothing is served
	c, err := New(options)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, c.Close()) }()
	old := c.state.Load()
	if old == nil {
		return fmt.Errorf("the data folder %s holds no cluster: check --data-dir", options.DataDir)
	}
	if len(survivors) == 0 {
		survivors = []string{c.Name()}
	}
	var ids []string
	for _, name := range survivors {
		m := old.named(name)
		if m == nil {
			return refuse(ErrNoMember, "no node is named %q", name)
		}
		ids = append(ids, m.ID)
	}
	if !slices.Contains(ids, c.NodeID()) {
		return fmt.Errorf("the data folder %s belongs to %s, which is not among the survivors", options.DataDir, c.Name())
	}
	slices.Sort(ids)
	next, forced := old.recovered(slices.Compact(ids))

	// If a crash cuts this short, Recover can be run again.
	if err := c.host.ResumeForks(func(id group.ID) raft.FSM { return shards.NewReplica(int(id) - 1) }); err != nil {
		return err
	}
	youngest := map[group.ID]int{} // of the shards that this node keeps
	for _, id := range forced {
		if err := c.force(id, old, next, shards, youngest); err != nil {
			return fmt.Errorf("cannot recover %s: %w", groupName(id), err)
		}
	}
	// Replaying the meta group's log may have shown a newer catalog, and with it a newer format.
	replayed := c.state.Load()
	next.Catalog, next.Format = replayed.Catalog, replayed.Format
	for _, edit := range edits {
		if next.Catalog, err = edit(next.Catalog); err != nil {
			return err
		}
		if next.Version != old.Version {
			next.CatalogVersion += lostCatalogs
		}
	}
	if err := c.remember(next); err != nil {
		return err
	}
	return c.dropUnheld(next)
}

func (c *Cluster) force(id group.ID, old, next *state, shards wiring.ShardHost, youngest map[group.ID]int) error {
	keeper := next.Groups[id].Leader
	if id != metaGroup {
		warning := "this shard lost its quorum, so its last writes may be missing"
		if !old.holds(keeper, id) || slices.Contains(old.Groups[id].Joining, keeper) {
			warning = "no whole replica of this shard survives, so all its data may be missing"
		}
		c.log.Warn(warning, "shard", int(id)-1, "keeper", next.member(keeper).Name)
	}
	if keeper != c.NodeID() {
		return nil
	}
	made, keepsParent := youngest[next.Groups[id].Parent]
	switch stored := slices.Contains(c.host.Stored(), id); {
	case !stored && keepsParent && made < int(id)-1: // its parent still has its data, and will split again
		youngest[id] = 0
		return nil
	case !stored:
		return c.host.Rebootstrap(id)
	case id == metaGroup:
		return c.host.Recover(id, newMeta(c), []string{keeper})
	}
	replica := shards.NewReplica(int(id) - 1)
	if err := c.host.Recover(id, replica, []string{keeper}); err != nil {
		return err
	}
	if parent, splits := replica.(wiring.Splitter); splits {
		if youngest[id], _ = parent.Youngest(); youngest[id] >= next.shards() {
			return fmt.Errorf("it has split off shard %d, of which this node never heard: recover from other survivors, or restore a backup", youngest[id])
		}
	}
	return nil
}

// recovered returns the state after a recovery, and the groups whose voters must be forced.
//
// A group that still has a quorum loses nothing: it sheds its dead replicas by ordinary moves. Any
// other is given to one survivor, because the ends of two survivors' logs can differ.
func (s *state) recovered(survivors []string) (next *state, forced []group.ID) {
	next = s.next()
	if s.RecoveredAt == s.Version {
		next.Version = s.Version // a repeat, which the other survivors need not make
	} else {
		next.Recoveries++
	}
	next.RecoveredAt = next.Version
	for i, m := range next.Members {
		next.Members[i].Removed = !slices.Contains(survivors, m.ID)
	}
	for i, g := range next.Groups {
		gone := without(g.Holders, survivors...)
		if len(gone) == 0 || !g.Moving && 2*len(gone) < len(g.Holders) {
			if g.Parent != metaGroup && slices.Contains(forced, g.Parent) { // whose new log must not make it again
				next.Groups[i].InitialMembers = nil
			}
			continue
		}
		best := slices.Concat(without(g.Target, g.Joining...), without(g.Holders, g.Joining...), g.Holders, survivors)
		keeper := without(best, gone...)[:1]
		next.Groups[i] = groupPlacement{Holders: keeper, Target: keeper, Epoch: g.Epoch + 1, Leader: keeper[0]}
		if child := &next.Groups[i]; g.Parent != metaGroup {
			child.Parent, child.Unborn, child.Reason, child.InitialMembers = g.Parent, g.Unborn, g.Reason, keeper
		}
		forced = append(forced, group.ID(i))
	}
	return next, forced
}
