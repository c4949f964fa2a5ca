package router

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/paygrid/paygrid/cluster"
	"github.com/paygrid/paygrid/internal/base/format"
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
	// A read of a map that does not exist must not make a shard set it up.
	request.Ops = withoutUnknownMaps(c, request.Ops)
	slots, layout := slotsOf(c, &request, make([]int, 0, 4)), r.cluster.Layout()
	if request.Independent {
		return r.scatter(ctx, layout, request, slices.Clone(slots))
	}
	// A repeat may have been applied before a split parted its slots, which only a shard can tell.
	repeat := request.AcrossSlots && (!request.Key.IsZero() || request.Age > 0) && layout.HasSplit(int(layout.Slots[slots[0]]))
	if err := checkTogether(layout, &request, slots); err != nil && !repeat {
		return nil, err
	}
	return r.transact(ctx, layout, request, slots)
}

// transact follows a transaction's first slot through splits. The shard that has it remembers all earlier
// tries, so if it too turns the transaction away, the slots have parted and none was applied.
func (r *Router) transact(ctx context.Context, layout *cluster.Layout, request command.Request, slots []int) (command.Result, error) {
	for doubt := false; ; doubt = request.Age > 0 {
		id := layout.Slots[slots[0]]
		result, next, err := r.writeShard(ctx, int(id), &request, slots)
		if next == nil {
			return result, inDoubt(doubt, err)
		}
		if layout = next; layout.Slots[slots[0]] == id {
			if err := checkTogether(layout, &request, slots); err != nil {
				return nil, err
			}
		}
	}
}

// scatter sends each shard its own ops of an Independent request, side by side.
func (r *Router) scatter(ctx context.Context, layout *cluster.Layout, request command.Request, slots []int) (command.Result, error) {
	var (
		result  = make(command.Result, len(request.Ops))
		partial api.PartialError
		mu      sync.Mutex
		parts   sync.WaitGroup
		send    func(layout *cluster.Layout, indexes []int, age time.Duration, doubt bool)
	)
	send = func(layout *cluster.Layout, indexes []int, age time.Duration, doubt bool) {
		byShard := map[uint8][]int{}
		for _, i := range indexes {
			byShard[layout.Slots[slots[i]]] = append(byShard[layout.Slots[slots[i]]], i)
		}
		for id, indexes := range byShard {
			part, partSlots := request, make([]int, len(indexes))
			part.Ops, part.Age = make([]command.Op, len(indexes)), age
			for j, i := range indexes {
				part.Ops[j], partSlots[j] = request.Ops[i], slots[i]
			}
			parts.Go(func() {
				answered, next, err := r.writeShard(ctx, int(id), &part, partSlots)
				if next != nil {
					send(next, indexes, part.Age, part.Age > 0)
				}
				for j := range answered {
					result[indexes[j]] = answered[j]
				}
				if err != nil {
					mu.Lock()
					defer mu.Unlock()
					if partial.Ops = append(partial.Ops, indexes...); !errors.Is(partial.Err, api.ErrUnknown) {
						partial.Err = inDoubt(doubt, err)
					}
				}
			})
		}
	}
	all := make([]int, len(request.Ops))
	for i := range all {
		all[i] = i
	}
	send(layout, all, request.Age, false)
	parts.Wait()
	if len(partial.Ops) == len(request.Ops) {
		return nil, partial.Err
	} else if partial.Err != nil {
		slices.Sort(partial.Ops)
		return result, &partial
	}
	return result, nil
}

// writeShard returns a result, an error, or the layout by which the request must be sent again.
func (r *Router) writeShard(ctx context.Context, id int, request *command.Request, slots []int) (command.Result, *cluster.Layout, error) {
	c := command.Command{Kind: command.Write, Request: *request}
	if r.cluster.Format() >= format.V2 {
		c.Request.Ops = withFreeSlots(request.Ops, slots)
	}
	version, _ := r.cluster.Catalog()
	result, err := r.commands.call(ctx, id, version, &c)
	switch {
	case err != nil:
		return nil, nil, err
	case result[0].Status == command.Forgotten || result[0].Status == command.Standby:
		return nil, nil, api.OpError(&request.Ops[0], &result[0])
	case result[0].Status != command.Moved:
		return result, nil, nil
	}
	answered := r.clock.Monotonic()
	layout, err := r.layout(ctx)
	if request.Age = c.Request.Age; request.Age > 0 {
		request.Age += r.clock.Monotonic() - answered
	}
	return nil, layout, inDoubt(request.Age > 0, err)
}

// inDoubt keeps a failure from saying that nothing was applied, if a try on the slot's last shard may have been.
func inDoubt(doubt bool, err error) error {
	if doubt && err != nil && !errors.Is(err, api.ErrUnknown) {
		return api.ErrUnknown.With("outcome unknown: a try before the shard split may have been applied, and the next failed: %v", err)
	}
	return err
}

// Propose has a shard apply a command. One that is not a Write must tolerate being applied twice.
func (r *Router) Propose(ctx context.Context, id int, c command.Command) (command.Result, error) {
	result, err := r.commands.Call(ctx, id, c)
	if len(result) > 0 && result[0].Status == command.Standby {
		return nil, api.ErrStandby
	}
	return result, err
}
