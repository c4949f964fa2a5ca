package sqltable

import (
	"context"
	"slices"

	"github.com/tidwall/gjson"
)

// Read returns, for each key that has a row, the values of the Shape's Columns. A key must be
// spelled as the table spells it: MySQL would answer "7up" with row 7. If one of several keys does
// not suit the key column's type, others may be left out too.
func (t *Table) Read(ctx context.Context, keys []string) (map[string][]gjson.Result, error) {
	types, err := t.describe(ctx)
	if err != nil {
		return nil, t.failed(err)
	}
	indexes := make([]int, len(t.columns))
	for i := range indexes {
		indexes[i] = i
	}
	found := map[string][]gjson.Result{}
	for some := range slices.Chunk(keys, t.dialect.maxRows) {
		arguments := make([]any, len(some))
		for i, key := range some {
			arguments[i] = key
		}
		rows, err := t.query(ctx, t.DB, t.selectByKey(types, indexes, len(some)), arguments...)
		if _, err := t.sort(err); err != nil {
			return nil, t.failed(err)
		}
		for _, row := range rows {
			values := make([]gjson.Result, len(row)-1)
			for i := range values {
				values[i] = fromColumn(row[i+1], types[i+1])
			}
			found[row[0].String] = values
		}
	}
	return found, nil
}
