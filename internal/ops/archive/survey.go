package archive

import (
	"cmp"
	"context"
	"math"
	"slices"
	"sort"
	"time"
)

// A manifest is what a snapshot says of itself.
type manifest struct {
	Slots []byte `json:"slots"`
	// Maps are those on disk, whose entries are in Parts: first all of them, and then their changes.
	Maps  []string `json:"maps,omitempty"`
	Parts []part   `json:"parts,omitempty"`
	// PartsKey is the key of the first part.
	PartsKey string `json:"parts_key,omitempty"`
	Weight   int64  `json:"weight,omitempty"` // the chain's, by then
}

// A survey is what one chain has for one time.
type survey struct {
	chain
	until int64
	born  int64 // the stamp of the split that made the shard, if the archive has that

	bases  []base   // up to that time
	from   uint64   // where the list of pieces begins
	pieces []listed // up to the tip
	tip    piece    // the last that begins by that time
	goesOn bool     // there are later steps
	broken error    // why the steps after the tip are unknown

	base     base // the chosen one
	manifest manifest
	spurned  error // why a later one was not
}

func (s *survey) look(ctx context.Context) error {
	bases, err := s.chain.bases(ctx)
	if err != nil {
		return err
	}
	n, end := sort.Search(len(bases), func(i int) bool { return bases[i].stamp > s.until }), uint64(math.MaxUint64)
	if s.bases, s.from = bases[:n], 1; n > 0 {
		s.from = bases[n-1].piece
	}
	if n < len(bases) {
		end = bases[n].index
	}
	if s.pieces, err = s.list(ctx, s.from, end); err != nil {
		return err
	}
	return s.findTip(ctx)
}

func (s *survey) list(ctx context.Context, from, to uint64) (all []listed, _ error) {
	for p, err := range s.chain.pieces(ctx, from) {
		if err != nil {
			return nil, err
		} else if p.first > to {
			break
		}
		all = append(all, p)
	}
	return all, nil
}

// findTip bisects the pieces. It takes a damaged one for a later one, since no step after that is of use.
func (s *survey) findTip(ctx context.Context) error {
	var after piece
	low, high := 0, len(s.pieces)
	for middle := high - 1; low < high; middle = (low + high) / 2 { // it is mostly the last
		p, err := s.piece(ctx, s.pieces[middle].first)
		if err != nil && !isDamage(err) {
			return err
		} else if err == nil && p.From <= s.until {
			s.tip, low = p, middle+1
		} else {
			after, s.broken, high = p, err, middle
		}
	}
	expected := max(s.tip.Last+1, s.from)
	if s.goesOn = low < len(s.pieces) || s.tip.Until > s.until; low < len(s.pieces) && s.pieces[low].first != expected {
		s.broken = damaged(s.pieceName(expected), isMissing)
	} else if low == 0 && after.Since > 0 {
		s.tip.Since = after.Since // a child whose first steps are lost
	}
	if s.pieces = s.pieces[:low]; s.tip.Until >= s.until {
		s.broken = nil
	}
	return nil
}

// choose takes the last base before an index that is whole, and that the chain goes on from.
func (s *survey) choose(ctx context.Context, before uint64) error {
	for _, b := range slices.Backward(s.bases) {
		if b.index >= before || b.index < s.tip.Since {
			continue
		}
		m, err := s.inspect(ctx, b)
		if err == nil {
			s.base, s.manifest = b, m
			return nil
		} else if !isDamage(err) {
			return err
		}
		s.spurned = cmp.Or(s.spurned, err)
	}
	return nil
}

// inspect returns a snapshot's manifest, unless it or one of its parts is known to be of no use.
func (c chain) inspect(ctx context.Context, b base) (manifest, error) {
	h, err := c.header(ctx, b.name)
	if err != nil {
		return manifest{}, err
	}
	names, stored, seen := []string{b.name}, map[string]bool{}, map[int]bool{}
	for _, p := range h.Snapshot.Parts {
		if !seen[p.Shard] {
			seen[p.Shard] = true
			for o, err := range c.bucket.List(ctx, chain{c.Archive, c.history, p.Shard}.folder("disk"), "") {
				if err != nil {
					return manifest{}, err
				}
				stored[o.Name] = true
			}
		}
		name := c.history.partName(p)
		if !stored[name] {
			return manifest{}, damaged(name, isMissing)
		}
		names = append(names, name)
	}
	for _, name := range names {
		if _, spoilt := c.isSpoilt(name); spoilt {
			return manifest{}, damaged(name, "is damaged")
		}
	}
	return h.Snapshot, nil
}

// lack says why the shard has no base, or is nil if it has no past either.
func (s *survey) lack() error {
	switch {
	case s.spurned != nil:
		return &Unreachable{Cause: s.spurned, before: s.tip.Broke}
	case s.tip.Gaps > 0:
		return s.gap()
	case s.tip.First != 0:
		return unreachable(s.born-1, "the archive has no snapshot of shard %d by that time", s.shard)
	}
	return nil
}

func (s *survey) gap() error {
	return unreachable(s.tip.Broke, "shard %d has a gap in the archive from %s until its next snapshot", s.shard, timeOf(s.tip.Broke).Format(time.RFC3339Nano))
}

func (s *survey) source(p *Plan) *Source {
	source := s.Tail(Position{History: s.history, Shard: s.shard, Slots: s.manifest.Slots, Index: s.base.index, Stamp: s.base.stamp, Piece: s.base.piece})
	source.base, source.parts, source.plan = s.base, s.manifest.Parts, p
	return source
}

// stretch returns the size of the pieces from a base to the tip, unless one is known to be of no use.
func (s *survey) stretch(ctx context.Context, from base) (bytes int64, _ error) {
	if s.tip.Since > from.index && s.tip.Gaps > 0 {
		return 0, s.gap()
	} else if s.tip.Since > from.index {
		return 0, unreachable(from.stamp-1, "the archive lacks the first steps of shard %d", s.shard)
	}
	pieces := s.pieces
	if from.piece < s.from {
		earlier, err := s.list(ctx, from.piece, s.from-1)
		if err != nil {
			return 0, err
		}
		pieces = append(earlier, pieces...)
	}
	if len(pieces) > 0 && pieces[0].first != from.piece || len(pieces) == 0 && from.name != "" && s.broken == nil {
		return 0, &Unreachable{Cause: damaged(s.pieceName(from.piece), isMissing), before: from.stamp - 1}
	}
	if name, before := s.firstSpoilt(from.piece); name != "" {
		return 0, &Unreachable{Cause: damaged(name, "is missing or damaged"), before: before}
	} else if s.broken != nil {
		return 0, &Unreachable{Cause: s.broken, before: cmp.Or(s.tip.Until, from.stamp-1)}
	}
	for _, p := range pieces {
		bytes += p.size
	}
	return bytes, nil
}

// firstSpoilt returns the first piece from an index to the tip that was found missing or damaged.
func (s *survey) firstSpoilt(from uint64) (first string, before int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	low, high := s.pieceName(from), s.pieceName(s.tip.First)
	for name, stamp := range s.spoilt {
		if name >= low && name <= high && (first == "" || name < first) {
			first, before = name, stamp
		}
	}
	return first, before
}
