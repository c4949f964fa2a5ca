package resp

import (
	"context"
	"errors"
	"slices"

	"github.com/paygrid/paygrid/internal/fsm/command"
	"github.com/paygrid/paygrid/internal/kv/api"
)

const (
	maxQueued  = 10_000
	maxWatched = 500
	// freeToKeep is what a connection may keep between commands before that is taken from the node's budget.
	freeToKeep = 16 << 10
)

// kept is the memory of a connection's state that lasts as long as the client likes.
type kept struct {
	bytes    int
	releases []func()
}

func (k *kept) add(s *session, bytes int) error {
	if k.bytes+bytes > freeToKeep {
		release, err := s.permit.Account().Stand(bytes)
		if err != nil {
			return err
		}
		k.releases = append(k.releases, release)
	}
	k.bytes += bytes
	return nil
}

func (k *kept) release() {
	for _, release := range k.releases {
		release()
	}
	*k = kept{}
}

// A multi is what WATCH, MULTI and the commands after it have prepared for EXEC.
type multi struct {
	open    bool
	refused bool // a command could not be queued
	queued  [][]string
	watched []command.Op
	absent  []func(context.Context) (bool, error) // whether a key that was watched as absent has had an entry
	// unguarded says that a WATCH failed, and the client cannot know yet. An EXEC that was sent with it must not run.
	unguarded bool
	kept      kept
}

func (m *multi) reset() {
	m.kept.release()
	*m = multi{}
}

func (s *session) begin([]string) error {
	s.multi.open = true
	s.out.status("OK")
	return nil
}

func (s *session) enqueue(args []string) error {
	m, size := &s.multi, 0
	for _, arg := range args {
		size += len(arg) + keyWeight
	}
	if len(m.queued) == maxQueued || m.kept.bytes+size > api.MaxRequest {
		return replyError("ERR a transaction has room for 10,000 commands and 16 MiB")
	}
	if err := m.kept.add(s, size); err != nil {
		return err
	}
	m.queued = append(m.queued, args)
	s.out.status("QUEUED")
	return nil
}

func (s *session) discard([]string) error {
	if !s.multi.open {
		return replyError("ERR DISCARD without MULTI")
	}
	return s.unwatch(nil)
}

func (s *session) unwatch([]string) error {
	s.multi.reset()
	s.out.status("OK")
	return nil
}

func (s *session) watch(keys []string) error {
	if err := s.watchAll(keys); err != nil {
		s.multi.unguarded = true
		return err
	}
	s.out.status("OK")
	return nil
}

func (s *session) watchAll(keys []string) error {
	m := &s.multi
	c, err := s.Definitions()
	if err != nil {
		return err
	}
	t := transaction{catalog: c, slot: -1}
	if len(m.watched) > 0 {
		t.slot, _ = c.SlotOf(&m.watched[0])
	}
	for _, key := range keys {
		if err := t.onSlot(s.locate(key)); err != nil {
			return err
		}
	}
	for _, key := range keys {
		at := s.locate(key)
		if slices.ContainsFunc(m.watched, func(op command.Op) bool { return at == location{op.Target, op.Key} }) {
			continue
		} else if len(m.watched) == maxWatched {
			return errorf("ERR a connection can watch %d keys", maxWatched)
		}
		if err := s.watchOne(t.slot, at); err != nil {
			return err
		}
	}
	return nil
}

func (s *session) watchOne(slot int, at location) error {
	m := &s.multi
	defer s.permit.Keep(s.permit.Spent())
	entry, err := s.backend.Get(s.ctx, at.mapName, at.key)
	if err != nil {
		return err
	}
	if err := m.kept.add(s, argumentWeight+2*len(at.key)); err != nil {
		return err
	}
	if entry == nil {
		changed, err := s.Track(s.ctx, slot, at.mapName, at.key)
		if err != nil {
			return err
		}
		m.absent = append(m.absent, changed)
	}
	m.watched = append(m.watched, check(at, entry))
	return nil
}

func (s *session) exec([]string) error {
	m := &s.multi
	if !m.open {
		return replyError("ERR EXEC without MULTI")
	}
	defer m.reset()
	if m.refused || m.unguarded {
		return replyError("EXECABORT Transaction discarded because of previous errors.")
	}
	err := s.execQueued()
	if errors.Is(err, errWatched) {
		s.out.nullArray()
		return nil
	}
	return err
}

func (s *session) execQueued() error {
	for _, changed := range s.multi.absent {
		if changed, err := changed(s.ctx); err != nil {
			return err
		} else if changed {
			return errWatched
		}
	}
	return s.transact(s.multi.watched, func(inner *session) error {
		inner.out.array(len(s.multi.queued))
		for _, args := range s.multi.queued {
			if err := inner.step(args); err != nil {
				return err
			}
		}
		return nil
	})
}
