package fleet

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/paygrid/paygrid/cluster"
	"github.com/paygrid/paygrid/internal/base/wait"
	"github.com/paygrid/paygrid/internal/ops/settings"
	"github.com/paygrid/paygrid/internal/telemetry/metric"
)

const (
	compareEvery  = 5 * time.Second
	compareWithin = time.Second
)

// A Drift compares the settings that all nodes must agree on.
type Drift struct {
	cluster *cluster.Cluster
	logger  *slog.Logger
	own     atomic.Pointer[stated]

	mu     sync.Mutex
	known  map[string]*stated  // by node name, of those that answered last time
	differ map[string][]string // likewise
}

// stated is one node's settings. They travel only when their sum is not the one that the caller has.
type stated struct {
	digests settings.Digests
	encoded []byte
	sum     [sha256.Size]byte
}

// NewDrift returns a Drift that also answers the other nodes'.
func NewDrift(c *cluster.Cluster, logger *slog.Logger, own settings.Digests) *Drift {
	d := &Drift{cluster: c, logger: logger}
	d.State(own)
	c.Mux().HandleInline(methodDigests, func(_ string, sum []byte, reply func([]byte, error)) {
		if own := d.own.Load(); bytes.Equal(sum, own.sum[:]) {
			reply(nil, nil)
		} else {
			reply(own.encoded, nil)
		}
	})
	return d
}

// State sets the settings of this node.
func (d *Drift) State(own settings.Digests) {
	encoded, _ := json.Marshal(own) // plain data always encodes
	d.own.Store(&stated{own, encoded, sha256.Sum256(encoded)})
}

// Run compares until ctx ends, and logs when this node has come to differ for longer than a reload takes.
func (d *Drift) Run(ctx context.Context) {
	for last, logged := "", ""; ; {
		keys := settings.Brief(d.Compare(ctx)[d.cluster.Name()])
		if keys == last && keys != logged {
			if logged = keys; keys != "" {
				d.logger.Warn("this node's settings differ from other nodes'; make the files agree, and run paygrid config reload", "keys", keys)
			}
		}
		if last = keys; !wait.For(ctx, compareEvery) {
			return
		}
	}
}

// Compare asks the nodes, and returns by name the keys in which each differs from most of those that answer.
func (d *Drift) Compare(ctx context.Context) map[string][]string {
	ctx, cancel := context.WithTimeout(ctx, compareWithin)
	defer cancel()
	d.mu.Lock()
	before := d.known
	d.mu.Unlock()
	members := d.cluster.Members()
	answers := make([]*stated, len(members))
	var calls sync.WaitGroup
	for i, member := range members {
		if member.State != "dead" {
			calls.Go(func() { answers[i] = d.fetch(ctx, member.ID, before[member.Name]) })
		}
	}
	calls.Wait()
	known := map[string]*stated{}
	for i, answer := range answers {
		if answer != nil {
			known[members[i].Name] = answer
		}
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if !maps.Equal(known, d.known) {
		d.known, d.differ = known, outliers(known)
	}
	return d.differ
}

func (d *Drift) fetch(ctx context.Context, nodeID string, last *stated) *stated {
	var sum []byte
	if last != nil {
		sum = last.sum[:]
	}
	reply, err := d.cluster.Mux().Call(ctx, nodeID, methodDigests, sum)
	if err == nil && len(reply) == 0 {
		return last
	}
	s := &stated{sum: sha256.Sum256(reply)}
	if err != nil || json.Unmarshal(reply, &s.digests) != nil {
		return nil // doctor names a node that does not answer
	}
	return s
}

// outliers blames a node for a key unless more nodes have its value than have any other.
func outliers(nodes map[string]*stated) map[string][]string {
	disputed := map[string]bool{}
	var first *stated
	for _, s := range nodes {
		if first == nil {
			first = s
		}
		for _, key := range settings.Changed(first.digests, s.digests) {
			disputed[key] = true
		}
	}
	differ := map[string][]string{}
	for _, key := range slices.Sorted(maps.Keys(disputed)) {
		votes := map[string]int{}
		for _, s := range nodes {
			votes[s.digests[key]]++
		}
		counts := slices.Sorted(maps.Values(votes))
		for name, s := range nodes {
			if votes[s.digests[key]] <= counts[len(counts)-2] {
				differ[name] = append(differ[name], key)
			}
		}
	}
	return differ
}

var settingDiffers = metric.Gauge("paygrid_setting_differs", "1 for a setting in which a node differs from most others; up to ten for each node.", "node", "key")

// Report gives what the last comparison found.
func (d *Drift) Report(to metric.Scrape) {
	d.mu.Lock()
	differ := d.differ
	d.mu.Unlock()
	if len(differ) == 0 {
		settingDiffers.Report(to, 0, d.cluster.Name(), "")
	}
	for name, keys := range differ {
		for _, key := range keys[:min(len(keys), settings.Most)] {
			settingDiffers.Report(to, 1, name, key)
		}
	}
}
