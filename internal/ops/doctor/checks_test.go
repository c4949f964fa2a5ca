package doctor

import (
	"context"
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/paygrid/paygrid/internal/fsm/catalog"
	"github.com/paygrid/paygrid/internal/kv/api"
)

// The command's test has the faults that a running cluster can be given. These are the rest.
func TestThresholds(t *testing.T) {
	now := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	// summary gives the cluster one payment plugin.
	summary := func(plugin, answer string, err error) func(*exam) {
		return func(e *exam) {
			var m catalog.Map
			m.Owner = plugin
			e.maps = map[string]catalog.Map{"m": m}
			e.sumUp(t.Context(), func(_ context.Context, path string) (json.RawMessage, error) {
				if !strings.Contains(path, strings.TrimSuffix(plugin, "pay")) {
					return nil, api.ErrNotFound
				}
				return json.RawMessage(answer), err
			})
		}
	}
	gauge := func(name, subscription string, value float64) func(*exam) {
		return func(e *exam) { e.nodes[1].Gauges[name] = map[string]float64{subscription: value} }
	}
	memory := func(used int64) func(*exam) {
		return func(e *exam) { e.nodes[1].MemoryUsed, e.nodes[1].MemoryBudget = used, 1024 }
	}
	for _, c := range []struct {
		want  string
		fault func(*exam)
	}{
		{"", gauge(diskFree, "", 5<<30)},
		{"disk warning b has 2.0 GiB free", gauge(diskFree, "", 2<<30)},
		{"disk problem b has 300 MiB free", gauge(diskFree, "", 300<<20)},
		{"", memory(900)},
		{"memory warning b uses 97%", memory(1000)},
		{"memory problem b is past its budget", memory(1024)},
		{"clocks warning the clock of b is off by -300ms", func(e *exam) { e.nodes[1].SkewMillis = -300 }},
		{"expiry problem expiry on b is 9s behind", gauge(expiryBehind, "", 9.5)},
		{"", gauge(certificateEnds, "", float64(now.AddDate(0, 2, 0).Unix()))},
		{"secrets warning the certificate of b ends on 2030-01-08", gauge(certificateEnds, "", float64(now.AddDate(0, 0, 7).Unix()))},
		{"secrets problem the certificate of b ends on 2029-12-31", gauge(certificateEnds, "", float64(now.AddDate(0, 0, -1).Unix()))},
		{"", gauge(authorityEnds, "ours", float64(now.AddDate(1, 0, 0).Unix()))},
		{`secrets warning the authority "ours" ends on 2030-03-01`, gauge(authorityEnds, "ours", float64(now.AddDate(0, 2, 0).Unix()))},
		{"settings warning b differs from other nodes in security.tls.ca", func(e *exam) {
			e.nodes[1].Drift = []string{"security.tls.ca"}
			e.nodes[0].Gauges[authorityEnds] = map[string]float64{"old": 4e9, "new": 4e9}
			gauge(authorityEnds, "old", 4e9)(e)
		}},
		{"nodes problem b is not ready: plugin x", func(e *exam) { e.nodes[1].NotReady = "plugin x" }},
		{"nodes warning b is draining", func(e *exam) { e.nodes[1].State = "draining" }},
		{"", gauge(subscriptionOldest, "mail", 600)},
		{"queues warning mail has 0 waiting, the oldest for 20m0s", gauge(subscriptionOldest, "mail", 1200)},
		{"queues warning mail keeps failing for at least 2 of its groups", gauge(failingGroups, "mail", 2)},
		{"listeners warning m/l is paused", func(e *exam) { e.subscriptions["m/l"] = catalog.Subscription{Map: "m", Paused: true} }},
		{"listeners problem m/l is paused, with 3 waiting", func(e *exam) {
			e.subscriptions["m/l"] = catalog.Subscription{Map: "m", Paused: true}
			gauge(subscriptionWaiting, "m/l", 3)(e)
		}},
		{"releases warning a holds the cluster at format 1", func(e *exam) {
			e.status.Format, e.nodes[0].Format, e.nodes[1].Format, e.nodes[2].Format = 1, 1, 2, 2
		}},
		{"", gauge(replicaDiffers, "0", 0)},
		{"replicas problem the replica of shard 0 on b differs", func(e *exam) {
			e.nodes[0].Gauges[replicaDiffers] = map[string]float64{"0": 1}
			gauge(replicaDiffers, "0", 2)(e)
		}},
		{"replicas problem the replicas of shard 0 differ, as seen by b,", gauge(replicaDiffers, "0", 1)},
		{"", func(e *exam) { e.nodes[1].Failures = []failure{{Series: "mail", Seconds: 59}} }},
		{"money problem a reversal fails", summary("cardpay", `{"findings":[{"level":"danger","text":"A reversal fails."}]}`, nil)},
		{"money warning marked", summary("qrpay", `{"findings":[{"level":"warning","text":"Marked."}]}`, nil)},
		{"money warning what is owed on QR payments could not be read", summary("qrpay", "", api.ErrUnavailable)},
		{"money warning what is owed on card payments could not be read", summary("cardpay", "", api.ErrNotFound)},
		{"", summary("cardpay", "", api.ErrForbidden)},
		{"plugins problem mail has been failing on b for 1m1s", func(e *exam) { e.nodes[1].Failures = []failure{{Series: "mail", Seconds: 61}} }},
		{"quorum warning shards [0] would stop", func(e *exam) { e.status.Shards[0].Replicas = []string{"a", "b"} }},
	} {
		e := exam{now: now, subscriptions: map[string]catalog.Subscription{"mail": {}}}
		e.status.Shards = []api.ShardStatus{{Leader: "a", Replicas: []string{"a", "b", "c"}}}
		for _, name := range e.status.Shards[0].Replicas {
			e.nodes = append(e.nodes, node{api.NodeStatus{Name: name, State: "alive"}, &vitals{Gauges: map[string]map[string]float64{}}})
		}
		c.fault(&e)
		var found []string
		for _, f := range e.diagnose().Findings {
			if f.Level != api.Fine {
				found = append(found, f.Check+" "+string(f.Level)+" "+f.Detail)
			}
			if (f.Advice == "") != (f.Level == api.Fine) {
				t.Errorf("%+v: each fault needs advice, and nothing else does", f)
			}
		}
		if len(found) != min(len(c.want), 1) || !strings.HasPrefix(strings.Join(found, ""), c.want) {
			t.Errorf("found %q, want %q", found, c.want)
		}
	}
}
