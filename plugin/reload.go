package plugin

import (
	"context"

	"github.com/paygrid/paygrid/config"
)

// A Reloader is a Plugin that takes new settings while it serves. Any other plugin's section needs a restart.
type Reloader interface {
	// Reload checks a section as Configure does, and changes nothing. It is called on a started plugin, one call
	// at a time, and also if the section is as before, since a file that it names may have changed.
	Reload(ctx context.Context, section config.Section) (Change, error)
}

// A Change is what a reload would do. It is dropped if any other part of the file is refused, so it holds
// nothing that needs closing.
type Change struct {
	// Apply, unless nil, puts the new settings to work.
	Apply func(ctx context.Context) error
	// NeedsRestart has the keys that differ from what runs and that Apply leaves, as in "acquirers.0.name".
	// "" stands for the whole section.
	NeedsRestart []string
}

// A PerNoder is a Plugin with settings that may rightly differ between nodes. A difference in any other is
// reported as drift.
type PerNoder interface {
	// PerNode returns their keys, with * for any one part, as in "acquirers.*.terminal".
	PerNode() []string
}
