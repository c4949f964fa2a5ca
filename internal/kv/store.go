// Package kv is the group that turns a call on a key into a command in the right shard's log. A write
// reads straight down it: Store checks the request, schema finds its definitions, router its leader,
// and shard proposes it. api has the messages that every layer shares, and predicate the query language.
//
// The group may import cluster, fsm, raft, transport, telemetry and base, and no server, ops or listeners.
package kv

import (
	"context"
	"time"

	"github.com/paygrid/paygrid/internal/base/clock"
	"github.com/paygrid/paygrid/internal/base/format"
	"github.com/paygrid/paygrid/internal/fsm/command"
	"github.com/paygrid/paygrid/internal/fsm/table"
	"github.com/paygrid/paygrid/internal/kv/api"
	"github.com/paygrid/paygrid/internal/kv/predicate"
	"github.com/paygrid/paygrid/internal/kv/router"
	"github.com/paygrid/paygrid/internal/kv/schema"
)

// A Store is the api.Backend of a node.
type Store struct {
	Schema *schema.Schema
	Router *router.Router
	Clock  *clock.Clock
}

// Write applies a client's request once there is room for it, and for the values that it may return.
func (s *Store) Write(ctx context.Context, request command.Request) (result command.Result, err error) {
	received := s.Clock.Monotonic()
	room, err := s.reserve(ctx, request.Ops)
	if err != nil {
		return nil, err
	}
	defer func() { room.release(result) }()
	return s.write(ctx, "", request, received)
}

// WriteAs applies a request of Go code in this process, with the rights of a plugin or of none. It
// does not wait for room, as a confirm must not.
func (s *Store) WriteAs(ctx context.Context, plugin string, request command.Request) (command.Result, error) {
	return s.write(ctx, plugin, request, s.Clock.Monotonic())
}

func (s *Store) write(ctx context.Context, plugin string, request command.Request, received time.Duration) (command.Result, error) {
	if err := api.CheckRequest(&request); err != nil {
		return nil, err
	}
	ctx, cancel := api.Bounded(ctx)
	defer cancel()
	c, err := s.Schema.Admit(ctx, plugin, &request)
	if err != nil {
		return nil, err
	}
	if request.Age > 0 {
		request.Age += s.Clock.Monotonic() - received
	}
	return s.Router.Write(ctx, c, request)
}

// Get reads one entry.
func (s *Store) Get(ctx context.Context, mapName, key string) (*api.Entry, error) {
	if err := api.CheckKey(key); err != nil {
		return nil, err
	}
	c, err := s.Schema.Covering(ctx, mapName)
	if err != nil {
		return nil, err
	}
	return s.Router.Get(ctx, c, mapName, key)
}

// Query runs a query on the shards that hold the map.
func (s *Store) Query(ctx context.Context, query api.Query) (api.QueryResult, error) {
	if err := table.Check(query); err != nil {
		return api.QueryResult{}, err
	}
	c, err := s.Schema.Covering(ctx, query.Map)
	if err == nil && query.Descend != "" {
		err = c.Require(format.V2, "a page in the order of a field")
	}
	if err != nil {
		return api.QueryResult{}, err
	}
	return s.Router.Query(ctx, c, query)
}

// Watch starts a stream of a map's events.
func (s *Store) Watch(ctx context.Context, mapName, filter string) (api.Stream, error) {
	if _, err := predicate.Parse(filter); err != nil {
		return nil, api.PredicateError(err)
	}
	if err := schema.CheckMapName(mapName); err != nil {
		return nil, err
	}
	return s.Router.Watch(ctx, mapName, filter)
}

// Leads returns what this node serves without forwarding.
func (s *Store) Leads() *api.Leads {
	c, err := s.Schema.Catalog()
	if err != nil {
		return new(api.Leads)
	}
	return s.Router.Leads(c)
}
