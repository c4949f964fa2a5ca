package api

// Reloaded is what a reload did on one node.
type Reloaded struct {
	Node         string   `json:"node"`
	Changed      []string `json:"changed,omitempty"`
	NeedsRestart []string `json:"needs_restart,omitempty"` // keys that differ from what runs, and were not applied
	Error        string   `json:"error,omitempty"`         // why the node did not reload, or only in part
}

// A Requester is who asked for a reload, for each node's audit record.
type Requester struct{ Token, Address string }
