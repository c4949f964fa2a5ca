package live

import (
	"time"

	"github.com/paygrid/paygrid/config"
	"github.com/paygrid/paygrid/plugin"
)

// TrialTimeout bounds the call by which a Reload tries a new address or secret, before it gives up
// one that may be working.
const TrialTimeout = 5 * time.Second

// Reload reads a section over its defaults, and has take say what changes. It is for a plugin with
// routes, which come and go only with a restart.
func Reload[S any](section config.Section, running bool, defaults S, take func(next *S) (plugin.Change, error)) (plugin.Change, error) {
	if section.Present() {
		if err := section.Decode(&defaults); err != nil {
			return plugin.Change{}, err
		}
	}
	if section.Present() != running {
		return plugin.Change{NeedsRestart: []string{""}}, nil
	} else if !running {
		return plugin.Change{}, nil
	}
	change, err := take(&defaults)
	if err != nil {
		return plugin.Change{}, section.Errorf("%w", err)
	}
	return change, nil
}

// OnRole calls follow each time that the cluster becomes a standby or is promoted, and logs its error. It may
// be called during a reload and after Stop, and should ask the host what holds by then.
func OnRole(host plugin.Host, follow func() error) {
	host.Notify(func(event plugin.Event) {
		if event.Type != plugin.BecameStandby && event.Type != plugin.Promoted {
			return
		}
		if err := follow(); err != nil {
			host.Logger().Error("the plugin could not follow the cluster's new role; mend this and reload", "event", event.Type, "error", err)
		}
	})
}

// Keep puts back the running value of a key that only a restart changes, and names the key if it differed.
func Keep[V comparable](change *plugin.Change, key string, next *V, running V) {
	if *next != running {
		*next, change.NeedsRestart = running, append(change.NeedsRestart, key)
	}
}
