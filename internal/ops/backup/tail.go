package backup

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/paygrid/paygrid/internal/base/wait"
	"github.com/paygrid/paygrid/internal/kv/api"
	"github.com/paygrid/paygrid/internal/ops/archive"
)

const (
	// A shard's log is polled after pauses that grow from the first to the last while it has nothing new.
	firstPoll, lastPoll = 100 * time.Millisecond, 800 * time.Millisecond
	// noteEvery is how often a long catch-up waits for its loads, so as to say how far it is.
	noteEvery     = 500 * time.Millisecond
	listEvery     = 5 * time.Second
	bookmarkEvery = 2 * time.Second
	// A search for a way past a gap lists the archive, and may read all of it, so it is made ever more seldom.
	firstSearch, lastSearch = 500 * time.Millisecond, 10 * time.Second
)

// A tail is how far one shard of the primary was followed. The follower's lock guards it.
type tail struct {
	loaded  archive.Position
	current time.Time // the standby has all that the archive had by then
	fenced  bool
	failure error
}

// tailAll follows every shard's log until one cannot go on and the archive has a way past that, which it returns.
// Until then the others go on, and the standby serves what it has.
func (f *follower) tailAll(ctx context.Context, mark bookmark) (next *archive.Plan, _ error) {
	tailing, ctx := errgroup.WithContext(ctx)
	r, err := f.newReplay(ctx)
	if err != nil {
		return nil, err
	}
	defer r.loader.close()
	var start func(source *archive.Source, current time.Time)
	start = func(source *archive.Source, current time.Time) {
		t := &tail{loaded: source.Position(), current: current}
		f.tails = append(f.tails, t)
		tailing.Go(func() error { return f.tail(ctx, r, source, t, start) })
	}
	f.mu.Lock()
	for _, at := range mark.Positions {
		start(f.archive.Tail(at), f.current)
	}
	f.mu.Unlock()
	tailing.Go(func() error { return f.keepBookmark(ctx, mark) })
	tailing.Go(func() error {
		if next = f.search(ctx); next == nil {
			return ctx.Err()
		}
		return archive.ErrGap
	})
	err = tailing.Wait()

	f.mu.Lock()
	defer f.mu.Unlock()
	if f.current, f.tails, f.unlisted = f.bookmark().Current, nil, nil; errors.Is(err, archive.ErrGap) {
		return next, nil
	}
	return nil, err
}

// tail returns only an error of the standby's own shards, after which none of its steps may be taken for loaded.
func (f *follower) tail(ctx context.Context, r *replay, source *archive.Source, t *tail, start func(*archive.Source, time.Time)) error {
	for pauses := wait.Doubling(firstPoll, lastPoll); ; {
		began, noted, found := f.now(), time.Now(), false
		failure := r.steps(ctx, source, func(step archive.Step) error {
			if found = true; step.Child == nil && time.Since(noted) < noteEvery {
				return nil
			} else if err := r.loader.settle(); err != nil {
				return err
			}
			noted = time.Now()
			f.mu.Lock()
			defer f.mu.Unlock()
			if f.note(t, source); step.Child != nil { // a bookmark has both or neither
				start(step.Child, t.current)
			}
			return nil
		})
		if found || failure != nil {
			if err := cmp.Or(r.loader.settle(), ctx.Err()); err != nil {
				return err
			}
		}
		fenced := errors.Is(failure, archive.ErrFenced)
		if fenced {
			failure = nil
		}
		f.fail(&t.failure, failure)
		f.mu.Lock()
		f.note(t, source)
		if t.fenced = fenced; failure == nil && !found && f.unlisted == nil {
			t.current = began
		}
		f.mu.Unlock()
		if fenced {
			return nil
		} else if found {
			pauses.Reset()
		}
		if !wait.For(ctx, pauses.NextBackOff()) {
			return ctx.Err()
		}
	}
}

// note takes all that a source has read for loaded. It needs the follower's lock.
func (f *follower) note(t *tail, source *archive.Source) {
	t.loaded = source.Position()
	if at := time.Unix(0, t.loaded.Stamp); at.After(t.current) {
		t.current = at
	}
	f.last = max(f.last, t.loaded.Stamp)
}

// bookmark needs the follower's lock.
func (f *follower) bookmark() bookmark {
	mark := bookmark{Current: f.current}
	for i, t := range f.tails {
		if mark.Positions = append(mark.Positions, t.loaded); i == 0 || t.current.Before(mark.Current) {
			mark.Current = t.current
		}
	}
	return mark
}

func (f *follower) keepBookmark(ctx context.Context, stored bookmark) error {
	for wait.For(ctx, bookmarkEvery) {
		f.mu.Lock()
		mark := f.bookmark()
		f.failure = nil // since this try has lasted
		f.mu.Unlock()
		same := func(a, b archive.Position) bool { return a.Index == b.Index && a.Piece == b.Piece }
		if slices.EqualFunc(mark.Positions, stored.Positions, same) && mark.Current.Sub(stored.Current) < 5*bookmarkEvery {
			continue
		} else if err := f.store(ctx, mark); err != nil {
			return err
		}
		stored = mark
	}
	return ctx.Err()
}

// search returns a plan that was read to its end, once one is needed, or nil when ctx ends. What the standby has is
// worth more than a part of something newer.
//
// It also lists the histories now and then. A poll cannot tell an idle primary from a folder that has gone, or from
// a primary that has begun another history.
func (f *follower) search(ctx context.Context) *archive.Plan {
	defer f.progress.Store(nil)
	var listed time.Time
	var err error
	for pauses := wait.Doubling(firstSearch, lastSearch); ; {
		f.mu.Lock()
		gap := slices.ContainsFunc(f.tails, func(t *tail) bool { return errors.Is(t.failure, archive.ErrGap) })
		f.mu.Unlock()
		if !gap && (err != nil || f.now().Sub(listed) > listEvery) {
			var histories []archive.History
			listed = f.now()
			histories, err = f.archive.Histories(ctx)
			gap = err == nil && histories[len(histories)-1].Number != f.history.Number
		}
		if gap {
			var plan *archive.Plan
			if plan, _, err = f.check(ctx, f.archive, time.Time{}); err == nil {
				return plan
			}
			f.progress.Store(nil)
		} else {
			pauses.Reset()
		}
		if ctx.Err() == nil {
			f.fail(&f.unlisted, err)
		}
		if !wait.For(ctx, pauses.NextBackOff()) {
			return nil
		}
	}
}

func (f *follower) report() report {
	f.mu.Lock()
	defer f.mu.Unlock()
	r := report{History: f.history, Fenced: len(f.tails) > 0, Oldest: f.oldest}
	if len(f.tails) > 0 {
		r.Oldest = oldestOf(f.bookmark().Positions)
	}
	failure := cmp.Or(f.unlisted, f.failure)
	for _, t := range f.tails {
		r.Fenced, failure = r.Fenced && t.fenced, cmp.Or(failure, t.failure)
	}
	r.StandbyStatus = api.StandbyStatus{
		Node: f.options.Cluster.Name(), Primary: f.history.Cluster, Progress: f.Progress(),
		BehindSeconds: new(max(f.now().Sub(f.bookmark().Current), 0).Seconds()),
	}
	if f.last != 0 {
		r.LastWrite = time.Unix(0, f.last).UTC()
	}
	if failure != nil {
		r.Error = archiveError(failure).Message
	} else if r.Fenced {
		r.Error = "a promotion has marked the archive, and nothing was written since; if it was this cluster's, run paygrid cluster promote again"
	}
	return r
}
