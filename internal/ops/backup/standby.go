package backup

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/paygrid/paygrid/internal/base/wait"
	"github.com/paygrid/paygrid/internal/fsm"
	"github.com/paygrid/paygrid/internal/fsm/catalog"
	"github.com/paygrid/paygrid/internal/kv/api"
	"github.com/paygrid/paygrid/internal/kv/shard"
	"github.com/paygrid/paygrid/internal/ops/archive"
	"github.com/paygrid/paygrid/internal/telemetry/metric"
	"github.com/paygrid/paygrid/internal/transport/mux"
)

const (
	methodStandby mux.Method = 232
	// loading is the catalog's Restoring while a standby has no whole state.
	loading = "standby"
	// promotePoll is how often a promotion asks the follower how far it is.
	promotePoll = 25 * time.Millisecond
	// A promotion gives up on a follower that has made no progress for so long: with an error, and without.
	failingFor, stalledFor = 3 * time.Second, 15 * time.Second
)

// becomeStandby only notes the fact. The leader of the first shard loads the archive, whichever node that is.
func (s *Service) becomeStandby(ctx context.Context, a *archive.Archive, request *api.ArchiveRestore, unused func(context.Context) error) (*archive.Plan, error) {
	plan, err := a.Plan(ctx, time.Time{})
	if err != nil {
		return nil, err
	} else if plan.History.Cluster == s.options.Cluster.ID() {
		return nil, api.ErrConflict.With("this cluster wrote that archive, and cannot be its own standby; is --server the right one?")
	}
	var first replay
	enough := errors.New("the key opens it, and its definitions are read")
	if err := plan.Sources[0].ReadBase(ctx, func(record *fsm.Record) error {
		if record.Kind != fsm.CatalogRecord {
			return nil
		}
		return cmp.Or(first.define(record), enough)
	}); !errors.Is(err, enough) {
		return nil, cmp.Or[error](err, api.ErrInvalid.With("a snapshot in the archive has no definitions"))
	}
	return plan, s.options.Schema.Adopt(ctx, func(c *catalog.Catalog) error {
		_, err := overlays(ctx, c, request, unused)
		if err == nil && !request.Force {
			err = s.checkVersions("the archive", first.newest)
		}
		if err == nil && (!c.Standby() || c.Source.URL != request.From) {
			Enlist(c, request.From)
		}
		return err
	})
}

// Enlist makes definitions those of a standby that has yet to load an archive.
func Enlist(c *catalog.Catalog, url string) {
	c.Source, c.Restoring, c.Held = &catalog.Source{URL: url, Run: newRun(), Follow: true}, loading, true
}

// A report is what the follower says of itself.
type report struct {
	api.StandbyStatus
	// Fenced says that all of the history is loaded, up to the mark of a promotion.
	Fenced  bool
	History archive.History
	Oldest  time.Time
}

func (s *Service) serveReport(context.Context, *shard.Replica, struct{}) (report, error) {
	if f := s.follower.Load(); f != nil {
		return f.report(), nil
	}
	return report{}, shard.ErrNotLeader // it is about to begin
}

// Standby says how far behind the cluster is, or returns nil if it is no standby.
func (s *Service) Standby(ctx context.Context) *api.StandbyStatus {
	c, err := s.options.Schema.Catalog()
	if err != nil || !c.Standby() {
		return nil
	}
	r, err := s.reports.Call(ctx, 0, struct{}{})
	if err != nil {
		r.Error = "no node follows the archive, which is the task of the leader of shard 0"
	}
	r.From, r.Loading = c.Source.URL, c.Loading()
	return &r.StandbyStatus
}

var (
	standbyFlag   = metric.Gauge("paygrid_standby", "1 while the cluster is a standby.")
	standbyBehind = metric.Gauge("paygrid_standby_behind_seconds", "How far a standby is behind its archive, on the one node that follows it; 0 on a primary.")
)

// Report adds a standby's metrics to a scrape.
func (s *Service) Report(to metric.Scrape) {
	c, err := s.options.Schema.Catalog()
	if err != nil {
		return
	}
	if standbyFlag.Report(to, metric.Flag(c.Standby())); !c.Standby() {
		standbyBehind.Report(to, 0)
	} else if f := s.follower.Load(); f != nil {
		standbyBehind.Report(to, *f.report().BehindSeconds)
	}
}

// Promote ends the archive's history, waits until all of it is loaded, and makes the standby a primary in the hold.
// With force it goes on without the archive if that fails.
func (s *Service) Promote(ctx context.Context, force bool) (promoted api.Promoted, _ error) {
	c, err := s.options.Schema.CurrentCatalog(ctx)
	if err != nil {
		return promoted, err
	} else if !c.Standby() {
		return promoted, api.ErrConflict.With("this cluster is not a standby; if a promotion was cut off, it is done, and paygrid hold show is next")
	}
	r, err := s.drain(ctx, c.Source.URL, &promoted)
	if err != nil && (!force || ctx.Err() != nil) {
		return promoted, archiveError(err).With("the cluster is still a standby, since it may lack writes that the archive has: %v; "+
			"run the command again, or give --force to go on without those", err)
	} else if err != nil {
		promoted.Incomplete = archiveError(err).Message
		r, _ = s.reports.Call(ctx, 0, struct{}{}) // only for the time
	}
	promoted.LastWrite, promoted.Oldest = r.LastWrite, r.Oldest
	err = s.options.Schema.Adopt(ctx, func(c *catalog.Catalog) error {
		if c.Loading() {
			return api.ErrConflict.With("this standby holds only a part of the archive's snapshots, which no --force makes a primary: see paygrid status, and run this again when it has loaded them")
		} else if !c.Standby() {
			return nil
		} else if err := s.checkVersions("what this standby has", c); err != nil && !force { // the primary may have been upgraded since
			return err
		}
		c.LeaveSource(s.now())
		return nil
	})
	return promoted, err
}

// drain marks the archive, and returns once the follower has come to the mark or is stuck.
func (s *Service) drain(ctx context.Context, url string, promoted *api.Promoted) (r report, err error) {
	history, err := s.mark(ctx, url)
	if err != nil {
		return r, err
	}
	promoted.Marked = true
	var before report
	for moved := time.Now(); ; before = r {
		if r, err = s.reports.Call(ctx, 0, struct{}{}); err != nil || r.Fenced && r.History.Number == history.Number {
			return r, err
		}
		if r.Node != before.Node || !r.LastWrite.Equal(before.LastWrite) || r.Progress.Bytes > before.Progress.Bytes {
			moved = time.Now()
		} else if still := time.Since(moved); still > stalledFor || still > failingFor && r.Error != "" && !r.Fenced {
			return r, api.ErrUnavailable.With("node %s has not come to the archive's end: %s", r.Node, cmp.Or(r.Error, "it gets no answer"))
		}
		if !wait.For(ctx, promotePoll) {
			return r, ctx.Err()
		}
	}
}

func (s *Service) mark(ctx context.Context, url string) (archive.History, error) {
	ctx, cancel := context.WithTimeout(ctx, stalledFor)
	defer cancel()
	a, err := s.openArchive(ctx, url, nil)
	if err != nil {
		return archive.History{}, err
	}
	histories, err := a.Histories(ctx)
	if err != nil {
		return archive.History{}, err
	}
	last := histories[len(histories)-1]
	return last, a.Mark(ctx, last, s.options.Cluster.ID())
}
