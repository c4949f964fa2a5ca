package archive

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/paygrid/paygrid/internal/fsm"
	"github.com/paygrid/paygrid/internal/fsm/command"
)

// listEvery is how often a poll that finds nothing also looks for what may keep it from ever finding more.
const listEvery = 30 * time.Second

// What Steps may end with, beside a *Damage and the bucket's own errors.
var (
	// ErrGap says that the next steps are lost, damaged or pruned, or that the cluster has begun another history. Only
	// a new Plan can go on.
	ErrGap = errors.New("the archive does not go on from here, so a new base is needed")
	// ErrFenced says that the chain was read to an end that Mark has put to it.
	ErrFenced = errors.New("the archive was marked by a promotion")
)

// A Position is how far a shard's chain was read. It can be stored as JSON.
type Position struct {
	History History `json:"history"`
	Shard   int     `json:"shard"`
	Slots   []byte  `json:"slots"` // a command.SlotSet
	Index   uint64  `json:"index"`
	Stamp   int64   `json:"stamp"`
	Piece   uint64  `json:"piece"` // where to read on
}

// A Step is the effects of one batch.
type Step struct {
	Index uint64
	Stamp int64  // shard time, in Unix nanoseconds
	Data  []byte // records, as a Load command holds them; it may be kept
	// Child is set if the batch was a split. It has no base. Read it once this step and all before it are applied.
	Child *Source
}

// Records visits the step's records. Each is good until the next.
func (s Step) Records(visit func(*fsm.Record) error) error { return fsm.ReadRecords(s.Data, visit) }

// A Source reads one shard's base and steps, on one goroutine at a time.
type Source struct {
	chain
	at    Position
	base  base // zero on a child, and on a tail
	parts []part

	plan   *Plan // or nil
	ended  bool  // the plan has no more
	listed time.Time
	busy   bool // the last poll found steps
}

// Tail returns a source that goes on from a position, and has no end: each call of Steps is a poll.
func (a *Archive) Tail(at Position) *Source {
	return &Source{chain: chain{a, at.History, at.Shard}, at: at}
}

// Position lies after the base, or after the last step that was visited without an error. During a visit it
// already lies after that step.
func (s *Source) Position() Position { return s.at }

// Shard returns the number that the shard had in its cluster.
func (s *Source) Shard() int { return s.shard }

// Slots returns the shard's slots at its Position.
func (s *Source) Slots() (slots command.SlotSet) {
	copy(slots[:], s.at.Slots)
	return slots
}

// ReadBase visits the records of a snapshot, as fsm.ReadSnapshot does. The entries of maps on disk come last, and
// may be stored and removed several times, as in steps, so their order must be kept.
func (s *Source) ReadBase(ctx context.Context, visit func(*fsm.Record) error) error {
	if s.base.name == "" {
		return nil
	}
	read := func(name string, records func(*bufio.Reader) error) error {
		o, err := s.open(ctx, name)
		if err == nil {
			defer o.Close()
			o.frames.from = counting{o.frames.from, &s.plan.read}
			s.plan.read.Add(int64(len(magic) + 9 + len(o.text)))
			err = o.unpack(s.keys(), records)
		}
		if isDamage(err) {
			s.spoil(name, 0)
			return fmt.Errorf("%w; if it is taken away, a restore uses an earlier snapshot", err)
		}
		return err
	}
	err := read(s.base.name, func(from *bufio.Reader) error { return fsm.ReadSnapshot(from, visit) })
	slots := s.Slots()
	for _, p := range s.parts {
		if err != nil {
			break
		}
		err = read(s.history.partName(p), func(from *bufio.Reader) error {
			return fsm.StreamRecords(from, func(record *fsm.Record) error {
				if record.Entry != nil && !slots.Has(command.Slot(record.Entry.Key())) { // the part is from before a split
					return nil
				}
				return visit(record)
			})
		})
	}
	return err
}

// Steps visits the steps after the Position, in order: up to the plan's time, or on a tail as far as there are any.
// After an error it may be called again.
func (s *Source) Steps(ctx context.Context, visit func(Step) error) error {
	if s.plan != nil {
		return s.walk(ctx, s.plan.ends[s.shard], s.plan.until, visit)
	}
	looked := time.Since(s.listed) < listEvery
	if looked && !s.busy {
		if _, err := s.piece(ctx, s.at.Piece); isAbsent(err) {
			return nil
		}
	}
	before := s.at.Piece
	err := s.walk(ctx, math.MaxUint64, math.MaxInt64, visit)
	if s.busy = s.at.Piece != before; isDamage(err) {
		return fmt.Errorf("%w: %w", ErrGap, err)
	} else if err != nil || looked {
		return err
	}
	if !s.busy {
		if h, err := s.header(ctx, entryName(s.history.Number+1)); err == nil && !h.Entry.Mark {
			return fmt.Errorf("%w: the cluster went back in time at %s", ErrGap, h.Entry.Begun.Format(time.RFC3339))
		} else if err != nil && !isAbsent(err) {
			return err
		}
	}
	s.listed = time.Now()
	return nil
}

// walk reads the pieces up to the one that begins at end, and their steps up to a stamp.
func (s *Source) walk(ctx context.Context, end uint64, until int64, visit func(Step) error) error {
	for f := range s.fetch(ctx, s.at.Piece, end) {
		if f.listErr != nil {
			return f.listErr
		}
		for s.at.Piece < f.first { // a list may miss what is created meanwhile
			var missed fetched
			missed.piece, missed.steps, missed.err = s.load(ctx, s.at.Piece)
			if err := s.take(&missed, until, visit); err != nil || s.ended {
				return err
			}
		}
		if s.plan != nil {
			s.plan.read.Add(f.size)
		}
		if err := s.take(&f, until, visit); err != nil || s.ended {
			return err
		}
	}
	if s.plan != nil && s.at.Piece <= end {
		return s.broken(damaged(s.pieceName(s.at.Piece), isMissing))
	}
	return ctx.Err()
}

func (s *Source) broken(err error) error {
	if !isDamage(err) {
		return err
	}
	s.spoil(s.pieceName(s.at.Piece), s.at.Stamp)
	return fmt.Errorf("%w, so shard %d ends at %s", err, s.shard, timeOf(s.at.Stamp).Format(time.RFC3339Nano))
}

func (s *Source) take(f *fetched, until int64, visit func(Step) error) error {
	switch {
	case f.err != nil:
		return s.broken(f.err)
	case f.Kind == fencePiece && s.plan != nil:
		s.ended = true
		return nil
	case f.Kind == fencePiece:
		return ErrFenced
	case f.Kind == gapPiece && f.Last > s.at.Index:
		return fmt.Errorf("%w: shard %d has a gap until %s", ErrGap, s.shard, timeOf(f.Until).Format(time.RFC3339Nano))
	}
	for rest := f.steps; len(rest) > 0; {
		step, after, ok := cutStep(rest)
		if rest = after; !ok {
			return s.broken(damaged(s.pieceName(f.First), "is malformed"))
		} else if step.Stamp > until {
			s.ended = true
			return nil
		} else if step.Index <= s.at.Index {
			continue
		}
		before := s.at
		if s.at.Index, s.at.Stamp = step.Index, step.Stamp; f.Given != nil {
			step.Child = s.divide(&f.piece)
		}
		if err := visit(step); err != nil {
			s.at = before
			return err
		}
	}
	s.at.Piece = f.Last + 1
	return nil
}

func (s *Source) divide(split *piece) *Source {
	child := s.Tail(Position{History: s.history, Shard: split.Children[len(split.Children)-1].Shard, Slots: split.Given, Stamp: split.Until, Piece: 1})
	kept := s.Slots()
	for i := range min(len(kept), len(split.Given)) {
		kept[i] &^= split.Given[i]
	}
	s.at.Slots, child.plan = kept[:], s.plan
	return child
}
