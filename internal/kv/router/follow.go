package router

import (
	"context"
	"fmt"

	"golang.org/x/sync/errgroup"

	"github.com/paygrid/paygrid/cluster"
	"github.com/paygrid/paygrid/internal/fsm/command"
	"github.com/paygrid/paygrid/internal/kv/api"
)

// Each answer tells of the last split that its shard had made once the answer was ready. A read is good if
// the layout by which it was routed had that split. Otherwise its shard may have lacked some of the slots
// that it was asked about, and the read is made again by the new layout.

// layout returns one that has every split of which an answer has told.
func (r *Router) layout(ctx context.Context) (*cluster.Layout, error) {
	if err := r.cluster.AwaitLayout(ctx, api.Timeout); err != nil {
		return nil, fmt.Errorf("%w: a shard has split, and this node has not heard where its slots went: %w", api.ErrUnavailable, err)
	}
	return r.cluster.Layout(), nil
}

// CallSlot makes a read of the shard that holds a slot.
func (e *Endpoint[Req, Res]) CallSlot(ctx context.Context, slot int, request Req) (answer Res, err error) {
	for layout := e.router.cluster.Layout(); ; {
		id := layout.Slots[slot]
		if answer, err = e.Call(ctx, int(id), request); err == nil {
			layout, err = e.router.layout(ctx)
		}
		if err != nil || layout.Slots[slot] == id {
			return answer, err
		}
	}
}

// CallAll makes a read of every shard, and fails if one does. Each slot is in just one of the answers.
func (e *Endpoint[Req, Res]) CallAll(ctx context.Context, request Req) ([]Res, error) {
	var answers []Res
	err := e.callEach(ctx, request, func(_, _ int, answer Res) { answers = append(answers, answer) })
	return answers, err
}

// callEach is CallAll. It gives take the answers one at a time in the order of their shards, each with the
// number of shards as of which it holds.
func (e *Endpoint[Req, Res]) callEach(ctx context.Context, request Req, take func(id, shards int, answer Res)) error {
	calls, ctx := errgroup.WithContext(ctx)
	var answers [command.MaxShards]func()
	var call func(id, shards int)
	call = func(id, shards int) {
		calls.Go(func() error {
			answer, err := e.Call(ctx, id, request)
			if err != nil {
				return err
			}
			layout, err := e.router.layout(ctx)
			if err != nil {
				return err
			}
			heirs := []int{id}
			for i := 0; i < len(heirs); i++ {
				heirs = append(heirs, layout.Children(heirs[i], shards)...)
			}
			if len(heirs) == 1 {
				answers[id] = func() { take(id, shards, answer) }
				return nil
			}
			for _, heir := range heirs {
				call(heir, len(layout.Shards))
			}
			return nil
		})
	}
	shards := e.router.Shards()
	for id := range shards {
		call(id, shards)
	}
	err := calls.Wait()
	for _, give := range answers {
		if give != nil {
			give()
		}
	}
	return err
}

// Children returns the shards that were split from one before the call.
func (r *Router) Children(ctx context.Context, id int) ([]int, error) {
	_, err := r.pings.Call(ctx, id, struct{}{})
	if err != nil {
		return nil, err
	}
	layout, err := r.layout(ctx)
	if err != nil {
		return nil, err
	}
	return layout.Children(id, id), nil
}

// ProposeFamily has a shard apply a command, and then each that was split from it since there were only so
// many. It returns the results so far. The command must tolerate being applied twice.
func (r *Router) ProposeFamily(ctx context.Context, id, shards int, c command.Command) ([]command.Result, error) {
	result, err := r.Propose(ctx, id, c)
	if err != nil {
		return nil, err
	}
	results := []command.Result{result}
	layout, err := r.layout(ctx)
	if err != nil {
		return results, err
	}
	for _, child := range layout.Children(id, shards) {
		more, err := r.ProposeFamily(ctx, child, child, c)
		if results = append(results, more...); err != nil {
			return results, err
		}
	}
	return results, nil
}
