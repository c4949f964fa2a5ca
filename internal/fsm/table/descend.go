package table

import (
	"context"
	"slices"
	"strings"

	"github.com/paygrid/paygrid/internal/fsm/command"
	"github.com/paygrid/paygrid/internal/kv/api"
	"github.com/paygrid/paygrid/internal/kv/predicate"
)

// A query with a field to descend by gets its pages from the highest value of that field down. An entry's
// position is its place in an index on that field alone, which is the same on every shard, and so is the cursor.

const (
	pastPositions = "\xff"
	// probeDepth is how far each index that could serve is followed, to find the sparsest.
	probeDepth = 32
	// fewCandidates are quicker to sort than to seek along an index that is in order.
	fewCandidates = 128
	// rowsPerEntry of an index are quicker to read than one entry.
	rowsPerEntry = 16
)

func parseDescent(text string) (predicate.Path, error) {
	field, err := predicate.ParsePath(text)
	if err == nil && field.HasAny() {
		return field, api.ErrInvalid.With("order: %.80s has [any], and an entry has one position", text)
	}
	return field, refusal("order", err)
}

func positionOf(field predicate.Path, doc *predicate.Document) string {
	return string(appendOrder(field.First(doc).AppendKey(nil), command.Order(doc.Key)))
}

// A stretch is some positions in an index, behind a prefix that holds all its other fields.
type stretch struct {
	index            *index
	prefix, from, to string
}

// stretches returns the parts of an index that have every match in order, if it ends in the field.
func (x *index) stretches(field predicate.Path, byPath map[string][]predicate.Constraint) (stretches []stretch, ok bool) {
	last := len(x.fields) - 1
	if !x.built.done || x.fields[last].String() != field.String() {
		return nil, false
	}
	prefixes := []predicate.Span{{Point: true}}
	for _, path := range x.fields[:last] {
		if byPath[path.String()] == nil {
			return nil, false
		}
		prefixes = extend(prefixes, predicate.Intersect(byPath[path.String()]).Spans)
		if len(prefixes) > probeDepth || slices.ContainsFunc(prefixes, func(s predicate.Span) bool { return !s.Point }) {
			return nil, false
		}
	}
	spans := []predicate.Span{{To: pastPositions}}
	if byPath[field.String()] != nil {
		spans = predicate.Intersect(byPath[field.String()]).Spans
	}
	for _, prefix := range prefixes {
		for _, span := range spans {
			stretches = append(stretches, stretch{x, prefix.From, span.From, span.To})
		}
	}
	return stretches, len(stretches) <= maxCombinations
}

// below returns at least most of the highest positions under a given one, or all if there are no more.
func (s *search) below(stretches []stretch, position string, most int) (positions []string, more bool) {
	floor := ""
	for _, st := range stretches {
		count := 0
		for place := range s.tier.places(st.index, st.prefix+st.from, st.prefix+min(st.to, position), true) {
			positions = append(positions, place[len(st.prefix):])
			if count++; count == most {
				floor, more = max(floor, place[len(st.prefix):]), true
				break
			}
		}
	}
	positions = slices.DeleteFunc(positions, func(p string) bool { return p < floor })
	slices.Sort(positions)
	slices.Reverse(positions)
	return slices.Compact(positions), more
}

// unordered is a tier without the indexes that have every match in order.
type unordered struct {
	tier
	indexes []index
}

func (u unordered) indexList() []index { return u.indexes }

// choices returns the stretches of each index that has every match in order, and plans with the others.
func (s *search) choices(field predicate.Path) (choices [][]stretch) {
	rest, indexes, byPath := unordered{tier: s.tier}, s.tier.indexList(), constraintsOf(s.expr)
	for i := range indexes {
		if stretches, ok := indexes[i].stretches(field, byPath); ok {
			choices = append(choices, stretches)
		} else {
			rest.indexes = append(rest.indexes, indexes[i])
		}
	}
	s.plan = planIn(rest, s.expr)
	return choices
}

// sparsest returns the choice in which the fewest entries lie under a position.
func (s *search) sparsest(choices [][]stretch, position string) (best int) {
	if len(choices) == 1 {
		return 0
	}
	lowest := pastPositions
	for i, stretches := range choices {
		positions, more := s.below(stretches, position, probeDepth)
		if !more {
			return i
		} else if reached := positions[probeDepth-1]; reached < lowest {
			best, lowest = i, reached
		}
	}
	return best
}

// sift drops the positions that another index lacks, unless that has far more of them.
func (s *search) sift(positions []string, other []stretch) []string {
	if len(positions) < 2 {
		return positions
	}
	has, left := map[string]bool{}, rowsPerEntry*len(positions)
	for _, position := range positions {
		has[position] = false
	}
	for _, st := range other {
		for place := range s.tier.places(st.index, st.prefix+max(st.from, positions[len(positions)-1]), st.prefix+min(st.to, positions[0]+"\x00"), false) {
			if _, wanted := has[place[len(st.prefix):]]; wanted {
				has[place[len(st.prefix):]] = true
			}
			if left--; left == 0 {
				return positions
			}
		}
	}
	return slices.DeleteFunc(positions, func(position string) bool { return !has[position] })
}

func (s *search) descend(ctx context.Context, q api.Query) (api.QueryResult, error) {
	field, err := parseDescent(q.Descend)
	if err != nil {
		return api.QueryResult{}, err
	}
	position := q.Below
	if position == "" {
		position = pastPositions
	}
	if choices := s.choices(field); choices != nil && (s.plan == nil || s.plan.size > fewCandidates) {
		best := s.sparsest(choices, position)
		choices[0], choices[best] = choices[best], choices[0]
		return s.descendAlong(ctx, q, field, choices, position)
	}
	return s.descendSorted(ctx, q, field, position)
}

// descendAlong follows the first choice. It may end short, after a bounded search, as page does.
func (s *search) descendAlong(ctx context.Context, q api.Query, field predicate.Path, choices [][]stretch, position string) (api.QueryResult, error) {
	p := newPage(q)
	for budget, more := max(minExamined, 4*p.limit), true; more; {
		if budget < 0 || p.full() {
			p.Below = position
			break
		}
		var positions []string
		if positions, more = s.below(choices[0], position, (p.limit+1)*min(len(choices), 3)); positions == nil {
			break
		}
		last := positions[len(positions)-1]
		for _, other := range choices[1:] {
			budget -= len(positions) / 4
			positions = s.sift(positions, other)
		}
		for _, next := range positions {
			if budget--; p.full() {
				p.Below = position
				return p.QueryResult, nil
			} else if err := stopped(ctx); err != nil {
				return api.QueryResult{}, err
			}
			position = next
			for _, entry := range s.tier.withOrder(orderOf(position)) {
				if doc := document(entry); positionOf(field, doc) == position && s.passes(doc) {
					p.add(export(entry, true))
				}
			}
		}
		position = last
	}
	return p.QueryResult, nil
}

type positioned[T any] struct {
	position string
	entry    T
}

func sortDown[T any](entries []positioned[T]) {
	slices.SortStableFunc(entries, func(a, b positioned[T]) int { return strings.Compare(b.position, a.position) })
}

// descendSorted looks at every candidate, and keeps the highest.
func (s *search) descendSorted(ctx context.Context, q api.Query, field predicate.Path, position string) (api.QueryResult, error) {
	p, floor := newPage(q), ""
	var highest []positioned[*Entry]
	for entry := range s.candidates() {
		if err := stopped(ctx); err != nil {
			return api.QueryResult{}, err
		}
		doc := document(entry)
		if at := positionOf(field, doc); at < position && at >= floor && s.passes(doc) {
			if highest = append(highest, positioned[*Entry]{at, entry}); len(highest)%(2*p.limit+2) == 0 {
				sortDown(highest)
				floor = highest[p.limit].position
				highest = slices.DeleteFunc(highest, func(h positioned[*Entry]) bool { return h.position < floor })
			}
		}
	}
	sortDown(highest)
	p.Below = floor
	for i, h := range highest {
		if p.full() && h.position != highest[i-1].position {
			p.Below = highest[i-1].position
			break
		}
		p.add(export(h.entry, true))
	}
	return p.QueryResult, nil
}

// mergeDown adds the parts' entries down to the first position where any of them stopped.
func (p *page) mergeDown(field predicate.Path, parts []api.QueryResult) {
	var entries []positioned[*api.Entry]
	p.Below = ""
	for _, part := range parts {
		p.Below = max(p.Below, part.Below)
		for i := range part.Entries {
			entry := &part.Entries[i]
			entries = append(entries, positioned[*api.Entry]{positionOf(field, &predicate.Document{Key: entry.Key, Value: string(entry.Value)}), entry})
		}
	}
	sortDown(entries)
	for i, e := range entries {
		if e.position < p.Below {
			return
		} else if i > 0 && p.full() && e.position != entries[i-1].position {
			p.Below = entries[i-1].position
			return
		}
		p.add(*e.entry)
	}
}
