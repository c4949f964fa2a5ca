package faults

import (
	"context"
	"fmt"
	"net/http"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/paygrid/paygrid/client"
	"github.com/paygrid/paygrid/internal/localcluster"
)

// The timing and the numbers of shards and replicas are the defaults.
const config = `maps:
  registers: {}
  probes: {}
  ballast: {}
  pending:
    listeners:
      - {name: reverse, on: [expired], webhook: "%[1]s", retry: {backoff: 50ms, max_backoff: 500ms}}
  inflight:
    limits:
      - {by: merchant, max: %[2]d}
queues:
  ordered: {webhook: "%[1]s", concurrency: 16, retry: {attempts: 0, backoff: 50ms, max_backoff: 500ms}}
plugins:
  cardpay:
    confirm_within: %[3]s
    reversal_horizon: 5s
    limits:
      merchant: {max: 100}
    acquirers:
      - {name: main, protocol: iso8583, address: "%[4]s", timeout: 2s}
`

// A stage is the processes of a run and all that surrounds them. Workloads may use its receiver, its
// payment hosts and the methods in calls.go. The rest belongs to the goroutine that plays the schedule.
type stage struct {
	options  Options
	network  *network
	receiver *receiver
	acquirer *localcluster.Acquirer
	cluster  *localcluster.Cluster
	disks    map[string]Disk
	web      *http.Client
	clients  []*client.Client

	members  []*member
	drained  *member
	injected []injection
	resumed  map[string][]time.Duration

	serving atomic.Pointer[[]*member] // those that callers use

	mu        sync.Mutex
	surprises []string
}

func (s *stage) setUp(ctx context.Context) (err error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	o := s.options
	s.network, s.receiver, s.disks = newNetwork(), newReceiver(), map[string]Disk{}
	s.web = &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 32}}
	s.acquirer, err = localcluster.StartAcquirer(ctx, o.Binary, o.Dir, "--delay", "30ms", "--decline", "0.05", "--drop", "0.02")
	if err != nil {
		return err
	}
	s.cluster, err = localcluster.Start(ctx, localcluster.Options{
		Binary: o.Binary, Dir: o.Dir, Nodes: fewestMembers, Prepare: s.prepare,
		Config: fmt.Sprintf(config, s.receiver.server.URL, limit, confirmWithin, s.acquirer.Address),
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
	if s.options.NewDisk != nil {
		s.disks[node.Name] = s.options.NewDisk()
		node.DataDir = filepath.Join(s.disks[node.Name].Dir, "data")
	}
	node.AdvertiseAddr, err = s.network.addRelay(node.Name, node.ClusterAddr)
	return err
}

func (s *stage) tearDown() {
	for _, c := range s.clients {
		c.Close()
	}
	if s.cluster != nil {
		s.cluster.Kill()
	}
	if s.acquirer != nil {
		s.acquirer.Kill()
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
