package api

import "time"

// ArchiveSpan is the times that an archive can restore, but for its gaps. Both are zero if there is none.
type ArchiveSpan struct {
	Earliest time.Time `json:"earliest,omitzero"`
	Latest   time.Time `json:"latest,omitzero"`
	// Short says why Latest is not the archive's last write.
	Short string `json:"short,omitempty"`
}

// ArchiveStatus says how the continuous archive is doing.
type ArchiveStatus struct {
	URL  string `json:"url"` // as the node that answers has it; empty for none
	Keep string `json:"keep,omitempty"`
	ArchiveSpan
	// Error says why the span is not known.
	Error  string         `json:"error,omitempty"`
	Shards []ArchiveShard `json:"shards"`
}

// The states of an ArchiveShard.
const (
	ArchiveOff      = "off"      // its leader has no archive.url
	ArchiveWaiting  = "waiting"  // for cluster format 2, a promotion or the end of a restore
	ArchiveStarting = "starting" // it has no snapshot yet since its start or its last gap
	ArchiveWriting  = "writing"
	ArchiveFailing  = "failing"
	ArchiveRefused  = "refused" // the place has another history
	ArchiveFenced   = "fenced"  // another cluster was promoted
	ArchiveUnknown  = "unknown" // no leader answered
)

// ArchiveShard is what a shard's leader says of its archive.
type ArchiveShard struct {
	Shard  int    `json:"shard"`
	Leader string `json:"leader,omitempty"`
	State  string `json:"state"`
	// LagSeconds is the age of the oldest write that a restore would lack.
	LagSeconds float64   `json:"lag_seconds"`
	Index      uint64    `json:"index"`             // the last in the archive
	Snapshot   time.Time `json:"snapshot,omitzero"` // the last
	Gaps       int       `json:"gaps"`
	GapFrom    time.Time `json:"gap_from,omitzero"` // of the last
	GapUntil   time.Time `json:"gap_until,omitzero"`
	// Error is why it waits or does not write, and FailingSeconds for how long that has been so.
	Error          string  `json:"error,omitempty"`
	FailingSeconds float64 `json:"failing_seconds,omitempty"`
	// LastError stays after the fault has passed, until another node leads.
	LastError   string    `json:"last_error,omitempty"`
	LastErrorAt time.Time `json:"last_error_at,omitzero"`
}
