package sqltable

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"time"

	"github.com/tidwall/gjson"
)

// maxBytes ends a statement well below the smallest usual max_allowed_packet, which is 4 MiB.
const maxBytes = 1 << 20

// A Row is one change to a table, and what became of it.
type Row struct {
	Number int // tells it from the other rows of a transaction
	Key    string
	Values []gjson.Result // for the Shape's Columns; nil deletes the row

	ID  string // as the database generated it, now or earlier
	Err error  // why it is not written; a row that comes with one is skipped
}

// A span is a run of rows, by its first Number and its length.
type span struct{ first, length int }

// A writer puts many rows in each statement. When the database refuses one, the writer halves it
// until the rows at fault stand alone, so one bad row in n costs about 2·log n more statements.
type writer struct {
	*Table
	to       querier
	types    []string
	refusals map[span]string // nil outside a transaction
}

// errLost means that the database rolled the whole transaction back over a row.
var errLost = errors.New("the transaction was rolled back")

// Write applies rows in order, and sets the ID or the Err of each. Its own error is no row's fault.
// Some rows may be written by then, and writing them again is safe.
func (t *Table) Write(ctx context.Context, rows []*Row) error {
	types, err := t.describe(ctx)
	if err == nil {
		err = (&writer{Table: t, to: t.DB, types: types}).write(ctx, rows)
	}
	return t.failed(err)
}

// Transact commits all that fill writes, or nothing. fill may be run again from its start, and must
// then write the same rows: SQL Server ends the transaction over a value that it cannot convert.
func (t *Table) Transact(ctx context.Context, fill func(write func([]*Row) error) error) error {
	types, err := t.describe(ctx)
	if err != nil {
		return t.failed(err)
	}
	// Each lost transaction adds a refusal that the next one steps around, so this ends.
	w := &writer{Table: t, types: types, refusals: map[span]string{}}
	for {
		if err := w.transact(ctx, fill); !errors.Is(err, errLost) {
			return t.failed(err)
		}
	}
}

func (w *writer) transact(ctx context.Context, fill func(write func([]*Row) error) error) error {
	// The first and last steps have the whole transaction's context, and no deadline of their own.
	ctx, abandon := context.WithCancel(ctx)
	defer abandon()
	inTime := func(step func() error) error {
		timer := time.AfterFunc(w.timeout, abandon)
		err := step()
		if !timer.Stop() && err != nil {
			return fmt.Errorf("no answer in %v: %w", w.timeout, err)
		}
		return err
	}
	var tx *sql.Tx
	if err := inTime(func() (err error) { tx, err = w.BeginTx(ctx, nil); return err }); err != nil {
		return err
	}
	defer func() { _ = inTime(tx.Rollback) }() // does nothing after a commit
	w.to = tx
	if err := w.exec(ctx, tx, w.dialect.begin); err != nil {
		return err
	}
	if err := fill(func(rows []*Row) error { return w.write(ctx, rows) }); err != nil {
		return err
	}
	return inTime(tx.Commit)
}

func (w *writer) write(ctx context.Context, rows []*Row) error {
	for _, statement := range w.statements(rows) {
		if err := w.halve(ctx, statement); err != nil {
			return err
		}
	}
	return nil
}

// statements cuts rows where a statement is full, a key repeats, or writes and deletes alternate.
func (t *Table) statements(rows []*Row) (all [][]*Row) {
	most := min(t.dialect.maxRows, t.dialect.maxParameters/len(t.columns))
	latest := make(map[string]int, len(rows)) // by key, how many statements there were with its last row
	size := 0
	for _, row := range rows {
		if row.Err != nil {
			continue
		}
		n := len(all)
		if n == 0 || len(all[n-1]) == most || size >= maxBytes || latest[row.Key] == n || (row.Values == nil) != (all[n-1][0].Values == nil) {
			all, n, size = append(all, nil), n+1, 0
		}
		all[n-1], latest[row.Key], size = append(all[n-1], row), n, size+len(row.Key)
		for _, value := range row.Values {
			size += max(len(value.Raw), len(value.Str))
		}
	}
	return all
}

func (w *writer) halve(ctx context.Context, rows []*Row) error {
	refusal, err := w.try(ctx, rows)
	switch {
	case err != nil || refusal == "":
		return err
	case len(rows) == 1:
		w.known.Store(nil)
		rows[0].Err = fmt.Errorf("table %s refused it: %.300s", w.shape.Table, redact(refusal, rows[0]))
		return nil
	}
	if err := w.halve(ctx, rows[:len(rows)/2]); err != nil {
		return err
	}
	return w.halve(ctx, rows[len(rows)/2:])
}

// try runs one statement. If that is refused, it leaves no trace and returns the reason.
func (w *writer) try(ctx context.Context, rows []*Row) (refusal string, err error) {
	if w.refusals == nil {
		return w.sort(w.apply(ctx, rows))
	}
	at := span{rows[0].Number, len(rows)}
	if known := w.refusals[at]; known != "" {
		return known, nil
	}
	if err := w.exec(ctx, w.to, w.dialect.save); err != nil {
		return "", err
	}
	if refusal, err = w.sort(w.apply(ctx, rows)); err != nil {
		return "", err
	} else if refusal != "" {
		if w.refusals[at] = refusal; w.exec(ctx, w.to, w.dialect.undo) != nil {
			return "", errLost
		}
	}
	return refusal, w.exec(ctx, w.to, w.dialect.release)
}

// sort tells a row's fault from any other.
func (t *Table) sort(err error) (refusal string, other error) {
	if refusal = t.dialect.refusal(err); refusal != "" {
		return refusal, nil
	}
	return "", err
}

func (w *writer) apply(ctx context.Context, rows []*Row) (err error) {
	if rows[0].Values == nil {
		return w.exec(ctx, w.to, "DELETE"+w.whereKeyIn(len(rows)), keysOf(rows)...)
	}
	arguments := make([]any, 0, len(rows)*len(w.columns))
	for _, row := range rows {
		arguments = append(arguments, row.Key)
		for i, value := range row.Values {
			arguments = append(arguments, w.dialect.parameter(value, w.types[i+1]))
		}
	}
	var pairs [][]sql.NullString
	if statement := w.dialect.upsert(w.Table, len(rows)); w.id != "" && w.dialect.returns {
		pairs, err = w.query(ctx, w.to, statement, arguments...)
	} else if err = w.exec(ctx, w.to, statement, arguments...); err == nil && w.id != "" {
		pairs, err = w.selectIDs(ctx, rows)
	}
	if err != nil || w.id == "" {
		return err
	}
	return w.matchIDs(ctx, rows, pairs)
}

func (w *writer) selectIDs(ctx context.Context, rows []*Row) ([][]sql.NullString, error) {
	return w.query(ctx, w.to, w.selectByKey(w.types, []int{0, len(w.columns)}, len(rows)), keysOf(rows)...)
}

// matchIDs goes by key, because no database promises to return rows in the order given.
func (w *writer) matchIDs(ctx context.Context, rows []*Row, pairs [][]sql.NullString) error {
	ids := make(map[string]sql.NullString, len(pairs))
	for _, pair := range pairs {
		ids[pair[0].String] = pair[1]
	}
	for i, row := range rows {
		id, found := ids[row.Key]
		if !found { // the database spells the key its own way, as 7 for 007
			own, err := w.selectIDs(ctx, rows[i:i+1])
			if err != nil {
				return err
			} else if len(own) > 0 {
				id = own[0][1]
			}
		}
		row.ID = idText(id, w.types[len(w.columns)])
	}
	return nil
}

func keysOf(rows []*Row) []any {
	keys := make([]any, len(rows))
	for i, row := range rows {
		keys[i] = row.Key
	}
	return keys
}
