package api

import (
	"cmp"
	"context"
	"io"
	"time"

	"github.com/paygrid/paygrid/config"
)

// Admin is what an operator sees and changes. Any node answers for the whole cluster.
type Admin interface {
	// Ready returns nil if this node can serve every shard, definitions are applied and plugins
	// have started; otherwise the reason.
	Ready(ctx context.Context) error
	// Cluster answers without a quorum too, with what this node can learn.
	Cluster(ctx context.Context) (ClusterStatus, error)
	// Digests hashes the replicas on this node alone.
	Digests() ([]Digest, error)
	Maps(ctx context.Context) ([]MapStats, error)

	// Declared reports whether grid.yaml or a plugin declares the map.
	Declared(mapName string) bool
	// Definitions returns what ApplyDefinitions would leave unchanged, with secrets masked.
	Definitions(ctx context.Context) (config.Definitions, error)
	// ApplyDefinitions returns once every shard has them. Without force, it refuses to remove a
	// listener or queue that has work waiting. Without reset, it keeps the limits and indexes that
	// were changed live and that definitions do not change, and returns a note on each.
	ApplyDefinitions(ctx context.Context, definitions config.Definitions, force, reset bool) (notes []string, err error)
	// Unapplied returns the settings, of those given as digests by path, that this node does not run with.
	Unapplied(digests map[string]string) []string
	// Reload has every node read its file again. It fails, and changes none, if any finds a fault.
	Reload(ctx context.Context, by Requester) ([]Reloaded, error)

	// Limits lists the limits of one map, or of all for "", each with its busiest values.
	Limits(ctx context.Context, mapName string) ([]LimitStats, error)
	// SetLimit changes a limit's maximum, or its override for one value. A negative maximum
	// removes the override.
	SetLimit(ctx context.Context, mapName, limit, value string, maximum int) error

	// Subscriptions lists the listeners and queues. A listener's subscription is "map/name", a queue's its name.
	Subscriptions(ctx context.Context) ([]SubscriptionStats, error)
	DeadLetters(ctx context.Context, subscription string, limit int) ([]DeadLetter, error)
	// RetryDead and DropDead take one dead letter, or all for the ID "", and return how many.
	RetryDead(ctx context.Context, subscription, id string) (int, error)
	DropDead(ctx context.Context, subscription, id string) (int, error)
	Pause(ctx context.Context, subscription string, paused bool) error
	// RemoveListener is for a listener that a plugin attached and no longer serves.
	RemoveListener(ctx context.Context, subscription string, force bool) error
	Groups

	// Hold stops or resumes all expiry and delivery.
	Hold(ctx context.Context, held bool) error
	HoldStatus(ctx context.Context) (HoldStatus, error)
	// Backup and Restore use key, or the node's own encryption key if that is nil. Without force,
	// Restore refuses a cluster that has data. It leaves the cluster held.
	Backup(ctx context.Context, to io.Writer, key []byte) error
	Restore(ctx context.Context, from io.Reader, key []byte, force bool) (Restored, error)
	Recovery

	Drain(ctx context.Context, node string, draining bool) error
	RemoveNode(ctx context.Context, node string) error
	Resize(ctx context.Context, size Resize) error
}

// A Resize is the size that a cluster is to have. What is nil stays as it is.
type Resize struct {
	Shards   *int `json:"shards,omitempty"`
	Replicas *int `json:"replicas,omitempty"`
}

// A Growth is how many shards there are to be, and why.
type Growth struct {
	Shards int    `json:"shards"`
	Reason string `json:"reason"`
}

// ClusterStatus describes the nodes and where the shards are.
type ClusterStatus struct {
	ID          string         `json:"id"`
	Format      int            `json:"format"` // the highest that every member reads
	Held        bool           `json:"held"`
	Moving      bool           `json:"moving"`   // shards are splitting, or replicas are still on their way to their nodes
	Replicas    int            `json:"replicas"` // that each shard is to have, given as many nodes
	LeaderZones []string       `json:"leader_zones,omitempty"`
	Growth      *Growth        `json:"growth,omitempty"` // while shards split
	Standby     *StandbyStatus `json:"standby,omitempty"`
	Nodes       []NodeStatus   `json:"nodes"`
	Shards      []ShardStatus  `json:"shards"`
}

// NodeStatus describes one member.
type NodeStatus struct {
	Name         string            `json:"name"`
	State        string            `json:"state"`
	ID           string            `json:"id"`
	Version      string            `json:"version"`           // of its release; empty for the first, which does not say
	Format       int               `json:"format"`            // the highest that it reads
	Plugins      map[string]int    `json:"plugins,omitempty"` // the version of each
	Zone         string            `json:"zone,omitempty"`
	Addr         string            `json:"addr"`
	Ports        map[string]string `json:"ports,omitempty"` // client addresses, by protocol
	SkewMillis   int64             `json:"skew_ms"`         // against the node that answers
	MemoryUsed   int64             `json:"memory_used"`
	MemoryBudget int64             `json:"memory_budget,omitempty"`
	DiskUsed     int64             `json:"disk_used"` // by maps on disk
	DiskFree     int64             `json:"disk_free"`
	Drift        []string          `json:"drift,omitempty"` // the settings in which it differs from most nodes
}

// ShardStatus describes one raft group.
type ShardStatus struct {
	ID       int      `json:"id"`
	Leader   string   `json:"leader"` // empty while there is none
	Replicas []string `json:"replicas"`
	Moving   bool     `json:"moving,omitempty"` // Replicas has both the old nodes and the new
	Entries  int64    `json:"entries"`
	Slots    int      `json:"slots"`            // of the 4,096
	Reason   string   `json:"reason,omitempty"` // why it was split off, if it was
}

// A Digest is the hash of a replica's whole state at a point of its log. Replicas of one shard
// with the same Applied must have the same Hash, unless that is 0: the point is then not known.
type Digest struct {
	Shard   int    `json:"shard"`
	Applied uint64 `json:"applied"`
	Hash    string `json:"hash"`
}

// MapStats describes one map.
type MapStats struct {
	Name       string   `json:"name"`
	Plugin     string   `json:"plugin,omitempty"` // the owner
	SingleSlot bool     `json:"single_slot"`
	Entries    int64    `json:"entries"`
	Bytes      int64    `json:"bytes"` // in memory
	Storage    string   `json:"storage"`
	DiskBytes  int64    `json:"disk_bytes"` // of the entries that are only on disk, without indexes or compression
	Expiring   int64    `json:"expiring"`   // entries with a deadline
	Overdue    int64    `json:"overdue"`    // past it: what would fire when a hold ends
	Indexes    []string `json:"indexes,omitempty"`
}

// LimitStats describes one limit and its use.
type LimitStats struct {
	Map     string     `json:"map"`
	Name    string     `json:"name"`
	By      string     `json:"by,omitempty"`
	PerTag  bool       `json:"per_tag,omitempty"`
	Sum     string     `json:"sum,omitempty"` // the field that it sums; empty if it counts entries
	Where   string     `json:"where,omitempty"`
	Max     int        `json:"max"`
	Refused uint64     `json:"refused"`
	Use     []LimitUse `json:"use"` // busiest first, with every override
	// Overrides has the maximum of each value that has its own.
	Overrides map[string]int `json:"overrides,omitempty"`
}

// LimitUse is how much of a limit one value takes.
type LimitUse struct {
	Value string `json:"value"`
	Used  int    `json:"used"`
	Max   int    `json:"max"`
}

// Compare puts the busiest first.
func (u LimitUse) Compare(other LimitUse) int {
	if u.Used != other.Used {
		return cmp.Compare(other.Used, u.Used)
	}
	return cmp.Compare(u.Value, other.Value)
}

// SubscriptionStats describes one listener or queue.
type SubscriptionStats struct {
	Subscription  string  `json:"lane"`
	Map           string  `json:"map,omitempty"` // empty for a queue
	Name          string  `json:"name"`
	Target        string  `json:"target"` // the handler, or the webhook without its secrets
	Paused        bool    `json:"paused"`
	Pending       int64   `json:"pending"`
	Dead          int64   `json:"dead"`
	OldestSeconds float64 `json:"oldest_seconds"`
	// Deadlines counts the entries with one in the map of a listener on expiries, whatever its predicate.
	Deadlines int64 `json:"deadlines,omitempty"`
	// Failing is the oldest waiting item that has failed, if one is near the head of its shard's backlog.
	Failing Failing `json:"failing,omitzero"`
}

// Failing describes an event or task that is being tried again.
type Failing struct {
	Error    string    `json:"error"` // of the last attempt
	Attempts int       `json:"attempts"`
	Since    time.Time `json:"since"` // when it began to wait
}

// A DeadLetter is an event or task that was given up.
type DeadLetter struct {
	ID       string    `json:"id"`
	Type     string    `json:"type"`
	Key      string    `json:"key"`
	Value    []byte    `json:"value"`
	Attempts int       `json:"attempts"`
	Error    string    `json:"error"`
	Created  time.Time `json:"created"`
}
