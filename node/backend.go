package node

import (
	"context"
	"errors"

	"github.com/paygrid/paygrid/internal/fsm/command"
	"github.com/paygrid/paygrid/internal/kv"
	"github.com/paygrid/paygrid/internal/kv/api"
	"github.com/paygrid/paygrid/internal/transport/inflight"
)

var errStarting = api.ErrUnavailable.With("this node is starting, and may be waiting for the other nodes; nothing was applied")

// backend is the grid for Go code in this process, with the rights of one plugin or of none.
type backend struct {
	api.Backend
	node   *Node
	plugin string
	// start bounds Attach while it is live, because Listen takes no context.
	start context.Context
}

func (n *Node) backend(start context.Context, plugin string) backend {
	data := n.observed("go", inside{n.store, n, plugin})
	return backend{Backend: data, node: n, plugin: plugin, start: start}
}

// inside is the data of a backend.
type inside struct {
	*kv.Store
	node   *Node
	plugin string
}

// open keeps half-restored data from Go code, except while plugins start: a node that restarts in the
// middle of a restore must come up, so that the restore can be run again.
func (b inside) open(ctx context.Context) error {
	if !b.node.started.Load() {
		return nil
	}
	return b.Schema.Whole(ctx)
}

func (b inside) Get(ctx context.Context, mapName, key string) (*api.Entry, error) {
	if err := b.open(ctx); err != nil {
		return nil, err
	}
	// A plugin's route may read any number of keys in turn, and a confirm must not wait for room.
	entry, err := b.node.get(inflight.With(ctx, nil), mapName, key)
	return entry, b.unlessStarting(err)
}

// unlessStarting has a plugin that starts on a loading standby find nothing, as its node may be the one to load.
func (b inside) unlessStarting(err error) error {
	if errors.Is(err, api.ErrStandby) && !b.node.started.Load() {
		return nil
	}
	return err
}

func (b inside) Query(ctx context.Context, query api.Query) (api.QueryResult, error) {
	if err := b.open(ctx); err != nil {
		return api.QueryResult{}, err
	}
	result, err := b.Store.Query(ctx, query)
	return result, b.unlessStarting(err)
}

// Watch is charged to no connection, since it may outlast the request that began it.
func (b inside) Watch(ctx context.Context, mapName, where string) (api.Stream, error) {
	return b.Store.Watch(inflight.With(ctx, nil), mapName, where)
}

func (b inside) Write(ctx context.Context, request command.Request) (command.Result, error) {
	if err := b.open(ctx); err != nil {
		return nil, err
	}
	return b.WriteAs(ctx, b.plugin, request)
}

func (b backend) Handle(name string, handler api.Handler) error {
	return b.node.engine.Handle(name, handler)
}

func (b backend) CallWebhook(ctx context.Context, address, secret, id string, body []byte) error {
	return b.node.engine.CallWebhook(ctx, address, secret, id, body)
}

func (b backend) DefinePredicate(name string, predicate api.NamedPredicate) error {
	return b.node.router.DefinePredicate(name, predicate)
}

func (b backend) ShardOf(mapName, key string) (int, bool) {
	c, err := b.node.schema.Catalog()
	if err != nil {
		return 0, false
	}
	slot, known := c.Slot(mapName, key)
	return b.node.router.ShardOf(slot), known
}

// outside is the grid for the client ports. It opens once the plugins have started: before that, an
// entry could expire without the listener that a plugin is about to attach.
type outside struct{ node *Node }

func (o outside) open(ctx context.Context) error {
	if !o.node.started.Load() {
		return errStarting
	}
	return o.node.schema.Whole(ctx)
}

func (o outside) Get(ctx context.Context, mapName, key string) (*api.Entry, error) {
	if err := o.open(ctx); err != nil {
		return nil, err
	}
	return o.node.get(ctx, mapName, key)
}

func (o outside) Write(ctx context.Context, request command.Request) (command.Result, error) {
	if err := o.open(ctx); err != nil {
		return nil, err
	}
	return o.node.store.Write(ctx, request)
}

func (o outside) Query(ctx context.Context, query api.Query) (api.QueryResult, error) {
	if err := o.open(ctx); err != nil {
		return api.QueryResult{}, err
	}
	return o.node.store.Query(ctx, query)
}

func (o outside) Watch(ctx context.Context, mapName, where string) (api.Stream, error) {
	if err := o.open(ctx); err != nil {
		return nil, err
	}
	return o.node.store.Watch(ctx, mapName, where)
}
