package grid

import (
	"context"
	"encoding/base64"
	"errors"
	"iter"
	"slices"
	"strconv"

	"github.com/paygrid/paygrid/internal/kv/api"
)

// Count returns the number of entries that pass all the predicates. Each shard's part is current.
// If a shard cannot answer the call fails, so a count is never too low.
func (m *Map[K, V]) Count(ctx context.Context, predicates ...Predicate) (int, error) {
	p := And(predicates...)
	if p.funcs == nil {
		result, err := m.runQuery(ctx, api.Query{Kind: api.QueryCount}, p)
		return int(result.Count), err
	}
	count := 0
	err := m.pages(ctx, api.QueryKeys, p, func(page []api.Entry) error {
		count += len(page)
		return nil
	})
	return count, err
}

// Keys returns the keys of the entries that pass all the predicates, in no particular order.
func (m *Map[K, V]) Keys(ctx context.Context, predicates ...Predicate) ([]K, error) {
	var keys []K
	err := m.pages(ctx, api.QueryKeys, And(predicates...), func(page []api.Entry) error {
		for i := range page {
			key, err := decodeKey[K](page[i].Key)
			if err != nil {
				return err
			}
			keys = append(keys, key)
		}
		return nil
	})
	return keys, err
}

// Entries yields the entries that pass all the predicates, fetching a page at a time. An entry that
// stays in the map throughout comes exactly once. An error is the last thing yielded.
func (m *Map[K, V]) Entries(ctx context.Context, predicates ...Predicate) iter.Seq2[Entry[K, V], error] {
	return func(yield func(Entry[K, V], error) bool) {
		stopped := errors.New("stopped")
		err := m.pages(ctx, api.QueryEntries, And(predicates...), func(page []api.Entry) error {
			for i := range page {
				entry, err := decodeEntry[K, V](&page[i])
				if err != nil {
					return err
				}
				if !yield(entry, nil) {
					return stopped
				}
			}
			return nil
		})
		if err != nil && !errors.Is(err, stopped) {
			yield(Entry[K, V]{}, err)
		}
	}
}

// Page returns up to limit entries that pass all the predicates, and the cursor of the next page.
// The first page's cursor is "", and so is the one after the last page.
func (m *Map[K, V]) Page(ctx context.Context, cursor string, limit int, predicates ...Predicate) ([]Entry[K, V], string, error) {
	from, err := api.ParseCursor(cursor)
	if err != nil {
		return nil, "", err
	}
	entries, result, err := m.page(ctx, api.Query{Cursor: from, Limit: limit}, And(predicates...))
	if result.Next == 0 {
		return entries, "", err
	}
	return entries, strconv.FormatUint(result.Next, 10), nil
}

// PageDown is Page in the order of a field, from its highest value down. An index serves it if that ends in
// the field, and the predicates hold its other fields to single values; otherwise each page tests every
// candidate. It needs cluster format 2.
func (m *Map[K, V]) PageDown(ctx context.Context, field, cursor string, limit int, predicates ...Predicate) ([]Entry[K, V], string, error) {
	below, err := api.ParsePosition(cursor)
	if field == "" {
		return nil, "", api.ErrInvalid.With("order: needs a field")
	} else if err != nil {
		return nil, "", err
	}
	entries, result, err := m.page(ctx, api.Query{Descend: field, Below: below, Limit: limit}, And(predicates...))
	return entries, base64.RawURLEncoding.EncodeToString([]byte(result.Below)), err
}

func (m *Map[K, V]) page(ctx context.Context, query api.Query, p Predicate) ([]Entry[K, V], api.QueryResult, error) {
	query.Kind = api.QueryEntries
	result, err := m.runQuery(ctx, query, p)
	if err != nil {
		return nil, api.QueryResult{}, err
	}
	page := p.filter(result.Entries)
	entries := make([]Entry[K, V], len(page))
	for i := range page {
		if entries[i], err = decodeEntry[K, V](&page[i]); err != nil {
			return nil, api.QueryResult{}, err
		}
	}
	return entries, result, nil
}

// RemoveWhere removes the entries that pass all the predicates, as Remove would, and returns how
// many, also beside an error. An entry that changes after it was tested stays.
func (m *Map[K, V]) RemoveWhere(ctx context.Context, predicates ...Predicate) (int, error) {
	p, removed := And(predicates...), 0
	err := m.pages(ctx, api.QueryKeys, p, func(page []api.Entry) error {
		n, err := api.RemoveEntries(ctx, m.grid.backend, m.name, page, len(predicates) > 0)
		removed += n
		return err
	})
	return removed, err
}

// A Plan says how a query is served: by which Index, if any, and how many entries are Examined.
type Plan = api.Plan

// Explain returns the plan for a query with these predicates.
func (m *Map[K, V]) Explain(ctx context.Context, predicates ...Predicate) (Plan, error) {
	result, err := m.runQuery(ctx, api.Query{Kind: api.QueryExplain}, And(predicates...))
	return result.Plan, err
}

func (m *Map[K, V]) runQuery(ctx context.Context, query api.Query, p Predicate) (api.QueryResult, error) {
	if p.err != nil {
		return api.QueryResult{}, p.err
	}
	return m.grid.backend.Query(ctx, m.selecting(query, p))
}

func (m *Map[K, V]) pages(ctx context.Context, kind api.QueryKind, p Predicate, visit func([]api.Entry) error) error {
	if p.err != nil {
		return p.err
	}
	if p.funcs != nil {
		kind = api.QueryEntries
	}
	return api.Pages(ctx, m.grid.backend, m.selecting(api.Query{Kind: kind}, p), func(page []api.Entry) error {
		return visit(p.filter(page))
	})
}

func (m *Map[K, V]) selecting(query api.Query, p Predicate) api.Query {
	query.Map, query.Where, query.Named, query.Argument = m.name, p.text, p.named, p.argument
	return query
}

func (p Predicate) filter(page []api.Entry) []api.Entry {
	return slices.DeleteFunc(page, func(entry api.Entry) bool { return !p.passes(entry.Key, entry.Value) })
}
