package httpapi_test

import (
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/paygrid/paygrid/gridtest"
	"github.com/paygrid/paygrid/internal/kv/api"
	"github.com/paygrid/paygrid/internal/server/httpapi"
)

func TestAdministration(t *testing.T) {
	var accepting atomic.Bool
	hook := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if !accepting.Load() {
			w.WriteHeader(http.StatusBadRequest)
		}
	}))
	t.Cleanup(hook.Close)
	s := start(t, gridtest.Options{Config: `
maps:
  inflight: {limits: [{by: merchant, max: 1}, {name: large, where: amount > 100, max: 0}]}
  heard:
    single_slot: true
    listeners:
      - {name: hook, on: added, where: this > 0, webhook: "` + hook.URL + `?code=hush", retry: {attempts: 1}, max_pending: 2}
queues: {mail: {}}`})

	s.run("the node and the cluster", func(s *site) {
		for _, path := range []string{"/healthz", "/readyz", "/", "/debug/pprof/heap"} {
			s.do("GET "+path, "").is(200)
		}
		var status api.ClusterStatus
		s.do("GET /v1/cluster", "").into(&status)
		if len(status.Nodes) != 3 || status.Nodes[2].State != "alive" || status.Shards[1].Leader == "" || len(status.Shards[1].Replicas) != 3 {
			s.t.Fatalf("got %+v", status)
		}
		s.do("GET /v1/maps", "").is(200, `"name":"inflight"`)
		s.do("GET /v1/maps/unused", "").refused(404)
		s.do("GET /metrics", "").is(200, `paygrid_http_requests_total{route="GET /v1/cluster",status="200"} 1`)
		s.do("POST /v1/nodes/n9/drain", "").refused(404, "n9")
		s.do("DELETE /v1/nodes/n9", "").refused(404, "n9")
		s.do("POST /v1/nodes/n1/undrain", "").is(204)
		s.do("POST /v1/cluster/resize", `{}`).refused(400, "replicas")
		s.do("POST /v1/cluster/resize", `{"replicas":8}`).refused(400, "between 1 and 7")
		s.do("POST /v1/cluster/resize", `{"replicas":7}`).refused(409, "add or undrain nodes first")
		s.do("POST /v1/cluster/resize", `{"replicas":1}`).is(204)
		s.do("POST /v1/queues/mail/tasks", `{"value":1}`+"\n"+`{"value":2,"priority":"low","delay":"5s"}`).is(202, `"accepted":2`)
	})

	s.run("the OpenAPI document", func(s *site) {
		var document struct {
			Paths      map[string]map[string]struct{ Summary string }
			Components struct {
				Schemas map[string]*struct{ Properties map[string]any }
			}
		}
		served := s.do("GET /openapi.json", "").is(200, `"openapi":"3.1.0"`, `"name":"Idempotency-Key"`, `"max_idle":{`)
		served.into(&document)
		for _, route := range []string{"put /v1/maps/{map}/entries/{key}", "get /v1/maps/{map}/watch", "post /v1/queues/{queue}/tasks", "get /v1/cluster"} {
			if method, path, _ := strings.Cut(route, " "); document.Paths[path][method].Summary == "" {
				s.t.Errorf("%s is missing", route)
			}
		}
		for _, reference := range regexp.MustCompile(`"#/components/schemas/(\w+)"`).FindAllStringSubmatch(served.body, -1) {
			if document.Components.Schemas[reference[1]] == nil {
				s.t.Fatalf("%s is not defined", reference[0])
			}
		}
		// The generator leaves out the fields of an embedded type that is not exported.
		for _, name := range []string{"Leased", "Extension", "Postponement", "TaskFailure"} {
			if schema := document.Components.Schemas[name]; schema == nil || schema.Properties["receipts"] == nil {
				s.t.Errorf("%s lacks its receipts", name)
			}
		}
	})

	s.run("limits", func(s *site) {
		const value = `{"merchant":"M1"}`
		s.do("PUT /v1/maps/inflight/entries/a", value).is(201)
		s.do("PUT /v1/maps/inflight/entries/b", value).refused(429, `"limit":{"map":"inflight","name":"merchant","value":"M1","max":1}`)
		s.do("PUT /v1/maps/inflight/entries/b", `{"amount":101}`).refused(429, `"name":"large"`)
		s.do("PUT /v1/limits/inflight/merchant?value=M1", `{"max":2}`).is(204)
		s.do("PUT /v1/limits/inflight/merchant", `{}`).refused(400, "max")
		s.do("POST /v1/maps/inflight/import", `{"key":"b","value":`+value+"}\n"+`{"key":"c","value":`+value+"}").refused(429, `"line":2`, `"stored":1`)
		s.do("GET /v1/limits/inflight", "").is(200, `{"value":"M1","used":2,"max":2}`)
		s.do("DELETE /v1/limits/inflight/merchant?value=M1", "").is(204)
		s.do("GET /v1/limits", "").is(200, `{"value":"M1","used":2,"max":1}`)
	})

	s.run("what config shows can be applied, and holds no secret", func(s *site) {
		for _, format := range []string{"json", "yaml"} {
			shown := s.do("GET /v1/config?format="+format, "").is(200, "inflight").body
			s.do("PUT /v1/config", shown).is(204)
			s.do("GET /v1/config?format="+format, "").equals(shown)
			if strings.Contains(shown, "hush") {
				s.t.Errorf("got %s", shown)
			}
		}
		s.do("PUT /v1/config", "maps:\n  a: {tll: 1s}").refused(400, "body:2", "tll")
		s.do("PUT /v1/config", "").refused(400)
	})

	s.run("listeners", func(s *site) {
		const path = " /v1/listeners/heard/hook/"
		s.do("POST"+path+"pause", "").is(204)
		s.do("PUT /v1/maps/heard/entries/unheard", "0").is(201)
		s.do("PUT /v1/maps/heard/entries/1", "1").is(201)
		s.do("PUT /v1/maps/heard/entries/2", "2").is(201)
		s.do("PUT /v1/maps/heard/entries/3", "3").refused(507, "heard/hook")
		s.do("GET /v1/listeners", "").is(200, `"paused":true,"pending":2`)
		s.do("PUT /v1/config", "{}").refused(409, "--force")
		s.do("POST"+path+"resume", "").is(204)
		s.await("/v1/listeners", `"pending":0,"dead":2`)
		var dead httpapi.DeadLetters
		s.do("GET"+path+"dead", "").is(200, `"key":"1","value":1`).into(&dead)
		s.do("POST"+path+"drop", "").refused(400, "id")
		s.do("POST"+path+"drop?id="+dead.DeadLetters[0].ID, "").is(200, `{"count":1}`)
		s.do("POST"+path+"retry?id="+dead.DeadLetters[0].ID, "").refused(404)
		accepting.Store(true)
		s.do("POST"+path+"retry?all=true", "").is(200, `{"count":1}`)
		s.await("/v1/listeners", `"pending":0,"dead":0`)
		s.do("DELETE /v1/listeners/heard/nobody", "").refused(404)
	})

	s.run("a hold stops expiry", func(s *site) {
		s.do("PUT /v1/maps/held/entries/k?ttl=1h", "1").is(201)
		s.do("POST /v1/cluster/hold", "").is(204)
		s.Advance(time.Hour)
		s.await("/v1/maps/held", `"overdue":1`)
		s.do("POST /v1/cluster/resume", "").is(204)
		s.await("/v1/maps/held", `"entries":0`)
	})
}
