package archive

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/paygrid/paygrid/internal/base/wait"
	"github.com/paygrid/paygrid/internal/fsm"
	"github.com/paygrid/paygrid/internal/kv/api"
)

// A leader is one term of a replica. It runs one session after another, as settings and histories change.
type leader struct {
	*Writer
	backlog *backlog
	term    context.Context
	began   time.Time
	logger  *slog.Logger

	mu      sync.Mutex
	idle    error // why there is no session, though there is a place
	session *session
	last    fault
}

// A fault is an error, and when it began.
type fault struct {
	err error
	at  time.Time
}

func (b *backlog) Lead(term context.Context) {
	w := b.writer
	l := &leader{Writer: w, backlog: b, term: term, began: time.Now(), logger: w.Logger.With("shard", b.shard)}
	w.leaders.Go(func() {
		b.turn.Lock() // the last term may still be sending
		defer b.turn.Unlock()
		b.leader.Store(l)
		defer b.leader.Store(nil)
		for term.Err() == nil && w.ctx.Err() == nil {
			l.serve(w.place.Load())
		}
	})
}

func (l *leader) serve(p *place) {
	b := l.backlog
	b.replica.Inspect(func(state *fsm.State) { // an idle shard has no batch at which to do this
		b.mu.Lock()
		defer b.mu.Unlock()
		b.adjust(state, l.on.Load())
	})
	select {
	case <-b.wake:
	default:
	}
	v := b.view()
	if p.bucket != nil && v.on {
		s := newSession(l, p, v)
		l.publish(s, nil)
		s.run()
		return
	}
	l.publish(nil, unfit(v.catalog))
	select {
	case <-b.wake:
	case <-p.ctx.Done():
	case <-l.term.Done():
	}
}

func (l *leader) publish(s *session, idle error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.session, l.idle = s, idle
}

// A refusal is an error that no retry mends.
type refusal struct {
	error
	state string // for the status
	final bool   // not even an emptied place would
}

// A job is what a session does side by side with the others. Each fails by itself.
type job int

const (
	logJob job = iota
	snapshotJob
	pruneJob
	jobs
)

// note records how a job's last try ended.
func (s *session) note(j job, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	before := s.faults[j]
	if err == nil {
		if s.faults[j] = (fault{}); before.err != nil {
			s.logger.Info("the archive works again", "after", s.Clock.Wall().Sub(before.at).Round(time.Millisecond))
		}
		return
	}
	s.failures.Add(1)
	s.last = fault{err, s.Clock.Wall()}
	s.faults[j] = s.last
	if before.err != nil {
		s.faults[j].at = before.at
	}
	if refused, is := errors.AsType[refusal](err); is && (before.err == nil || before.err.Error() != refused.Error()) {
		s.logger.Error("this shard writes no archive", "error", err)
	} else if before.err == nil {
		s.logger.Warn("the archive is failing; writes go on, and it is tried again", "error", err)
	}
}

// repeat runs a job until ctx ends, with pauses after its failures. A try that has got somewhere says so by note.
func (s *session) repeat(ctx context.Context, j job, longest time.Duration, try func(context.Context) error) {
	pauses := wait.Jittered(s.Pace, longest)
	for ctx.Err() == nil {
		err := try(ctx)
		if ctx.Err() != nil || errors.Is(err, errOver) {
			return
		} else if s.fault(j) == nil {
			pauses.Reset()
		}
		if s.note(j, err); err != nil {
			s.sleep(ctx, s.Clock.Monotonic()+pauses.NextBackOff(), nil)
		}
	}
}

func (s *session) fault(j job) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.faults[j].err
}

func (l *leader) status() account {
	now, waiting := l.Clock.Wall(), l.backlog.view().waiting
	l.mu.Lock()
	defer l.mu.Unlock()
	status, s := account{ArchiveShard: api.ArchiveShard{Shard: l.backlog.shard, Leader: l.Cluster.Name(), State: api.ArchiveOff}}, l.session
	if l.last.err != nil {
		status.LastError, status.LastErrorAt = l.last.err.Error(), l.last.at.UTC()
	}
	if s == nil {
		if l.on.Load() && l.idle != nil {
			status.State, status.Error = api.ArchiveWaiting, l.idle.Error()
		}
		return status
	}
	status.State, status.Index, status.Snapshot = api.ArchiveWriting, s.end.Last, timeOf(s.base.stamp)
	status.History = s.found
	status.Gaps, status.GapFrom, status.GapUntil = s.end.Gaps, timeOf(s.end.Broke), timeOf(s.end.Resumed)
	switch {
	case s.end.First == 0 || !s.surveyed && waiting != 0: // what the archive has is not known yet
		waiting = s.opened.UnixNano()
	case s.surveyed && s.base.index < s.end.Since && s.end.Broke != 0:
		waiting = s.end.Broke
	case s.surveyed && s.base.index < s.end.Since:
		waiting = s.opened.UnixNano()
	}
	if !s.surveyed || s.base.name == "" || s.base.index < s.end.Since {
		status.State = api.ArchiveStarting
	}
	if waiting != 0 {
		status.LagSeconds = max(now.Sub(timeOf(waiting)), 0).Seconds()
	}
	for _, f := range s.faults {
		if f.err != nil {
			status.State, status.Error, status.FailingSeconds = api.ArchiveFailing, f.err.Error(), max(now.Sub(f.at), 0).Seconds()
			if refused, is := errors.AsType[refusal](f.err); is {
				status.State = refused.state
			}
			break
		}
	}
	return status
}
