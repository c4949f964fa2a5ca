package sqltable

import (
	"database/sql/driver"
	"errors"
	"net/url"
	"slices"
	"time"

	mssql "github.com/microsoft/go-mssqldb"
)

// rowErrors are SQL Server's numbers for a value that cannot be converted or does not fit, a broken
// constraint, and a MERGE that meets one row twice.
var rowErrors = []int32{220, 232, 235, 241, 242, 244, 245, 248, 293, 295, 296, 515, 547, 1946, 2601, 2627, 2628, 8114, 8115, 8152, 8169, 8672}

// firstUserError is where the numbers of a trigger's THROW begin.
const firstUserError = 50000

var sqlserver = &dialect{
	connector: func(address *url.URL, _ time.Duration) (driver.Connector, error) {
		return mssql.NewConnector(address.String())
	},
	// sp_executesql takes 2,100 parameters, of which the statement and their declaration are two.
	maxParameters: 2098, maxRows: 1000, quotes: [2]string{"[", "]"}, marker: "@p",
	upsert: merge, // with no OUTPUT, which a table with a trigger refuses
	readable: func(column, typeName string) string {
		if typeName == "UNIQUEIDENTIFIER" {
			return "CONVERT(char(36), " + column + ")"
		}
		return column
	},
	timeLayouts: map[string]string{
		"SMALLDATETIME": "2006-01-02T15:04:05", "DATETIME": "2006-01-02T15:04:05.000", "DATETIME2": "2006-01-02T15:04:05.0000000",
	},
	save: "SAVE TRANSACTION paygrid", undo: "ROLLBACK TRANSACTION paygrid",

	refusal: func(err error) string {
		cause, _ := errors.AsType[mssql.Error](err)
		for _, part := range append(cause.All, cause) {
			if slices.Contains(rowErrors, part.Number) || part.Number >= firstUserError {
				return part.Message
			}
		}
		return ""
	},
}

// merge needs HOLDLOCK, without which two writers can both find a key missing.
func merge(t *Table, rows int) string {
	id, expression := t.generated()
	columns := list("%", t.columns)
	return "MERGE INTO " + t.name + " WITH (HOLDLOCK) AS t" +
		" USING (VALUES " + t.dialect.tuples("", rows, len(t.columns)) + ") AS s (" + columns + ") ON " + list("t.% = s.%", t.columns[:1]) +
		" WHEN MATCHED THEN UPDATE SET " + list("% = s.%", t.columns[1:]) +
		" WHEN NOT MATCHED THEN INSERT (" + id + columns + ") VALUES (" + expression + list("s.%", t.columns) + ");"
}
