// Package schema owns a node's view of the definitions, and every change to them: an operator's, a
// plugin's, and the creation of a map or queue at its first use.
package schema

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/paygrid/paygrid/cluster"
	"github.com/paygrid/paygrid/config"
	"github.com/paygrid/paygrid/internal/fsm/catalog"
	"github.com/paygrid/paygrid/internal/kv/api"
)

// A Schema reads and edits the definitions, which the meta group stores.
type Schema struct {
	cluster *cluster.Cluster
	spread  func(context.Context) error
	decoded atomic.Pointer[catalog.Catalog]
	editing chan struct{} // held by this node's one edit
}

// New returns the schema of a node. spread returns once every shard has this node's definitions.
func New(c *cluster.Cluster, spread func(context.Context) error) *Schema {
	return &Schema{cluster: c, spread: spread, editing: make(chan struct{}, 1)}
}

// Catalog returns this node's copy of the definitions, which may be a moment behind.
func (s *Schema) Catalog() (*catalog.Catalog, error) {
	version, data := s.cluster.Catalog()
	if c := s.decoded.Load(); c != nil && c.Version == version {
		return c, nil
	}
	if version == 0 {
		return nil, api.ErrUnavailable.With("this node has not yet met its cluster")
	}
	c, err := catalog.Decode(version, data)
	if err == nil {
		s.decoded.Store(c)
	}
	return c, err
}

// CurrentCatalog returns the definitions with every change made before the call.
func (s *Schema) CurrentCatalog(ctx context.Context) (*catalog.Catalog, error) {
	if _, err := s.Catalog(); err != nil {
		return nil, err
	}
	ctx, cancel := api.Bounded(ctx)
	defer cancel()
	if err := s.cluster.Sync(ctx); err != nil {
		return nil, fmt.Errorf("%w: the definitions cannot be read without a quorum: %w", api.ErrUnavailable, err)
	}
	return s.Catalog()
}

// Whole fails while the cluster holds only a part of a backup.
func (s *Schema) Whole(ctx context.Context) error {
	c, err := s.Catalog()
	if err == nil && c.Restoring != "" {
		c, err = s.CurrentCatalog(ctx) // it may just have ended
	}
	if err == nil && c.Loading() {
		return api.ErrLoading
	} else if err == nil && c.Restoring != "" {
		return api.ErrUnavailable.With("a restore is not complete; if it was interrupted, run it again; nothing was applied")
	}
	return err
}

// Covering returns definitions that have a map, if it exists at all. Only those of a map that
// this node has not heard of need the meta group.
func (s *Schema) Covering(ctx context.Context, mapName string) (*catalog.Catalog, error) {
	c, err := s.Catalog()
	if err != nil {
		return nil, err
	}
	if _, known := c.Maps[api.BaseMap(mapName)]; known {
		return c, nil
	}
	if err := CheckMapName(mapName); err != nil {
		return nil, err
	}
	return s.CurrentCatalog(ctx)
}

// CheckMapName refuses a name that no map can have.
func CheckMapName(name string) error {
	if err := config.CheckName(api.BaseMap(name)); err != nil {
		return api.ErrInvalid.With("map: %v", err)
	}
	return nil
}

// Edit changes the definitions, and returns once every shard has applied them. edit may run
// several times, each on a fresh copy. A standby refuses a change of its maps, listeners and queues.
func (s *Schema) Edit(ctx context.Context, edit func(*catalog.Catalog) error) error {
	return s.Adopt(ctx, exceptOnStandby(edit))
}

func exceptOnStandby(edit func(*catalog.Catalog) error) func(*catalog.Catalog) error {
	return func(c *catalog.Catalog) error {
		if !c.Standby() {
			return edit(c)
		}
		before := c.Followed()
		if err := edit(c); err != nil || c.Followed() == before {
			return err
		}
		return api.ErrStandby.With("this cluster is a standby, whose definitions follow the primary's: change them there; nothing was applied")
	}
}

// Adopt is Edit for the definitions of a backup or an archive, which a standby takes too.
func (s *Schema) Adopt(ctx context.Context, edit func(*catalog.Catalog) error) error {
	ctx, cancel := api.Bounded(ctx)
	defer cancel()
	if err := s.edit(ctx, noting(ctx, edit)); err != nil {
		return err
	}
	if err := s.spread(ctx); err != nil {
		return api.ErrUnknown.With("the definitions are stored, and a shard will apply them when it is back: %v", err)
	}
	return nil
}

func (s *Schema) edit(ctx context.Context, edit func(*catalog.Catalog) error) error {
	select {
	case s.editing <- struct{}{}:
		defer func() { <-s.editing }()
	case <-ctx.Done():
		return fmt.Errorf("%w: waiting to change the definitions: %w", api.ErrUnavailable, ctx.Err())
	}
	for {
		if _, err := s.CurrentCatalog(ctx); err != nil {
			return err
		}
		version, data := s.cluster.Catalog()
		c, err := catalog.Decode(version, data)
		if err == nil {
			err = edit(c)
		}
		if err != nil || bytes.Equal(c.Encode(), data) {
			return err
		}
		// After any failure the next round reads what stands, and finds the edit made or makes it.
		if err := s.cluster.SwapCatalog(ctx, version, c.Encode()); err == nil {
			return nil
		} else if ctx.Err() != nil && !errors.Is(err, cluster.ErrStale) {
			return fmt.Errorf("%w: the change of definitions got no answer: %w", api.ErrUnknown, err)
		}
	}
}
