package catalog

import (
	"maps"
	"slices"
	"time"

	"github.com/paygrid/paygrid/config"
	"github.com/paygrid/paygrid/internal/fsm/command"
	"github.com/paygrid/paygrid/internal/kv/api"
)

// A Source is the archive that a cluster takes its data from, during a restore or as a standby. It needs format 2.
type Source struct {
	URL string `json:"url"`
	// Run names one loading of the archive from its snapshots on. Shards ignore the loads of any other.
	Run uint64 `json:"run"`
	// Clear makes each shard drop its data as the run begins.
	Clear bool `json:"clear,omitempty"`
	// Overlay is the time that is being restored, if that is laid over data of the cluster's own.
	Overlay time.Time `json:"overlay,omitzero"`
	// Follow makes the cluster a standby. Version is that of the source's definitions which it has.
	Follow  bool   `json:"follow,omitempty"`
	Version uint64 `json:"version,omitempty"`
}

// Follow gives a standby its source's definitions, unless it has later ones. Its hold, its format and its shards stay
// its own, and so do the maps and queues of plugins that the source does not have.
func (c *Catalog) Follow(source *Catalog) error {
	if source.Version <= c.Source.Version {
		return nil
	}
	for name, m := range c.Maps {
		if m.Owner == "" {
			c.Maps[name] = Map{Map: config.Map{SingleSlot: m.SingleSlot}}
		}
	}
	for name, queue := range c.Queues {
		if queue.Owner == "" {
			c.Queues[name] = Queue{}
		}
	}
	maps.Copy(c.Maps, source.Maps)
	maps.Copy(c.Queues, source.Queues)
	c.Patterns, c.Paused = source.Patterns, source.Paused
	c.VersionFloor, c.Source.Version = max(c.VersionFloor, source.VersionFloor), source.Version
	return c.Require(source.Format, "this archive")
}

// Standby reports whether the cluster follows another's archive. It is then Held too.
func (c *Catalog) Standby() bool { return c.Source != nil && c.Source.Follow }

// LeaveSource ends a restore from an archive, or promotes a standby.
func (c *Catalog) LeaveSource(now time.Time) {
	if c.Source != nil {
		c.Source, c.Restoring = nil, ""
		c.Rewound(now)
	}
}

// Followed returns a Fingerprint of what a standby takes from its source.
func (c *Catalog) Followed() string {
	return Fingerprint([]any{c.Maps, c.Patterns, c.Queues, c.Paused})
}

// Clears reports whether a Source that clears the shards empties a map. A restore leaves what plugins have
// noted, and nothing empties the audit trail.
func (c *Catalog) Clears(mapName string) bool {
	return mapName != api.AuditMap && (c.Standby() || !c.Maps[api.BaseMap(mapName)].Bookkeeping)
}

// Loading reports whether the cluster is a standby that has only a part of a state. Its shards then refuse reads
// themselves, since a node may not yet have heard that they have dropped their data.
func (c *Catalog) Loading() bool { return c.Standby() && c.Restoring != "" }

// Refuses reports whether the cluster is a standby, and one of the ops would write or it is Loading.
func (c *Catalog) Refuses(ops []command.Op) bool {
	return c.Loading() || c.Standby() && slices.ContainsFunc(ops, command.Op.Writes)
}
