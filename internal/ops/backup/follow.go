package backup

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/paygrid/paygrid/internal/base/wait"
	"github.com/paygrid/paygrid/internal/fsm"
	"github.com/paygrid/paygrid/internal/fsm/catalog"
	"github.com/paygrid/paygrid/internal/fsm/command"
	"github.com/paygrid/paygrid/internal/kv/api"
	"github.com/paygrid/paygrid/internal/ops/archive"
)

const (
	// dutyPoll is how often a standby's nodes look whether it is their turn to follow.
	dutyPoll = 100 * time.Millisecond
	// A failure is tried again after pauses from the first to the last.
	firstRetry, lastRetry = 100 * time.Millisecond, 2 * time.Second
)

// A follower keeps a standby current, on the node that leads the first shard. Two may run at once while that
// changes, which does no harm: shards ignore the steps that they have, and the loads of a run that has ended.
type follower struct {
	*Service
	url     string
	archive *archive.Archive // kept, since it remembers the damage that it has met

	mu       sync.Mutex
	run      uint64
	history  archive.History
	tails    []*tail
	current  time.Time // as of when the standby was last known to be so; the tails have it while there are any
	last     int64     // the stamp of the last step
	oldest   time.Time // of the bookmark; the tails have it while there are any
	failure  error     // that ended the last try
	unlisted error     // of the search for other histories and snapshots
}

// A bookmark is a point that every shard of the standby has reached. The first shard keeps it for the next follower.
type bookmark struct {
	Positions []archive.Position `json:"positions"`
	Current   time.Time          `json:"current"`
	// Recoveries is the layout's. One more may have taken any shard back behind the bookmark.
	Recoveries int `json:"recoveries"`
}

// Follow does this node's part in a standby, until ctx ends.
func (s *Service) Follow(ctx context.Context) {
	for ctx.Err() == nil {
		changed := s.options.Cluster.Changed()
		switch url, due := s.duty(); {
		case due:
			s.followWhileDue(ctx, url)
		case url != "":
			wait.Until(ctx, dutyPoll, changed)
		default:
			wait.Until(ctx, time.Hour, changed)
		}
	}
}

// duty returns what the cluster follows, if anything, and whether this node is to do it.
func (s *Service) duty() (url string, due bool) {
	c, err := s.options.Schema.Catalog()
	if err != nil || !c.Standby() {
		return "", false
	}
	if first := s.options.Shards.Replica(0); first != nil {
		due, _ = first.Serving()
	}
	return c.Source.URL, due && c.Source.URL != ""
}

func (s *Service) followWhileDue(ctx context.Context, url string) {
	var following sync.WaitGroup
	defer following.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	f := &follower{Service: s, url: url, current: s.now()}
	section, keys := s.options.Archive(), s.keysOr(nil)
	following.Go(func() {
		defer s.follower.Store(nil)
		defer s.progress.Store(nil)
		for pauses := wait.Doubling(firstRetry, lastRetry); ctx.Err() == nil; wait.For(ctx, pauses.NextBackOff()) {
			if err := f.follow(ctx); err == nil {
				pauses.Reset()
			} else if ctx.Err() == nil {
				s.follower.Store(f)
				f.fail(&f.failure, err)
			}
		}
	})
	for wait.For(ctx, dutyPoll) {
		reloaded := s.options.Archive() != section || !slices.EqualFunc(s.keysOr(nil), keys, bytes.Equal)
		if now, due := s.duty(); !due || now != url || reloaded {
			return
		}
	}
}

func (s *Service) now() time.Time {
	now, _ := s.options.Cluster.Now()
	return now
}

// follow goes on from the bookmark, or else begins with the snapshots. It returns nil if it must begin again.
func (f *follower) follow(ctx context.Context) error {
	c, mark, err := f.resume(ctx)
	if err != nil {
		return err
	}
	f.follower.Store(f)
	if f.archive == nil {
		if f.archive, err = f.openArchive(ctx, f.url, nil); err != nil {
			return err
		}
	}
	var plan *archive.Plan
	switch {
	case c.Loading():
		plan, err = f.archive.Plan(ctx, time.Time{})
	case mark.Positions == nil || mark.Recoveries != f.options.Cluster.Layout().Recoveries:
		plan, _, err = f.check(ctx, f.archive, time.Time{}) // what it has is worth more than a part of something newer
		f.progress.Store(nil)
	default:
		plan, err = f.tailAll(ctx, mark)
	}
	if err != nil {
		return err
	} else if !c.Loading() {
		f.options.Logger.Warn("the archive does not go on from where this standby is, so it loads the latest snapshots, and serves no reads until it has")
	}
	return f.reload(ctx, plan)
}

func (f *follower) resume(ctx context.Context) (c *catalog.Catalog, mark bookmark, err error) {
	if _, err = f.options.Schema.CurrentCatalog(ctx); err == nil {
		err = f.options.Router.Ping(ctx)
	}
	if err != nil {
		return nil, mark, err
	}
	var data []byte
	first := f.options.Shards.Replica(0)
	if first == nil || first.Read(ctx, func(s *fsm.State, _ int64) { c, data = s.Catalog(), s.Bookmark() }) != nil || !c.Standby() || c.Source.URL != f.url {
		return nil, mark, api.ErrUnavailable.With("the task of following is moving to another node")
	}
	_ = json.Unmarshal(data, &mark) // without one the snapshots are loaded
	f.mu.Lock()
	defer f.mu.Unlock()
	if len(mark.Positions) > 0 && f.run != c.Source.Run {
		f.history, f.current = mark.Positions[0].History, mark.Current
	}
	for _, at := range mark.Positions {
		f.last = max(f.last, at.Stamp)
	}
	f.run, f.oldest = c.Source.Run, oldestOf(mark.Positions)
	return c, mark, nil
}

// reload drops all that the standby has, and loads a plan. Nothing less is sure to leave no entry that was removed in a gap.
func (f *follower) reload(ctx context.Context, plan *archive.Plan) error {
	began, run := f.now(), newRun()
	err := f.options.Schema.Adopt(ctx, func(c *catalog.Catalog) error {
		if !c.Standby() || c.Source.Run != f.run && c.Source.Run != run {
			return errSuperseded
		}
		c.Source, c.Restoring = &catalog.Source{URL: f.url, Run: run, Clear: true, Follow: true}, loading
		return nil
	})
	if err != nil {
		return err
	}
	f.progress.Store(&stage{"loading", plan})
	defer f.progress.Store(nil)
	f.mu.Lock()
	f.run, f.history, f.last, f.failure = run, plan.History, 0, nil
	f.mu.Unlock()
	r, err := f.newReplay(ctx)
	if err != nil {
		return err
	}
	defer r.loader.close()
	ends, err := r.plan(ctx, plan)
	if err == nil {
		err = f.store(ctx, bookmark{Positions: ends, Current: began})
	}
	if err != nil {
		return err
	}
	f.mu.Lock()
	f.current = began
	f.mu.Unlock()
	return f.editRun(ctx, run, func(c *catalog.Catalog) error {
		c.Restoring = ""
		return nil
	})
}

func (f *follower) newReplay(ctx context.Context) (r *replay, err error) {
	r = &replay{adopt: func(stored *catalog.Catalog) error {
		if err := r.loader.settle(); err != nil { // so that no reader sees definitions long before the writes that preceded them
			return err
		}
		return f.editRun(ctx, r.loader.run, func(c *catalog.Catalog) error { return c.Follow(stored) })
	}}
	r.loader, err = f.newLoader(ctx, f.run)
	return r, err
}

func (f *follower) store(ctx context.Context, mark bookmark) error {
	mark.Recoveries = f.options.Cluster.Layout().Recoveries
	data, _ := json.Marshal(mark) // plain data always encodes
	result, err := f.options.Router.Propose(ctx, 0, command.Command{Kind: command.Load, Number: f.run, Data: new(fsm.Bookmark(data)).Append(nil)})
	if len(result) > 0 {
		return errSuperseded
	}
	return err
}

// fail notes an error, or with nil its end, and logs the first in a row.
func (f *follower) fail(last *error, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if err != nil && *last == nil && !errors.Is(err, errSuperseded) {
		f.options.Logger.Error("this standby cannot follow its archive, and keeps trying", "error", archiveError(err).Message)
	}
	*last = err
}
