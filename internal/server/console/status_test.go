package console_test

import (
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/paygrid/paygrid/gridtest"
	"github.com/paygrid/paygrid/internal/server/console"
)

func (s site) status(token string, since int64) (status console.Status) {
	s.t.Helper()
	answer, _ := s.call(0, token, fmt.Sprintf("GET /console/status?since=%d", since), "", 200)
	if err := json.Unmarshal([]byte(answer), &status); err != nil {
		s.t.Fatal(err)
	}
	return status
}

func subscription(status console.Status, name string) console.Subscription {
	if i := slices.IndexFunc(status.Subscriptions, func(l console.Subscription) bool { return l.Subscription == name }); i >= 0 {
		return status.Subscriptions[i]
	}
	return console.Subscription{}
}

func TestRoutes(t *testing.T) {
	cluster := start(t).Cluster

	t.Run("the files need no token, and the status does", func(t *testing.T) {
		s := site{cluster, t}
		for path, contentType := range map[string]string{"/": "text/html", "/console/main.js": "text/javascript", "/console/console.css": "text/css"} {
			_, header := s.call(2, "", "GET "+path, "", 200)
			if !strings.HasPrefix(header.Get("Content-Type"), contentType) || header.Get("Content-Security-Policy") != console.Policy {
				t.Errorf("%s: got %v", path, header)
			}
		}
		s.call(0, "", "GET /console/absent.js", "", 404)
		s.call(0, "", "GET /console/status", "", 401)
		s.call(0, readerToken, "GET /console/status?since=yesterday", "", 400)
	})

	t.Run("one node shows the metrics of all", func(t *testing.T) {
		s := site{cluster, t}
		s.call(1, adminToken, "PUT /v1/maps/inflight/entries/a", `{"merchant":"KIOSK"}`, 201)
		s.call(1, adminToken, "PUT /v1/maps/inflight/entries/b", `{"merchant":"KIOSK"}`, 429)
		s.call(2, adminToken, "PUT /v1/maps/inflight/entries/b", `{"merchant":"KIOSK"}`, 429)
		s.do("POST /v1/listeners/orders/lapse/pause", "", 204)
		s.do("PUT /v1/maps/orders/entries/a?ttl=1ms", "1", 201)
		s.do("POST /v1/queues/mail/tasks", `{"value":"ann"}`, 202)
		var status console.Status
		gridtest.Eventually(t, "every figure", func() bool {
			status = s.status(readerToken, 0)
			var refusals, backlog float64
			var latency, lateness bool
			for _, point := range status.Points {
				refusals, backlog = refusals+math.Ceil(point.Refusals), point.Backlog
				latency, lateness = latency || point.Latency != nil, lateness || point.Lateness != nil
			}
			work := subscription(status, "mail").Work
			return refusals > 0 && latency && lateness && backlog == 1 &&
				work != nil && work.Failed == 1 && work.Handler.Calls > 0 && work.Stages["send"].Seconds >= 0.02
		})
		if !subscription(status, "orders/lapse").OnExpiry || subscription(status, "mail").OnExpiry || status.Caller.Admin {
			t.Fatalf("got %+v", status)
		}
		last := status.Points[len(status.Points)-1].At
		if later := s.status(readerToken, last).Points; len(later) > 0 && later[0].At <= last {
			t.Fatalf("since %d, got %+v", last, later)
		}
	})

	t.Run("a token sees only what it reaches", func(t *testing.T) {
		var status console.Status
		gridtest.Eventually(t, "the shards to answer", func() bool {
			status = site{cluster, t}.status(narrowToken, 0)
			return status.Maps != nil && status.Subscriptions != nil
		})
		if len(status.Maps) != 1 || len(status.Subscriptions)+len(status.Points)+len(status.Findings)+len(status.Summaries) > 0 || status.Cluster != nil || !status.Caller.Limited {
			t.Fatalf("got %+v", status)
		}
	})

	t.Run("no token reads the card keys", func(t *testing.T) {
		for _, path := range []string{"entries", "entries/registry", "watch", "aggregate?group_by=development"} {
			site{cluster, t}.do("GET /v1/maps/cardpay.keys/"+path, "", 403)
		}
	})

	t.Run("a node without a quorum still answers", func(t *testing.T) {
		cluster.Node(1).Kill()
		cluster.Node(2).Kill()
		var status console.Status
		gridtest.Eventually(t, "the loss to show", func() bool {
			status = site{cluster, t}.status(readerToken, 0)
			return len(status.Points) > 0 && status.Points[len(status.Points)-1].Partial
		})
		if status.Findings[0].Level != "danger" || status.Subscriptions != nil || !slices.Equal(status.Silent, []string{"n2", "n3"}) {
			t.Fatalf("got %+v", status)
		}
	})
}
