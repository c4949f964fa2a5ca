package resp

import (
	"errors"
	"slices"
	"time"

	"github.com/paygrid/paygrid/internal/fsm/catalog"
	"github.com/paygrid/paygrid/internal/fsm/command"
	"github.com/paygrid/paygrid/internal/kv/api"
	"github.com/paygrid/paygrid/internal/transport/inflight"
)

// transactionTimeout bounds all of a transaction's waits and attempts, but for its last commit.
const transactionTimeout = 20 * time.Second

var (
	errWatched  = errors.New("a watched key has changed")
	errConflict = errors.New("a key that was read has changed")
	errCrowded  = api.ErrUnavailable.With("not applied: the keys were too busy, or too slow to read, for %v; try again", transactionTimeout)
)

// A transaction is an EXEC or a script. It runs on a view, outside the log, and commits in one request that
// first checks the version of all that it read. An entry that has expired meanwhile fails its check.
//
// Only a failed check leads to another attempt, since that alone says that nothing was applied.
type transaction struct {
	session *session
	catalog *catalog.Catalog
	watched []command.Op
	slot    int // -1 before its first key
	due     time.Time

	first *queue   // that of the first key that it read
	leave []func() // the queues that it heads
	turn  turn
}

// transact runs body on a session whose backend is a view, until that commits, and gives its reply.
func (s *session) transact(watched []command.Op, body func(inner *session) error) error {
	if s.view != nil { // a script in a transaction
		return body(s)
	}
	c, err := s.Definitions()
	if err != nil {
		return err
	}
	t := &transaction{session: s, catalog: c, watched: watched, slot: -1, due: time.Now().Add(transactionTimeout)}
	defer t.end()
	for _, op := range watched {
		if err := t.onSlot(location{op.Target, op.Key}); err != nil {
			return err
		}
	}
	for v, held := t.newView(), s.permit.Spent(); ; {
		inner := s.within(v, s.out.resp3)
		if err := v.doom(body(inner)); err != nil {
			return err
		}
		if err := v.commit(); err == nil {
			s.out.buffer = append(s.out.buffer, inner.out.buffer...)
			return nil
		} else if !errors.Is(err, errConflict) {
			return err
		}
		s.permit.Keep(held)
		if v, err = v.again(); err != nil {
			return err
		}
	}
}

func (t *transaction) newView() *view {
	return &view{transaction: t, entries: map[location]*api.Entry{}, settled: 1}
}

// within returns a session that runs commands on a view, and keeps their replies.
func (s *session) within(v *view, resp3 bool) *session {
	return &session{shared: s.shared, ctx: s.ctx, caller: s.caller, sender: s.sender, backend: v, view: v, out: replies{resp3: resp3}}
}

// step runs one command on the session's view. A command's own error is its reply.
func (s *session) step(args []string) error {
	before := len(s.out.buffer)
	s.dispatch(args)
	s.runPipeline()
	outer := s.view.session
	switch {
	case s.sender.alive.Err() != nil:
		return s.view.doom(api.ErrUnavailable)
	case len(s.out.buffer) > api.MaxRequest:
		return s.view.doom(replyError("ERR reply: larger than the limit of 16 MiB. Nothing was applied"))
	case s.view.doomed != nil || s.scripting.active: // a script is charged for the replies that it gets
		return s.view.doomed
	}
	return s.view.doom(outer.permit.Take(outer.ctx, inflight.Answer(len(s.out.buffer)-before)))
}

func (t *transaction) onSlot(at location) error {
	slot, _ := t.catalog.Slot(at.mapName, at.key)
	if t.slot >= 0 && slot != t.slot {
		return errCrossSlot
	}
	t.slot = slot
	return nil
}

func (t *transaction) inTime() error {
	if time.Now().After(t.due) {
		return errCrowded
	}
	return nil
}

func (v *view) commit() error {
	s := v.session
	if len(v.writes) == 0 && len(v.watched) == 0 && len(v.checks) <= v.settled {
		return nil
	}
	var turnOps []command.Op
	var givesBack bool
	if len(v.writes) > 0 && len(v.checks) > 0 {
		turnOps, givesBack = v.turnOps()
	}
	result, err := api.All(s.ctx, s.backend, slices.Concat(v.watched, v.checks, turnOps, v.writes), "")
	switch {
	case errors.Is(err, api.ErrCondition) && len(result) <= len(v.watched):
		return errWatched
	case errors.Is(err, api.ErrCondition):
		return errConflict
	case err != nil:
		return err
	case givesBack:
		v.turn = turn{}
	}
	if looks := s.withExpiries(v.writes...)[len(v.writes):]; len(looks) > 0 {
		_, _ = s.Backend.Write(s.ctx, command.Request{Independent: true, Ops: looks}) // without this they expire a moment later
	}
	return nil
}

// again returns the view for the attempt after a conflict. One that writes first takes its turn. One
// that only reads gets its keys in a single request, after which they need no check.
func (v *view) again() (*view, error) {
	next := v.newView()
	if err := v.inTime(); err != nil {
		return nil, err
	}
	if len(v.writes) > 0 {
		return next, v.takeTurn()
	}
	gets := make([]command.Op, len(v.checks))
	for i, op := range v.checks {
		gets[i] = command.Op{Kind: command.Get, Target: op.Target, Key: op.Key}
	}
	results, err := api.All(v.session.ctx, v.session.backend, gets, "")
	for i, result := range results {
		at := location{gets[i].Target, gets[i].Key}
		if next.entries[at] = nil; result.Existed {
			next.entries[at] = &api.Entry{Key: at.key, Value: result.Value, Version: result.Version, Deadline: result.Deadline}
		}
		next.checks = append(next.checks, check(at, next.entries[at]))
	}
	next.settled = len(next.checks)
	return next, err
}
