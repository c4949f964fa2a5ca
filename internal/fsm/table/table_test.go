package table

import (
	"fmt"
	"runtime"
	"sync"
	"testing"

	"github.com/paygrid/paygrid/config"
	"github.com/paygrid/paygrid/internal/fsm/command"
	"github.com/paygrid/paygrid/internal/kv/api"
)

// shards is a map spread over tables as a cluster would spread it.
type shards []*Table

func newShards(n int, indexes ...config.Index) (s shards) {
	for i := range n {
		s = append(s, New())
		s[i].SetIndexes(indexes)
	}
	return s
}

func (s shards) of(key string) *Table { return s[command.Slot(key)%len(s)] }

func (s shards) put(key, format string, args ...any) {
	s.of(key).Put(NewEntry(key, fmt.Appendf(nil, format, args...), Extra{}))
}

func (s shards) try(t testing.TB, q api.Query, named func(key, value string) bool) (api.QueryResult, error) {
	return Gather(q, func(q api.Query) (parts []api.QueryResult, err error) {
		for _, table := range s {
			part, err := table.Run(t.Context(), q, named)
			if err != nil {
				return nil, err
			}
			parts = append(parts, part)
		}
		return parts, nil
	})
}

func (s shards) query(t testing.TB, q api.Query) api.QueryResult {
	t.Helper()
	result, err := s.try(t, q, nil)
	if err != nil {
		t.Fatalf("%s: %v", q.Where, err)
	}
	return result
}

func on(fields ...string) config.Index { return config.Index{Fields: fields} }

func TestATableAccountsForWhatItHolds(t *testing.T) {
	table, first := New(), NewEntry("key", "one", Extra{})
	if ref, old := table.Put(first); table.At(ref) != first || old != nil {
		t.Error("Put did not return what it stored")
	}
	if _, old := table.Put(NewEntry("key", "second", Extra{})); old != first {
		t.Error("Put did not return what it replaced")
	}
	if got := table.Get("key"); got.Key() != "key" || got.Value() != "second" || table.Len() != 1 || table.Bytes() != 9 {
		t.Errorf("holds %v, in %d bytes", got, table.Bytes())
	}
	if table.Delete("other") != nil || table.Delete("key") == nil || table.Get("key") != nil || table.Bytes() != 0 {
		t.Error("Delete left something behind")
	}
}

func TestACopyIsReadWhileItsOriginalIsWritten(t *testing.T) {
	s := newShards(1, on("round"))
	var readers sync.WaitGroup
	for round := range 20 {
		for i := range 500 {
			s.put(fmt.Sprint(i), `{"round":%d}`, round)
		}
		frozen := shards{s[0].Copy()}
		readers.Go(func() {
			page, err := frozen.try(t, api.Query{Kind: api.QueryKeys, Where: fmt.Sprint("round = ", round), Limit: 1000}, nil)
			if err != nil || len(page.Entries) != 500 {
				t.Errorf("round %d: %d entries, %v", round, len(page.Entries), err)
			}
		})
	}
	readers.Wait()
}

func heapInUse() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func TestAnEntryTakesLittleMemoryAndGivesItBack(t *testing.T) {
	const entries = 50_000
	before, table, value := heapInUse(), New(), make([]byte, 200)
	for i := range entries {
		table.Put(NewEntry(fmt.Sprintf("%020d", i), value, Extra{}))
	}
	full := (heapInUse() - before) / entries
	for i := range entries * 9 / 10 {
		table.Delete(fmt.Sprintf("%020d", i))
	}
	thinned := (heapInUse() - before) / int64(table.Len())
	if t.Logf("bytes per entry: %d, and %d after most were removed", full, thinned); full > 305 || thinned > 350 {
		t.Error("that is too many")
	}
	runtime.KeepAlive(table)
}

// The merchant has a hundredth of the entries, so its matches grow with the map.
func BenchmarkIndexedCount(b *testing.B) {
	for _, entries := range []int{10_000, 1_000_000} {
		s := newShards(6, on("merchant"))
		for i := range entries {
			s.put(fmt.Sprint("tx", i), `{"merchant":"M%03d","amount":%d}`, i%100, i)
		}
		var queries []api.Query
		for merchant := range 100 {
			queries = append(queries, api.Query{Where: fmt.Sprintf("merchant = 'M%03d'", merchant)})
		}
		runtime.GC()
		b.Run(fmt.Sprint(entries), func(b *testing.B) {
			for i := 0; b.Loop(); i++ {
				if count := s.query(b, queries[i%100]).Count; count != int64(entries/100) {
					b.Fatalf("counted %d", count)
				}
			}
		})
	}
}

func BenchmarkPut(b *testing.B) {
	for name, indexes := range map[string][]config.Index{"plain": nil, "indexed": {on("merchant"), on("amount")}} {
		b.Run(name, func(b *testing.B) {
			table := newShards(1, indexes...)[0]
			entries := make([]*Entry, 200_000)
			for i := range entries {
				entries[i] = NewEntry(fmt.Sprintf("%020d", i/2), fmt.Appendf(nil, `{"merchant":"M%03d","amount":%d,"note":"%0155d"}`, i%100, i, 0), Extra{})
			}
			for i := 0; b.Loop(); i++ {
				table.Put(entries[i*7%len(entries)])
			}
		})
	}
}
