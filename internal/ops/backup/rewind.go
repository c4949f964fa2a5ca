package backup

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	formats "github.com/paygrid/paygrid/internal/base/format"
	"github.com/paygrid/paygrid/internal/fsm/catalog"
	"github.com/paygrid/paygrid/internal/kv/api"
	"github.com/paygrid/paygrid/internal/ops/archive"
	"github.com/paygrid/paygrid/internal/ops/archive/bucket"
)

// A stage is what this node is doing with an archive.
type stage struct {
	name string
	plan *archive.Plan
}

// Progress says how far this node has come with an archive.
func (s *Service) Progress() api.RestoreProgress {
	if now := s.progress.Load(); now != nil {
		return api.RestoreProgress{Stage: now.name, Bytes: now.plan.BytesRead(), TotalBytes: now.plan.Bytes}
	}
	return api.RestoreProgress{}
}

// openArchive reaches a URL with this node's credentials.
func (s *Service) openArchive(ctx context.Context, url string, key []byte) (*archive.Archive, error) {
	section, keys := s.options.Archive(), s.keysOr(nil)
	if section.URL = url; key != nil {
		keys = append([][]byte{key}, keys...)
	}
	place, err := bucket.Open(section)
	if err != nil {
		return nil, api.ErrInvalid.With("from: %v", err)
	}
	a, err := archive.Open(ctx, place, keys)
	if err != nil && strings.HasPrefix(url, "file:") {
		return nil, archiveError(err).With("node %s cannot read an archive in %s, and it is the node that reads, not the command: %v", s.options.Cluster.Name(), url, err)
	}
	return a, err
}

// archiveError blames the bucket for an error that has no kind yet.
func archiveError(err error) *api.Error {
	if errors.As(err, new(*api.Error)) {
		return api.Classify(err)
	}
	return api.ErrUnavailable.With("the archive cannot be reached: %v", err)
}

// RestoreArchive is Restore for the state that an archive has of one time, or begins to follow the archive. force
// lets it go on if unused returns an error.
func (s *Service) RestoreArchive(ctx context.Context, request api.ArchiveRestore, key []byte, unused func(context.Context) error) (restored api.Restored, err error) {
	end, err := s.begin()
	if err != nil {
		return restored, err
	}
	defer end()
	defer s.progress.Store(nil)
	c, err := s.options.Schema.CurrentCatalog(ctx)
	if err == nil {
		err = cmp.Or(s.validate(&request, key), c.Require(formats.V2, "a restore from an archive"))
	}
	if err == nil {
		_, err = overlays(ctx, c, &request, unused) // so that no long check comes before a refusal
	}
	if err != nil {
		return restored, err
	}
	a, err := s.openArchive(ctx, request.From, key)
	if err != nil {
		return restored, archiveError(err)
	}
	if request.To.IsZero() && c.Source != nil {
		request.To = c.Source.Overlay
	}
	var plan *archive.Plan
	if request.Follow {
		plan, err = s.becomeStandby(ctx, a, &request, unused)
	} else {
		plan, restored.Oldest, err = s.rewind(ctx, a, &request, unused)
	}
	if err != nil {
		return restored, archiveError(err)
	}
	restored.Backup = api.BackupInfo{ClusterID: plan.History.Cluster, Taken: plan.At, Shards: len(plan.Sources)}
	return restored, nil
}

func (s *Service) validate(request *api.ArchiveRestore, key []byte) error {
	now := s.now()
	switch {
	case request.From == "":
		return api.ErrInvalid.With("from: give the archive's URL, such as file:///var/backups/paygrid or s3://bucket/prefix")
	case request.Follow && !request.To.IsZero():
		return api.ErrInvalid.With("to: a standby follows to the last write, and takes no time")
	case request.Follow && key != nil:
		return api.ErrInvalid.With("a standby cannot keep a key that is given once: set it on every node, as security.encryption_key or in security.old_encryption_keys")
	case request.To.After(now):
		return api.ErrInvalid.With("to: %s is yet to come, as it is %s now; leave it out for the last write", request.To.UTC().Format(time.RFC3339), now.UTC().Format(time.RFC3339))
	}
	return nil
}

// overlays reports whether the cluster has data of its own, and fails if that or its state forbids the request.
func overlays(ctx context.Context, c *catalog.Catalog, request *api.ArchiveRestore, unused func(context.Context) error) (bool, error) {
	switch source := c.Source; {
	case source == nil && c.Restoring != "":
		return false, api.ErrConflict.With("this cluster holds a part of a backup: restore that one again, or start over with empty data folders")
	case c.Standby() && request.Follow && source.URL == request.From:
		return false, nil
	case c.Standby() && c.Restoring == "" && (!request.Follow || !request.Force):
		return false, api.ErrConflict.With("this cluster is a standby of %s: promote it first, or give --follow and --force to drop its data and follow another archive", source.URL)
	case source != nil && !source.Overlay.IsZero() && request.Follow && !request.Force:
		return false, api.ErrConflict.With("this cluster has data of its own under an interrupted restore: run that again, or give --force to drop all of it")
	case source != nil:
		return !source.Overlay.IsZero(), nil
	}
	err := unused(ctx)
	switch used := errors.Is(err, api.ErrConflict); {
	case used && request.Force:
		return true, nil
	case used && request.Follow:
		reason, _, _ := strings.Cut(err.Error(), ": ")
		return false, api.ErrConflict.With("%s: make a new cluster the standby, or give --force to DROP all that is here", reason)
	}
	return false, err
}

func (s *Service) rewind(ctx context.Context, a *archive.Archive, request *api.ArchiveRestore, unused func(context.Context) error) (_ *archive.Plan, oldest time.Time, _ error) {
	plan, stored, err := s.check(ctx, a, request.To)
	if err != nil {
		return nil, oldest, err
	}
	run, id := newRun(), planID(plan)
	err = s.options.Schema.Adopt(ctx, func(c *catalog.Catalog) error {
		if c.Source != nil && c.Source.Run == run {
			return nil
		}
		overlay, err := overlays(ctx, c, request, unused)
		if err == nil && !request.Force {
			err = s.checkVersions("the archive", stored)
		}
		if err != nil {
			return err
		}
		// What an interrupted restore has left is dropped. Among the cluster's own data it can only be loaded again.
		source := &catalog.Source{URL: request.From, Run: run, Clear: c.Source != nil && !overlay}
		if overlay {
			if source.Overlay = plan.At; c.Source != nil && c.Restoring != id {
				return api.ErrConflict.With("this cluster holds a part of the restore to %s: run that one again, or start over with empty data folders", c.Source.Overlay.Format(time.RFC3339Nano))
			}
		}
		c.Source, c.Restoring, c.Held = source, id, true
		if misplaced := adopt(c, stored); overlay && misplaced != nil {
			return misplaced
		}
		return c.Require(stored.Format, "this archive")
	})
	if err != nil {
		return nil, oldest, err
	}

	s.progress.Store(&stage{"restoring", plan})
	r := replay{newest: stored, adopt: func(later *catalog.Catalog) error {
		return s.editRun(ctx, run, func(c *catalog.Catalog) error { return adopt(c, later) })
	}}
	var ends []archive.Position
	if r.loader, err = s.newLoader(ctx, run); err == nil {
		defer r.loader.close()
		ends, err = r.plan(ctx, plan)
	}
	if err == nil {
		err = s.endRun(ctx, run)
	}
	if err != nil {
		return nil, oldest, archiveError(err).With("the restore is not complete, and the cluster serves no data until it is; run it again: %v", err)
	}
	return plan, oldestOf(ends), nil
}

// oldestOf returns the earliest of the shards' last writes. An archive cannot tell a shard that was idle from one
// whose writes no longer reached it, so only the writes up to that time are sure to be there.
func oldestOf(ends []archive.Position) time.Time {
	if len(ends) == 0 {
		return time.Time{}
	}
	return time.Unix(0, slices.MinFunc(ends, func(a, b archive.Position) int { return cmp.Compare(a.Stamp, b.Stamp) }).Stamp).UTC()
}

func newRun() uint64 { return 1 + rand.Uint64N(1<<53) }

// planID is the same for plans that load the same records.
func planID(plan *archive.Plan) string {
	parts := []any{plan.At}
	for _, source := range plan.Sources {
		parts = append(parts, source.Position())
	}
	return catalog.Fingerprint(parts)
}

// editRun changes the definitions, unless another run has begun.
func (s *Service) editRun(ctx context.Context, run uint64, edit func(*catalog.Catalog) error) error {
	return s.options.Schema.Adopt(ctx, func(c *catalog.Catalog) error {
		if c.Source == nil || c.Source.Run != run {
			return errSuperseded
		}
		return edit(c)
	})
}

// endRun leaves the cluster with the data that it has, on its own and in the hold.
func (s *Service) endRun(ctx context.Context, run uint64) error {
	return s.options.Schema.Adopt(ctx, func(c *catalog.Catalog) error {
		if c.Source != nil && c.Source.Run != run {
			return errSuperseded
		}
		c.LeaveSource(s.now())
		return nil
	})
}
