package httpapi_test

import (
	"bufio"
	"context"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/paygrid/paygrid/grid"
	"github.com/paygrid/paygrid/gridtest"
	"github.com/paygrid/paygrid/internal/server/httpapi"
	"github.com/paygrid/paygrid/plugin"
)

// multiples is a plugin with a named predicate.
type multiples struct{}

func (multiples) Name() string               { return "multiples" }
func (multiples) Stop(context.Context) error { return nil }
func (multiples) Start(_ context.Context, host plugin.Host) error {
	return grid.DefinePredicate(host.Grid(), "multiple", func(key int, _ string, of int) bool { return key%of == 0 })
}

func where(predicate string) string { return "?where=" + url.QueryEscape(predicate) }

// watch returns a function that waits for the stream's next event, as "type data".
func (s *site) watch(path string, headers ...string) func() string {
	response := s.open("GET "+path, nil, headers...)
	s.t.Cleanup(func() { _ = response.Body.Close() })
	answer{t: s.t, status: response.StatusCode, header: response.Header}.is(200).has("Content-Type", "text/event-stream")
	lines := bufio.NewScanner(response.Body)
	lines.Buffer(nil, 4<<20)
	return func() string {
		for lines.Scan() {
			if name, ok := strings.CutPrefix(lines.Text(), "event: "); ok && lines.Scan() {
				return name + " " + strings.TrimPrefix(lines.Text(), "data: ")
			}
		}
		return "the end"
	}
}

func TestQueries(t *testing.T) {
	s := start(t, gridtest.Options{
		Config: "maps: {timed: {ttl: 1h}}", Plugins: func() []plugin.Plugin { return []plugin.Plugin{multiples{}} },
	})
	var lines strings.Builder
	for i := range 1200 {
		fmt.Fprintf(&lines, `{"key":"%d","value":{"shop":%q,"amount":%d}}`+"\n", i, []string{"a", "Kim's", "山田"}[i%3], i)
	}
	s.do("POST /v1/maps/sales/import", lines.String()).is(200, `{"stored":1200}`)

	s.run("counts and aggregates", func(s *site) {
		s.do("GET /v1/maps/sales/count", "").equals(`{"count":1200}` + "\n")
		s.do("GET /v1/maps/unused/count", "").is(200, `{"count":0}`)
		s.do("GET /v1/maps/unused/entries", "").is(200, `{"entries":[],"next":""}`)
		s.do("GET /v1/maps/sales/count"+where("shop = 山田"), "").is(200, ":400}")
		s.do("GET /v1/maps/sales/count"+where("shop = ? AND amount < ?")+"&arg=Kim's&arg=30", "").is(200, ":10}")
		s.do("GET /v1/maps/sales/count"+where("shop = ?")+"&arg="+url.QueryEscape("x' OR shop = 'a"), "").is(200, ":0}")
		s.do("GET /v1/maps/sales/count?named=multiple&argument=100", "").is(200, ":12}")
		s.do("GET /v1/maps/sales/count"+where("shop = a AND"), "").refused(400, "position 13")
		s.do("GET /v1/maps/sales/count?were=shop", "").refused(400, "were: unknown parameter")
		s.do("GET /v1/maps/sales/aggregate"+where("amount < 6")+"&group_by=shop&sum=amount&avg=amount&min=amount&max=amount", "").
			is(200, `{"key":{"shop":"a"},"count":2,"values":{"avg(amount)":1.5,"max(amount)":3,"min(amount)":0,"sum(amount)":3}}`)
	})

	s.run("an index is added to a live map", func(s *site) {
		s.do("GET /v1/maps/sales/explain"+where("shop = a"), "").is(200, `"examined":1200`)
		s.do("PUT /v1/config", `{"maps":{"timed":{"ttl":"1h"},"sales":{"indexes":["shop"]}}}`).is(204)
		s.await("/v1/maps/sales/explain"+where("shop = a"), `"examined":400`)
		s.do("GET /v1/maps/sales", "").is(200, `"entries":1200`, "hash(shop)")
	})

	s.run("pages give each entry once, through any node", func(s *site) {
		seen, calls := map[string]bool{}, 0
		for page := (httpapi.Page{}); calls == 0 || page.Next != ""; calls++ {
			s.do("GET /v1/maps/sales/entries"+where("shop != a")+"&limit=300&cursor="+page.Next, "").into(&page)
			for _, entry := range page.Entries {
				seen[entry.Key.Key] = !seen[entry.Key.Key]
			}
		}
		for i := range 1200 {
			if seen[fmt.Sprint(i)] != (i%3 != 0) || calls != 3 {
				s.t.Fatalf("after %d pages, entry %d is wrong", calls, i)
			}
		}
		s.do("GET /v1/maps/sales/entries?limit=10001", "").refused(400, "limit")
		s.do("GET /v1/maps/sales/entries?cursor=x", "").refused(400, "cursor")
	})

	s.run("clearing takes all=true", func(s *site) {
		s.do("DELETE /v1/maps/sales/entries", "").refused(400, "all=true")
		s.do("DELETE /v1/maps/sales/entries?where=+", "").refused(400, "all=true")
		s.do("DELETE /v1/maps/sales/entries"+where("shop = a"), "").is(200, `{"removed":400}`)
		s.do("DELETE /v1/maps/sales/entries?all=true", "").is(200, `{"removed":800}`)
	})

	s.run("an export imports as the same bytes and deadlines", func(s *site) {
		values := map[string]string{"注文/1?ttl=5h": `{ "a": "<b>" }`, "lines?ttl=0": "{\n}", "%FF?ttl=0": "\xff", "empty?ttl=0": "", "null?ttl=0": "null"}
		for key, value := range values {
			s.do("PUT /v1/maps/source/entries/"+key, value).is(201)
		}
		s.do("POST /v1/maps/timed/import", s.do("GET /v1/maps/source/export", "").is(200).body).is(200, `{"stored":5}`)
		for key, value := range values {
			key, _, _ = strings.Cut(key, "?")
			deadline := s.do("GET /v1/maps/source/entries/"+key, "").header.Get(httpapi.ExpiresHeader)
			s.do("GET /v1/maps/timed/entries/"+key, "").equals(value).has(httpapi.ExpiresHeader, deadline)
		}
		s.do("POST /v1/maps/timed/import", `{"key":"silent","value":1}`).is(200)
		s.do("GET /v1/maps/timed/ttl/silent", "").is(200, `"ttl_ms":3`)
	})

	s.run("an import stops at a bad line, and says what it stored", func(s *site) {
		s.do("POST /v1/maps/cut/import", lines.String()+"\n"+`{"key":"x"}`+"\n"+`{"key":"y","value":1}`).refused(400, `"line":1202`, `"stored":1200`)
		s.do("GET /v1/maps/cut/count", "").is(200, ":1200}")
	})

	s.run("a watch streams the events that pass its predicate", func(s *site) {
		s.do("GET /v1/maps/live/watch"+where("n >"), "").refused(400, "position")
		next := s.watch("/v1/maps/live/watch" + where("n > 0"))
		s.do("PUT /v1/maps/live/entries/k", `{"n":0}`)
		s.do("DELETE /v1/maps/live/entries/k", "")
		s.do("PUT /v1/maps/live/entries/k", "{\n\"n\":1}")
		s.do("PUT /v1/maps/live/entries/k", `{"n":2}`)
		s.do("DELETE /v1/maps/live/entries/k", "")
		s.do("PUT /v1/maps/live/entries/k?ttl=1h", `{"n":3}`)
		s.Advance(time.Hour)
		for _, want := range []string{`added "value":{"n":1}`, `updated "old_value":{"n":1}`, `removed "value":{"n":2}`, `added "key":"k"`, `expired "expires_at"`} {
			name, fragment, _ := strings.Cut(want, " ")
			if got := next(); !strings.HasPrefix(got, name+" ") || !strings.Contains(got, fragment) {
				s.t.Fatalf("got %s, want %s", got, want)
			}
		}
	})

	s.run("a watch says when it has missed events", func(s *site) {
		if got := s.watch("/v1/maps/live/watch", "Last-Event-ID: 1")(); !strings.HasPrefix(got, "missed ") {
			s.t.Fatalf("a browser that reconnects got %s", got)
		}
		// The watcher's node is cut off while the others elect another leader, and more changes pass than that keeps unwatched.
		leader := s.Leader("live", "k")
		s.calls = slices.Index(s.Nodes(), leader) + 2
		next := s.watch("/v1/maps/live/watch")
		s.Isolate(leader)
		other := grid.NewMap[string, string](s.Grid(), "live")
		for range 2 {
			gridtest.Eventually(s.t, "a write", func() bool { return other.Put(s.t.Context(), "k", strings.Repeat("x", 600<<10)) == nil })
		}
		s.Heal()
		if got := next(); !strings.HasPrefix(got, "missed ") {
			s.t.Fatalf("got %s", got)
		}
	})
}
