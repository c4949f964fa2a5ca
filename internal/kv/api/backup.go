package api

import "time"

// BackupKeyHeader carries a key, in base64, to use for a backup in place of the node's own.
const BackupKeyHeader = "Paygrid-Backup-Key"

// BackupInfo is what a backup says of itself. It is stored in clear at the start of the file.
type BackupInfo struct {
	ID        string    `json:"id"`
	ClusterID string    `json:"cluster_id"`
	Taken     time.Time `json:"taken"` // every write acknowledged before this is in it
	Shards    int       `json:"shards"`
	Encrypted bool      `json:"encrypted"`
}

// Restored says what a restore loaded.
type Restored struct {
	Backup  BackupInfo `json:"backup"`
	Entries int64      `json:"entries"`
	Waiting int64      `json:"waiting"` // events and tasks
	Dead    int64      `json:"dead"`
	// Oldest is as in Promoted, and zero for a backup.
	Oldest time.Time `json:"oldest,omitzero"`
}

// HoldStatus says whether expiry and delivery are held, and what would fire if they were not.
type HoldStatus struct {
	Held          bool                `json:"held"`
	Restoring     bool                `json:"restoring"`
	Now           time.Time           `json:"now"`
	Maps          []MapStats          `json:"maps"`  // those with deadlines
	Subscriptions []SubscriptionStats `json:"lanes"` // the listeners and queues with work waiting or dead
}
