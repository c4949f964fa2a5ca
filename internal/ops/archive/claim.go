package archive

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/paygrid/paygrid/internal/kv/api"
)

// claim finds this cluster's history, or begins it if the place's last entry allows that.
func (s *session) claim(ctx context.Context) error {
	own, confirmed := History{Cluster: s.Cluster.ID(), Floor: s.defined.VersionFloor}, false
	for range raceTries {
		entries, err := s.archive.entries(ctx)
		if err != nil {
			return err
		}
		if n := len(entries); n > 0 && entries[n-1].is(own) {
			s.chain, s.oldest = chain{s.archive, entries[n-1].History, s.backlog.shard}, entries[0].Begun
			return nil
		}
		if !confirmed {
			if own.Floor, err = s.floor(ctx); err != nil {
				return err
			}
			confirmed = true
			continue
		}
		if err := s.mayBegin(entries, own); err != nil {
			return err
		}
		own.Begun = s.Clock.Wall().UTC()
		if _, err := s.archive.enter(ctx, entries, entry{History: own}); err != nil {
			return err
		}
	}
	return errRaced
}

func (e entry) is(h History) bool { return !e.Mark && e.Cluster == h.Cluster && e.Floor == h.Floor }

// floor returns the cluster's own. A shard's may be older, or after a recovery that of another survivor.
func (s *session) floor(ctx context.Context) (uint64, error) {
	current, err := s.Catalog(ctx)
	if err != nil {
		return 0, err
	} else if current.VersionFloor != s.defined.VersionFloor && current.Version != s.defined.Version {
		return 0, api.ErrUnavailable.With("the shard has yet to learn that the cluster went back in time")
	}
	return current.VersionFloor, nil
}

func (s *session) mayBegin(entries []entry, own History) error {
	if len(entries) == 0 {
		return nil
	}
	last := entries[len(entries)-1]
	switch {
	case last.Cluster == own.Cluster && (last.Mark || last.Floor < own.Floor):
		return nil
	case last.Cluster == own.Cluster:
		return s.older(fmt.Sprintf("a later history of this cluster, begun at %s", last.Begun.Format(time.RFC3339)))
	case slices.ContainsFunc(entries, func(e entry) bool { return e.Cluster == own.Cluster }):
		return s.succeeded(last)
	}
	return refusal{state: api.ArchiveRefused, error: fmt.Errorf(
		"%s holds the archive of cluster %s, and this is cluster %s: give archive.url an empty place, or to follow that one run paygrid restore --follow", s.place.URL, last.Cluster, own.Cluster)}
}

func (s *session) older(what string) error {
	return refusal{state: api.ArchiveRefused, final: true, error: fmt.Errorf(
		"%s holds %s, so these data folders are an older copy: restore from the archive, or give archive.url an empty place", s.place.URL, what)}
}

func (s *session) diverged(end piece) error {
	return s.older(fmt.Sprintf("writes up to %s that shard %d does not have", timeOf(end.Until).Format(time.RFC3339), s.backlog.shard))
}

func (s *session) succeeded(by entry) error {
	return refusal{state: api.ArchiveFenced, final: true, error: fmt.Errorf(
		"cluster %s was promoted in place of this one at %s, and both may now reverse payments: stop this cluster", by.Cluster, by.Begun.Format(time.RFC3339))}
}

// fenced returns the error for a chain that ends in a fence.
func (s *session) fenced(ctx context.Context) error {
	if err := s.lookForMark(ctx); err != nil {
		return err
	}
	return s.succeeded(entry{History: History{Cluster: "unknown", Begun: s.Clock.Wall().UTC()}})
}

// lookForMark returns a refusal if any entry follows this history's. If that is itself gone, it ends the session.
func (s *session) lookForMark(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, searchTimeout)
	defer cancel()
	own, there, followed := s.chain.history.Number, false, false
	for o, err := range s.archive.bucket.List(ctx, historyFolder, entryName(own-1)) {
		if err != nil {
			return err
		}
		there, followed = there || o.Name == entryName(own), followed || o.Name == entryName(own+1)
	}
	if !there {
		s.logger.Error("the archive has vanished from its place, and begins anew; find out what deleted or unmounted it", "url", s.place.URL)
		s.note(logJob, api.ErrNotFound.With("the archive had vanished from %s, and was begun anew", s.place.URL))
		s.abort()
		return errOver
	} else if !followed {
		return nil
	}
	h, err := s.archive.header(ctx, entryName(own+1))
	switch {
	case err != nil:
		return err
	case h.Entry.Cluster == s.chain.history.Cluster:
		return s.older("a later history of this cluster")
	}
	return s.succeeded(h.Entry)
}
