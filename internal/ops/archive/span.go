package archive

import (
	"context"
	"math"
	"slices"
	"time"

	"github.com/paygrid/paygrid/internal/fsm/command"
	"github.com/paygrid/paygrid/internal/kv/api"
)

// Span returns the first and the last time that can be restored. It reads only lists and headers.
func (a *Archive) Span(ctx context.Context) (span api.ArchiveSpan, _ error) {
	histories, err := a.Histories(ctx)
	if err != nil {
		return span, err
	}
	plan, failure, err := a.latest(ctx, histories, math.MaxInt64)
	if failure != nil {
		span.Short = failure.Cause.Error()
	}
	if plan == nil || err != nil {
		return span, err
	}
	span.Latest = plan.At
	for i, h := range histories {
		if span.Earliest, err = a.earliest(ctx, h); err != nil || !span.Earliest.IsZero() {
			if i > 0 && span.Earliest.Before(h.Begun) {
				span.Earliest = h.Begun
			}
			break
		}
	}
	return span, err
}

// earliest returns the time by which every slot had a snapshot, or zero.
func (a *Archive) earliest(ctx context.Context, h History) (time.Time, error) {
	shards, err := a.shards(ctx, h)
	if err != nil {
		return time.Time{}, err
	}
	var first [command.Slots]int64
	for _, shard := range shards {
		c := chain{a, h, shard}
		bases, err := c.bases(ctx)
		if err != nil {
			return time.Time{}, err
		}
		for _, b := range bases {
			m, err := c.inspect(ctx, b)
			if isDamage(err) {
				continue
			} else if err != nil {
				return time.Time{}, err
			}
			var slots command.SlotSet
			copy(slots[:], m.Slots)
			for slot := range slots.All() {
				if first[slot] == 0 || b.stamp < first[slot] {
					first[slot] = b.stamp
				}
			}
			break
		}
	}
	if slices.Contains(first[:], 0) {
		return time.Time{}, nil
	}
	return timeOf(slices.Max(first[:])), nil
}
