package main

import (
	"context"
	"fmt"
	"math"
	"net/http"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/paygrid/paygrid/bench/internal/site"
	"github.com/paygrid/paygrid/internal/base/wait"
	"github.com/paygrid/paygrid/internal/dev/loadgen"
	"github.com/paygrid/paygrid/internal/kv/api"
)

// The figures that the summary refers to. A call that fails ends its trial with an error.
const (
	longestInSplit = "Longest call during a split of a million entries"
	unevenData     = "From 3 nodes to 6: the node furthest from an even share of the data"
	unevenLeaders  = "From 3 nodes to 6: the same, of the leaders"
	idleCPU        = "An idle shard's CPU, on all three replicas together"
)

const (
	mostShards    = 256
	resizeTimeout = 5 * time.Minute
)

func (p *paygridCluster) resize(ctx context.Context, shards int) error {
	conn, err := p.dial(0)
	if err != nil {
		return err
	}
	defer conn.Close()
	if err := conn.send(http.MethodPost, "/v1/cluster/resize", fmt.Sprintf(`{"shards":%d}`, shards)); err != nil {
		return err
	}
	_, err = p.awaitShards(ctx, shards)
	return err
}

func (p *paygridCluster) awaitShards(ctx context.Context, shards int) (status api.ClusterStatus, err error) {
	ctx, cancel := context.WithTimeout(ctx, resizeTimeout)
	defer cancel()
	for err == nil && (len(status.Shards) != shards || status.Moving) && wait.For(ctx, 250*time.Millisecond) {
		status = api.ClusterStatus{}
		err = p.Nodes[0].Get(ctx, "/v1/cluster", &status)
	}
	if err == nil {
		err = ctx.Err()
	}
	return status, err
}

// underLoad has the clients overwrite and read a million entries until change has returned and some more
// time has passed, in which the nodes tidy up. It returns the longest call.
func (t *trial) underLoad(ctx context.Context, change func(context.Context) error) (longest time.Duration, _ error) {
	group, ctx := errgroup.WithContext(ctx)
	done := make(chan struct{})
	group.Go(func() error {
		defer close(done)
		wait.For(ctx, time.Second/2)
		defer wait.For(ctx, 3*t.duration)
		return change(ctx)
	})
	longests := make([]time.Duration, 2)
	for i, w := range []work{overwrite, get} {
		group.Go(func() error {
			for options := (loadgen.Options{Clients: []int{t.clients - t.clients/8, t.clients / 8}[i], Duration: t.duration}); ; {
				result, err := t.run(ctx, w, options, million)
				options.First, longests[i] = options.First+int64(result.Operations()), max(longests[i], result.Latency(1))
				select {
				case <-done:
					return err
				default:
					if err != nil {
						return err
					}
				}
			}
		})
	}
	err := group.Wait()
	return slices.Max(longests), err
}

func measureSplit(ctx context.Context, t *trial) error {
	if err := t.fill(ctx, 0, million); err != nil {
		return err
	}
	usual, err := t.underLoad(ctx, func(context.Context) error { return nil })
	if err != nil {
		return err
	}
	t.record("Longest call at a million entries, with no split", "ms", lower, milliseconds(usual))
	longest, err := t.underLoad(ctx, func(ctx context.Context) error { return t.cluster.resize(ctx, 2) })
	if err != nil {
		return err
	}
	t.record(longestInSplit, "ms", lower, milliseconds(longest))
	return t.checkSize(ctx, million)
}

// measureScaling only starts three more nodes. The cluster does the rest by itself.
func measureScaling(ctx context.Context, t *trial) error {
	if err := t.fill(ctx, 0, million); err != nil {
		return err
	}
	var status api.ClusterStatus
	var took time.Duration
	longest, err := t.underLoad(ctx, func(ctx context.Context) (err error) {
		began := time.Now()
		for range 3 {
			if _, err := t.cluster.Add(ctx); err != nil {
				return err
			}
		}
		status, err = t.cluster.awaitShards(ctx, 6)
		took = time.Since(began)
		return err
	})
	if err != nil {
		return err
	}
	data, leaders := map[string]float64{}, map[string]float64{}
	for _, shard := range status.Shards {
		leaders[shard.Leader]++
		for _, name := range shard.Replicas {
			data[name] += float64(shard.Entries)
		}
	}
	t.record("From 3 nodes to 6 under load, with a million entries", "s", lower, took.Seconds())
	t.record("From 3 nodes to 6: the longest call", "ms", lower, milliseconds(longest))
	t.record(unevenData, "% off", lower, furthestFromEven(status.Nodes, data))
	t.record(unevenLeaders, "% off", lower, furthestFromEven(status.Nodes, leaders))
	return t.checkSize(ctx, million)
}

func furthestFromEven(nodes []api.NodeStatus, shares map[string]float64) (percent float64) {
	even := 0.0
	for _, share := range shares {
		even += share / float64(len(nodes))
	}
	for _, n := range nodes {
		percent = max(percent, 100*math.Abs(shares[n.Name]-even)/even)
	}
	return percent
}

func measureIdleShards(ctx context.Context, t *trial) error {
	idle := func() (cores float64, _ site.Usage, _ error) {
		wait.For(ctx, t.duration)
		return t.site.Watch(ctx, 3*t.duration)
	}
	oneCores, one, err := idle()
	began := time.Now()
	if err == nil {
		err = t.cluster.resize(ctx, mostShards)
	}
	if err != nil {
		return err
	}
	t.record("From 1 empty shard to 256", "s", lower, time.Since(began).Seconds())
	mostCores, most, err := idle()
	if err == nil {
		t.record(idleCPU, "% of a core", lower, 100*(mostCores-oneCores)/(mostShards-1))
		t.record("An idle shard's memory, on each replica", "KiB", lower, float64(most.Resident-one.Resident)/1024/(mostShards-1)/3)
	}
	return err
}
