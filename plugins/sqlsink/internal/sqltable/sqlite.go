package sqltable

import (
	"cmp"
	"database/sql/driver"
	"errors"
	"net/url"
	"time"

	"github.com/ncruces/go-sqlite3"
	sqlitedriver "github.com/ncruces/go-sqlite3/driver"
)

var sqlite = &dialect{
	connector: func(address *url.URL, _ time.Duration) (driver.Connector, error) {
		path := cmp.Or(address.Opaque, address.Host+address.EscapedPath())
		if path == "" {
			return nil, errors.New("no path")
		}
		options := address.Query()
		options["_pragma"] = append([]string{"busy_timeout(10000)", "foreign_keys(1)"}, options["_pragma"]...)
		options.Set("mode", "rw") // a wrong path must not become an empty database
		return new(sqlitedriver.SQLite).OpenConnector("file:" + path + "?" + options.Encode())
	},
	oneWriter:     true,
	maxParameters: 32766, maxRows: 1000, quotes: [2]string{`"`, `"`},
	upsert: onConflict, returns: true,
	save: savepoint, undo: undoSavepoint, release: releaseSavepoint,

	refusal: func(err error) string {
		if errors.Is(err, sqlite3.CONSTRAINT) || errors.Is(err, sqlite3.MISMATCH) || errors.Is(err, sqlite3.TOOBIG) {
			return err.Error()
		}
		return ""
	},
}
