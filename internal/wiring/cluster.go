// Package wiring owns what a node hands to its parts. The constructors of the public packages cluster
// and listeners take these types, so only this module can call them, and none of it is a promise.
package wiring

import (
	"context"
	"crypto/tls"
	"log/slog"
	"time"

	"github.com/hashicorp/raft"

	"github.com/paygrid/paygrid/internal/base/clock"
	"github.com/paygrid/paygrid/internal/fsm/command"
	"github.com/paygrid/paygrid/internal/raft/group"
	"github.com/paygrid/paygrid/internal/transport/inflight"
	"github.com/paygrid/paygrid/internal/transport/mux"
)

// Cluster configures one node's part in the cluster. Only DataDir is required.
type Cluster struct {
	Name          string // fixed at the first start
	Zone          string
	DataDir       string
	BindAddr      string // 127.0.0.1:7700 by default
	AdvertiseAddr string

	Join   []string // host:port; a name may stand for several addresses, and is looked up each time
	Expect int      // how many empty nodes must meet to bootstrap a cluster; 0 with Join never bootstraps one

	// These count only when the cluster is bootstrapped.
	Shards   int    // 1 by default
	Replicas int    // 3 by default
	Catalog  []byte // the first definitions

	// Grow makes this node, while it leads the meta group, split shards for nodes that have no share.
	Grow bool

	// Format is the highest format that this node reads, format.Newest by default.
	Format int
	// Reformat returns the definitions with another cluster format stated in them.
	Reformat func(catalog []byte, format int) ([]byte, error)

	// Plugins has the version of each of this node's. Those in Downgrade may be older than every member has been.
	Plugins   map[string]int
	Downgrade []string

	// ClusterID pins the cluster that this node may belong to. An empty node with a pinned ID bootstraps
	// a cluster only if Expect is set and every address in Join answers that it is empty too.
	ClusterID string

	TLS           *tls.Config // mutual
	GossipKey     []byte      // 16, 24 or 32 bytes
	EncryptionKey []byte      // for logs and snapshots

	AcceptedGossipKeys [][]byte // beside GossipKey
	OldEncryptionKeys  [][]byte // a folder that has one of these is written again under EncryptionKey

	LeaderZones  []string          // the meta group's leader makes its own the cluster's, unless that is nil
	RebuildAfter time.Duration     // how long a dead node keeps its replicas; 5 minutes by default
	Advertise    map[string]string // shown to the other members, such as "http" and its address

	Annex  group.Annex
	Timing group.Timing
	Clock  *clock.Clock
	Faults *mux.Faults
	Budget *inflight.Budget
	Logger *slog.Logger

	// Fatal hears why this node cannot go on. It must not block; its owner then calls Close.
	Fatal func(error)
}

// A ShardHost makes the state machines of the shards placed on this node.
type ShardHost interface {
	NewReplica(shard int) Replica
}

// A Replica is this node's copy of one shard.
type Replica interface {
	raft.FSM
	// Start is called after the group has opened.
	Start(*group.Group)
	// HandOver lets handlers finish, pauses proposals, calls transfer, and resumes. Every planned
	// change of leader is wrapped in it.
	HandOver(ctx context.Context, transfer func() error) error
	// Stop is called before the group closes.
	Stop()
}

// A Splitter is a Replica that can hand slots to a new shard.
type Splitter interface {
	Replica
	group.Forker
	// Split commits a split, on the leader. If it fails it may be called again.
	Split(context.Context, *command.Division) error
	// Youngest returns the last shard that was split from this one, or 0: as of the last entry, and
	// as of the last snapshot that was loaded.
	Youngest() (applied, loaded int)
}
