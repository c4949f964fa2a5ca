package faults

import (
	"context"
	"crypto/tls"
	"fmt"
	"net/http"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/paygrid/paygrid/internal/dev/localcluster"
)

// The timing and the number of replicas are the defaults.
const config = `maps:
  registers: {%[3]s}
  probes: {}
  counts: {%[3]s}
  ballast: {%[3]s}
  pending:
    %[3]s
    listeners:
      - {name: reverse, on: [expired], webhook: "%[1]s", retry: {backoff: 50ms, max_backoff: 500ms}}
  inflight:
    limits:
      - {by: merchant, max: %[2]d}
queues:
  ordered: {webhook: "%[1]s", concurrency: 16, retry: {attempts: 0, backoff: 50ms, max_backoff: 500ms}}
plugins:
`

// A stage is the processes of a run and all that surrounds them. Workloads may use its receiver
// and the methods in calls.go. The rest belongs to the goroutine that plays the schedule.
type stage struct {
	options  Options
	network  *network
	receiver *receiver
	cluster  *localcluster.Cluster
	disks    map[string]Disk
	tls      *tls.Config // nil without
	web      *http.Client
	stops    []func() // of clients and payment hosts

	declared int // nodes, so far
	members  []*member
	drained  *member
	widened  bool // by the last resize
	shards   int  // that the last growth asked for
	injected []injection
	resumed  map[string][]time.Duration

	serving atomic.Pointer[[]*member] // those that callers use

	mu        sync.Mutex
	surprises []string
}

func (s *stage) setUp(ctx context.Context, workloads map[string]workload) (err error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	o := s.options
	text, secured, err := o.Setup.prepare(o.Dir)
	s.tls, s.network, s.receiver, s.disks = secured, newNetwork(secured), newReceiver(), map[string]Disk{}
	s.web = &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 32, TLSClientConfig: secured}}
	if err != nil {
		return err
	}
	text += fmt.Sprintf(config, s.receiver.server.URL, limit, map[bool]string{true: "storage: disk"}[o.Setup.Disk])
	for _, w := range workloads {
		if host, ok := w.(paymentHost); ok {
			section, stop, err := host.startHost(ctx, o)
			if err != nil {
				return err
			}
			text, s.stops = text+section, append(s.stops, stop)
		}
	}
	s.cluster, err = localcluster.Start(ctx, localcluster.Options{
		Binary: o.Binary, Dir: o.Dir, Nodes: fewestMembers, Config: text, AllPorts: true, TLS: secured, Prepare: s.prepare,
	})
	if err != nil {
		return err
	}
	for _, node := range s.cluster.Nodes {
		if err := s.enrol(ctx, node); err != nil {
			return err
		}
	}
	return nil
}

func (s *stage) prepare(node *localcluster.Node) (err error) {
	node.Use(s.firstBinary(s.declared))
	s.declared++
	if s.options.NewDisk != nil {
		s.disks[node.Name] = s.options.NewDisk()
		node.DataDir = filepath.Join(s.disks[node.Name].Dir, "data")
	}
	node.AdvertiseAddr, err = s.network.addRelay(node.Name, node.ClusterAddr)
	return err
}

func (s *stage) tearDown() {
	if s.cluster != nil {
		s.cluster.Kill()
	}
	for _, stop := range s.stops {
		stop()
	}
	s.web.CloseIdleConnections()
	s.receiver.server.Close()
	s.network.close()
}

// finding judges the service itself: the error that ended the schedule, if any, and the answers that
// no caller should get.
func (s *stage) finding(err error) Finding {
	counts := map[string]int{}
	for _, f := range s.injected {
		counts[f.Kind]++
	}
	f := Finding{Summary: fmt.Sprintf("%d faults: %s", len(s.injected), tally(counts))}
	if err != nil {
		f.violated("%v", err)
	}
	f.Violations = append(f.Violations, s.surprises...)
	return f
}
