package router

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/paygrid/paygrid/internal/fsm/catalog"
	"github.com/paygrid/paygrid/internal/fsm/command"
	"github.com/paygrid/paygrid/internal/kv/api"
)

// Write sends a request, which the definitions c cover, to the shards that hold its keys.
func (r *Router) Write(ctx context.Context, c *catalog.Catalog, request command.Request) (command.Result, error) {
	if !slices.ContainsFunc(request.Ops, command.Op.Writes) {
		request.ID = command.RequestID{}
	} else if request.ID.IsZero() {
		request.ID = command.NewRequestID(r.clock.Wall())
	}
	if request.Independent {
		return r.scatter(ctx, c, request)
	}
	slot, err := r.sharedSlot(c, &request)
	if err != nil {
		return nil, err
	}
	return r.writeShard(ctx, c, r.ShardOf(slot), request)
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

func (r *Router) writeShard(ctx context.Context, c *catalog.Catalog, id int, request command.Request) (command.Result, error) {
	// A read of a map that does not exist must not make a shard set it up.
	request.Ops = withoutUnknownMaps(c, request.Ops)
	result, err := r.commands.call(ctx, id, c.Version, command.Command{Kind: command.Write, Request: request})
	if err == nil && result[0].Status == command.Forgotten {
		return nil, api.OpError(&request.Ops[0], &result[0])
	}
	return result, err
}

// Propose has a shard apply a command. One that is not a Write must tolerate being applied twice.
func (r *Router) Propose(ctx context.Context, id int, c command.Command) (command.Result, error) {
	return r.commands.Call(ctx, id, c)
}
