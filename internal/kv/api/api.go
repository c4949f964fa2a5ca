// Package api owns the grid's operations at the level of bytes: the interfaces that every way in
// calls, their messages, their errors and the stated limits.
package api

import (
	"context"

	"github.com/paygrid/paygrid/config"
	"github.com/paygrid/paygrid/internal/fsm/command"
)

// A Backend is the grid's data, as seen from a node or through a connection to one. It checks the
// stated limits itself. A call whose context has no deadline gives up after Timeout.
type Backend interface {
	// Get reads one entry linearizably. It returns nil if there is none.
	Get(ctx context.Context, mapName, key string) (*Entry, error)

	// Write applies the request's ops: all or nothing on one slot, or each on its own, on any
	// slots, if the request is Independent. The error is for the request as a whole; OpError
	// turns an op's status into one. If an Independent request fails on some shards only, the
	// error is a *PartialError and the result holds the other ops' outcomes.
	Write(ctx context.Context, request command.Request) (command.Result, error)

	// Query runs on every shard that holds the map, and fails if one cannot answer.
	Query(ctx context.Context, query Query) (QueryResult, error)

	// Watch returns once the stream has begun: each later change is in it, or is counted as missed.
	Watch(ctx context.Context, mapName, where string) (Stream, error)
}

// A Host is the Backend of a node, where Go code can also be attached.
type Host interface {
	Backend

	// Handle registers a handler on this node. A listener of map m with "handler: h" looks for
	// "m/h" and then "h"; a queue looks for its handler's name, or else its own.
	Handle(name string, handler Handler) error

	// Attach adds a listener to a map, for the whole cluster, unless grid.yaml has one of that name.
	Attach(ctx context.Context, mapName string, listener config.Listener) error

	// CallWebhook posts a body as a subscription's webhook would, and returns what its handler would.
	CallWebhook(ctx context.Context, address, secret, id string, body []byte) error

	// DefinePredicate registers a named predicate on this node.
	DefinePredicate(name string, predicate NamedPredicate) error

	// DefineLoader makes Get on this node load the keys that a map lacks, once the map's listener
	// named writer, if any, has caught up.
	DefineLoader(mapName, writer string, load Loader) error

	// ShardOf returns the shard that holds a map's key, or false if this node does not know the map.
	ShardOf(mapName, key string) (int, bool)
}

// A Loader finds a key's value outside the grid.
type Loader func(ctx context.Context, key string) (value []byte, found bool, err error)

// A NamedPredicate prepares the test for one query, from that query's argument.
type NamedPredicate func(argument []byte) (func(key, value string) bool, error)

// An Entry is a stored value with what the grid knows of it.
type Entry struct {
	Key      string
	Value    []byte
	Tag      string
	Version  uint64
	Deadline int64 // Unix nanoseconds; 0 for none
}

// One applies a single op, and returns its refusal as an error beside its result.
func One(ctx context.Context, backend Backend, op command.Op, idempotencyKey string) (command.OpResult, error) {
	result, err := All(ctx, backend, []command.Op{op}, idempotencyKey)
	if len(result) == 0 {
		return command.OpResult{}, err
	}
	return result[0], err
}

// All applies ops as one transaction, and returns its refusal as an error beside its result.
func All(ctx context.Context, backend Backend, ops []command.Op, idempotencyKey string) (command.Result, error) {
	if len(ops) == 0 {
		return nil, nil
	}
	request := command.Request{Ops: ops}
	SetIdempotencyKey(&request, idempotencyKey)
	result, err := backend.Write(ctx, request)
	if err != nil {
		return nil, err
	}
	last := len(result) - 1
	return result, OpError(&ops[last], &result[last])
}
