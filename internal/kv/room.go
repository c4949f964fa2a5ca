package kv

import (
	"context"

	"github.com/paygrid/paygrid/internal/fsm/command"
	"github.com/paygrid/paygrid/internal/kv/api"
	"github.com/paygrid/paygrid/internal/transport/inflight"
)

// opWeight is what an op takes on its way to a shard, beside its key and value.
const opWeight = 512

// A reservation is room for a request's ops, and for the values that they may return.
type reservation struct {
	permit    *inflight.Permit
	weight    int
	unreserve func() // nil if no value is returned
}

func (s *Store) reserve(ctx context.Context, ops []command.Op) (r reservation, err error) {
	r.permit = inflight.From(ctx)
	if len(ops) > 1 {
		r.weight = opWeight * min(len(ops), api.MaxOps)
		if err := r.permit.Take(ctx, r.weight); err != nil {
			return r, err
		}
	}
	if count := returning(ops); count > 0 {
		if r.unreserve, err = r.permit.Reserve(ctx, min(api.MaxValue*count, command.MaxResult*s.Router.Shards())); err != nil {
			r.release(nil)
		}
	}
	return r, err
}

// release keeps only the room that the result needs.
func (r reservation) release(result command.Result) {
	size := 0
	for i := range result {
		size += len(result[i].Value) + len(result[i].Tag)
	}
	if size > 0 {
		r.permit.Add(inflight.Answer(size))
	}
	if r.unreserve != nil {
		r.unreserve()
	}
	if r.weight > 0 {
		r.permit.Add(-r.weight)
	}
}

// returning counts the ops that may copy a large value. A plain remove, which is how many clients confirm
// a payment, frees as much as it returns and so never waits. Nor does a lock, which returns only its holder.
func returning(ops []command.Op) (count int) {
	for i := range ops {
		op := &ops[i]
		removes := op.Kind == command.Remove && op.If == command.Always
		locks := api.BaseMap(op.Target) != op.Target
		if op.Kind == command.Get || op.ReturnOld && !removes && !locks {
			count++
		}
	}
	return count
}
