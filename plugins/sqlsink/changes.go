package sqlsink

import (
	"bytes"
	"context"
	"slices"

	"github.com/paygrid/paygrid/config"
	"github.com/paygrid/paygrid/grid"
	"github.com/paygrid/paygrid/plugins/internal/problem"
	"github.com/paygrid/paygrid/plugins/sqlsink/internal/sqltable"
)

type change = grid.Event[string, []byte]

// listener is what writes a map's changes behind.
func (s *sinkSettings) listener() config.Listener {
	deleteOn := s.DeleteOn
	if deleteOn == nil {
		deleteOn = []string{string(grid.Removed)} // an entry that expires or is evicted only leaves the cache
	}
	return config.Listener{
		Name: s.ownName(), On: append([]string{string(grid.Added), string(grid.Updated)}, deleteOn...),
		Delivery: config.Delivery{Batch: batchSize, Concurrency: concurrency},
	}
}

func (s *sink) writeChanges(ctx context.Context, changes []change) error {
	loaded, err := s.alreadyStored(ctx, changes)
	if err != nil {
		return err
	}
	var writes, deletes []*sqltable.Row
	for i, c := range changes {
		if c.Type != grid.Added && c.Type != grid.Updated {
			deletes = append(deletes, &sqltable.Row{Number: i, Key: c.Key})
		} else if !loaded[c.Key] {
			writes = append(writes, s.mapping.row(i, c.Key, parse(c.Value)))
		}
	}
	// No two changes share a key, so their order is free. Deletes go first, to free unique values.
	rows := slices.Concat(deletes, writes)
	if err := s.write(ctx, rows); err != nil {
		return err
	}
	failures := grid.BatchError{}
	for _, row := range rows {
		if row.Err != nil {
			failures[row.Number] = grid.GiveUp(row.Err)
		}
	}
	return orNil(failures)
}

// alreadyStored returns the keys whose new entries are just what their rows load as. Writing those
// back would turn each read of a missing key into an update.
func (s *sink) alreadyStored(ctx context.Context, changes []change) (map[string]bool, error) {
	var keys []string
	for _, c := range changes {
		if s.settings.Load && s.ids == nil && c.Type == grid.Added {
			keys = append(keys, c.Key)
		}
	}
	if len(keys) == 0 {
		return nil, nil
	}
	rows, err := s.table.Read(ctx, keys)
	same := map[string]bool{}
	for _, c := range changes {
		if row, found := rows[c.Key]; found {
			value, err := s.mapping.value(row)
			same[c.Key] = err == nil && bytes.Equal(value, c.Value)
		}
	}
	return same, err
}

func (s *sink) load(ctx context.Context, key string) ([]byte, bool, error) {
	rows, err := s.table.Read(ctx, []string{key})
	row, found := rows[key]
	var value []byte
	if found {
		value, err = s.mapping.value(row)
	}
	if err != nil {
		return nil, false, problem.Unavailable("the key is not in the map, and cannot be loaded: %v", err)
	}
	return value, found, nil
}
