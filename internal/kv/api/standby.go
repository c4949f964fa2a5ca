package api

import (
	"context"
	"time"
)

// ErrLoading is a standby's answer to a read while it has only a part of a state.
var ErrLoading = ErrStandby.With("this standby is loading snapshots, and serves no reads until it has; paygrid status shows how far it is")

// Recovery is the part of Admin that loads an archive.
type Recovery interface {
	// RestoreArchive is Restore for an archive. To follow one, it returns as soon as the cluster is a standby.
	RestoreArchive(ctx context.Context, request ArchiveRestore, key []byte) (Restored, error)
	// RestoreProgress is of this node alone.
	RestoreProgress() RestoreProgress
	// Promote makes a standby the primary, in the hold. Without force, it fails unless it could mark the archive and
	// load all of it.
	Promote(ctx context.Context, force bool) (Promoted, error)
}

// An ArchiveRestore says what to load.
type ArchiveRestore struct {
	From   string    `json:"from" doc:"file:///folder on the node, or s3://bucket/prefix"`
	To     time.Time `json:"to,omitzero" doc:"The last write by default"`
	Follow bool      `json:"follow,omitempty" doc:"Make the cluster a standby"`
	Force  bool      `json:"force,omitempty" doc:"Lay the archive over a cluster that has data; with follow, drop that data"`
}

// RestoreProgress says how much of an archive a node has read. It is zero while the node reads none.
type RestoreProgress struct {
	Stage      string `json:"stage,omitempty" enum:"checking,restoring,loading"`
	Bytes      int64  `json:"bytes"`
	TotalBytes int64  `json:"total_bytes"`
}

// StandbyStatus says how far a standby is behind.
type StandbyStatus struct {
	From    string `json:"from"`
	Primary string `json:"primary,omitempty"` // the ID of the cluster that writes there
	Node    string `json:"node,omitempty"`    // that follows
	// BehindSeconds is the time since the standby last had all that the archive did. It is nil if no node follows.
	BehindSeconds *float64  `json:"behind_seconds,omitempty"`
	LastWrite     time.Time `json:"last_write,omitzero"` // by the primary's clock
	// Loading says that the standby has no whole state, and serves no reads.
	Loading  bool            `json:"loading"`
	Progress RestoreProgress `json:"progress,omitzero"`
	Error    string          `json:"error,omitempty"`
}

// Promoted says what a promotion could do.
type Promoted struct {
	LastWrite time.Time `json:"last_write,omitzero"`
	// Oldest is the earliest of the shards' last writes. Later ones may be lost, if that shard's archive was behind.
	Oldest time.Time `json:"oldest,omitzero"`
	// Marked says that the old primary can no longer write to the archive.
	Marked bool `json:"marked"`
	// Incomplete says why the archive may have writes that the cluster lacks.
	Incomplete string `json:"incomplete,omitempty"`
}
