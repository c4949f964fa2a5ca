package cluster

import (
	"errors"
	"fmt"
	"slices"

	"github.com/hashicorp/raft"

	"github.com/paygrid/paygrid/internal/base/format"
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

	if err := c.host.ResumeForks(func(id group.ID) raft.FSM { return shards.NewReplica(int(id) - 1) }); err != nil {
		return err
	}
	fromParent, err := c.surveySplits(old, next, forced, shards)
	if err != nil {
		return err
	}
	// If a crash cuts this short, Recover can be run again.
	for _, id := range forced {
		if err := c.force(id, old, next, shards, fromParent[id]); err != nil {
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

// surveySplits returns the children that this node is to keep and does not have yet, but whose data it has
// in their parents. It refuses a recovery that would throw a shard away, before anything is changed.
func (c *Cluster) surveySplits(old, next *state, forced []group.ID, shards wiring.ShardHost) (fromParent map[group.ID]bool, _ error) {
	fromParent = map[group.ID]bool{}
	skipped := map[group.ID]int{} // by the shards that it keeps: their children up to this came with a snapshot
	for _, id := range forced {
		if id == metaGroup || next.Groups[id].Leader != c.NodeID() || next.Format < format.V2 {
			continue
		}
		parent := next.Groups[id].Parent
		if !slices.Contains(c.host.Stored(), id) {
			last, keepsParent := skipped[parent]
			others := slices.DeleteFunc(without(without(old.Groups[id].Holders, old.Groups[id].Joining...), c.NodeID()), func(node string) bool { return next.member(node).Removed })
			if fromParent[id] = keepsParent && last < int(id)-1; fromParent[id] {
				skipped[id] = 0
			} else if parent != metaGroup && len(others) > 0 {
				return nil, fmt.Errorf("this node missed the split that made %s, which %s may have: leave this node out of the survivors", groupName(id), next.member(others[0]).Name)
			}
		} else if replica, splits := shards.NewReplica(int(id) - 1).(wiring.Splitter); splits {
			if err := c.host.Replay(id, replica); err != nil {
				return nil, fmt.Errorf("cannot recover %s: %w", groupName(id), err)
			}
			var youngest int
			if youngest, skipped[id] = replica.Youngest(); youngest >= next.shards() {
				return nil, fmt.Errorf("%s has split off shard %d, of which this node never heard: recover from other survivors, or restore a backup", groupName(id), youngest)
			}
		}
	}
	return fromParent, nil
}

func (c *Cluster) force(id group.ID, old, next *state, shards wiring.ShardHost, fromParent bool) error {
	keeper, stored := next.Groups[id].Leader, slices.Contains(c.host.Stored(), id)
	if id != metaGroup {
		warning := "this shard lost its quorum, so its last writes may be missing"
		if !old.holds(keeper, id) || slices.Contains(old.Groups[id].Joining, keeper) || keeper == c.NodeID() && !stored && !fromParent {
			warning = "no whole replica of this shard survives, so all its data may be missing"
		}
		c.log.Warn(warning, "shard", int(id)-1, "keeper", next.member(keeper).Name)
	}
	switch {
	case keeper != c.NodeID() || !stored && fromParent: // which splits again once it serves
		return nil
	case !stored:
		return c.host.Rebootstrap(id)
	case id == metaGroup:
		return c.host.Recover(id, newMeta(c), []string{keeper})
	default:
		return c.host.Recover(id, shards.NewReplica(int(id)-1), []string{keeper})
	}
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
