package cluster

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"github.com/paygrid/paygrid/internal/base/format"
	"github.com/paygrid/paygrid/internal/fsm/command"
	"github.com/paygrid/paygrid/internal/raft/group"
	"github.com/paygrid/paygrid/internal/wiring"
)

const (
	metaGroup  = group.ID(0)
	metaVoters = 5
)

// A state is one version of all that the cluster has agreed. It is never changed once shared, and
// only committed versions are shared, so a node may take a newer one from any peer.
type state struct {
	Format  int    `json:"format"` // the cluster format
	Version uint64 `json:"version"`

	ClusterID   string `json:"cluster_id"`
	BootstrapID string `json:"founding"` // tells apart two clusters bootstrapped under one pinned ID
	Recoveries  int    `json:"recoveries,omitempty"`
	RecoveredAt uint64 `json:"recovered_at,omitempty"` // the version that the last recovery made

	Replicas    int              `json:"replicas"`
	LeaderZones []string         `json:"leader_zones,omitempty"` // from format 2
	Members     []member         `json:"members"`
	Slots       []uint8          `json:"slots"`
	Groups      []groupPlacement `json:"groups"` // by group.ID
	// WantedShards, unless 0, is how many there are to be after some more splits. From format 2.
	WantedShards int    `json:"wanted_shards,omitempty"`
	WantedReason string `json:"wanted_reason,omitempty"`
	// PluginFloors has, by plugin, the version that every member has had, below which none starts. From format 2.
	PluginFloors map[string]int `json:"plugin_floors,omitempty"`

	CatalogVersion uint64 `json:"catalog_version"`
	Catalog        []byte `json:"catalog"`

	layout, born *Layout // without and with an unborn shard
	unreadable   error   // from decoding, for check to report
}

type member struct {
	ID       string `json:"id"`
	Name     string `json:"name"`
	Zone     string `json:"zone,omitempty"`
	Draining bool   `json:"draining,omitempty"`
	Removed  bool   `json:"removed,omitempty"` // it stays listed until it holds nothing
	// Plugins has the version of each that it last ran. It is replaced whole. From format 2.
	Plugins map[string]int `json:"plugins,omitempty"`
}

// A groupPlacement says where one raft group lives.
//
// Holders includes every node that raft may be counting on, whatever became of earlier moves. It
// shrinks to Target only when the group's leader reports that Target is its committed
// configuration, and a node erases its copy only when it is not a holder.
type groupPlacement struct {
	Holders []string `json:"holders"`
	Target  []string `json:"target"`
	Epoch   uint64   `json:"epoch"` // rises with each new Target
	Moving  bool     `json:"moving,omitempty"`
	Joining []string `json:"joining,omitempty"` // the holders that may have no data yet
	Leader  string   `json:"leader"`            // preferred

	// InitialMembers is the first configuration, led by the node that stands first. It is cleared before
	// any holder may erase its copy, so that a node which gets the group again cannot start it afresh.
	InitialMembers []string `json:"founders,omitempty"`

	// These are of a shard that a split has made, so from format 2.
	Parent group.ID `json:"parent,omitempty"`
	Unborn bool     `json:"unborn,omitempty"`
	Reason string   `json:"reason,omitempty"`
}

func bootstrapState(options wiring.Cluster, initialMembers []member, common int) (*state, error) {
	if most := 1 << command.ShardBitsV1; common < format.V2 && options.Shards > most {
		return nil, fmt.Errorf("more than %d shards need cluster format 2: upgrade every node first", most)
	}
	definitions, err := options.Reformat(options.Catalog, common)
	if err != nil {
		return nil, err
	}
	s := &state{
		Format: common, Version: 1, ClusterID: options.ClusterID, BootstrapID: rand.Text(),
		Replicas: options.Replicas, Members: initialMembers, PluginFloors: map[string]int{},
		Slots: command.SlotTable(options.Shards), Groups: make([]groupPlacement, 1+options.Shards),
		CatalogVersion: 1, Catalog: definitions,
	}
	if s.ClusterID == "" {
		s.ClusterID = rand.Text()
	}
	if common >= format.V2 {
		s.LeaderZones = options.LeaderZones
	} else {
		for i := range s.Members {
			s.Members[i].Plugins = nil
		}
	}
	s.raisePluginFloors()
	s.plan(func(string) health { return healthy })
	for id := range s.Groups {
		g := &s.Groups[id]
		g.Moving, g.Joining = false, nil
		g.InitialMembers = append([]string{g.Leader}, without(g.Target, g.Leader)...)
	}
	return s, nil
}

// network is what two nodes must share to talk. A recovery changes it, which shuts out the nodes
// that were given up, should they return.
func (s *state) network() string {
	return fmt.Sprintf("%s/%s/%d", s.ClusterID, s.BootstrapID, s.Recoveries)
}

// UnmarshalJSON notes a field that this release does not know. The next version would drop it.
func (s *state) UnmarshalJSON(data []byte) error {
	type plain state
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields()
	s.unreadable = decoder.Decode((*plain)(s))
	return nil
}

// check refuses a state that a node which reads up to the given format cannot act on.
func (s *state) check(reads int) error {
	if s.Format < format.V1 || s.Format > reads {
		return fmt.Errorf("the cluster's state has format %d, and this version of paygrid reads %d: upgrade it", s.Format, reads)
	}
	if s.unreadable != nil {
		return fmt.Errorf("this version of paygrid cannot read the cluster's state, which a newer one may have written: %w", s.unreadable)
	}
	if len(s.Slots) != command.Slots || int(slices.Max(s.Slots))+1 >= len(s.Groups) {
		return fmt.Errorf("version %d of the cluster's state is damaged", s.Version)
	}
	return nil
}

// next returns a copy to edit. The lists inside a group are still shared: replace them whole.
func (s *state) next() *state {
	next := *s
	next.Version++
	next.Members, next.Groups, next.layout, next.born = slices.Clone(s.Members), slices.Clone(s.Groups), nil, nil
	next.PluginFloors = map[string]int{}
	maps.Copy(next.PluginFloors, s.PluginFloors)
	return &next
}

func (s *state) member(id string) *member {
	return s.find(func(m member) bool { return m.ID == id })
}

// named prefers the node that now has the name to a removed one that had it.
func (s *state) named(name string) *member {
	if m := s.find(func(m member) bool { return m.Name == name && !m.Removed }); m != nil {
		return m
	}
	return s.find(func(m member) bool { return m.Name == name })
}

func (s *state) find(match func(member) bool) *member {
	if i := slices.IndexFunc(s.Members, match); i >= 0 {
		return &s.Members[i]
	}
	return nil
}

func (s *state) holds(nodeID string, id group.ID) bool {
	return int(id) < len(s.Groups) && slices.Contains(s.Groups[id].Holders, nodeID)
}

func without(ids []string, unwanted ...string) []string {
	return slices.DeleteFunc(slices.Clone(ids), func(id string) bool { return slices.Contains(unwanted, id) })
}

// adopt makes s this node's state, if it is newer and of the same cluster.
func (c *Cluster) adopt(s *state) {
	if s == nil {
		return
	}
	if err := s.check(c.options.Format); err != nil {
		c.fail(err)
		return
	}
	c.adopting.Lock()
	defer c.adopting.Unlock()
	if old := c.state.Load(); old != nil && (old.Version >= s.Version || old.network() != s.network()) {
		return
	}
	c.peers.setMembers(s, c.NodeID())
	c.state.Store(s.indexed())
	c.changed.notify()
}

// newerThan returns s if a peer that has the given version lacks it.
func (s *state) newerThan(version uint64) *state {
	if s.Version > version {
		return s
	}
	return nil
}
