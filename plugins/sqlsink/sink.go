package sqlsink

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/paygrid/paygrid/grid"
	"github.com/paygrid/paygrid/plugins/sqlsink/internal/sqltable"
)

const (
	batchSize = 1000
	// concurrency is low because a batch is much work, and writers of one table wait for each other.
	concurrency = 4
)

// A sink writes one table.
type sink struct {
	settings sinkSettings
	mapping  mapping
	table    *sqltable.Table
	store    *store
	work     *grid.Queue[work]
	ids      *grid.Map[string, string] // nil without id_map

	written, refused prometheus.Counter
}

// work is a task of the sink's own queue: a message, or else a bad row of a message or of a task
// with many. That is tried once more, and so becomes a dead letter that can be retried by itself.
type work struct {
	Message string `json:"message,omitempty"`

	From string          `json:"from,omitempty"` // as in "message m1, row 7"
	Key  string          `json:"key,omitempty"`
	Row  json.RawMessage `json:"row,omitempty"`
}

func newSink(settings sinkSettings, g *grid.Grid, database *sqltable.Database, store *store, rows *prometheus.CounterVec) *sink {
	s := &sink{
		settings: settings, mapping: newMapping(&settings), store: store, work: grid.NewQueue[work](g, settings.ownName()),
		written: rows.WithLabelValues(settings.Name, "written"), refused: rows.WithLabelValues(settings.Name, "refused"),
	}
	s.table = database.Table(sqltable.Shape{
		Table: settings.Table, Key: settings.KeyColumn, Columns: s.mapping.columns, ID: settings.IDColumn, IDExpression: settings.IDExpression,
	})
	if settings.IDMap != "" {
		s.ids = grid.NewMap[string, string](g, settings.IDMap)
	}
	return s
}

func (s *sink) do(ctx context.Context, job grid.Job[work]) error {
	if job.Value.Message != "" {
		return s.writeMessage(ctx, job.Value.Message)
	}
	rows := []*sqltable.Row{s.mapping.row(1, job.Value.Key, parse(job.Value.Row))}
	if err := s.write(ctx, rows); err != nil || rows[0].Err == nil {
		return err
	}
	return grid.GiveUp(fmt.Errorf("%s: %w", job.Value.From, rows[0].Err))
}

// write commits rows, and sets the Err of those that cannot be.
func (s *sink) write(ctx context.Context, rows []*sqltable.Row) error {
	end := grid.Stage(ctx, "sql")
	err := s.table.Write(ctx, rows)
	if end(); err != nil {
		return err
	}
	var written []generatedID
	for _, row := range rows {
		if row.Err != nil {
			s.refused.Inc()
		} else if s.written.Inc(); row.ID != "" {
			written = append(written, generatedID{Key: row.Key, ID: row.ID})
		}
	}
	return s.publish(ctx, written)
}

// A generatedID is what the database gave a row.
type generatedID struct {
	Row int    `json:"row"`
	Key string `json:"key"`
	ID  string `json:"id"`
}

// publish puts the IDs of committed rows in id_map.
func (s *sink) publish(ctx context.Context, ids []generatedID) error {
	if s.ids == nil || len(ids) == 0 {
		return nil
	}
	defer grid.Stage(ctx, "id_map")()
	byKey := make(map[string]string, len(ids))
	for _, id := range ids {
		byKey[id.Key] = id.ID
	}
	if err := s.ids.PutMany(ctx, byKey); err != nil {
		return fmt.Errorf("the rows are written, and map %s does not take their IDs: %w", s.ids.Name(), err)
	}
	return nil
}
