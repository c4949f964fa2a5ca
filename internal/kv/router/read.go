package router

import (
	"context"

	"github.com/paygrid/paygrid/internal/base/wire"
	"github.com/paygrid/paygrid/internal/fsm"
	"github.com/paygrid/paygrid/internal/fsm/catalog"
	"github.com/paygrid/paygrid/internal/fsm/table"
	"github.com/paygrid/paygrid/internal/kv/api"
	"github.com/paygrid/paygrid/internal/kv/shard"
	"github.com/paygrid/paygrid/internal/transport/inflight"
)

type getRequest struct{ mapName, key string }

func (r *Router) serveGets() *Endpoint[getRequest, *api.Entry] {
	return (&Endpoint[getRequest, *api.Entry]{
		router: r, method: MethodGet,
		request: codec[getRequest]{
			encode: func(q *getRequest, w *wire.Writer) { w.Text(q.mapName); w.Text(q.key) },
			decode: func(r *wire.Reader) getRequest { return getRequest{r.Text(), r.Text()} },
		},
		answer: codec[*api.Entry]{
			encode: func(entry **api.Entry, w *wire.Writer) {
				if *entry != nil {
					(*entry).Encode(w)
				}
			},
			decode: func(r *wire.Reader) *api.Entry {
				if !r.More() {
					return nil
				}
				return new(api.DecodeEntry(r))
			},
		},
		serve: func(ctx context.Context, replica *shard.Replica, q getRequest) (*api.Entry, error) {
			return replica.Get(ctx, q.mapName, q.key)
		},
	}).listen()
}

// Get reads one entry.
func (r *Router) Get(ctx context.Context, c *catalog.Catalog, mapName, key string) (*api.Entry, error) {
	slot, known := c.Slot(mapName, key)
	if !known {
		return nil, nil
	}
	return r.gets.CallSlot(ctx, slot, getRequest{mapName, key})
}

func (r *Router) serveQueries() *Endpoint[api.Query, api.QueryResult] {
	return (&Endpoint[api.Query, api.QueryResult]{
		router: r, method: MethodQuery,
		request: codec[api.Query]{(*api.Query).Encode, api.DecodeQuery},
		answer:  codec[api.QueryResult]{(*api.QueryResult).Encode, api.DecodeQueryResult},
		serve:   r.runQuery,
	}).listen()
}

// Query runs a query on the shards that hold the map, and merges their answers.
func (r *Router) Query(ctx context.Context, c *catalog.Catalog, query api.Query) (api.QueryResult, error) {
	permit := inflight.From(ctx)
	permit.Page(0)
	before := permit.Spent()
	result, err := table.Gather(query, func(query api.Query) ([]api.QueryResult, error) {
		permit.Keep(before + inflight.Answer(largestPage)) // of the rounds so far, only the page is left
		if !c.Maps[api.BaseMap(query.Map)].SingleSlot {
			return r.queries.CallAll(ctx, query)
		}
		slot, _ := c.Slot(query.Map, "")
		part, err := r.queries.CallSlot(ctx, slot, query)
		return []api.QueryResult{part}, err
	})
	permit.Keep(before)
	permit.Page(inflight.Answer(resultSize(&result)))
	return result, err
}

// runQuery works on a copy of the map, so however long it takes, writes and expiry go on.
func (r *Router) runQuery(ctx context.Context, replica *shard.Replica, query api.Query) (result api.QueryResult, err error) {
	defer func() {
		if query.Named == "" {
			return
		}
		if cause := recover(); cause != nil {
			err = api.ErrInternal.With("predicate %s panicked: %v", query.Named, cause)
		}
	}()
	var named func(key, value string) bool
	if query.Named != "" {
		predicate, ok := r.predicates.Load(query.Named)
		if !ok {
			return result, api.ErrInvalid.With("predicate: %.140q is not registered on the node that leads a shard; every node's plugin must define it", query.Named)
		}
		if named, err = predicate.(api.NamedPredicate)(query.Argument); err != nil {
			return result, err
		}
	}
	var entries *table.Table
	var loading bool
	if err := replica.Read(ctx, func(s *fsm.State, _ int64) { entries, loading = s.Table(query.Map), s.Catalog().Loading() }); err != nil {
		return result, err
	} else if loading {
		return result, api.ErrLoading
	}
	return runInRoom(ctx, entries, query, named)
}

// DefinePredicate registers a named predicate on this node.
func (r *Router) DefinePredicate(name string, predicate api.NamedPredicate) error {
	if _, taken := r.predicates.LoadOrStore(name, predicate); taken {
		return api.ErrConflict.With("predicate %s is already defined on this node", name)
	}
	return nil
}
