package archive

import (
	"cmp"
	"context"
	"errors"
	"io"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/paygrid/paygrid/internal/fsm"
	"github.com/paygrid/paygrid/internal/fsm/command"
	"github.com/paygrid/paygrid/internal/ops/archive/bucket"
)

const (
	// snapshotAge is when a snapshot is followed by another, however short the log. Only then can that be pruned.
	snapshotAge = 24 * time.Hour
	// A snapshot waits for a log of this share of its maps on disk, so that their parts stay few.
	diskShare = 1024
	// surveyEvery is how often a chain that grows makes sure that its history and its snapshot are still there.
	surveyEvery = 5 * time.Minute
)

// keepBase takes a snapshot whenever one is due.
func (s *session) keepBase(ctx context.Context) error {
	for {
		last, m, err := s.chain.lastBase(ctx)
		if err != nil {
			return err
		}
		s.mu.Lock()
		lost := s.base.name != "" && last.name == ""
		s.base, s.surveyed = last, true
		s.mu.Unlock()
		if lost { // the place may have been emptied, and another shard have begun the history anew
			err := s.lookForMark(ctx) // which logs it if none has yet
			s.abort()
			return cmp.Or(err, errOver)
		}
		if s.awaitDue(ctx, last, m) {
			err = s.snapshot(ctx)
		} else if err = ctx.Err(); err == nil {
			err = s.lookForMark(ctx)
		}
		if err != nil {
			return err
		}
	}
}

// awaitDue returns true when a snapshot is due, and false when it is time to look at the last one again.
func (s *session) awaitDue(ctx context.Context, last base, m manifest) bool {
	aged := timeOf(last.stamp).Add(min(snapshotAge, max(s.place.Keep, time.Minute)))
	again, end := s.Clock.Monotonic()+surveyEvery, s.reached().Last
	for !s.due(last, m, !s.Clock.Wall().Before(aged)) {
		s.note(snapshotJob, nil)
		if s.Clock.Monotonic() >= again && s.reached().Last > end || !s.sleep(ctx, s.Clock.Monotonic()+aged.Sub(s.Clock.Wall()), s.moved) {
			return false
		}
		if s.Clock.Monotonic() < again {
			end = s.reached().Last
		}
	}
	return true
}

// lastBase returns the last snapshot, or none if that is damaged.
func (c chain) lastBase(ctx context.Context) (base, manifest, error) {
	bases, err := c.bases(ctx)
	if bases == nil {
		return base{}, manifest{}, err
	}
	last := bases[len(bases)-1]
	m, err := c.inspect(ctx, last)
	if isDamage(err) {
		return base{}, manifest{}, nil
	}
	return last, m, err
}

func (s *session) due(last base, m manifest, aged bool) bool {
	end, enough := s.reached(), max(last.size, s.LogBytes)
	if m.Parts != nil {
		enough = max(enough, m.Parts[0].Size/diskShare)
	}
	// After a split neither half should need the other's past.
	split := slices.ContainsFunc(end.Children, func(born birth) bool { return born.Index > last.index })
	return last.name == "" || last.index < end.Since || split || aged || end.Weight-m.Weight >= enough
}

func (s *session) snapshot(ctx context.Context) error {
	select {
	case s.turns <- struct{}{}:
		defer func() { <-s.turns }()
	case <-ctx.Done():
		return ctx.Err()
	}
	// A snapshot of an idle shard would have the name of the last, which may be damaged.
	if err := s.barrier(ctx); err != nil {
		return err
	}
	before := s.reached()
	var state *fsm.Snapshot
	var at point
	s.backlog.replica.Inspect(func(live *fsm.State) { state, at = live.Snapshot(), s.backlog.hurry() })
	if s.backlog.view().era != s.era {
		return errOver
	}
	// No snapshot lies past its chain's end, and so none past a fence.
	for s.reached().Last < at.index {
		if err := s.fault(logJob); err != nil {
			return err
		} else if !s.sleep(ctx, s.Clock.Monotonic()+requestTimeout, s.moved) {
			return ctx.Err()
		}
	}
	end := s.reached()
	if end.Since > at.index {
		return nil // a gap has overtaken it
	}
	m := manifest{Slots: s.slotsOf(state)[:], Maps: state.DiskMaps(), Weight: end.Weight}
	if m.Maps != nil {
		if err := s.storeDisk(ctx, state, at.index, &m); err != nil {
			return err
		}
	}
	b := base{index: at.index, stamp: at.stamp, piece: before.Last + 1}
	if before.Last == at.index {
		b.piece = before.First
	}
	_, err := s.upload(ctx, header{Name: s.chain.baseName(b), Snapshot: m}, state.EncodeLight)
	return err
}

func (s *session) slotsOf(state *fsm.Snapshot) *command.SlotSet {
	if state.Slots() != nil {
		return state.Slots()
	}
	slots := new(command.SlotSet)
	for slot, shard := range command.SlotTable(state.Catalog().Shards) {
		if int(shard) == s.backlog.shard {
			slots.Add(slot)
		}
	}
	return slots
}

// upload stores an object of any size. One that exists is as good, since a name says what its object holds.
func (s *session) upload(ctx context.Context, h header, body func(io.Writer) error) (int64, error) {
	from, to := io.Pipe()
	var encoding sync.WaitGroup
	var failure error
	encoding.Go(func() {
		failure = encode(to, h, s.archive.key(), body)
		to.CloseWithError(failure)
	})
	var size atomic.Int64
	err := s.archive.bucket.Create(ctx, h.Name, counting{from, &size})
	from.CloseWithError(errOver)
	if encoding.Wait(); errors.Is(err, bucket.ErrExists) {
		return size.Load(), nil
	} else if err != nil && errors.Is(failure, errOver) {
		return 0, err
	} else if err = cmp.Or(failure, err); err != nil {
		return 0, err
	}
	s.objects.Add(1)
	s.bytes.Add(size.Load())
	return size.Load(), nil
}
