package cmd

import (
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	"github.com/paygrid/paygrid/gridtest"
)

func TestDoctorFindsEachFaultAndItsAdviceMendsIt(t *testing.T) {
	t.Parallel()
	var answer atomic.Int64
	answer.Store(http.StatusServiceUnavailable)
	hook := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(int(answer.Load())) }))
	t.Cleanup(hook.Close)
	cluster := gridtest.Start(t, gridtest.Options{Config: `
queues: {later: {}}
maps: {pending: {listeners: [{name: reverse, on: [expired], webhook: "` + hook.URL + `", retry: {attempts: 1000, max_backoff: 1s}}]}}`})
	s := newShell(t, cluster)
	s.env["PAYGRID_SERVER"] = cluster.Node(0).URL()
	s.run("queue", "add", "later", "1", "--delay", "24h").gives(0)
	s.await("nodes ok", "doctor")
	s.run("doctor").gives(0, "quorum ok", "clocks ok", "expiry ok", "listeners ok")

	s.run("hold", "start").gives(0)
	s.run("doctor").gives(1, "expiry problem expiry and delivery are held", "paygrid hold resume", "listeners ok")
	s.run("hold", "resume").gives(0)

	s.run("map", "put", "pending", "p1", "7", "--ttl", "1ms").gives(0)
	s.await("pending/reverse running 1 0", "listener", "list")
	cluster.Advance(time.Hour)
	s.await("listeners problem pending/reverse has 1 waiting, the oldest for 1h0m", "doctor")
	s.await("queues ok", "doctor") // a task that is not yet due is not stuck
	answer.Store(http.StatusGone)
	s.await("pending/reverse has 1 dead letter (money is at risk)", "doctor")
	s.run("doctor", "-o", "json").gives(1, `"level": "problem"`, "paygrid listener retry pending/reverse")
	answer.Store(http.StatusOK)
	s.run("listener", "retry", "pending/reverse").gives(0)
	s.await("listeners ok", "doctor")

	cluster.Node(2).SetSkew(time.Minute)
	s.await("clocks problem the clock of n3 is off by", "doctor")
	cluster.Node(2).Kill()
	s.await("quorum warning shards [0 1] would stop", "doctor")
	s.await("paygrid node remove n3", "doctor")
	cluster.Node(1).Kill()
	s.await("quorum problem shards [0 1] have no leader", "doctor")
	s.run("doctor").gives(1, "n2 does not answer", "paygrid recover")
}
