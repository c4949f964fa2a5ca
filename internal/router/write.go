package router

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/paygrid/paygrid/internal/api"
	"github.com/paygrid/paygrid/internal/catalog"
	"github.com/paygrid/paygrid/internal/command"
	"github.com/paygrid/paygrid/internal/shard"
)

func (r *Router) serveCommands() *Endpoint[command.Command, command.Result] {
	e := &Endpoint[command.Command, command.Result]{
		router: r, method: MethodCommand,
		question: codec[command.Command]{(*command.Command).Encode, command.Decode},
		answer:   codec[command.Result]{(*command.Result).Encode, command.DecodeResult},
		serve: func(ctx context.Context, replica *shard.Replica, c command.Command) (command.Result, error) {
			return replica.Propose(ctx, c)
		},
		again: func(c *command.Command, age time.Duration) { c.Request.Age += age },
	}
	// A forwarded write is the hottest call, and needs no goroutine to wait for its batch.
	r.cluster.Mux().HandleInline(e.method, func(_ string, request []byte, reply func([]byte, error)) {
		replica, c, err := e.receive(request)
		if err != nil {
			reply(e.reply(replica, nil, err), nil)
			return
		}
		replica.Submit(c, func(result command.Result, err error) { reply(e.reply(replica, &result, err), nil) })
	})
	return e
}

// Propose has a shard apply a command. One that is not a Write must bear being applied twice.
func (r *Router) Propose(ctx context.Context, id int, c command.Command) (command.Result, error) {
	return r.commands.Ask(ctx, id, c)
}

// Write is WriteAs for a caller that is no plugin.
func (r *Router) Write(ctx context.Context, request command.Request) (command.Result, error) {
	return r.WriteAs(ctx, "", request)
}

// WriteAs applies a request with the rights of a plugin.
func (r *Router) WriteAs(ctx context.Context, plugin string, request command.Request) (command.Result, error) {
	if err := api.CheckRequest(&request); err != nil {
		return nil, err
	}
	ctx, cancel := bounded(ctx)
	defer cancel()
	c, err := r.admit(ctx, plugin, request.Ops)
	if err != nil {
		return nil, err
	}
	if !slices.ContainsFunc(request.Ops, writes) {
		request.ID = command.RequestID{}
	} else if request.ID.IsZero() {
		request.ID = command.NewRequestID()
	}
	if request.Independent {
		return r.scatter(ctx, c, request)
	}
	slot, err := sharedSlot(c, &request)
	if err != nil {
		return nil, err
	}
	return r.writeShard(ctx, c, r.ShardOf(slot), request)
}

func (r *Router) writeShard(ctx context.Context, c *catalog.Catalog, id int, request command.Request) (command.Result, error) {
	// A read of a map that does not exist must not make a shard set it up.
	request.Ops = withoutUnknownMaps(c, request.Ops)
	result, err := r.commands.ask(ctx, id, c.Version, command.Command{Kind: command.Write, Request: request})
	if err == nil && result[0].Status == command.Forgotten {
		return nil, api.OpError(&request.Ops[0], &result[0])
	}
	return result, err
}

func writes(op command.Op) bool { return op.Kind != command.Get && op.Kind != command.Check }

func creates(op command.Op) bool { return op.Kind == command.Put || op.Kind == command.Increment }

// nowhere stands for every map that does not exist. No name can be this, so it stays empty.
const nowhere = "#"

func withoutUnknownMaps(c *catalog.Catalog, ops []command.Op) []command.Op {
	unknown := func(op command.Op) bool {
		_, known := c.Maps[api.BaseMap(op.Target)]
		return !known && op.Kind != command.Enqueue
	}
	if !slices.ContainsFunc(ops, unknown) {
		return ops
	}
	ops = slices.Clone(ops)
	for i := range ops {
		if unknown(ops[i]) {
			ops[i].Target = nowhere
		}
	}
	return ops
}

// admit returns definitions that cover the ops, after creating the maps and queues that they first
// use. It refuses to write what another plugin owns.
func (r *Router) admit(ctx context.Context, plugin string, ops []command.Op) (*catalog.Catalog, error) {
	c, err := r.Catalog()
	if err != nil {
		return nil, err
	}
	if slices.ContainsFunc(ops, func(op command.Op) bool { _, known := originOf(c, &op); return !known }) {
		if c, err = r.create(ctx, ops); err != nil {
			return nil, err
		}
	}
	for i := range ops {
		if origin, _ := originOf(c, &ops[i]); origin.Owner != "" && origin.Owner != plugin && writes(ops[i]) {
			return nil, api.ErrForbidden.With("%s belongs to plugin %s: it can be read, and only the plugin writes it", ops[i].Target, origin.Owner)
		}
	}
	return c, nil
}

func originOf(c *catalog.Catalog, op *command.Op) (catalog.Origin, bool) {
	if op.Kind == command.Enqueue {
		queue, known := c.Queues[op.Target]
		return queue.Origin, known
	}
	m, known := c.Maps[api.BaseMap(op.Target)]
	return m.Origin, known
}

func (r *Router) create(ctx context.Context, ops []command.Op) (*catalog.Catalog, error) {
	err := r.edit(ctx, func(c *catalog.Catalog) (err error) {
		for _, op := range ops {
			switch {
			case op.Kind == command.Enqueue:
				err = cmp.Or(err, c.UseQueue(op.Target))
			case creates(op):
				err = cmp.Or(err, c.UseMap(api.BaseMap(op.Target)))
			default:
				err = cmp.Or(err, checkMapName(op.Target))
			}
		}
		return err
	})
	if errors.Is(err, api.ErrUnknown) { // of the map's creation; the write itself was never sent
		return nil, api.ErrUnavailable.With("a new map or queue cannot be created without a quorum; nothing was applied")
	} else if err != nil {
		return nil, err
	}
	return r.Catalog()
}

// slotOf returns an op's slot. A task without a key has none of its own.
func slotOf(c *catalog.Catalog, op *command.Op) (int, bool) {
	if op.Kind == command.Enqueue {
		return command.Slot(op.Key), op.Key != ""
	}
	slot, _ := c.Slot(op.Target, op.Key)
	return slot, true
}

// freeSlot places the i'th op of a request if it has no slot. A repeat must reach the shard that
// remembers the first try, so the choice comes from the request's identity.
func freeSlot(request *command.Request, i int) int {
	id := request.Key
	if id.IsZero() {
		id = request.ID
	}
	return int(rand.NewPCG(uint64(id[0])<<8|uint64(id[1]), uint64(i)).Uint64() % command.Slots)
}

func sharedSlot(c *catalog.Catalog, request *command.Request) (int, error) {
	shared, first := 0, -1
	for i := range request.Ops {
		slot, has := slotOf(c, &request.Ops[i])
		if has && first < 0 {
			shared, first = slot, i
		} else if has && slot != shared {
			a, b := &request.Ops[first], &request.Ops[i]
			return 0, api.ErrInvalid.With("operations: key %q of %s and key %q of %s lie on different slots; a transaction needs "+
				"one key, or the same part in {braces}, and a map with limits shares none with other maps", a.Key, a.Target, b.Key, b.Target)
		}
	}
	if first < 0 {
		return freeSlot(request, 0), nil
	}
	return shared, nil
}

// scatter sends each shard its own ops of an Independent request, side by side.
func (r *Router) scatter(ctx context.Context, c *catalog.Catalog, request command.Request) (command.Result, error) {
	byShard := map[int][]int{}
	for i := range request.Ops {
		slot, has := slotOf(c, &request.Ops[i])
		if !has {
			slot = freeSlot(&request, i)
		}
		byShard[r.ShardOf(slot)] = append(byShard[r.ShardOf(slot)], i)
	}
	var (
		result  = make(command.Result, len(request.Ops))
		partial api.PartialError
		mu      sync.Mutex
		parts   sync.WaitGroup
	)
	for id, indexes := range byShard {
		part := request
		part.Ops = make([]command.Op, len(indexes))
		for j, i := range indexes {
			part.Ops[j] = request.Ops[i]
		}
		parts.Go(func() {
			answered, err := r.writeShard(ctx, c, id, part)
			for j := range answered {
				result[indexes[j]] = answered[j]
			}
			if err != nil {
				mu.Lock()
				defer mu.Unlock()
				if partial.Ops = append(partial.Ops, indexes...); !errors.Is(partial.Err, api.ErrUnknown) {
					partial.Err = err
				}
			}
		})
	}
	parts.Wait()
	if len(partial.Ops) == len(request.Ops) {
		return nil, partial.Err
	} else if partial.Err != nil {
		slices.Sort(partial.Ops)
		return result, &partial
	}
	return result, nil
}

