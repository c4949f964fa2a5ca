package resp

import (
	"cmp"
	"errors"
	"slices"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/paygrid/paygrid/internal/fsm/command"
	"github.com/paygrid/paygrid/internal/kv/api"
	"github.com/paygrid/paygrid/internal/transport/inflight"
)

const (
	maxPipelineOps   = 256
	maxPipelineBytes = 4 << 20
	readsAtOnce      = 32       // and writes that return a value
	largeReads       = 2 << 20  // of the room that one window takes
	sendAt           = 64 << 10 // bytes of replies
)

// A pipeline is commands that arrived together and can share their wait for the disks: all of their
// writes go as one request, in order, and then their reads run side by side. A write to a key that
// an earlier command has yet to read starts a new pipeline. So every key sees its commands in the
// order sent, and the replies are those of running the commands one at a time.
type pipeline struct {
	steps      []*step
	unread     map[location]bool
	ops, bytes int
	returning  int // ops that return the value that they find
}

// A step is one command: it writes, or it reads, or it was refused.
type step struct {
	ops     []command.Op
	results command.Result
	keys    []location
	entries []*api.Entry
	bare    bool // the reply needs no values
	err     error
	reply   func(*step) // if there is no error
}

// write queues a command's ops. reply gets their results, each OK or ConditionFailed.
func (s *session) write(reply func(command.Result), ops ...command.Op) error {
	size, conflict := 0, false
	for i := range ops {
		if err := api.CheckOp(&ops[i]); err != nil {
			return err
		}
		size += len(ops[i].Key) + len(ops[i].Value)
		conflict = conflict || s.pipeline.unread[location{ops[i].Target, ops[i].Key}]
	}
	p := &s.pipeline
	if conflict || p.ops+len(ops) > maxPipelineOps || p.bytes+size > maxPipelineBytes || p.returning == readsAtOnce {
		s.runPipeline()
	}
	if op := &ops[0]; op.ReturnOld { // it may have to run again, after the rest
		p.returning++
		p.willRead(location{op.Target, op.Key})
	}
	p.steps = append(p.steps, &step{ops: ops, reply: func(st *step) { reply(st.results) }})
	p.ops, p.bytes = p.ops+len(ops), p.bytes+size
	return nil
}

func (p *pipeline) willRead(at location) {
	if p.unread == nil {
		p.unread = map[location]bool{}
	}
	p.unread[at] = true
}

// read queues a command's reads. reply gets an entry or nil for each key.
func (s *session) read(reply func([]*api.Entry), keys ...string) error {
	return s.queueReads(&step{reply: func(st *step) { reply(st.entries) }}, keys)
}

// look is read for a command that needs no values, and so may name any number of large ones.
func (s *session) look(reply func([]*api.Entry), keys ...string) error {
	return s.queueReads(&step{bare: true, reply: func(st *step) { reply(st.entries) }}, keys)
}

func (s *session) queueReads(st *step, keys []string) error {
	for _, key := range keys {
		at := s.locate(key)
		st.keys = append(st.keys, at)
		s.pipeline.willRead(at)
	}
	s.pipeline.steps = append(s.pipeline.steps, st)
	return nil
}

// refuse answers a command with an error, in its turn.
func (s *session) refuse(err error) { s.pipeline.steps = append(s.pipeline.steps, &step{err: err}) }

func (s *session) runPipeline() {
	steps := s.pipeline.steps
	s.pipeline = pipeline{}
	s.runWrites(slices.DeleteFunc(slices.Clone(steps), func(st *step) bool { return st.ops == nil }))
	// A few reads at a time, since each value may be large, and none for a client that has gone.
	for held := s.permit.Spent(); len(steps) > 0 && s.sender.alive.Err() == nil; s.permit.Keep(held) {
		n, keys := 0, 0
		for ; n < len(steps) && (keys == 0 || keys+len(steps[n].keys) <= 1+s.window); n++ {
			keys += len(steps[n].keys)
		}
		crowded := s.runReads(steps[:n]) != nil || s.permit.Spent()-held > largeReads
		for _, st := range steps[:n] {
			if st.err != nil {
				s.out.error(st.err)
			} else {
				st.reply(st)
			}
			if len(s.out.buffer) >= sendAt {
				s.send()
			}
			*st = step{}
		}
		// A connection earns its window with small values. Otherwise each would have 32 large ones
		// on their way before the first had shown that there is no room.
		if crowded {
			s.window = 0
			s.send()
		} else if keys > 0 {
			s.window = min(2*s.window+1, readsAtOnce-1)
		}
		steps = steps[n:]
	}
	if len(s.out.buffer) >= sendAt {
		s.send()
	}
	s.permit.Keep(s.current)
}

// runReads gives each step its entries or its error, and returns one of those errors.
func (s *session) runReads(steps []*step) (failure error) {
	var group errgroup.Group
	group.SetLimit(readsAtOnce)
	failures := make([]atomic.Pointer[error], len(steps))
	for i, st := range steps {
		st.entries = make([]*api.Entry, len(st.keys))
		size := new(atomic.Int64)
		for k, at := range st.keys {
			if failures[i].Load() != nil {
				break
			}
			get := func() error {
				entry, err := s.backend.Get(s.ctx, at.mapName, at.key)
				if entry != nil && st.bare {
					s.permit.Add(-inflight.Answer(len(entry.Key) + len(entry.Value) + len(entry.Tag)))
					entry = &api.Entry{Version: entry.Version, Deadline: entry.Deadline}
				}
				if st.entries[k] = entry; entry != nil && size.Add(int64(len(entry.Value))) > api.MaxRequest {
					err = api.ErrTooLarge.With("reply: the values pass the limit of 16 MiB; ask for fewer keys")
				}
				if err != nil {
					failures[i].Store(&err)
				}
				return nil
			}
			if i == len(steps)-1 && k == len(st.keys)-1 {
				_ = get() // the last, and usually the only one, needs no goroutine
			} else {
				group.Go(get)
			}
		}
	}
	_ = group.Wait() // a failure belongs to its own step
	for i, st := range steps {
		if err := failures[i].Load(); err != nil {
			st.err, failure = *err, *err
		}
	}
	return failure
}

func (s *session) runWrites(steps []*step) {
	var ops []command.Op
	for _, st := range steps {
		ops = append(ops, st.ops...)
	}
	ops = s.withExpiries(ops...)
	results, failures := make(command.Result, len(ops)), make([]error, len(ops))
	for from := 0; from < len(ops); from += api.MaxOps { // only one long DEL or MSET takes several turns
		to := min(from+api.MaxOps, len(ops))
		answered, err := s.backend.Write(s.ctx, command.Request{Independent: true, Ops: ops[from:to]})
		copy(results[from:], answered)
		if partial, ok := errors.AsType[*api.PartialError](err); ok {
			for _, i := range partial.Ops {
				failures[from+i] = partial.Err
			}
		} else if len(steps) > 1 && refusedWhole(err) { // one command is at fault, and must not fail the rest
			for i := range steps {
				s.runWrites(steps[i : i+1])
			}
			return
		} else if err != nil {
			for i := from; i < len(ops); i++ {
				failures[i] = err
			}
			break
		}
	}
	var crowdedOut []*step // by the values that the others returned; nothing of them was applied
	for _, st := range steps {
		n := len(st.ops)
		st.results, st.err = results[:n], outcome(st.ops, results[:n], failures[:n])
		results, failures = results[n:], failures[n:]
		if st.results[0].Status == command.TooLarge {
			crowdedOut = append(crowdedOut, st)
		}
	}
	if len(crowdedOut) > 0 && len(crowdedOut) < len(steps) {
		s.runWrites(crowdedOut)
	}
}

func refusedWhole(err error) bool {
	return errors.Is(err, api.ErrForbidden) || errors.Is(err, api.ErrInvalid) || errors.Is(err, api.ErrTooLarge)
}

// outcome returns a command's error. Any but UNKNOWN promises that nothing was applied, so that is
// what a command gets that was applied to only some of its keys.
func outcome(ops []command.Op, results command.Result, failures []error) (worst error) {
	applied := 0
	for i := range ops {
		err := failures[i]
		switch status := results[i].Status; {
		case err != nil:
		case status == command.NotInteger && results[i].Refusal == nil:
			err = errNotInteger
		case status != command.ConditionFailed:
			err = api.OpError(&ops[i], &results[i])
		}
		if errors.Is(err, api.ErrUnknown) {
			return err
		}
		if worst = cmp.Or(worst, err); err == nil {
			applied++
		}
	}
	if worst != nil && applied > 0 {
		return api.ErrUnknown.With("applied to only %d of %d keys: %v", applied, len(ops), worst)
	}
	return worst
}
