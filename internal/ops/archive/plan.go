package archive

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/paygrid/paygrid/internal/fsm/command"
	"github.com/paygrid/paygrid/internal/kv/api"
)

// A Plan says what to read for the state at one time.
type Plan struct {
	History History
	// At is the time that was asked for, or that of the last write if that is earlier.
	At time.Time
	// Sources have each slot once, and can be read side by side. Later shards come as a Step's Child.
	Sources []*Source
	// Bytes is the stored size of all that they and their children read.
	Bytes int64

	until int64
	ends  map[int]uint64 // the last piece of each shard
	read  atomic.Int64
}

// BytesRead returns how much of Bytes the sources have read.
func (p *Plan) BytesRead() int64 { return min(p.read.Load(), p.Bytes) }

// Unreachable is the error for a time that cannot be restored.
type Unreachable struct {
	Cause error // which may be a *Damage
	// Latest is the last time before the one asked for that can be, or zero.
	Latest time.Time

	before int64 // where to look for that
}

func (u *Unreachable) Error() string {
	if u.Latest.IsZero() {
		return fmt.Sprintf("%v, and no earlier time can be restored", u.Cause)
	}
	return fmt.Sprintf("%v; the latest time that can be restored is %s: give that with --to", u.Cause, u.Latest.Format(time.RFC3339Nano))
}

func (u *Unreachable) Unwrap() error { return u.Cause }

func unreachable(before int64, format string, args ...any) error {
	return &Unreachable{Cause: api.ErrInvalid.With(format, args...), before: before}
}

// Plan returns the plan for a time, or with the zero time for the last write. It reads only lists and headers,
// so a Source may yet meet damage. A later plan of the same Archive knows of that, and goes round it if it can.
func (a *Archive) Plan(ctx context.Context, at time.Time) (*Plan, error) {
	histories, err := a.Histories(ctx)
	if err != nil {
		return nil, err
	}
	until := int64(math.MaxInt64)
	if !at.IsZero() && at.Before(timeOf(until)) {
		until = max(at.Sub(time.Unix(0, 0)).Nanoseconds(), 1)
	}
	plan, failure, err := a.latest(ctx, histories, until)
	if err != nil {
		return nil, err
	} else if failure == nil {
		return plan, nil
	} else if plan != nil {
		failure.Latest = plan.At
	}
	return nil, failure
}

// latest returns the plan for the last time up to a stamp that has one, if any has, and why that is not the stamp.
func (a *Archive) latest(ctx context.Context, histories []History, until int64) (_ *Plan, first *Unreachable, _ error) {
	for at := len(histories) - 1; at >= 0; at-- {
		h := histories[at]
		begun := h.Begun.UnixNano()
		for at == 0 || until >= begun {
			plan, err := a.plan(ctx, h, until)
			failure, failed := errors.AsType[*Unreachable](err)
			if !failed {
				if err == nil && at > 0 && plan.At.Before(h.Begun) { // or that time would mean the history before
					plan.At = h.Begun
				}
				return plan, first, err
			} else if first == nil {
				first = failure
			}
			if failure.before <= 0 || failure.before >= until {
				break
			}
			until = failure.before
		}
		until = min(until, begun-1)
	}
	return nil, first, nil
}

func (a *Archive) plan(ctx context.Context, h History, until int64) (*Plan, error) {
	shards, err := a.shards(ctx, h)
	if err != nil {
		return nil, err
	}
	var surveys [command.MaxShards]*survey
	looking, looks := errgroup.WithContext(ctx)
	looking.SetLimit(readAhead)
	for _, shard := range shards {
		surveys[shard] = &survey{chain: chain{a, h, shard}, until: until}
		looking.Go(func() error { return surveys[shard].look(looks) })
	}
	if err := looking.Wait(); err != nil {
		return nil, err
	}
	// A child without a base of its own needs its parent's from before the split. Parents have the lower numbers.
	for _, shard := range slices.Backward(shards) {
		s, before := surveys[shard], uint64(math.MaxUint64)
		for _, born := range s.tip.Children {
			child := surveys[born.Shard]
			if child != nil {
				child.born = born.Stamp
			}
			if child == nil || child.base.name == "" && child.tip.Since == 0 {
				before = min(before, born.Index)
			}
		}
		err := s.choose(ctx, before)
		if err == nil && s.base.name == "" && before != math.MaxUint64 { // so that the child is blamed
			err = s.choose(ctx, math.MaxUint64)
		}
		if err != nil {
			return nil, err
		}
	}
	p := &Plan{History: h, until: until, ends: map[int]uint64{}}
	return p, p.gather(ctx, surveys[:])
}

// gather takes the shards whose bases together have all slots.
func (p *Plan) gather(ctx context.Context, surveys []*survey) error {
	var covered command.SlotSet
	var lacking error
	for _, s := range surveys {
		if s == nil {
			continue
		} else if s.base.name == "" {
			if _, follows := p.ends[s.shard]; !follows && lacking == nil {
				lacking = s.lack()
			}
			continue
		}
		source := s.source(p)
		slots := source.Slots()
		// Such a child follows its parent, or its split has not reached the archive.
		if slices.ContainsFunc(slices.Collect(slots.All()), covered.Has) {
			continue
		}
		for slot := range slots.All() {
			covered.Add(slot)
		}
		p.Sources, p.Bytes = append(p.Sources, source), p.Bytes+s.base.size
		for _, part := range source.parts {
			p.Bytes += part.Size
		}
		if err := p.follow(ctx, surveys, s, s.base); err != nil {
			return err
		}
	}
	if covered.Len() == command.Slots {
		return nil
	} else if lacking != nil {
		return lacking
	}
	return unreachable(0, "the archive has no snapshot of %d of the %d slots by that time", command.Slots-covered.Len(), command.Slots)
}

// follow adds a shard's steps after a base, and those of the children that they make.
func (p *Plan) follow(ctx context.Context, surveys []*survey, s *survey, from base) error {
	bytes, err := s.stretch(ctx, from)
	if err != nil {
		return err
	}
	p.Bytes, p.ends[s.shard] = p.Bytes+bytes, s.tip.First
	if at := timeOf(min(max(s.tip.Until, from.stamp), p.until)); at.After(p.At) {
		p.At = at
	}
	if s.goesOn {
		p.At = timeOf(p.until)
	}
	for _, born := range s.tip.Children {
		if child := surveys[born.Shard]; child != nil && born.Index > from.index {
			if err := p.follow(ctx, surveys, child, base{piece: 1, stamp: born.Stamp}); err != nil {
				return err
			}
		}
	}
	return nil
}
