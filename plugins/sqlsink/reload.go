package sqlsink

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/paygrid/paygrid/config"
	"github.com/paygrid/paygrid/plugin"
	"github.com/paygrid/paygrid/plugins/internal/live"
)

func (p *sinkPlugin) Reload(ctx context.Context, section config.Section) (plugin.Change, error) {
	old := p.setup.Load()
	return live.Reload(section, old != nil, defaultSettings(), func(next *settings) (change plugin.Change, err error) {
		for i := range next.Sinks {
			s := &next.Sinks[i]
			before := old.bySource[s.sources()[0]]
			if before == nil {
				continue
			}
			// Either needs the listener taken back and made anew, and a read in between would miss its row.
			if !slices.Equal(s.listener().On, before.settings.listener().On) {
				s.DeleteOn, change.NeedsRestart = before.settings.DeleteOn, append(change.NeedsRestart, fmt.Sprintf("sinks.%d.delete_on", i))
			}
			if p.loading[s.sources()[0]] {
				live.Keep(&change, fmt.Sprintf("sinks.%d.load", i), &s.Load, true)
			}
		}
		if reflect.DeepEqual(*next, old.settings) && !slices.ContainsFunc(next.Sinks, p.lacksLoader) {
			return change, nil
		} else if err := next.Validate(); err != nil {
			return change, fmt.Errorf("until a restart: %w", err)
		} else if err := p.refuseStranding(ctx, next, old); err != nil {
			return change, err
		}
		change.Apply = func(ctx context.Context) error { return p.apply(ctx, next) }
		if p.host.Standby() {
			return change, nil // it connects to nothing
		}
		return change, tryDatabases(ctx, next, old)
	})
}

// refuseStranding refuses to leave a backlog with no sink.
func (p *sinkPlugin) refuseStranding(ctx context.Context, next *settings, old *setup) error {
	for _, before := range old.Sinks {
		for _, source := range before.sources() {
			if slices.ContainsFunc(next.Sinks, func(s sinkSettings) bool { return slices.Contains(s.sources(), source) }) {
				continue
			}
			if waiting, dead, err := p.host.Backlog(ctx, source); err != nil {
				return fmt.Errorf("sink %s: the backlog of %s cannot be counted: %w", before.Name, source, err)
			} else if waiting+dead > 0 {
				return fmt.Errorf("sink %s: %s has %d waiting and %d dead letters, so the sink cannot go, or change its name, map or queue: "+
					"let it finish, and retry or drop the letters", before.Name, source, waiting, dead)
			}
		}
	}
	return nil
}

// tryDatabases refuses to move a running sink to an address that does not work.
func tryDatabases(ctx context.Context, next *settings, old *setup) error {
	ctx, cancel := context.WithTimeout(ctx, live.TrialTimeout)
	defer cancel()
	tried := map[string]bool{}
	for _, s := range next.Sinks {
		database, before := next.Databases[s.Database], old.sinks[s.Name]
		if before == nil || old.Databases[before.settings.Database].URL == database.URL || tried[s.Database] {
			continue
		}
		tried[s.Database] = true
		pool, err := database.open()
		if err == nil {
			err = errors.Join(pool.PingContext(ctx), pool.Close())
		}
		if err != nil {
			return fmt.Errorf("databases.%s.url: it does not work, so sink %s would stop: %w", s.Database, s.Name, err)
		}
	}
	return nil
}

// apply takes on the new sources before it gives up the old, so that no change of a map falls between two listeners.
func (p *sinkPlugin) apply(ctx context.Context, settings *settings) error {
	old := p.setup.Load()
	next, err := p.newSetup(settings, old)
	if err != nil {
		return err
	}
	if err := p.serve(ctx, next, old); err != nil {
		return errors.Join(err, next.closeFor(old))
	}
	p.setup.Swap(next, func() {
		if err := old.closeFor(next); err != nil {
			p.host.Logger().Warn("a pool that a reload replaced did not close cleanly", "error", err)
		}
	})
	for source, s := range old.bySource {
		if next.bySource[source] != nil {
			continue
		}
		delete(p.loading, source)
		if p.host.Unhandle(source); s.settings.Map != "" {
			p.host.Logger().Warn("a sink is gone, and its listener keeps the map's changes until paygrid listener rm removes it", "listener", source)
		}
	}
	return p.serveLoads(next)
}
