package table

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/paygrid/paygrid/config"
	"github.com/paygrid/paygrid/internal/base/tree"
	"github.com/paygrid/paygrid/internal/fsm/command"
	"github.com/paygrid/paygrid/internal/kv/api"
	"github.com/paygrid/paygrid/internal/kv/predicate"
	"github.com/paygrid/paygrid/internal/testutil/must"
	"github.com/paygrid/paygrid/internal/testutil/predicatetest"
)

// keys pages through a query. Every page but the last must be full.
func (s shards) keys(t testing.TB, predicate string, limit int, named func(key, value string) bool) (keys []string) {
	t.Helper()
	for q := (api.Query{Kind: api.QueryKeys, Where: predicate, Limit: limit}); ; {
		page, err := s.try(t, q, named)
		if err != nil || len(page.Entries) > limit || page.Next != 0 && len(page.Entries) < limit {
			t.Fatalf("%s: a page of %d for a limit of %d: %v", predicate, len(page.Entries), limit, err)
		}
		for _, entry := range page.Entries {
			keys = append(keys, entry.Key)
		}
		if q.Cursor = page.Next; q.Cursor == 0 {
			return keys
		}
	}
}

func (s shards) descend(t *testing.T, where, field string, limit int) (keys []string) {
	for q := (api.Query{Kind: api.QueryEntries, Where: where, Descend: field, Limit: limit}); ; {
		page := s.query(t, q)
		for _, entry := range page.Entries {
			keys = append(keys, entry.Key)
		}
		if q.Below = page.Below; q.Below == "" {
			return keys
		}
	}
}

func TestTheHighestFewAreFoundThroughTheSparsestIndexThatIsInOrder(t *testing.T) {
	s := newShards(1, on("at"), on("merchant", "at"), on("amount", "at"))
	for i := range 20_000 {
		s.put(fmt.Sprint(i), `{"at":%d,"merchant":"M%d","amount":%d}`, i, i%3, i%50)
	}
	for where, want := range map[string]string{
		"": "19999 19998", "merchant = M1 AND at < 600": "598 595", "merchant = M0 AND amount = 7": "19857 19707",
	} {
		examined := 0
		q := api.Query{Kind: api.QueryEntries, Where: where, Descend: "at", Limit: 2}
		page := must.Get(s[0].Run(t.Context(), q, func(string, string) bool { examined++; return true }))
		if got := page.Entries[0].Key + " " + page.Entries[1].Key; got != want || examined > 2 {
			t.Errorf("%q: got %s after %d matches", where, got, examined)
		}
	}
}

func TestIndexedAndUnindexedQueriesAgree(t *testing.T) {
	if testing.Short() {
		t.Skip("it is long, and has one goroutine, so the race detector has nothing to find")
	}
	t.Parallel()
	random := rand.New(rand.NewPCG(3, 4))
	indexed, plain, model := newShards(2), newShards(1), map[string]string{}
	served, midBuild := 0, 0
	for round := range 400 {
		for range 10 {
			key := fmt.Sprint("k", random.IntN(300))
			if random.IntN(4) == 0 {
				indexed.of(key).Delete(key)
				plain.of(key).Delete(key)
				delete(model, key)
			} else {
				model[key] = string(predicatetest.Value(random))
				indexed.put(key, "%s", model[key])
				plain.put(key, "%s", model[key])
			}
		}
		indexes := slices.DeleteFunc(predicatetest.Indexes(), func(config.Index) bool { return random.IntN(4) == 0 })
		for _, table := range indexed {
			if round%20 == 5 {
				table.SetIndexes(indexes)
			}
			if !table.Build(30) {
				midBuild++
			}
		}
		for range 5 {
			text := predicatetest.Predicate(random, random.IntN(4))
			expr, err := predicate.Parse(text)
			if err != nil {
				t.Fatal(err)
			}
			var want []string
			for key, value := range model {
				if expr.Match(key, value) {
					want = append(want, key)
				}
			}
			slices.SortFunc(want, func(a, b string) int { return cmp.Compare(command.Order(a), command.Order(b)) })
			if got := indexed.keys(t, text, 10+random.IntN(100), nil); !slices.Equal(got, want) {
				t.Fatalf("round %d: %s found %v, not %v", round, text, got, want)
			}
			if got := indexed.query(t, api.Query{Where: text}).Count; got != int64(len(want)) {
				t.Fatalf("round %d: %s counted %d, not %d", round, text, got, len(want))
			}
			field := []string{"amount", "merchant"}[round%2]
			path := must.Get(predicate.ParsePath(field))
			position := func(key string) string { return positionOf(path, &predicate.Document{Key: key, Value: model[key]}) }
			slices.SortFunc(want, func(a, b string) int { return cmp.Compare(position(b), position(a)) })
			if got := indexed.descend(t, text, field, 10+random.IntN(60)); !slices.Equal(got, want) {
				t.Fatalf("round %d: %s down by %s found %v, not %v", round, text, field, got, want)
			}
			q := api.Query{Kind: api.QueryAggregate, Where: text, GroupBy: []string{"merchant"},
				Aggregates: []api.Aggregate{{Function: "max", Field: "amount"}, {Function: "count", Field: "tags[any]"}}}
			if got, want := indexed.query(t, q), plain.query(t, q); !reflect.DeepEqual(got, want) {
				t.Fatalf("round %d: %s aggregated to %s, not %s", round, text, groups(got), groups(want))
			}
			if indexed.query(t, api.Query{Kind: api.QueryExplain, Where: text}).Plan.Index != "" {
				served++
			}
		}
	}
	if served < 800 || midBuild < 100 {
		t.Errorf("only %d queries used an index, and %d rounds met a build", served, midBuild)
	}
}

func TestThePlannerTakesTheNarrowestIndex(t *testing.T) {
	s := newShards(1, on("merchant"), on("amount"), on("merchant", "state"), on("tags[any]"))
	for i := range 1000 {
		s.put(fmt.Sprint(i), `{"merchant":"M%d","amount":%d,"state":%d,"tags":["t%d"]}`, i%10, i, i/500, i%100)
	}
	for predicate, want := range map[string]string{
		"merchant = M1":                           "hash(merchant) 100 alone",
		"merchant != M1":                          "hash(merchant) 900 alone",
		"merchant = M1 OR merchant = M2":          "hash(merchant) 200 alone",
		"merchant LIKE 'M1%'":                     "hash(merchant) 100 alone",
		"amount >= 10 AND amount < 30":            "hash(amount) 20 alone",
		"merchant = M1 AND amount < 30":           "hash(amount) 30 tested",
		"state = 1 AND merchant IN (M1, M2)":      "hash(merchant, state) 100 alone",
		"tags[any] = t1 OR amount = 5":            "hash(tags[any]) + hash(amount) 11 alone",
		"(tags[any] = t1 OR amount = 5) AND note": "hash(tags[any]) + hash(amount) 11 tested",
		"state = 1":                               " 1000 scan",
		"merchant = M1 OR note = 1":               " 1000 scan",
	} {
		plan := s.query(t, api.Query{Kind: api.QueryExplain, Where: predicate}).Plan
		last := strings.LastIndex(want, " ")
		if fmt.Sprint(plan.Index, " ", plan.Examined) != want[:last] || !strings.Contains(plan.Detail, want[last+1:]) {
			t.Errorf("%s: got %+v, want %s", predicate, plan, want)
		}
	}
}

func TestPagingExaminesEachEntryABoundedNumberOfTimes(t *testing.T) {
	const entries = 40_000
	s := newShards(2, on("amount"), on("merchant"))
	for i := range entries / 2 {
		s.put(fmt.Sprint("{hot}", i), `{"merchant":"M1","amount":%d,"hot":true}`, i)
		s.put(fmt.Sprint(i), `{"merchant":"M1","amount":%d}`, i)
	}
	for _, predicate := range []string{"", "amount >= 0", "merchant = M1"} {
		examined := 0
		keys := s.keys(t, predicate, 200, func(key, _ string) bool { // every match is on one shard
			examined++
			return key[0] == '{'
		})
		if len(keys) != entries/2 || examined > 8*entries {
			t.Errorf("%q: %d keys for %d entries examined", predicate, len(keys), examined)
		}
	}
}

func TestAPageIsBoundedInBytes(t *testing.T) {
	s := newShards(3)
	for i := range 20 {
		s.put(fmt.Sprint(i), "%s", strings.Repeat("x", api.MaxValue))
	}
	page := s.query(t, api.Query{Kind: api.QueryEntries})
	if len(page.Entries) != 4 || page.Next == 0 || len(page.Entries[0].Value) != api.MaxValue {
		t.Errorf("%d entries, and the cursor %d", len(page.Entries), page.Next)
	}
}

func TestAPageNeverPartsKeysWhoseHashesCollide(t *testing.T) {
	table := New()
	for i, order := range []uint64{5, 7, 7, 9} {
		stored := table.slab.add(table.writer(), NewEntry(fmt.Sprint(i), "", Extra{}))
		table.entries.Put(table.writer(), tree.Item[uint64, Ref]{Place: order, Entry: stored})
	}
	page, err := table.Run(t.Context(), api.Query{Kind: api.QueryKeys, Limit: 2}, nil)
	if err != nil || len(page.Entries) != 3 || page.Next != 9 {
		t.Errorf("got %+v, %v", page, err)
	}
}

func TestACancelledScanFailsAndGivesNoCount(t *testing.T) {
	s := newShards(1)
	s.put("a", "1")
	s.put("b", "1")
	ctx, cancel := context.WithCancel(t.Context())
	_, err := s[0].Run(ctx, api.Query{}, func(string, string) bool { cancel(); return true })
	if !errors.Is(err, api.ErrUnavailable) || !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func TestBadQueriesAreRefusedWithTheirKind(t *testing.T) {
	for _, c := range []struct {
		query api.Query
		kind  error
		cause string
	}{
		{api.Query{Where: "a ="}, api.ErrInvalid, "position 4"},
		{api.Query{Where: strings.Repeat("(", 65)}, api.ErrInvalid, "limit of 64"},
		{api.Query{Where: strings.Repeat("a", 70_000)}, api.ErrTooLarge, "64 KiB"},
		{api.Query{Limit: -1}, api.ErrInvalid, "limit"},
		{api.Query{Kind: api.QueryAggregate, GroupBy: []string{"a[any]"}}, api.ErrInvalid, "one group"},
		{api.Query{Kind: api.QueryAggregate, Aggregates: []api.Aggregate{{Function: "median"}}}, api.ErrInvalid, "unknown function"},
		{api.Query{Kind: api.QueryAggregate, Aggregates: []api.Aggregate{{Function: "sum"}}}, api.ErrInvalid, "field of sum"},
	} {
		if err := Check(c.query); !errors.Is(err, c.kind) || !strings.Contains(err.Error(), c.cause) {
			t.Errorf("got %v, want %s", err, c.cause)
		}
	}
}
