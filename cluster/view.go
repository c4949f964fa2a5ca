package cluster

import (
	"cmp"
	"slices"
	"time"

	"github.com/paygrid/paygrid/internal/fsm/command"
	"github.com/paygrid/paygrid/internal/raft/group"
)

// A Layout says where every key lives. It is never changed, and must not be.
type Layout struct {
	Slots  [command.Slots]uint8 // the shard of each slot
	Shards []Shard
	// Replicas is how many copies each shard should have.
	Replicas int
	// LeaderZones are where leaders stay while they can.
	LeaderZones []string
	// Moves counts the groups whose replicas are being moved, the meta group among them.
	Moves int
	// Recoveries counts the times that Recover has been run on this cluster.
	Recoveries int
	// Growth is nil unless shards are splitting.
	Growth *Growth
}

// A Growth is how many shards there are to be, and why.
type Growth struct {
	Shards int
	Reason string
}

// A Shard is the placement of one shard, by node ID.
type Shard struct {
	Replicas []string // during a move, both the old nodes and the new
	Leader   string   // the one preferred; Cluster.Leader tells which one leads
	Moving   bool
	Parent   int    // the shard that it was split from, or -1
	Reason   string // for that split
}

// A Member is a node of the cluster, as this node sees it.
type Member struct {
	ID, Name, Zone, Addr string
	State                string // "alive", "suspect", "dead" or "draining"
	Advertise            map[string]string
	Version              string         // of its release; empty for the first, which does not say
	Format               int            // the highest that it reads
	Plugins              map[string]int // the version of each; it must not be changed
	Skew                 time.Duration  // how far its wall clock is ahead of the middle one
}

// indexed returns a copy of s with its layouts filled in.
func (s *state) indexed() *state {
	indexed := *s
	indexed.born = s.layoutOf(s.shards())
	if indexed.layout = indexed.born; s.unborn() != 0 {
		indexed.layout = s.layoutOf(s.shards() - 1)
	}
	return &indexed
}

func (s *state) layoutOf(shards int) *Layout {
	l := &Layout{Slots: [command.Slots]uint8(s.Slots), Replicas: s.Replicas, LeaderZones: s.LeaderZones, Recoveries: s.Recoveries}
	for id, g := range s.Groups[:1+shards] {
		if g.Moving {
			l.Moves++
		}
		if group.ID(id) != metaGroup {
			l.Shards = append(l.Shards, Shard{Replicas: g.Holders, Leader: g.Leader, Moving: g.Moving, Parent: int(g.Parent) - 1, Reason: g.Reason})
		}
	}
	for slot, shard := range l.Slots {
		if int(shard) == shards {
			l.Slots[slot] = uint8(s.Groups[shards+1].Parent - 1)
		}
	}
	if child := s.unborn(); child != 0 {
		l.Growth = &Growth{Shards: max(s.shards(), s.WantedShards), Reason: s.Groups[child].Reason}
	} else if s.WantedShards > shards {
		l.Growth = &Growth{Shards: s.WantedShards, Reason: s.WantedReason}
	}
	return l
}

// HasSplit reports whether a shard is the parent or the child of a split.
func (l *Layout) HasSplit(shard int) bool {
	return l.Shards[shard].Parent >= 0 || l.Children(shard, shard) != nil
}

// Children returns the shards from a number on that were split from a given one.
func (l *Layout) Children(parent, from int) (children []int) {
	for id := from; id < len(l.Shards); id++ {
		if l.Shards[id].Parent == parent {
			children = append(children, id)
		}
	}
	return children
}

// ID returns the cluster's ID, or "" before this node has a cluster.
func (c *Cluster) ID() string {
	if s := c.state.Load(); s != nil {
		return s.ClusterID
	}
	return ""
}

// Layout returns this node's copy of the layout, or nil before it has a cluster.
func (c *Cluster) Layout() *Layout {
	switch s := c.state.Load(); {
	case s == nil:
		return nil
	case int(c.shardsSeen.Load()) >= s.shards():
		return s.born
	default:
		return s.layout
	}
}

// Shards returns the number of shards, which is 0 before this node has a cluster.
func (c *Cluster) Shards() int {
	if layout := c.Layout(); layout != nil {
		return len(layout.Shards)
	}
	return 0
}

// ShardOf returns the shard that holds a slot.
func (c *Cluster) ShardOf(slot int) int { return int(c.Layout().Slots[slot]) }

// Holders returns the IDs of the nodes that hold a shard, or nil if there is no such shard.
func (c *Cluster) Holders(shard int) []string {
	if shard < 0 || shard >= c.Shards() {
		return nil
	}
	return c.Layout().Shards[shard].Replicas
}

// Catalog returns this node's copy of the definitions, which must not be changed. The first
// version is 1.
func (c *Cluster) Catalog() (version uint64, data []byte) {
	if s := c.state.Load(); s != nil {
		return s.CatalogVersion, s.Catalog
	}
	return 0, nil
}

// Members returns the nodes of the cluster, by name.
func (c *Cluster) Members() []Member {
	s := c.state.Load()
	if s == nil {
		return nil
	}
	own := c.wallOffset()
	middle := c.peers.clocks.Load().middle(own)
	members := make([]Member, len(s.Members))
	for i, m := range s.Members {
		p := c.peers.get(m.ID)
		if m.ID == c.NodeID() {
			p = peer{contact: c.self, up: true, offset: own, sampled: time.Now()}
		}
		members[i] = Member{ID: m.ID, Name: m.Name, Zone: m.Zone, Addr: p.Addr, State: "alive", Advertise: p.Advertise, Version: p.Version, Format: p.reads()}
		if members[i].Plugins = m.Plugins; m.Plugins == nil {
			members[i].Plugins = p.Plugins
		}
		switch {
		case p.dead:
			members[i].State = "dead"
		case !p.up:
			members[i].State = "suspect"
		case m.Draining || m.Removed:
			members[i].State = "draining"
		}
		if !p.sampled.IsZero() {
			members[i].Skew = p.offset - middle
		}
	}
	slices.SortStableFunc(members, func(a, b Member) int { return cmp.Compare(a.Name, b.Name) })
	return members
}

// Leader returns the ID of the node that leads a shard, or "". It is a hint, and on a node without
// a replica of the shard it may be a moment old.
func (c *Cluster) Leader(shard int) string { return c.leaderOf(group.ID(shard + 1)) }

func (c *Cluster) leaderOf(id group.ID) string {
	if r := c.replicas.get(id); r != nil {
		if leader := r.group.Leader(); leader != "" {
			return leader
		}
	}
	return c.peers.leaderOf(id)
}

// Settled reports whether no move or split is under way or due, and every shard has its leader: the
// preferred one, if that node is fit to lead.
func (c *Cluster) Settled() bool {
	s := c.state.Load()
	if s == nil || s.layout.Moves > 0 || s.layout.Growth != nil || s.next().plan(c.healthOf) {
		return false
	}
	for shard, placed := range s.layout.Shards {
		leader := c.Leader(shard)
		if leader == "" || leader != placed.Leader && c.healthOf(placed.Leader) == healthy && !c.skewed(placed.Leader) {
			return false
		}
	}
	return true
}
