package archive

import (
	"context"
	"path"
	"time"

	"golang.org/x/sync/errgroup"
)

const pruneEvery = time.Hour

// keepPruned prunes for all shards, since a child may stand on its parent's objects.
func (s *session) keepPruned(ctx context.Context) error {
	for next := s.Clock.Monotonic(); ; s.sleep(ctx, next, nil) {
		if ctx.Err() != nil {
			return ctx.Err()
		} else if s.Clock.Monotonic() < next {
			continue
		}
		next = s.Clock.Monotonic() + min(pruneEvery, max(s.place.Keep/4, time.Second))
		// One wrong clock must not empty the archive, and nor may a cluster that has lost its say.
		if now, trusted := s.Cluster.Now(); trusted && now.Add(-s.place.Keep).After(s.oldest) {
			if err := s.lookForMark(ctx); err != nil {
				return err
			} else if err := s.archive.prune(ctx, now.Add(-s.place.Keep)); err != nil {
				return err
			}
		}
		s.note(pruneJob, nil)
	}
}

// prune deletes what comes before the plan for a time. The plan for any later time begins no earlier.
func (a *Archive) prune(ctx context.Context, cutoff time.Time) error {
	histories, err := a.Histories(ctx)
	if err != nil {
		return err
	}
	plan, _, err := a.latest(ctx, histories, cutoff.UnixNano())
	if plan == nil || err != nil {
		return err
	}
	// Snapshots go first, so that none is ever left without its log or its parts.
	for _, h := range histories {
		if h.Number < plan.History.Number {
			if err := a.sweep(ctx, h.folder(), "", func(name string) bool { return path.Base(path.Dir(name)) == "snapshots" }); err != nil {
				return err
			} else if err := a.sweep(ctx, h.folder(), "", nil); err != nil {
				return err
			}
		}
	}
	needed := map[string]bool{}
	for _, s := range plan.Sources {
		if err := a.sweep(ctx, s.folder("snapshots"), s.base.name, nil); err != nil {
			return err
		}
		for _, p := range s.parts {
			needed[s.history.partName(p)] = true
		}
	}
	for _, s := range plan.Sources {
		if err := a.sweep(ctx, s.folder("log"), s.pieceName(s.base.piece), nil); err != nil {
			return err
		} else if err := a.sweep(ctx, s.folder("disk"), s.folder("disk")+formatIndex(s.base.index, "_"), func(name string) bool { return !needed[name] }); err != nil {
			return err
		}
	}
	return nil
}

// sweep deletes the objects in a folder that sort before a name, if one is given, and that a filter lets go.
func (a *Archive) sweep(ctx context.Context, folder, before string, goes func(name string) bool) error {
	deleting, ctx := errgroup.WithContext(ctx)
	deleting.SetLimit(readAhead)
	for o, err := range a.bucket.List(ctx, folder, "") {
		if err != nil {
			deleting.Go(func() error { return err })
			break
		} else if before != "" && o.Name >= before {
			break
		}
		if goes == nil || goes(o.Name) {
			deleting.Go(func() error { return a.bucket.Delete(ctx, o.Name) })
		}
	}
	return deleting.Wait()
}
