package sqlsink

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/paygrid/paygrid/config"
	"github.com/paygrid/paygrid/grid"
	"github.com/paygrid/paygrid/plugins/sqlsink/internal/sqltable"
)

// swapWait is how long work waits that meets a node between taking or giving up a source and its setup.
const swapWait = 250 * time.Millisecond

// A setup is the settings that hold, with the pools and sinks that were made from them. It never changes.
type setup struct {
	settings
	pools    map[string]*sqltable.Database
	sinks    map[string]*sink
	bySource map[string]*sink
}

// newSetup keeps those of old's pools whose settings are the same. It connects to nothing.
func (p *sinkPlugin) newSetup(settings *settings, old *setup) (*setup, error) {
	next := &setup{*settings, map[string]*sqltable.Database{}, map[string]*sink{}, map[string]*sink{}}
	for name, database := range next.Databases {
		if !slices.ContainsFunc(next.Sinks, func(s sinkSettings) bool { return s.Database == name }) {
			p.host.Logger().Warn("no sink names this database, so nothing is written to it", "database", name)
		}
		if old.Databases[name] == database {
			next.pools[name] = old.pools[name]
			continue
		}
		pool, err := database.open()
		if err != nil {
			return nil, errors.Join(fmt.Errorf("database %s: %w", name, err), next.closeFor(old))
		}
		next.pools[name] = pool
	}
	store := *p.store
	store.retention = next.Retention
	for _, settings := range next.Sinks {
		s := newSink(settings, p.host.Grid(), next.pools[settings.Database], &store, p.rows)
		next.sinks[settings.Name] = s
		for _, source := range settings.sources() {
			next.bySource[source] = s
		}
	}
	return next, nil
}

// closeFor closes the pools that other does not share.
func (s *setup) closeFor(other *setup) (err error) {
	for name, pool := range s.pools {
		if other.pools[name] != pool {
			err = errors.Join(err, pool.Close())
		}
	}
	return err
}

// bySource returns a handler that gives each call to the sink that has the source by then.
func bySource[T any](p *sinkPlugin, source string, handle func(*sink, context.Context, T) error) func(context.Context, T) error {
	return func(ctx context.Context, work T) error {
		current, done := p.setup.Use()
		defer done()
		if s := current.bySource[source]; s != nil {
			return handle(s, ctx, work)
		}
		return grid.Later(swapWait)
	}
}

// serve registers the handlers of the sources that next has and old lacks: all of them, or none.
func (p *sinkPlugin) serve(ctx context.Context, next, old *setup) error {
	var served []string
	for _, settings := range next.Sinks {
		for _, source := range settings.sources() {
			if old.bySource[source] != nil {
				continue
			}
			err := p.serveSource(ctx, &settings, source)
			// A queue that has failed has no handler, or one that is another plugin's.
			if err == nil || settings.Map != "" {
				served = append(served, source)
			}
			if err != nil {
				for _, source := range served {
					p.host.Unhandle(source)
				}
				return fmt.Errorf("sink %s: %w", settings.Name, err)
			}
		}
	}
	return nil
}

func (p *sinkPlugin) serveSource(ctx context.Context, s *sinkSettings, source string) error {
	switch g := p.host.Grid(); {
	case s.Map != "":
		return grid.NewMap[string, []byte](g, s.Map).ListenBatch(s.listener(), bySource(p, source, (*sink).writeChanges))
	case source == s.Queue:
		return grid.NewQueue[[]byte](g, source).HandleBatch(bySource(p, source, (*sink).writeTasks))
	default:
		if err := p.host.DeclareQueue(ctx, source, config.Queue{Delivery: config.Delivery{Concurrency: concurrency}}); err != nil {
			return err
		}
		return grid.NewQueue[work](g, source).Handle(bySource(p, source, (*sink).do))
	}
}

func (p *sinkPlugin) lacksLoader(s sinkSettings) bool { return s.Load && !p.loading[s.sources()[0]] }

// serveLoads registers the loaders that are missing.
func (p *sinkPlugin) serveLoads(next *setup) error {
	for source, s := range next.bySource {
		if !p.lacksLoader(s.settings) {
			continue
		}
		load := func(ctx context.Context, key string) ([]byte, bool, error) {
			current, done := p.setup.Use()
			defer done()
			if s := current.bySource[source]; s != nil {
				return s.load(ctx, key)
			}
			return nil, false, nil
		}
		if err := grid.NewMap[string, []byte](p.host.Grid(), s.settings.Map).LoadMissing(s.settings.ownName(), load); err != nil {
			return fmt.Errorf("sink %s: %w", s.settings.Name, err)
		}
		p.loading[source] = true
	}
	return nil
}
