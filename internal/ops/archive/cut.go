package archive

import "slices"

// pieceBytes is how many bytes of steps close a piece, before compression.
const pieceBytes = 8 << 20

// A fit is how the end of a chain stands to a backlog.
type fit int

const (
	joins    fit = iota // the backlog has every step after it
	lacks               // some of those are lost
	diverges            // it is not of this replica's log
)

func (v *view) fit(shard int, end piece) fit {
	switch {
	case end.Last > v.last.index:
		return diverges
	case end.Kind == lostPiece:
		return lacks
	case end.First == 0 && shard >= v.catalog.Shards && v.from.index == bornAt:
		return joins
	case end.First == 0:
		return lacks
	case end.Last <= v.from.index && end.Until == v.from.stamp: // any entries between them were raft's own
		return joins
	case end.Last < v.from.index:
		return lacks
	}
	for _, c := range v.chunks {
		for rest := c.steps; len(rest) > 0 && c.last.index >= end.Last; {
			var step Step
			if step, rest, _ = cutStep(rest); step.Index > end.Last {
				return diverges
			} else if step.Index == end.Last && step.Stamp == end.Until {
				return joins
			}
		}
	}
	return diverges
}

// cut returns the piece that follows an end which joins, and its content.
func (v *view) cut(end piece) (p piece, content [][]byte, size int) {
	p = end.next(stepsPiece)
	at := slices.IndexFunc(v.splits, func(s split) bool { return s.Index > end.Last })
	for _, c := range v.chunks {
		from, to, full := 0, 0, false
		for to < len(c.steps) && !full {
			step, _, _ := cutStep(c.steps[to:])
			length := stepHeader + len(step.Data)
			if step.Index <= end.Last {
				from, to = to+length, to+length
				continue
			}
			splits := at >= 0 && step.Index == v.splits[at].Index
			if full = splits && size > 0; full {
				break
			} else if size == 0 {
				p.From = step.Stamp
			}
			p.Last, p.Until, to, size = step.Index, step.Stamp, to+length, size+length
			if full = splits || size >= pieceBytes; splits {
				p.Children, p.Given = append(slices.Clip(p.Children), v.splits[at].birth), v.splits[at].given
			}
		}
		if content = append(content, c.steps[from:to]); full {
			break
		}
	}
	return p, content, size
}

// gap returns the piece that stands for all steps from an end until now. Only a backlog that once joined the
// chain knows for how long after its end nothing was written.
func (v *view) gap(end piece, joined bool) piece {
	if joined && end.Kind != lostPiece {
		end.Until = max(end.Until, v.waiting-1)
	}
	p := end.next(gapPiece)
	p.Last, p.Since, p.From, p.Until = v.last.index, v.last.index, v.last.stamp, v.last.stamp
	if end.First != 0 {
		p.Gaps, p.Broke, p.Resumed = p.Gaps+1, end.Until, p.Until
	}
	if end.Until != 0 {
		p.From = min(end.Until+1, p.Until)
	}
	return p
}
