package api

import "time"

// ArchiveSpan is the times that an archive can restore, but for its gaps. Both are zero if there is none.
type ArchiveSpan struct {
	Earliest time.Time `json:"earliest,omitzero"`
	Latest   time.Time `json:"latest,omitzero"`
	// Short says why Latest is not the archive's last write.
	Short string `json:"short,omitempty"`
}
