package archive

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/paygrid/paygrid/internal/base/wait"
	"github.com/paygrid/paygrid/internal/fsm/catalog"
)

const (
	// lazyEvery is how long steps with nothing but chores or time wait for others to go with.
	lazyEvery = 30 * time.Minute
	// markEvery is how often the first shard looks for a mark, which an idle cluster would not otherwise meet.
	markEvery = time.Minute
	// pieceWeight is what a request costs a restore, in bytes that it could have read meanwhile.
	pieceWeight = 16 << 10
	// A piece gets this long, and a second for each slowestRate of its bytes.
	requestTimeout = 5 * time.Second
	slowestRate    = 256 << 10
	// searchTimeout is for the several requests that find a history and the end of a chain.
	searchTimeout = 30 * time.Second
)

// errOver says that a session has nothing more to do.
var errOver = errors.New("the session is over")

// A session writes one chain, at one place, for one term.
type session struct {
	*leader
	place   *place
	archive *Archive
	era     int
	defined *catalog.Catalog // at its start
	opened  time.Time
	chain   chain
	joined  bool               // the backlog has once had every step after the end
	oldest  time.Time          // when the place's first history began
	abort   context.CancelFunc // ends the session, so that a new one begins
	moved   chan struct{}      // the end has

	// The leader's lock guards these.
	found    History // at the place, once the end is known
	end      piece
	base     base // the last snapshot, if surveyed
	surveyed bool
	faults   [jobs]fault
}

func newSession(l *leader, p *place, v view) *session {
	return &session{
		leader: l, place: p, archive: newArchive(p.bucket, l.Keys), era: v.era, defined: v.catalog,
		opened: l.Clock.Wall(), moved: make(chan struct{}, 1),
	}
}

func (s *session) run() {
	var workers sync.WaitGroup
	defer workers.Wait()
	ctx, cancel := context.WithCancel(s.place.ctx)
	defer cancel()
	s.abort = cancel
	leading, resign := context.WithCancel(ctx)
	defer resign()
	workers.Go(func() {
		select {
		case <-s.term.Done():
			resign()
			wait.For(ctx, s.Grace)
			cancel()
		case <-ctx.Done():
		}
	})
	upkeep, endUpkeep := context.WithCancel(leading)
	defer endUpkeep()
	started := sync.OnceFunc(func() {
		workers.Go(func() { s.repeat(upkeep, snapshotJob, time.Minute, s.keepBase) })
		if s.backlog.shard == 0 {
			workers.Go(func() { s.repeat(upkeep, pruneJob, time.Hour, s.keepPruned) })
		}
	})
	// Only the pauses end with the term, so that a piece on its way is not lost.
	s.repeat(leading, logJob, 5*time.Second, func(context.Context) error {
		err := s.resume(ctx)
		for s.isForeign(leading, err) {
			err = s.resume(ctx)
		}
		if err == nil {
			err = s.pump(ctx, leading, started)
		}
		if errors.As(err, new(refusal)) {
			endUpkeep()
			for s.note(logJob, err); s.backlog.view().era == s.era && s.stand(leading); {
			}
			return errOver
		}
		return err
	})
}

// isForeign waits a while if the place is another cluster's, since it may yet be emptied or marked.
func (s *session) isForeign(ctx context.Context, err error) bool {
	refused, is := errors.AsType[refusal](err)
	if !is || refused.final {
		return false
	}
	s.note(logJob, err)
	return s.stand(ctx)
}

// stand does nothing for a while, and reports whether the session goes on.
func (s *session) stand(ctx context.Context) bool {
	for again := s.Clock.Monotonic() + markEvery; s.Clock.Monotonic() < again; {
		if !wait.For(ctx, s.Pace) || !s.sleep(ctx, again, s.backlog.wake) || s.backlog.view().era != s.era {
			return false
		}
	}
	return true
}

// resume finds out whether this cluster may write, and where its chain ends.
func (s *session) resume(ctx context.Context) error {
	v := s.backlog.view()
	if v.era != s.era {
		return errOver
	}
	ctx, cancel := context.WithTimeout(ctx, searchTimeout)
	defer cancel()
	if s.chain.Archive == nil {
		if err := s.claim(ctx); err != nil {
			return err
		}
	}
	end, err := s.chain.end(ctx, v.last.index)
	if err == nil {
		s.reach(end)
	}
	return err
}

func (s *session) reach(end piece) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.found, s.end = s.chain.history, end
	wait.Signal(s.moved)
}

func (s *session) reached() piece {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.end
}
