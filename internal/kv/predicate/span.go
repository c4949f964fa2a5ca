package predicate

import (
	"crypto/sha256"
	"encoding/binary"
	"math"
	"slices"
	"strings"
)

// maxKeyText bounds what an index keeps of a text. A longer one is its start and a digest: still
// exact for equality, and rightly ordered against every text within the bound.
const maxKeyText = 128

// AppendKey appends the value's index key. Keys sort as their values do, and none is a prefix of
// another, so the keys of several fields can be joined.
func (v Value) AppendKey(key []byte) []byte {
	key = append(key, byte(v.Kind))
	switch v.Kind {
	case Bool, Number:
		bits := math.Float64bits(v.float)
		if v.float < 0 {
			bits = ^bits
		} else {
			bits |= 1 << 63
		}
		return binary.BigEndian.AppendUint16(binary.BigEndian.AppendUint64(key, bits), uint16(v.rest)^1<<15)
	case Text:
		if len(v.text) <= maxKeyText {
			return append(appendEscaped(key, v.text), 0, 1)
		}
		digest := sha256.Sum256([]byte(v.text))
		return append(append(appendEscaped(key, v.text[:maxKeyText]), 0, 2), digest[:]...)
	default:
		return key
	}
}

func appendEscaped(key []byte, text string) []byte {
	return append(key, strings.ReplaceAll(text, "\x00", "\x00\xfe")...)
}

// Span is the index keys from From up to, and without, To.
type Span struct {
	From, To string
	Point    bool // From is the key of the only value inside
}

// pastKeys follows a key to pass every joined key that starts with it: no key starts with this byte.
const pastKeys = "\xff"

func pointSpan(v Value) Span {
	past := string(append(v.AppendKey(make([]byte, 0, 64)), pastKeys...))
	return Span{From: past[:len(past)-1], To: past, Point: true}
}

// Constraint is what a predicate demands of one path, in terms that an index can look up.
type Constraint struct {
	Path  Path
	Spans []Span // sorted and disjoint; an entry that passes has a value in one of them
	Exact bool   // and an entry that has such a value passes
}

// AdmitsNull reports whether an entry that lacks the field may pass.
func (c Constraint) AdmitsNull() bool {
	return len(c.Spans) > 0 && c.Spans[0].From <= string(Value{}.AppendKey(nil))
}

// Conjuncts returns the parts that must all hold: the operands of an AND, or else e alone.
func (e *Expr) Conjuncts() []*Expr {
	if e.op == opAnd {
		return e.operands
	}
	return []*Expr{e}
}

// Alternatives returns the operands of an OR, or else nil.
func (e *Expr) Alternatives() []*Expr {
	if e.op == opOr {
		return e.operands
	}
	return nil
}

// Constraint describes e, if it is about one path and an index could narrow it.
func (e *Expr) Constraint() (Constraint, bool) {
	c := Constraint{Path: e.path, Exact: true}
	switch e.op {
	case opIn:
		for _, member := range e.members {
			c.Spans = append(c.Spans, pointSpan(member))
		}
		c.Spans = normalize(c.Spans)
		return c, true
	case opRange:
		return e.rangeConstraint()
	case opLike:
		return e.prefixConstraint()
	case opNot:
		c, ok := e.operands[0].Constraint()
		c.Spans = complement(c.Spans)
		return c, ok && c.Exact && !c.Path.hasAny
	case opAnd, opOr:
		parts := make([]Constraint, len(e.operands))
		for i, operand := range e.operands {
			part, ok := operand.Constraint()
			if parts[i] = part; !ok || part.Path.text != parts[0].Path.text {
				return c, false
			}
		}
		if e.op == opAnd {
			return Intersect(parts), true
		}
		for _, part := range parts {
			c = Constraint{part.Path, append(c.Spans, part.Spans...), c.Exact && part.Exact}
		}
		c.Spans = normalize(c.Spans)
		return c, true
	default:
		return c, false
	}
}

func (e *Expr) rangeConstraint() (Constraint, bool) {
	c := Constraint{Path: e.path, Exact: true}
	for _, kind := range []Kind{Bool, Number, Text} {
		low, hasLow := e.low.as(kind)
		high, hasHigh := e.high.as(kind)
		if hasLow != e.low.set || hasHigh != e.high.set {
			continue
		}
		if len(low.text) > maxKeyText || len(high.text) > maxKeyText {
			return c, false
		}
		span := Span{From: string(rune(kind)), To: string(rune(kind + 1))}
		if hasLow {
			span.From = edge(low, !e.low.inclusive)
		}
		if hasHigh {
			span.To = edge(high, e.high.inclusive)
		}
		if span.From < span.To {
			c.Spans = append(c.Spans, span)
		}
	}
	return c, true
}

// edge is the key just before v, or just past it.
func edge(v Value, past bool) string {
	if past {
		return pointSpan(v).To
	}
	return pointSpan(v).From
}

func (e *Expr) prefixConstraint() (Constraint, bool) {
	segments := e.like.segments
	prefix := segments[0].plain
	if e.like.ignoreCase || prefix == "" || len(prefix) > maxKeyText {
		return Constraint{}, false
	}
	from := appendEscaped([]byte{byte(Text)}, prefix)
	to := slices.Clone(from)
	to[len(to)-1]++ // UTF-8 has no byte 0xff
	exact := len(segments) == 2 && len(segments[1].characters) == 0
	return Constraint{e.path, []Span{{From: string(from), To: string(to)}}, exact}, true
}

// Intersect joins constraints on one path that must all hold.
func Intersect(parts []Constraint) Constraint {
	c := parts[0]
	if len(parts) == 1 {
		return c
	}
	if c.Path.hasAny { // a different element may satisfy each part
		c.Exact = false
		return c
	}
	var excluded []Span
	for _, part := range parts {
		excluded = append(excluded, complement(part.Spans)...)
		c.Exact = c.Exact && part.Exact
	}
	c.Spans = complement(normalize(excluded))
	return c
}

// normalize sorts spans and joins those that overlap.
func normalize(spans []Span) []Span {
	slices.SortFunc(spans, func(a, b Span) int { return strings.Compare(a.From, b.From) })
	joined := spans[:0]
	for _, span := range spans {
		if last := len(joined) - 1; last < 0 || joined[last].To < span.From {
			joined = append(joined, span)
		} else if joined[last].To < span.To {
			joined[last].To, joined[last].Point = span.To, false
		}
	}
	return joined
}

func complement(spans []Span) []Span {
	var gaps []Span
	add := func(from, to string) {
		if from < to {
			gaps = append(gaps, Span{From: from, To: to, Point: from != "" && to == from+pastKeys})
		}
	}
	from := ""
	for _, span := range spans {
		add(from, span.From)
		from = span.To
	}
	add(from, pastKeys)
	return gaps
}
