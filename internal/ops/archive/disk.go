package archive

import (
	"context"
	"errors"
	"io"
	"math"
	"slices"

	"github.com/paygrid/paygrid/internal/base/wait"
	"github.com/paygrid/paygrid/internal/fsm"
	"github.com/paygrid/paygrid/internal/fsm/command"
)

// The maps on disk are uploaded whole once. Each later snapshot adds a part with their changes since the one
// before, which it picks out of the archive's own log. So no node keeps or scans anything for that, and a new
// leader needs nothing from the old.

const maxParts = 4096

// A lineage is the way from the last snapshot to an index, through the splits between them.
type lineage struct {
	manifest
	legs []leg
}

type leg struct {
	from Position
	to   uint64
}

// storeDisk stores the part that a snapshot needs, and completes its manifest.
func (s *session) storeDisk(ctx context.Context, state *fsm.Snapshot, index uint64, m *manifest) error {
	store := func(p part, before []part, body func(io.Writer) error) (err error) {
		p.Size, err = s.upload(ctx, header{Name: s.chain.history.partName(p)}, body)
		m.Parts = append(before, p)
		return err
	}
	m.PartsKey = KeyID(s.archive.key())
	l, err := s.lineage(ctx, s.chain, s.reached(), index)
	if err == nil && l.worthExtending(m) {
		p := part{Shard: s.chain.shard, After: max(l.legs[len(l.legs)-1].from.Index, bornAt), Index: index}
		if err = store(p, l.Parts, func(to io.Writer) error { return s.writeChanges(ctx, to, state, l) }); err == nil {
			return nil
		}
	}
	if isDamage(err) || errors.Is(err, ErrKey) {
		s.logger.Warn("the archive's log cannot be read back, so the maps on disk are uploaded whole", "cause", err)
	} else if err != nil && !errors.Is(err, ErrGap) {
		return err
	}
	return store(part{Shard: s.chain.shard, Index: index}, nil, func(to io.Writer) error { return state.EncodeEntries(to, m.Maps) })
}

func (l *lineage) worthExtending(next *manifest) bool {
	if l.Parts == nil || len(l.Parts) >= maxParts || l.PartsKey != next.PartsKey || slices.ContainsFunc(l.Maps, func(name string) bool { return !slices.Contains(next.Maps, name) }) {
		return false
	}
	var changes int64
	for _, p := range l.Parts[1:] {
		changes += p.Size
	}
	return changes < l.Parts[0].Size
}

// lineage returns ErrGap if the archive has no way to the index.
func (s *session) lineage(ctx context.Context, c chain, end piece, index uint64) (*lineage, error) {
	bases, err := c.bases(ctx)
	if err != nil {
		return nil, err
	}
	from := Position{History: c.history, Shard: c.shard, Piece: 1}
	for _, b := range slices.Backward(bases) {
		if b.index >= index {
			continue
		} else if b.index < end.Since && end.Since <= index {
			return nil, ErrGap
		}
		m, err := c.inspect(ctx, b)
		from.Index, from.Stamp, from.Piece = b.index, b.stamp, b.piece
		return &lineage{m, []leg{{from, index}}}, err
	}
	for tries := 0; end.Since == 0 && tries < parentTries && (tries == 0 || wait.For(ctx, s.Grace/3)); tries++ {
		for shard := c.shard - 1; shard >= 0; shard-- {
			parent := chain{c.Archive, c.history, shard}
			tip, err := parent.end(ctx, 0)
			if err != nil {
				return nil, err
			}
			if at := slices.IndexFunc(tip.Children, func(born birth) bool { return born.Shard == c.shard }); at >= 0 {
				l, err := s.lineage(ctx, parent, tip, tip.Children[at].Index)
				if err == nil {
					l.legs = append(l.legs, leg{from, index})
				}
				return l, err
			}
		}
	}
	return nil, ErrGap
}

// parentTries is how often a child looks for its split, which the parent may not have sent yet.
const parentTries = 5

func (s *session) writeChanges(ctx context.Context, to io.Writer, state *fsm.Snapshot, l *lineage) error {
	slots := s.slotsOf(state)
	var scratch []byte
	pick := func(record *fsm.Record) (err error) {
		if record.Entry != nil && slices.Contains(l.Maps, record.Name) && slots.Has(command.Slot(record.Entry.Key())) {
			scratch = record.Append(scratch[:0])
			_, err = to.Write(scratch)
		}
		return err
	}
	for _, leg := range l.legs {
		source := s.archive.Tail(leg.from)
		err := source.walk(ctx, leg.to, math.MaxInt64, func(step Step) error {
			if step.Index > leg.to {
				return nil
			}
			return step.Records(pick)
		})
		if err != nil {
			return err
		} else if source.at.Index < leg.to {
			return damaged(source.pieceName(source.at.Piece), isMissing)
		}
	}
	// The maps that have come to the disk since are in no earlier part.
	return state.EncodeEntries(to, slices.DeleteFunc(state.DiskMaps(), func(name string) bool { return slices.Contains(l.Maps, name) }))
}
