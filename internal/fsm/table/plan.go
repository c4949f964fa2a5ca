package table

import (
	"slices"

	"github.com/paygrid/paygrid/internal/kv/predicate"
)

// maxCombinations bounds the look-ups that IN lists on several fields of one index multiply into.
const maxCombinations = 4096

// A plan is the parts of indexes that together hold every entry that matches. The nil plan is a scan.
type plan struct {
	indexes  []string
	runs     []run
	size     int  // the runs' total length
	exact    bool // every entry in them matches
	repeats  bool // and may be there twice
	narrowed int  // by so many fields
}

// A run is the postings from one rank up to another.
type run struct {
	*index
	span     predicate.Span
	from, to int
	// point is the key of all fields, if the whole run shares it and so is in the order of paging.
	point string
}

// counts reports whether the plan's size is the number of matches.
func (p *plan) counts() bool { return p != nil && p.exact && !p.repeats }

// constraintsOf returns, by path, what a predicate demands of all entries that pass it.
func constraintsOf(expr *predicate.Expr) map[string][]predicate.Constraint {
	byPath := map[string][]predicate.Constraint{}
	if expr != nil {
		for _, conjunct := range expr.Conjuncts() {
			if c, ok := conjunct.Constraint(); ok && (!c.Path.HasAny() || !c.AdmitsNull()) { // which no index need have
				byPath[c.Path.String()] = append(byPath[c.Path.String()], c)
			}
		}
	}
	return byPath
}

// planIn chooses by true sizes, which the tiers measure, so there are no statistics to go stale.
func planIn(t tier, expr *predicate.Expr) (best *plan) {
	indexes := t.indexList()
	if expr == nil || len(indexes) == 0 {
		return nil
	}
	consider := func(p *plan) {
		if p != nil && (best == nil || p.size < best.size || p.size == best.size && (p.counts() && !best.counts() || p.narrowed > best.narrowed && !best.counts())) {
			best = p
		}
	}
	conjuncts, byPath := expr.Conjuncts(), constraintsOf(expr)
	for _, conjunct := range conjuncts {
		if alternatives := conjunct.Alternatives(); alternatives == nil {
			continue
		} else if _, onOnePath := conjunct.Constraint(); onOnePath {
			continue
		} else if union := unionIn(t, alternatives); union != nil {
			union.exact = union.exact && len(conjuncts) == 1
			consider(union)
		}
	}
	for i := range indexes {
		if x := &indexes[i]; x.built.done {
			consider(x.plan(t, byPath, len(conjuncts)))
		}
	}
	return best
}

// unionIn serves an OR, if an index serves each alternative.
func unionIn(t tier, alternatives []*predicate.Expr) *plan {
	union := &plan{exact: true, repeats: true}
	for _, alternative := range alternatives {
		part := planIn(t, alternative)
		if part == nil {
			return nil
		}
		for _, name := range part.indexes {
			if !slices.Contains(union.indexes, name) {
				union.indexes = append(union.indexes, name)
			}
		}
		union.runs = append(union.runs, part.runs...)
		union.exact = union.exact && part.exact
		if union.size += part.size; union.size > 2*t.Len() { // they overlap so much that a scan is less work
			return nil
		}
	}
	return union
}

// plan narrows by the index's fields from the first, for as long as each is held to single values.
func (x *index) plan(t tier, byPath map[string][]predicate.Constraint, conjuncts int) *plan {
	spans, exact := []predicate.Span{{Point: true}}, true
	used := 0
	for i, field := range x.fields {
		parts := byPath[field.String()]
		repeated := slices.ContainsFunc(x.fields[:i], func(p predicate.Path) bool { return p.String() == field.String() })
		if parts == nil || repeated || slices.ContainsFunc(spans, func(s predicate.Span) bool { return !s.Point }) {
			break
		}
		c := predicate.Intersect(parts)
		if used > 0 && len(spans)*len(c.Spans) > max(maxCombinations, len(spans)) {
			break
		}
		spans, exact = extend(spans, c.Spans), exact && c.Exact
		used, conjuncts = used+1, conjuncts-len(parts)
	}
	if used == 0 {
		return nil
	}
	p := &plan{indexes: []string{x.name}, exact: exact && conjuncts == 0, narrowed: used}
	for _, span := range spans {
		r := run{index: x, span: span}
		r.from, r.to = t.measure(x, span)
		if span.Point && used == len(x.fields) {
			r.point = span.From
		}
		if r.from < r.to {
			p.repeats = x.repeats && (p.runs != nil || r.point == "")
			p.runs, p.size = append(p.runs, r), p.size+r.to-r.from
		}
	}
	return p
}

// extend follows each point by each span of the next field.
func extend(points, next []predicate.Span) []predicate.Span {
	spans := make([]predicate.Span, 0, len(points)*len(next))
	for _, point := range points {
		for _, span := range next {
			spans = append(spans, predicate.Span{From: point.From + span.From, To: point.From + span.To, Point: span.Point})
		}
	}
	return spans
}
