package audit

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/paygrid/paygrid/internal/base/format"
	"github.com/paygrid/paygrid/internal/fsm/catalog"
	"github.com/paygrid/paygrid/internal/kv/api"
	"github.com/paygrid/paygrid/internal/kv/predicate"
	"github.com/paygrid/paygrid/internal/transport/mux"
)

const (
	// methodShip makes a node ship what it keeps, and say how many records are left.
	methodShip mux.Method = 216
	// shipTimeout is how long a node may take for that, and then again for its answer.
	shipTimeout = 1500 * time.Millisecond
)

// Search returns a page of records, newest first. Before the first page each node ships what it keeps.
func (t *Trail) Search(ctx context.Context, search api.AuditSearch) (api.AuditPage, error) {
	page := api.AuditPage{Records: []api.AuditRecord{}}
	query, err := queryOf(search)
	if err != nil {
		return page, err
	}
	c, err := t.options.Schema.Catalog()
	if err == nil {
		err = cmp.Or(c.Require(format.V2, "the audit trail"), t.options.Schema.Whole(ctx))
	}
	if err != nil {
		return page, err
	}
	if search.Cursor == "" {
		t.collect(ctx, &page)
	}
	result, err := t.options.Router.Query(ctx, c, query)
	if err != nil {
		return page, err
	}
	page.Records, page.Next = make([]api.AuditRecord, len(result.Entries)), base64.RawURLEncoding.EncodeToString([]byte(result.Below))
	for i, entry := range result.Entries {
		if err := json.Unmarshal(entry.Value, &page.Records[i]); err != nil {
			return page, fmt.Errorf("audit record %s cannot be read: %w", entry.Key, err)
		}
	}
	return page, nil
}

func queryOf(search api.AuditSearch) (api.Query, error) {
	var tests []string
	var arguments []any
	add := func(test string, argument any) { tests, arguments = append(tests, test), append(arguments, argument) }
	for _, filter := range [][2]string{{"token", search.Token}, {"target", search.Target}, {"action", search.Action}, {"outcome", search.Outcome}} {
		if filter[1] != "" {
			add(filter[0]+" = ?", cleanText(filter[1])) // as it was stored
		}
	}
	roundedUp := func(at time.Time) int64 { return at.Add(time.Microsecond - 1).UnixMicro() }
	if !search.From.IsZero() {
		add(catalog.AuditOrder+" >= ?", roundedUp(search.From))
	}
	if !search.Until.IsZero() {
		add(catalog.AuditOrder+" < ?", roundedUp(search.Until))
	}
	below, err := api.ParsePosition(search.Cursor)
	if err != nil {
		return api.Query{}, err
	}
	where, err := predicate.Bind(strings.Join(tests, " AND "), arguments...)
	return api.Query{
		Kind: api.QueryEntries, Map: api.AuditMap, Where: where, Limit: search.Limit, Descend: catalog.AuditOrder, Below: below,
	}, api.PredicateError(err)
}

// collect has each node ship what it keeps, and tells the page what may still be missing.
func (t *Trail) collect(ctx context.Context, page *api.AuditPage) {
	ctx, cancel := context.WithTimeout(ctx, 2*shipTimeout)
	defer cancel()
	members := t.options.Cluster.Members()
	answers := make([][]byte, len(members))
	var calls sync.WaitGroup
	for i, member := range members {
		if member.State != "dead" {
			calls.Go(func() { answers[i], _ = t.options.Cluster.Mux().Call(ctx, member.ID, methodShip, nil) }) // no answer names the node
		}
	}
	calls.Wait()
	for i, answer := range answers {
		if waiting, err := strconv.Atoi(string(answer)); err == nil {
			page.Waiting += waiting
		} else {
			page.Unasked = append(page.Unasked, members[i].Name)
		}
	}
}

func (t *Trail) answerShip(ctx context.Context, _ string, _ []byte) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, shipTimeout)
	defer cancel()
	t.ship(ctx, true)
	return []byte(strconv.Itoa(t.spool.records())), nil
}
