package httpapi

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/paygrid/paygrid/internal/kv/api"
	"github.com/paygrid/paygrid/internal/kv/predicate"
	"github.com/paygrid/paygrid/internal/server/auth"
)

// A Page is some of a map's entries.
type Page struct {
	Entries []Entry `json:"entries"`
	Next    string  `json:"next" doc:"The cursor of the next page; empty after the last"`
}

type keyPage struct {
	Keys       []string `json:"keys"`
	KeysBase64 []string `json:"keys_base64,omitempty" doc:"The keys that are not UTF-8"`
	Next       string   `json:"next" doc:"The cursor of the next page; empty after the last"`
}

// A Count is a number of entries or dead letters.
type Count struct {
	Count int64 `json:"count"`
}

// A Removal says how many entries a call removed.
type Removal struct {
	Removed int `json:"removed"`
}

// Groups are the answer to a query for aggregates.
type Groups struct {
	Groups []Group `json:"groups"`
}

// A Group is the entries that agree in the fields grouped by.
type Group struct {
	Key    map[string]json.RawMessage `json:"key" doc:"By field"`
	Count  int64                      `json:"count"`
	Values map[string]json.RawMessage `json:"values" doc:"By names such as sum(amount)"`
}

// AggregateName returns the name that a Group has for an aggregate.
func AggregateName(a api.Aggregate) string { return a.Function + "(" + a.Field + ")" }

// Functions are the aggregates that take a field.
var Functions = []string{"sum", "min", "max", "avg"}

var (
	whereParams = []param{
		{name: "where", about: "A predicate; none selects every entry"},
		{name: "arg", repeat: true, about: "The value of the next ? in where"},
	}
	selectParams = slices.Concat(whereParams, []param{
		{name: "named", about: "A plugin's predicate that must hold too"},
		{name: "argument", about: "What the named predicate is given, as JSON"},
	})
)

func (s *Server) queryRoutes() []route {
	paging := slices.Concat(selectParams, []param{
		{name: "limit", about: "The size of a page: 100 by default, 10,000 at most"},
		{name: "cursor", about: "The next of the page before"},
	})
	aggregating := slices.Concat(selectParams, []param{{name: "group_by", repeat: true, about: "A field to group by"}})
	for _, function := range Functions {
		aggregating = append(aggregating, param{name: function, repeat: true, about: "A field to take the " + function + " of"})
	}
	return []route{
		{pattern: "GET /v1/maps/{map}/count", summary: "Count entries", params: selectParams, answer: Count{}, handle: countEntries},
		{pattern: "GET /v1/maps/{map}/entries", summary: "Read a page of entries", params: append(slices.Clip(paging), base64Param), answer: Page{}, handle: listEntries},
		{pattern: "GET /v1/maps/{map}/keys", summary: "Read a page of keys", params: paging, answer: keyPage{}, handle: listKeys},
		{pattern: "GET /v1/maps/{map}/aggregate", summary: "Compute aggregates by group", params: aggregating, answer: Groups{}, handle: aggregate},
		{pattern: "GET /v1/maps/{map}/explain", summary: "Show which index serves a predicate", params: selectParams, answer: api.Plan{}, handle: explain},
		{
			pattern: "DELETE /v1/maps/{map}/entries", summary: "Remove the entries that a predicate selects, or all",
			role: auth.Write, params: slices.Concat(selectParams, []param{{name: "all", about: "true clears the map"}}),
			action: "map.remove", clears: "map.clear", actsAgain: true, answer: Removal{}, handle: removeWhere,
		},
	}
}

// selection reads which entries the request is about.
func (c *call) selection(kind api.QueryKind) (api.Query, error) {
	text, err := predicate.Bind(c.query.Get("where"), each(c.query["arg"], func(arg *string) any { return *arg })...)
	query := api.Query{Kind: kind, Map: c.mapName, Where: strings.TrimSpace(text), Named: c.query.Get("named")}
	if query.Named != "" {
		query.Argument = []byte(cmp.Or(c.query.Get("argument"), "null"))
	}
	if c.query.Has("argument") && !json.Valid(query.Argument) {
		return query, api.ErrInvalid.With("argument: must be JSON, and stand beside named")
	}
	return query, api.PredicateError(err)
}

func (c *call) runQuery(kind api.QueryKind) (api.QueryResult, error) {
	query, err := c.selection(kind)
	limit, limitErr := c.number("limit", 0, 1, api.MaxPage)
	cursor, cursorErr := api.ParseCursor(c.query.Get("cursor"))
	if err := cmp.Or(err, limitErr, cursorErr); err != nil {
		return api.QueryResult{}, err
	}
	query.Limit, query.Cursor = int(limit), cursor
	return c.backend.Query(c.ctx, query)
}

func formatCursor(next uint64) string {
	if next == 0 {
		return ""
	}
	return strconv.FormatUint(next, 10)
}

func countEntries(c *call) error {
	result, err := c.runQuery(api.QueryCount)
	return c.reply(Count{result.Count}, err)
}

func listEntries(c *call) error {
	encoded, err := c.flag("base64")
	if err != nil {
		return err
	}
	result, err := c.runQuery(api.QueryEntries)
	return c.reply(Page{each(result.Entries, func(raw *api.Entry) Entry {
		entry := newEntry(raw)
		if encoded {
			entry.encode()
		}
		return entry
	}), formatCursor(result.Next)}, err)
}

func listKeys(c *call) error {
	result, err := c.runQuery(api.QueryKeys)
	page := keyPage{Keys: []string{}, Next: formatCursor(result.Next)}
	for i := range result.Entries {
		if key := NewKey(result.Entries[i].Key); key.Key != "" {
			page.Keys = append(page.Keys, key.Key)
		} else {
			page.KeysBase64 = append(page.KeysBase64, key.KeyBase64)
		}
	}
	return c.reply(page, err)
}

func explain(c *call) error {
	result, err := c.runQuery(api.QueryExplain)
	return c.reply(result.Plan, err)
}

func aggregate(c *call) error {
	query, err := c.selection(api.QueryAggregate)
	if err != nil {
		return err
	}
	query.GroupBy = c.query["group_by"]
	for _, function := range Functions {
		for _, field := range c.query[function] {
			query.Aggregates = append(query.Aggregates, api.Aggregate{Function: function, Field: field})
		}
	}
	result, err := c.backend.Query(c.ctx, query)
	return c.reply(Groups{each(result.Groups, func(raw *api.Group) Group {
		group := Group{Key: map[string]json.RawMessage{}, Count: raw.Count, Values: map[string]json.RawMessage{}}
		for i, field := range query.GroupBy {
			group.Key[field] = raw.Key[i]
		}
		for i, a := range query.Aggregates {
			group.Values[AggregateName(a)] = raw.Values[i]
		}
		return group
	})}, err)
}

func removeWhere(c *call) error {
	query, err := c.selection(api.QueryKeys)
	all, flagErr := c.flag("all")
	if err := cmp.Or(err, flagErr); err != nil {
		return err
	}
	// A script whose variable is empty must not clear the map.
	if all != (query.Where == "" && query.Named == "") {
		return api.ErrInvalid.With("where: give either a predicate, or all=true to clear the map")
	}
	removed, err := api.RemoveWhere(c.ctx, c.backend, query)
	c.change = []any{"removed", removed}
	if err != nil && removed > 0 {
		return &extentError{fmt.Errorf("%w; before that, %d entries were removed", err, removed), Extent{Removed: &removed}}
	}
	return c.reply(Removal{removed}, err)
}
