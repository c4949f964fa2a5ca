package archive

import (
	"cmp"
	"context"
	"io"
	"time"

	"github.com/paygrid/paygrid/internal/base/wait"
	"github.com/paygrid/paygrid/internal/fsm/command"
	"github.com/paygrid/paygrid/internal/kv/api"
)

// pump sends pieces until one fails, or the term has ended and its steps are sent.
func (s *session) pump(ctx, leading context.Context, started func()) error {
	sent, looked, final := s.Clock.Monotonic(), s.Clock.Monotonic(), uint64(0)
	for {
		if leading.Err() != nil && final == 0 {
			final = s.backlog.hurry().index
		}
		began, v, end := time.Now(), s.backlog.view(), s.reached()
		if v.era != s.era || ctx.Err() != nil || final != 0 && end.Last >= final {
			return errOver
		} else if end.Kind == fencePiece {
			return s.fenced(ctx)
		}
		if fit := v.fit(s.backlog.shard, end); fit != joins {
			if err := s.mend(leading, fit); err != nil {
				return err
			}
			continue
		}
		s.backlog.archived(point{end.Last, end.Until})
		s.joined = true
		started()
		now := s.Clock.Monotonic()
		if v.last.index > max(end.Last, bornAt) && (v.urgent > end.Last || end.First == 0 || now >= sent+lazyEvery) {
			p, content, size := v.cut(end)
			if err := s.send(ctx, p, content, size); err != nil {
				return err
			}
			if sent = now; s.reached().Last >= v.last.index { // or there is more at once
				wait.For(leading, s.Pace-time.Since(began))
			}
			continue
		}
		s.note(logJob, nil)
		if now >= sent+lazyEvery {
			sent = now
		}
		alarm := sent + lazyEvery
		if s.backlog.shard == 0 {
			if now >= looked+markEvery {
				if err := s.lookForMark(ctx); err != nil {
					return err
				}
				looked = now
			}
			alarm = min(alarm, looked+markEvery)
		}
		s.sleep(leading, alarm, s.backlog.wake)
	}
}

func (s *session) send(ctx context.Context, p piece, content [][]byte, size int) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout+time.Duration(size/slowestRate)*time.Second)
	defer cancel()
	end, stored, err := s.chain.add(ctx, p, func(to io.Writer) (err error) {
		for _, steps := range content {
			_, failure := to.Write(steps)
			err = cmp.Or(err, failure)
		}
		return err
	})
	if err != nil {
		return err
	}
	s.objects.Add(1)
	s.bytes.Add(stored)
	end.Weight += max(stored, pieceWeight)
	s.reach(end)
	s.note(logJob, nil)
	return nil
}

// mend deals with an end that the backlog does not join.
func (s *session) mend(leading context.Context, f fit) error {
	end := s.reached()
	if f == lacks && end.First != 0 && time.Since(s.began) < s.Grace { // the last leader may be sending them
		wait.For(leading, s.Pace)
		return s.resume(leading)
	}
	// After a batch of its own this replica has all that any other can have sent, and knows that it still leads.
	if err := s.barrier(leading); err != nil {
		return err
	}
	v := s.backlog.view()
	switch f := v.fit(s.backlog.shard, end); {
	case v.era != s.era:
		return errOver
	case f == diverges:
		return s.diverged(end)
	case f == lacks:
		gap := v.gap(end, s.joined)
		if err := s.send(leading, gap, nil, 0); err != nil || gap.Gaps == end.Gaps || s.reached().Since != gap.Since {
			return err
		}
		s.gaps.Add(1)
		s.logger.Warn("the archive has a gap, and no time in it can be restored; a new snapshot will close it", "from", timeOf(gap.Broke), "until", timeOf(gap.Until))
	}
	return nil
}

func (s *session) barrier(leading context.Context) error {
	ctx, cancel := context.WithTimeout(leading, api.Timeout)
	defer cancel()
	_, err := s.backlog.replica.Propose(ctx, command.Command{Kind: command.Barrier})
	if err != nil {
		wait.For(leading, s.Pace) // in which the term ends, if that is the cause
	}
	return err
}
