package table

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/paygrid/paygrid/internal/kv/api"
	"github.com/paygrid/paygrid/internal/kv/predicate"
)

// The bounds of an aggregation, which is answered whole.
const (
	maxColumns = 32 // aggregates, and fields to group by
	maxGroups  = 100_000
	maxAnswer  = api.MaxRequest / 2
)

var errAnswer = api.ErrTooLarge.With("aggregate: the answer passes the limit of 8 MiB; narrow the predicate")

// An aggregation sorts entries, or the shards' groups, into groups.
type aggregation struct {
	aggregates []api.Aggregate
	fields     []predicate.Path // one per aggregate
	groupBy    []predicate.Path
	groups     map[string]*group // by the joined index keys of the group's values, which sort as those do
	keyBytes   int               // of all groups, in JSON

	values []predicate.Value // scratch
	id     []byte
}

type group struct {
	key     []predicate.Value
	count   int64
	tallies []tally
}

func newAggregation(q api.Query) (*aggregation, error) {
	if max(len(q.Aggregates), len(q.GroupBy)) > maxColumns {
		return nil, api.ErrTooLarge.With("aggregate: the limit is %d aggregates and %[1]d fields to group by", maxColumns)
	}
	a := &aggregation{groups: map[string]*group{}}
	for _, aggregate := range q.Aggregates {
		aggregate.Function = strings.ToLower(aggregate.Function)
		if !slices.Contains([]string{"count", "sum", "min", "max", "avg"}, aggregate.Function) {
			return nil, api.ErrInvalid.With("aggregate: unknown function %.40q; use count, sum, min, max or avg", aggregate.Function)
		}
		if aggregate.Function == "count" && (aggregate.Field == "" || aggregate.Field == "*") {
			aggregate.Field = "__key"
		}
		field, err := predicate.ParsePath(aggregate.Field)
		if err != nil {
			return nil, refusal("the field of "+aggregate.Function, err)
		}
		a.aggregates, a.fields = append(a.aggregates, aggregate), append(a.fields, field)
	}
	for _, text := range q.GroupBy {
		field, err := predicate.ParsePath(text)
		if err != nil {
			return nil, refusal("group by", err)
		}
		if field.HasAny() {
			return nil, api.ErrInvalid.With("group by: %.80s has [any], and an entry belongs to one group", text)
		}
		a.groupBy = append(a.groupBy, field)
	}
	if a.groupBy == nil {
		_, _ = a.group(nil) // the one group exists even when nothing matches; it cannot pass the bound
	}
	return a, nil
}

func (a *aggregation) group(key []predicate.Value) (*group, error) {
	a.id = a.id[:0]
	for _, value := range key {
		a.id = value.AppendKey(a.id)
	}
	g := a.groups[string(a.id)]
	if g == nil {
		if len(a.groups) == maxGroups {
			return nil, api.ErrTooLarge.With("group by: more than the limit of 100,000 groups; narrow the predicate")
		}
		for _, value := range key {
			if a.keyBytes += len(value.JSON()); a.keyBytes > maxAnswer {
				return nil, errAnswer
			}
		}
		g = &group{key: slices.Clone(key), tallies: make([]tally, len(a.aggregates))}
		a.groups[string(a.id)] = g
	}
	return g, nil
}

func aggregate(ctx context.Context, q api.Query, searches []*search) (api.QueryResult, error) {
	a, err := newAggregation(q)
	for _, s := range searches {
		if s.trustPlan(); err == nil {
			err = s.each(ctx, a.add)
		}
	}
	if err != nil {
		return api.QueryResult{}, err
	}
	return a.result(false)
}

func (a *aggregation) add(doc *predicate.Document) error {
	a.values = a.values[:0]
	for _, field := range a.groupBy {
		value := field.First(doc)
		if value.Kind == predicate.Compound {
			value = predicate.Value{}
		}
		a.values = append(a.values, value)
	}
	g, err := a.group(a.values)
	if err != nil {
		return err
	}
	g.count++
	for i, field := range a.fields {
		field.Some(doc, func(value predicate.Value) bool {
			g.tallies[i].add(a.aggregates[i].Function, value)
			return false
		})
	}
	return nil
}

func mergeGroups(q api.Query, parts []api.QueryResult) (api.QueryResult, error) {
	a, err := newAggregation(q)
	if err != nil {
		return api.QueryResult{}, err
	}
	for _, part := range parts {
		for _, partial := range part.Groups {
			if len(partial.Values) != len(a.aggregates) || len(partial.Counted) != len(a.aggregates) {
				return api.QueryResult{}, api.ErrInternal.With("a shard answered with other aggregates than were asked for")
			}
			a.values = a.values[:0]
			for _, encoded := range partial.Key {
				a.values = append(a.values, predicate.ParseJSON(encoded))
			}
			g, err := a.group(a.values)
			if err != nil {
				return api.QueryResult{}, err
			}
			g.count += partial.Count
			for i, aggregate := range a.aggregates {
				g.tallies[i].merge(aggregate.Function, partial.Values[i], partial.Counted[i])
			}
		}
	}
	return a.result(true)
}

// result lists the groups in the order of their keys. Until it is final, an average is its sum.
func (a *aggregation) result(final bool) (result api.QueryResult, err error) {
	size := a.keyBytes
	for _, id := range slices.Sorted(maps.Keys(a.groups)) {
		g := a.groups[id]
		out := api.Group{Key: make([]json.RawMessage, len(g.key)), Count: g.count, Values: make([]json.RawMessage, len(g.tallies))}
		for i, value := range g.key {
			out.Key[i] = value.JSON()
		}
		for i, aggregate := range a.aggregates {
			if out.Values[i], err = g.tallies[i].result(aggregate.Function, final); err != nil {
				return api.QueryResult{}, api.ErrInvalid.With("%s of %.80s: %v", aggregate.Function, aggregate.Field, err)
			}
			out.Counted = append(out.Counted, g.tallies[i].counted)
			size += len(out.Values[i])
		}
		if size > maxAnswer {
			return api.QueryResult{}, errAnswer
		}
		result.Groups, result.Count = append(result.Groups, out), result.Count+g.count
	}
	return result, nil
}
