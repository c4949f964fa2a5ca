package api

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"errors"
	"strconv"

	"github.com/paygrid/paygrid/internal/base/wire"
	"github.com/paygrid/paygrid/internal/kv/predicate"
)

// QueryKind says what a query returns.
type QueryKind uint8

// The kinds of Query.
const (
	QueryCount     QueryKind = iota
	QueryKeys                // entries without their values
	QueryEntries             // entries in the order of command.Order
	QueryAggregate           // groups
	QueryExplain             // the plan
)

// A Query selects entries of one map.
type Query struct {
	Kind  QueryKind
	Map   string
	Where string // with its parameters bound; empty selects all
	// Named is a registered predicate that must hold too, and Argument is what it is given.
	Named    string
	Argument []byte

	Limit  int    // of a page; 0 means 100
	Cursor uint64 // 0, or the Next of the page before
	// Descend, if set, is a field by whose values the pages of entries go down. Below then takes the place
	// of Cursor. From format 2.
	Descend, Below string

	Aggregates []Aggregate
	GroupBy    []string
}

// An Aggregate is one of count, sum, min, max and avg over a field.
type Aggregate struct {
	Function string `json:"function"`
	Field    string `json:"field,omitempty"`
}

// A QueryResult is one shard's answer, or all of them merged.
type QueryResult struct {
	Count   int64
	Entries []Entry
	Next    uint64 // the cursor of the next page; 0 after the last
	Below   string // the same, if the query descends
	Groups  []Group
	Plan    Plan
}

// A Group holds the aggregates of the entries that agree in the GroupBy fields.
type Group struct {
	Key    []json.RawMessage `json:"key"`   // one per GroupBy field
	Count  int64             `json:"count"` // entries
	Values []json.RawMessage `json:"values"`
	// Counted has, per aggregate, the number of values that went into it. Until shards' answers are
	// merged, an average's element of Values is its sum.
	Counted []int64 `json:"counted,omitempty"`
}

// A Plan says how a query is served.
type Plan struct {
	Index    string `json:"index,omitempty"` // empty for a scan
	Detail   string `json:"detail"`
	Examined int64  `json:"examined"` // entries that the plan has to look at
}

// Encode appends the query to w.
func (q *Query) Encode(w *wire.Writer) {
	w.Byte(byte(q.Kind))
	w.Text(q.Map)
	w.Text(q.Where)
	w.Text(q.Named)
	w.Bytes(q.Argument)
	w.Int(int64(q.Limit))
	w.Uint(q.Cursor)
	w.Count(len(q.Aggregates))
	for _, aggregate := range q.Aggregates {
		w.Text(aggregate.Function)
		w.Text(aggregate.Field)
	}
	w.Count(len(q.GroupBy))
	for _, field := range q.GroupBy {
		w.Text(field)
	}
	if q.Descend != "" {
		w.Text(q.Descend)
		w.Text(q.Below)
	}
}

// DecodeQuery reads a query, which must end its message.
func DecodeQuery(r *wire.Reader) Query {
	q := Query{
		Kind:     QueryKind(r.Byte()),
		Map:      r.Text(),
		Where:    r.Text(),
		Named:    r.Text(),
		Argument: r.Bytes(),
		Limit:    int(r.Int()),
		Cursor:   r.Uint(),
		Aggregates: wire.List(r, func(r *wire.Reader) Aggregate {
			return Aggregate{Function: r.Text(), Field: r.Text()}
		}),
		GroupBy: wire.List(r, (*wire.Reader).Text),
	}
	if r.More() {
		q.Descend, q.Below = r.Text(), r.Text()
	}
	return q
}

// Encode appends the result to w.
func (result *QueryResult) Encode(w *wire.Writer) {
	w.Int(result.Count)
	w.Count(len(result.Entries))
	for i := range result.Entries {
		result.Entries[i].Encode(w)
	}
	w.Uint(result.Next)
	w.Count(len(result.Groups))
	for _, group := range result.Groups {
		encodeRaw(w, group.Key)
		w.Int(group.Count)
		encodeRaw(w, group.Values)
		w.Count(len(group.Counted))
		for _, n := range group.Counted {
			w.Int(n)
		}
	}
	w.Text(result.Plan.Index)
	w.Text(result.Plan.Detail)
	w.Int(result.Plan.Examined)
	if result.Below != "" {
		w.Text(result.Below)
	}
}

// DecodeQueryResult reads a result, which shares the reader's bytes and must end its message.
func DecodeQueryResult(r *wire.Reader) QueryResult {
	result := QueryResult{
		Count:   r.Int(),
		Entries: wire.List(r, DecodeEntry),
		Next:    r.Uint(),
		Groups: wire.List(r, func(r *wire.Reader) Group {
			return Group{Key: decodeRaw(r), Count: r.Int(), Values: decodeRaw(r), Counted: wire.List(r, (*wire.Reader).Int)}
		}),
		Plan: Plan{Index: r.Text(), Detail: r.Text(), Examined: r.Int()},
	}
	if r.More() {
		result.Below = r.Text()
	}
	return result
}

// Encode appends the entry to w.
func (e *Entry) Encode(w *wire.Writer) {
	w.Text(e.Key)
	w.Bytes(e.Value)
	w.Text(e.Tag)
	w.Uint(e.Version)
	w.Int(e.Deadline)
}

// DecodeEntry reads an entry, whose value shares the reader's bytes.
func DecodeEntry(r *wire.Reader) Entry {
	return Entry{Key: r.Text(), Value: r.Bytes(), Tag: r.Text(), Version: r.Uint(), Deadline: r.Int()}
}

func encodeRaw(w *wire.Writer, values []json.RawMessage) {
	w.Count(len(values))
	for _, value := range values {
		w.Bytes(value)
	}
}

func decodeRaw(r *wire.Reader) []json.RawMessage {
	return wire.List(r, func(r *wire.Reader) json.RawMessage { return r.Bytes() })
}

// ParseCursor reads a cursor as users hold it: decimal, and empty for the first page.
func ParseCursor(text string) (uint64, error) {
	cursor, err := strconv.ParseUint(cmp.Or(text, "0"), 10, 64)
	if err != nil {
		return 0, ErrInvalid.With("cursor: %.40q is not one that a page gave", text)
	}
	return cursor, nil
}

// ParsePosition is ParseCursor for a query that descends, whose Below users hold in base64.
func ParsePosition(text string) (string, error) {
	below, err := base64.RawURLEncoding.DecodeString(text)
	if err != nil || text != "" && (len(below) < 10 || below[len(below)-9] != 0) {
		return "", ErrInvalid.With("cursor: %.40q is not one that a page gave", text)
	}
	return string(below), nil
}

// PredicateError gives its kind to an error from package where. It returns nil for nil.
func PredicateError(err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, predicate.ErrTooLong):
		return ErrTooLarge.With("where: %v", err)
	default:
		return ErrInvalid.With("where: %v", err)
	}
}
