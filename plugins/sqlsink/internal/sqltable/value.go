package sqltable

import (
	"database/sql"
	"encoding/hex"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/tidwall/gjson"
)

var (
	numberType = regexp.MustCompile(`^(UNSIGNED )?((TINY|SMALL|MEDIUM|BIG)?INT(EGER|\d)?|DECIMAL|NUMERIC|FLOAT\d?|DOUBLE|REAL|YEAR)$`)
	truthType  = regexp.MustCompile(`^(BOOL(EAN)?|BIT)$`)
)

// parameter returns what is sent for a JSON value, to a column of a type.
func (d *dialect) parameter(value gjson.Result, typeName string) any {
	switch {
	case value.Type == gjson.Null:
		return nil
	case strings.HasPrefix(typeName, "JSON") && value.Raw != "":
		return value.Raw
	case value.Type == gjson.String:
		if layout := d.timeLayouts[typeName]; layout != "" {
			if instant, err := time.Parse(time.RFC3339, value.Str); err == nil {
				return instant.UTC().Format(layout)
			}
		}
		return value.Str
	case value.IsBool() && (truthType.MatchString(typeName) || numberType.MatchString(typeName)):
		return strconv.FormatInt(value.Int(), 10)
	default:
		return value.Raw
	}
}

// fromColumn is the way back.
func fromColumn(stored sql.NullString, typeName string) gjson.Result {
	if !stored.Valid {
		return gjson.Parse("null")
	}
	if truth, err := strconv.ParseBool(stored.String); err == nil && truthType.MatchString(typeName) {
		return gjson.Parse(strconv.FormatBool(truth))
	}
	if (strings.HasPrefix(typeName, "JSON") || numberType.MatchString(typeName)) && gjson.Valid(stored.String) {
		return gjson.Parse(stored.String)
	}
	return gjson.Result{Type: gjson.String, Str: stored.String, Raw: string(gjson.AppendJSONString(nil, stored.String))}
}

// idText returns an ID as text, and a binary one in hex.
func idText(stored sql.NullString, typeName string) string {
	if strings.HasSuffix(typeName, "BINARY") || typeName == "BYTEA" || !utf8.ValidString(stored.String) {
		return hex.EncodeToString([]byte(stored.String))
	}
	return stored.String
}

var (
	quoted     = regexp.MustCompile(`"[^"]*"|'[^']*'|is \(.*\)`)
	plainName  = regexp.MustCompile(`^.[A-Za-z_][\w.]*.$`)
	manyDigits = regexp.MustCompile(`\d([ -]?\d){9,}`)
)

// redact takes a row's values out of the database's words on it. Those reach the log, and a value
// may be a card's. The names of columns and constraints stay.
func redact(reason string, row *Row) string {
	values := []string{row.Key}
	for _, value := range row.Values {
		values = append(values, value.String())
	}
	for _, value := range values {
		reason = strings.NewReplacer(`"`+value+`"`, `"…"`, `'`+value+`'`, `'…'`).Replace(reason)
	}
	reason = quoted.ReplaceAllStringFunc(reason, func(part string) string {
		inner := part[1 : len(part)-1]
		isCutShort := func(value string) bool { return strings.HasPrefix(value, strings.TrimRight(inner, ".")) }
		switch {
		case part[0] == 'i':
			return "is (…)"
		case plainName.MatchString(part) && !slices.ContainsFunc(values, isCutShort):
			return part
		}
		return part[:1] + "…" + part[:1]
	})
	return manyDigits.ReplaceAllString(reason, "…")
}
