package router

import (
	"context"
	"slices"

	"github.com/paygrid/paygrid/internal/kv/api"
	"github.com/paygrid/paygrid/internal/kv/predicate"
)

// Track returns a test of whether a key on a slot has had an event since now. That is how to tell an absent key,
// which has no version, from one that came and went. It holds nothing, and sees only as far back as a watch could.
func (r *Router) Track(ctx context.Context, slot int, mapName, key string) (changed func(context.Context) (bool, error), err error) {
	filter, err := predicate.Bind("__key = ?", key)
	if err != nil {
		return nil, err
	}
	ctx, cancel := api.Bounded(ctx)
	defer cancel()
	id, begin := r.ShardOf(slot), pollRequest{Map: mapName, Begin: true}
	start, err := r.polls.Call(ctx, id, begin)
	return func(ctx context.Context) (bool, error) {
		ctx, cancel := api.Bounded(ctx)
		defer cancel()
		end, err := r.polls.Call(ctx, id, begin)
		for at := start; err == nil && at.next < end.next; {
			at, err = r.polls.Call(ctx, id, pollRequest{Map: mapName, Where: filter, After: at.next})
			if slices.ContainsFunc(at.events, func(event api.Event) bool { return event.Key == key }) {
				return true, nil
			}
		}
		return r.ShardOf(slot) != id, err // after a split, its events are elsewhere
	}, err
}
