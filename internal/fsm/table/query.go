package table

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/paygrid/paygrid/internal/kv/api"
	"github.com/paygrid/paygrid/internal/kv/predicate"
)

// Check refuses a query that no shard could run, so that none needs to be asked.
func Check(q api.Query) error {
	_, err := prepare(q)
	if err == nil && q.Descend != "" {
		_, err = parseDescent(q.Descend)
	}
	if err == nil && q.Kind == api.QueryAggregate {
		_, err = newAggregation(q)
	}
	return err
}

func prepare(q api.Query) (*predicate.Expr, error) {
	if q.Kind > api.QueryExplain {
		return nil, api.ErrInvalid.With("query: unknown kind %d", q.Kind)
	}
	if q.Descend != "" && q.Kind != api.QueryEntries {
		return nil, api.ErrInvalid.With("order: only a page of entries has one")
	}
	if q.Limit < 0 || q.Limit > api.MaxPage {
		return nil, api.ErrInvalid.With("limit: %d, and a page holds 1 to 10,000 entries", q.Limit)
	}
	expr, err := predicate.Parse(q.Where)
	return expr, refusal("where", err)
}

// refusal gives a mistake in a predicate or a path its kind.
func refusal(part string, err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, predicate.ErrTooLong):
		return api.ErrTooLarge.With("%s: %v", part, err)
	default:
		return api.ErrInvalid.With("%s: %v", part, err)
	}
}

// A search is one query on one table.
type search struct {
	table *Table
	tier  tier
	plan  *plan
	expr  *predicate.Expr // nil once the plan is known to be exact
	named func(key, value string) bool
}

// Run answers one shard's part of a query; Merge joins the parts. named, if not nil, must hold too.
// The nil table is empty.
func (t *Table) Run(ctx context.Context, q api.Query, named func(key, value string) bool) (_ api.QueryResult, err error) {
	defer Catch(&err)
	expr, err := prepare(q)
	if err != nil {
		return api.QueryResult{}, err
	}
	if t == nil {
		t = New()
	}
	searches := []*search{{table: t, tier: warm{t}, expr: expr, named: named}}
	if c := t.cold; c != nil {
		if c.total.entries > 0 || t.idle && q.Kind == api.QueryExplain {
			searches = append(searches, &search{table: t, tier: chilled{t}, expr: expr, named: named})
		}
		if expr != nil || q.Descend != "" {
			c.scanned.Add(int64(t.WarmLen()))
		}
	}
	for _, s := range searches {
		if q.Descend == "" { // which has more to choose from
			s.plan = planIn(s.tier, expr)
		}
	}
	if q.Kind == api.QueryAggregate {
		return aggregate(ctx, q, searches)
	}
	parts := make([]api.QueryResult, len(searches))
	for i, s := range searches {
		if parts[i], err = s.run(ctx, q); err != nil || len(parts) == 1 {
			return parts[i], err
		}
	}
	if q.Kind == api.QueryExplain {
		if t.idle && parts[1].Plan.Index != "" {
			parts[1].Plan.Detail += fmt.Sprintf("; the %d entries that are still in memory are scanned", t.WarmLen())
		} else {
			parts[1].Plan.Examined += parts[0].Plan.Examined
		}
		return parts[1], nil
	}
	return Merge(q, parts)
}

func (s *search) run(ctx context.Context, q api.Query) (api.QueryResult, error) {
	switch {
	case q.Descend != "":
		return s.descend(ctx, q)
	case q.Kind == api.QueryKeys || q.Kind == api.QueryEntries:
		return s.page(ctx, q)
	case q.Kind == api.QueryExplain:
		return api.QueryResult{Plan: s.explain()}, nil
	default:
		return s.count(ctx)
	}
}

// trustPlan stops the testing of candidates if an index has only matches. On disk one may bring its neighbours.
func (s *search) trustPlan() {
	if _, inMemory := s.tier.(warm); inMemory && s.plan != nil && s.plan.exact {
		s.expr = nil
	}
}

func (s *search) passes(doc *predicate.Document) bool {
	return !s.table.IsStray(doc.Key) && s.expr.MatchDocument(doc) && (s.named == nil || s.named(doc.Key, doc.Value))
}

func (s *search) count(ctx context.Context) (result api.QueryResult, err error) {
	s.trustPlan()
	switch disk, onDisk := s.tier.(chilled); {
	case s.named == nil && s.plan == nil && s.expr == nil:
		result.Count = int64(s.tier.Len())
	case s.named == nil && s.plan.counts() && onDisk && !slices.ContainsFunc(s.plan.runs, func(r run) bool { return r.repeats }):
		result.Count = disk.count(s.plan, func(entry *Entry) bool { return s.passes(document(entry)) }, func() bool { return ctx.Err() != nil })
		err = stopped(ctx)
	case s.named == nil && s.plan.counts() && !onDisk && s.table.strays == 0:
		result.Count = int64(s.plan.size)
	default:
		err = s.each(ctx, func(*predicate.Document) error {
			result.Count++
			return nil
		})
	}
	return result, err
}

// each visits every match once, in no particular order.
func (s *search) each(ctx context.Context, visit func(*predicate.Document) error) error {
	var doc predicate.Document
	for entry := range s.candidates() {
		if err := stopped(ctx); err != nil {
			return err
		}
		if doc = *document(entry); s.passes(&doc) {
			if err := visit(&doc); err != nil {
				return err
			}
		}
	}
	return nil
}

func stopped(ctx context.Context) error {
	if err := ctx.Err(); err != nil {
		return fmt.Errorf("%w: the query was stopped before its end; an index may shorten it: %w", api.ErrUnavailable, err)
	}
	return nil
}

func (s *search) candidates() iter.Seq[*Entry] {
	if s.plan == nil {
		return s.tier.Scan
	} else if disk, onDisk := s.tier.(chilled); onDisk {
		return disk.candidates(s.plan)
	}
	return func(yield func(*Entry) bool) {
		seen := map[*Entry]bool{}
		for _, r := range s.plan.runs {
			for it := range r.postings.Between(r.from, r.to) {
				if s.plan.repeats {
					if seen[it.Entry] {
						continue
					}
					seen[it.Entry] = true
				}
				if !yield(it.Entry) {
					return
				}
			}
		}
	}
}

func (s *search) explain() api.Plan {
	if s.plan == nil {
		plan := api.Plan{Detail: "scan of every entry", Examined: int64(s.tier.Len())}
		for _, x := range s.tier.indexList() {
			if !x.built.done {
				plan.Detail += "; " + x.name + " is still being built"
			}
		}
		return plan
	}
	plan := api.Plan{Index: strings.Join(s.plan.indexes, " + "), Examined: int64(s.plan.size)}
	if plan.Detail = "the index alone decides"; !s.plan.exact || s.named != nil {
		plan.Detail = "the index finds candidates, and each is tested"
	}
	if _, onDisk := s.tier.(chilled); onDisk && slices.ContainsFunc(s.plan.runs, func(r run) bool { return r.to == mostMeasured }) {
		plan.Detail += "; on disk, more are examined than were counted for this"
	}
	return plan
}
