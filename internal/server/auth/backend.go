package auth

import (
	"context"

	"github.com/paygrid/paygrid/internal/fsm/command"
	"github.com/paygrid/paygrid/internal/kv/api"
)

// Restrict returns the backend as this caller may use it, so that no protocol checks data calls itself.
// Each key, query and watch counts as a call against the token's rate.
func (c *Caller) Restrict(backend api.Backend) api.Backend { return restricted{c, backend, false} }

// RestrictAdmitted is Restrict for a request that Admit has counted, so that only further keys count.
func (c *Caller) RestrictAdmitted(backend api.Backend) api.Backend {
	return restricted{c, backend, true}
}

type restricted struct {
	caller   *Caller
	backend  api.Backend
	admitted bool
}

// count refuses no part of what has begun: its caller would be told that nothing was applied, and a repeat
// would never get further.
func (r restricted) count(ctx context.Context, calls int) error {
	limiter := r.caller.token.rate.Load()
	switch {
	case limiter == nil:
	case r.admitted:
		owe(limiter, calls-1)
	case api.Continues(ctx):
		owe(limiter, calls)
	default:
		return r.caller.pace(ctx, limiter, calls)
	}
	return nil
}

func (r restricted) mayRead(ctx context.Context, mapName string) error {
	if err := r.caller.Allow(Read, Resource{Map: mapName}); err != nil {
		return err
	}
	return r.count(ctx, 1)
}

func (r restricted) Get(ctx context.Context, mapName, key string) (*api.Entry, error) {
	if err := r.mayRead(ctx, mapName); err != nil {
		return nil, err
	}
	return r.backend.Get(ctx, mapName, key)
}

func (r restricted) Write(ctx context.Context, request command.Request) (command.Result, error) {
	for i := range request.Ops {
		op := &request.Ops[i]
		role, resource := Write, Resource{Map: op.Target}
		switch op.Kind {
		case command.Get, command.Check:
			role = Read
		case command.Enqueue:
			resource = Resource{Queue: op.Target}
		default:
		}
		if err := r.caller.Allow(role, resource); err != nil {
			return nil, err
		}
	}
	if err := r.count(ctx, len(request.Ops)); err != nil {
		return nil, err
	}
	return r.backend.Write(ctx, request)
}

func (r restricted) Query(ctx context.Context, query api.Query) (api.QueryResult, error) {
	if err := r.mayRead(ctx, query.Map); err != nil {
		return api.QueryResult{}, err
	}
	return r.backend.Query(ctx, query)
}

func (r restricted) Watch(ctx context.Context, mapName, where string) (api.Stream, error) {
	if err := r.mayRead(ctx, mapName); err != nil {
		return nil, err
	}
	stream, err := r.backend.Watch(ctx, mapName, where)
	if err != nil {
		return nil, err
	}
	return restrictedStream{stream, r.caller, mapName}, nil
}

// A restrictedStream ends at its first event after a reload has taken the map from its token.
type restrictedStream struct {
	api.Stream
	caller  *Caller
	mapName string
}

func (s restrictedStream) Next(ctx context.Context) ([]api.Event, error) {
	events, err := s.Stream.Next(ctx)
	if refusal := s.caller.Allow(Read, Resource{Map: s.mapName}); refusal != nil {
		return nil, refusal
	}
	return events, err
}
