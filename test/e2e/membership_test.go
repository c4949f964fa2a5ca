//go:build linux

package e2e

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/paygrid/paygrid/gridtest"
	"github.com/paygrid/paygrid/internal/kv/api"
	"github.com/paygrid/paygrid/internal/testutil/must"
)

// A load adds and removes entries through some nodes, and fails the test at any other answer than
// the right one.
type load struct {
	rounds  atomic.Int64
	stopped atomic.Bool
	running sync.WaitGroup
}

func startLoad(t *testing.T, through ...*server) *load {
	l := new(load)
	t.Cleanup(l.stop)
	for _, s := range through {
		node := s.caller
		l.running.Go(func() {
			for i := 0; !l.stopped.Load(); i++ {
				entry := fmt.Sprintf(" /v1/maps/load/entries/%s-%d", s.name, i)
				for _, method := range []string{"PUT", "GET", "DELETE"} {
					if status, answer := node.try(method+entry, map[string]string{"PUT": "1"}[method]); status/100 != 2 {
						t.Errorf("%s%s gave %d: %s", method, entry, status, answer)
						return
					}
				}
				l.rounds.Add(1)
				time.Sleep(5 * time.Millisecond) // leaves the processor to other tests
			}
		})
	}
	l.flow(t)
	return l
}

func (l *load) flow(t *testing.T) {
	t.Helper()
	from := l.rounds.Load()
	gridtest.Eventually(t, "the load to flow", func() bool { return l.rounds.Load() > from+5 || t.Failed() })
}

func (l *load) stop() {
	l.stopped.Store(true)
	l.running.Wait()
}

func byName(address string) string {
	_, port, _ := net.SplitHostPort(address)
	return "localhost:" + port
}

func TestAClusterGrowsRestartsAndShrinksWithoutAFailedRequest(t *testing.T) {
	startsProcesses(t)
	config := writeFile(t, "grid.yaml", "cluster: {shards: 3}")
	nodes := []*server{newServer(t, "n1", config).start(t).awaitReady(t)}
	for i := range 20 {
		nodes[0].want(t, 200, fmt.Sprint("PUT /v1/maps/kept/entries/", i), "1")
	}
	traffic := startLoad(t, nodes[0])
	for _, name := range []string{"n2", "n3"} {
		nodes = append(nodes, newServer(t, name, config).start(t, "--join", byName(nodes[0].clusterAddr)).awaitReady(t))
	}
	leaders := map[string]bool{}
	for _, shard := range nodes[0].awaitCluster(t, 3).Shards {
		if leaders[shard.Leader] = true; len(shard.Replicas) != 3 {
			t.Errorf("shard %d is on %v", shard.ID, shard.Replicas)
		}
	}
	if traffic.stop(); len(leaders) != 3 {
		t.Errorf("the leaders are %v", leaders)
	}

	for i, restarting := range nodes {
		others := slices.Delete(slices.Clone(nodes), i, i+1)
		traffic = startLoad(t, others...)
		if status := restarting.signal(syscall.SIGTERM); status != 0 {
			t.Errorf("%s ended with status %d", restarting.name, status)
		}
		if log := readFile(t, restarting.logFile); strings.Contains(log, "not every shard was handed over") {
			t.Errorf("%s left shards without a leader:\n%s", restarting.name, log)
		}
		traffic.flow(t)
		restarting.move(t)
		restarting.start(t, "--join", byName(others[0].clusterAddr)).awaitReady(t)
		traffic.flow(t)
		traffic.stop()
	}

	startLoad(t, nodes[1], nodes[2])
	operator := shellFor(nodes[1].url)
	fourth := newServer(t, "n4", config).start(t, "--join", nodes[1].clusterAddr).awaitReady(t)
	if status := fourth.awaitCluster(t, 4); !slices.ContainsFunc(status.Shards, func(s api.ShardStatus) bool { return slices.Contains(s.Replicas, "n4") }) {
		t.Errorf("the new node took no replica: %+v", status.Shards)
	}
	wantText(t, operator.run(t, 0, "node", "drain", "n1"), "n1 is drained")
	wantText(t, operator.run(t, 0, "node", "list"), "draining", fourth.clusterAddr)
	wantText(t, operator.run(t, 1, "node", "remove", "n9"), `no node is named "n9"`)
	operator.run(t, 0, "node", "undrain", "n1")
	nodes[1].awaitCluster(t, 4)
	wantText(t, operator.run(t, 0, "node", "remove", "n1"), "n1 is removed")
	if status := nodes[1].want(t, 200, "GET /v1/cluster", ""); strings.Contains(status, `"n1"`) {
		t.Errorf("node remove returned before the node was gone: %s", status)
	}
	nodes[0].awaitEnd(t, "removed from the cluster")
	for _, shard := range fourth.awaitCluster(t, 3).Shards {
		if slices.Sort(shard.Replicas); !slices.Equal(shard.Replicas, []string{"n2", "n3", "n4"}) {
			t.Errorf("shard %d is on %v", shard.ID, shard.Replicas)
		}
	}
	wantText(t, fourth.want(t, 200, "GET /v1/maps/kept/count", ""), `"count":20`)
}

func TestReplicasSpreadOverZonesAndADeadNodesAreRebuilt(t *testing.T) {
	startsProcesses(t)
	config := writeFile(t, "grid.yaml", "cluster: {shards: 2, replicas: 3, rebuild_after: 2s}")
	// As behind a headless service: one name, one port, and an address for each node.
	var nodes []*server
	var hosts []netip.Addr
	_, port, _ := net.SplitHostPort(newServer(t, "", "").clusterAddr)
	for i, name := range []string{"a1", "a2", "b1", "c1"} {
		nodes, hosts = append(nodes, newServer(t, name, config)), append(hosts, netip.AddrFrom4([4]byte{127, 0, 0, byte(11 + i)}))
		nodes[i].clusterAddr = net.JoinHostPort(hosts[i].String(), port)
	}
	dns := startDNS(t, hosts)
	for _, n := range nodes {
		n.variables = dns
		n.start(t, "--zone", n.name[:1], "--join", "paygrid.test:"+port, "--expect=4")
	}
	for _, n := range nodes {
		n.awaitReady(t)
	}
	placed := func(status api.ClusterStatus) (shards []string) {
		for _, shard := range status.Shards {
			shards = append(shards, strings.Join(slices.Sorted(slices.Values(shard.Replicas)), " "))
		}
		return slices.Sorted(slices.Values(shards))
	}
	if shards := placed(nodes[1].awaitCluster(t, 4)); !slices.Equal(shards, []string{"a1 b1 c1", "a2 b1 c1"}) {
		t.Errorf("the shards are on %q", shards)
	}
	for i := range 20 {
		nodes[1].want(t, 200, fmt.Sprint("PUT /v1/maps/kept/entries/", i), "1")
	}

	nodes[0].signal(syscall.SIGKILL)
	gridtest.Eventually(t, "the replicas to be rebuilt", func() bool {
		status := nodes[1].status()
		return !status.Moving && slices.Equal(placed(status), []string{"a2 b1 c1", "a2 b1 c1"})
	})
	shellFor(nodes[1].url).run(t, 0, "node", "remove", "a1")
	nodes[2].signal(syscall.SIGKILL) // only the rebuilt replica now makes a majority
	nodes[1].await(t, "GET /v1/maps/kept/count", `"count":20`)
}

func TestSIGTERMLetsARunningHandlerFinish(t *testing.T) {
	startsProcesses(t)
	var calls atomic.Int64
	answer, release := context.WithCancel(t.Context())
	defer release()
	webhook := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
		calls.Add(1)
		<-answer.Done()
	}))
	t.Cleanup(webhook.Close)
	n := newServer(t, "n1", writeFile(t, "grid.yaml", fmt.Sprintf("cluster: {shards: 1}\nqueues: {mail: {webhook: %q}}", webhook.URL)))
	n.start(t).awaitReady(t).want(t, 202, "POST /v1/queues/mail/tasks", `{"value":1}`)
	gridtest.Eventually(t, "the call", func() bool { return calls.Load() > 0 })

	must.OK(t, n.process.Process.Signal(syscall.SIGTERM))
	gridtest.Eventually(t, "the port to close", func() bool {
		status, _ := n.try("GET /healthz", "")
		return status == 0
	})
	release()
	gridtest.Eventually(t, "the node to end", n.hasEnded)
	status := n.process.ProcessState.ExitCode()
	n.start(t).awaitReady(t).await(t, "GET /v1/cluster/hold", `"lanes":[]`)
	if status != 0 || calls.Load() != 1 {
		t.Errorf("the node ended with status %d, and the task ran %d times", status, calls.Load())
	}
}

func TestSkewIsShown(t *testing.T) {
	startsProcesses(t)
	c := gridtest.Start(t, gridtest.Options{})
	c.Node(2).SetSkew(time.Hour)
	gridtest.Eventually(t, "the skewed node to lead nothing", func() bool {
		status := caller{url: c.Node(0).URL()}.awaitCluster(t, 3)
		return status.Nodes[2].SkewMillis > 3_590_000 && status.Shards[0].Leader != "n3" && status.Shards[1].Leader != "n3"
	})
	for line := range strings.Lines(shellFor(c.Node(0).URL()).run(t, 0, "node", "list")) {
		fields := strings.Fields(line)
		skew, _ := time.ParseDuration(fields[len(fields)-5])
		if (skew.Round(time.Minute) == time.Hour) != (fields[0] == "n3") {
			t.Errorf("node list has the line: %s", line)
		}
	}
}

func TestADamagedNodeStopsAndIsReplacedByAWipedOne(t *testing.T) {
	startsProcesses(t)
	config := writeFile(t, "grid.yaml", "cluster: {shards: 1}")
	nodes := []*server{newServer(t, "n1", config), newServer(t, "n2", config), newServer(t, "n3", config)}
	join := "--join=" + nodes[0].clusterAddr + "," + nodes[1].clusterAddr + "," + nodes[2].clusterAddr
	for _, n := range nodes {
		n.start(t, join, "--expect=3")
	}
	const value = "a-value-0123456789-to-find"
	victim := nodes[2].awaitReady(t)
	nodes[0].awaitReady(t)
	// With one of the others down, whatever is acknowledged has reached the victim.
	nodes[1].awaitReady(t).signal(syscall.SIGTERM)
	victim.want(t, 200, "PUT /v1/maps/kept/entries/k", value)
	nodes[1].start(t, join).awaitReady(t)
	victim.signal(syscall.SIGTERM)

	holding := filesHolding(t, victim.dataDir, value)
	if len(holding) == 0 {
		t.Fatal("without encryption, the value should be on disk as it is")
	}
	for _, path := range holding {
		must.OK(t, os.WriteFile(path, []byte(strings.ReplaceAll(readFile(t, path), value, strings.ToUpper(value))), 0o600))
	}
	victim.start(t, join).awaitEnd(t, "damaged", victim.dataDir)

	must.OK(t, os.RemoveAll(victim.dataDir))
	victim.start(t, join, "--expect=3").awaitReady(t).awaitCluster(t, 3)
	nodes[0].signal(syscall.SIGTERM)
	victim.want(t, 200, "PUT /v1/maps/kept/entries/other", "1")
	wantText(t, victim.want(t, 200, "GET /v1/maps/kept/entries/k", ""), value)
}

// A worker drops a receipt that gets 400, and its task would run again.
func TestANodeThatWaitsForItsClusterCallsNoReceiptInvalid(t *testing.T) {
	startsProcesses(t)
	s := newServer(t, "n1", writeFile(t, "grid.yaml", ""))
	s.start(t, "--expect=3", "--join", s.clusterAddr).await(t, "GET /healthz", "ok\n")
	for _, report := range []string{"ack", "extend", "release"} {
		s.want(t, 503, "POST /v1/queues/mail/"+report, `{"receipts":["1-0-2-0"]}`)
	}
}
