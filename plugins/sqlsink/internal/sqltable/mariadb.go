package sqltable

import (
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/go-sql-driver/mysql"
)

const (
	mysqlTime = "2006-01-02 15:04:05.999999"
	// manyRows is the error of a subquery with more than one row, which onDuplicateKey provokes.
	manyRows = 1242
)

// mariadb is MySQL's dialect too, so it does without RETURNING.
var mariadb = &dialect{
	connector: func(address *url.URL, timeout time.Duration) (driver.Connector, error) {
		options := address.Query()
		options.Set("parseTime", "true")
		options.Set("time_zone", "'+00:00'")
		options.Set("sql_mode", "CONCAT(@@sql_mode, ',STRICT_ALL_TABLES')") // refuse what would be cut short
		config, err := mysql.ParseDSN("tcp(" + address.Host + ")/" + strings.TrimPrefix(address.EscapedPath(), "/") + "?" + options.Encode())
		if err != nil {
			return nil, err
		}
		config.User, config.Logger = address.User.Username(), &mysql.NopLogger{}
		config.Passwd, _ = address.User.Password()
		config.ReadTimeout = timeout // the driver's commit and rollback heed no context
		return mysql.NewConnector(config)
	},
	maxParameters: 65535, maxRows: 1000, quotes: [2]string{"`", "`"},
	upsert: onDuplicateKey, check: checkUniqueKey,
	timeLayouts: map[string]string{"DATETIME": mysqlTime, "TIMESTAMP": mysqlTime},
	save:        savepoint, undo: undoSavepoint, release: releaseSavepoint,

	refusal: func(err error) string {
		cause, ok := errors.AsType[*mysql.MySQLError](err)
		switch {
		case !ok:
			return ""
		case cause.Number == manyRows:
			return "a row with another key has the same value in a unique column"
		// Bad data, a constraint, a trigger; not in an ENUM, not of the column's type, a CHECK.
		case slices.Contains([]string{"22", "23", "45"}, string(cause.SQLState[:2])) || slices.Contains([]uint16{1265, 1366, 3819}, cause.Number):
			return cause.Message
		}
		return ""
	},
}

// onDuplicateKey guards against the clause's trap: it fires on any unique index, and would overwrite
// a stranger's row. The subquery is an error, and is evaluated only then.
func onDuplicateKey(t *Table, rows int) string {
	guard := list("% = IF(% = VALUES(%), %, (SELECT 1 UNION ALL SELECT 2))", t.columns[:1])
	return insert(t, rows) + " ON DUPLICATE KEY UPDATE " + guard + ", " + list("% = VALUES(%)", t.columns[1:])
}

// checkUniqueKey is needed because, without the index, every replay would add its rows again.
func checkUniqueKey(ctx context.Context, t *Table, q querier) error {
	indexes, err := t.query(ctx, q, "SHOW INDEX FROM "+t.name)
	if err != nil {
		return err
	}
	const nonUnique, name, column, prefix = 1, 2, 4, 7
	fits := map[string]bool{}
	for _, part := range indexes {
		_, compound := fits[part[name].String]
		fits[part[name].String] = !compound && part[nonUnique].String == "0" && !part[prefix].Valid && strings.EqualFold(part[column].String, t.shape.Key)
	}
	for _, fit := range fits {
		if fit {
			return nil
		}
	}
	return fmt.Errorf("column %s needs a unique index of its own, or a replay would make duplicates", t.shape.Key)
}
