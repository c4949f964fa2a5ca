package sqltable

import (
	"database/sql/driver"
	"errors"
	"net/url"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/stdlib"
)

var postgres = &dialect{
	connector: func(address *url.URL, _ time.Duration) (driver.Connector, error) {
		config, err := pgx.ParseConfig(address.String())
		if err != nil {
			return nil, err
		}
		// Batches come in every size, and the server would keep a large plan for each.
		config.DefaultQueryExecMode = pgx.QueryExecModeExec
		return stdlib.GetConnector(*config), nil
	},
	maxParameters: 65535, maxRows: 1000, quotes: [2]string{`"`, `"`}, marker: "$",
	upsert: onConflict, returns: true,
	timeLayouts: map[string]string{"TIMESTAMP": time.RFC3339Nano}, // it would ignore the offset
	// A deferred constraint would fail the commit, where no row can be blamed.
	begin: "SET CONSTRAINTS ALL IMMEDIATE", save: savepoint, undo: undoSavepoint, release: releaseSavepoint,

	refusal: func(err error) string {
		// Two keys for one row, bad data, a constraint, a view's check; too long for an index, a trigger.
		cause, ok := errors.AsType[*pgconn.PgError](err)
		if ok && (slices.Contains([]string{"21", "22", "23", "44"}, cause.Code[:2]) || cause.Code == "54000" || cause.Code == "P0001") {
			return cause.Message
		}
		return ""
	},
}
