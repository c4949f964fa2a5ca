package api

import (
	"context"
	"errors"
	"fmt"

	"github.com/paygrid/paygrid/internal/fsm/command"
)

// chunkBytes keeps one bulk request from holding a shard's log for long.
const chunkBytes = 2 << 20

type continuesKey struct{}

// Continues reports whether a request is a further part of a batch that has begun.
func Continues(ctx context.Context) bool { return ctx.Value(continuesKey{}) != nil }

// Each applies any number of ops independently, in order, in requests of a fair size. It checks all
// of them first. A failed condition is an answer, and shows only in that op's result. Any other
// refusal is also an error, though the ops after it are applied. If a request fails, the result ends
// with the last op that got an answer or is listed in the *PartialError.
func Each(ctx context.Context, backend Backend, ops []command.Op) (command.Result, error) {
	for i := range ops {
		if err := CheckOp(&ops[i]); err != nil {
			return nil, Classify(err).With("operation %d: %v", i, err)
		}
	}
	results := make(command.Result, 0, len(ops))
	for start, end := 0, 0; start < len(ops); start = end {
		for size := 0; end < min(len(ops), start+MaxOps) && size < chunkBytes; end++ {
			size += opSize(&ops[end])
		}
		part := ctx
		if start > 0 {
			part = context.WithValue(ctx, continuesKey{}, true)
		}
		result, err := backend.Write(part, command.Request{Independent: true, Ops: ops[start:end]})
		results = append(results, result...)
		if partial, ok := errors.AsType[*PartialError](err); ok {
			for i := range partial.Ops {
				partial.Ops[i] += start
			}
		}
		if err != nil {
			return results, errors.Join(err, refusals(ops, results))
		}
	}
	return results, refusals(ops, results)
}

// refusals returns the first refusal other than a failed condition, and says how many there are.
func refusals(ops []command.Op, results command.Result) error {
	var refused []int
	for i := range results {
		if status := results[i].Status; status != command.OK && status != command.ConditionFailed {
			refused = append(refused, i)
		}
	}
	if refused == nil {
		return nil
	}
	first := refused[0]
	return fmt.Errorf("%w (%d of %d keys were refused, first %q)", OpError(&ops[first], &results[first]), len(refused), len(ops), ops[first].Key)
}

// Pages calls visit with each page of a query for keys or entries, until it returns an error.
func Pages(ctx context.Context, backend Backend, query Query, visit func([]Entry) error) error {
	if query.Limit == 0 {
		query.Limit = MaxOps
	}
	for {
		page, err := backend.Query(ctx, query)
		if err != nil {
			return err
		}
		if err := visit(page.Entries); err != nil || page.Next == 0 {
			return err
		}
		query.Cursor = page.Next
	}
}

// RemoveWhere removes the entries that a query selects, and returns how many it removed, also
// beside an error. An entry that changes between being selected and being removed stays, unless
// the query selects everything.
func RemoveWhere(ctx context.Context, backend Backend, query Query) (int, error) {
	query.Kind = QueryKeys
	removed := 0
	err := Pages(ctx, backend, query, func(page []Entry) error {
		n, err := RemoveEntries(ctx, backend, query.Map, page, query.Where != "" || query.Named != "")
		removed += n
		return err
	})
	return removed, err
}

// RemoveEntries removes entries that were read earlier, if asked only those still unchanged.
func RemoveEntries(ctx context.Context, backend Backend, mapName string, entries []Entry, unchanged bool) (int, error) {
	ops := make([]command.Op, len(entries))
	for i, entry := range entries {
		ops[i] = command.Op{Kind: command.Remove, Target: mapName, Key: entry.Key}
		if unchanged {
			ops[i].If, ops[i].Version = command.IfVersion, entry.Version
		}
	}
	results, err := Each(ctx, backend, ops)
	removed := 0
	for i := range results {
		if results[i].Status == command.OK && results[i].Existed {
			removed++
		}
	}
	return removed, err
}
