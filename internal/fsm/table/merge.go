package table

import (
	"slices"
	"strings"

	"github.com/paygrid/paygrid/internal/kv/api"
)

// Gather answers a query for the whole cluster. ask returns the result of Run on every shard. For a
// page it is called until the page is full or nothing is left.
func Gather(q api.Query, call func(api.Query) ([]api.QueryResult, error)) (api.QueryResult, error) {
	for p := newPage(q); ; q.Cursor, q.Below = p.Next, p.Below {
		parts, err := call(q)
		if err != nil {
			return api.QueryResult{}, err
		}
		if q.Kind != api.QueryKeys && q.Kind != api.QueryEntries {
			return Merge(q, parts)
		}
		if p.merge(q, parts); p.full() || p.Next == 0 && p.Below == "" {
			return p.QueryResult, nil
		}
	}
}

// Merge joins one result of Run from every shard. A page may be short, or empty, and not the last.
func Merge(q api.Query, parts []api.QueryResult) (result api.QueryResult, err error) {
	switch q.Kind {
	case api.QueryKeys, api.QueryEntries:
		p := newPage(q)
		p.merge(q, parts)
		return p.QueryResult, nil
	case api.QueryAggregate:
		return mergeGroups(q, parts)
	case api.QueryExplain:
		return api.QueryResult{Plan: mergePlans(parts)}, nil
	default:
		for _, part := range parts {
			result.Count += part.Count
		}
		return result, nil
	}
}

// mergePlans names each choice once: every shard plans for its own entries.
func mergePlans(parts []api.QueryResult) (plan api.Plan) {
	var indexes, details []string
	for _, part := range parts {
		plan.Examined += part.Plan.Examined
		if part.Plan.Index != "" {
			indexes = append(indexes, part.Plan.Index)
		}
		details = append(details, part.Plan.Detail)
	}
	slices.Sort(indexes)
	slices.Sort(details)
	plan.Index = strings.Join(slices.Compact(indexes), " or ")
	plan.Detail = strings.Join(slices.Compact(details), "; on other shards, ")
	return plan
}
