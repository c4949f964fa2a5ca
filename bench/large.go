package main

import (
	"context"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/paygrid/paygrid/bench/internal/site"
	"github.com/paygrid/paygrid/internal/dev/loadgen"
	"github.com/paygrid/paygrid/internal/kv/api"
)

const (
	million        = 1_000_000
	restartTimeout = 10 * time.Minute
)

// The figures that the summary and the plots refer to.
const (
	memory       = "Resident memory per copy of an entry"
	indexedCount = "Indexed count among 1,000,000"
	timeouts     = "Calls that timed out in the load"
	overwrites   = "Overwrite"
	worstSample  = "Overwrite, p99 of the worst of 20 samples"
	restart      = "Restart of all nodes until they serve"
	afterLoad    = ", straight after the load"
	atMillion    = ", at a million entries"
	atTenMillion = ", at ten million entries"
)

func (t *trial) recordMemory(at string, stored int64, idle site.Usage) {
	if full, err := t.site.Usage(); err == nil {
		copies := float64(stored) * float64(t.copies)
		t.record(memory+at, "bytes", lower, float64(full.Resident-idle.Resident)/copies)
		t.record("The same without mapped files"+at, "bytes", lower, float64(full.Anonymous-idle.Anonymous)/copies)
	}
}

// measureMillion takes the figures that need 1,000,000 entries beside them.
func measureMillion(ctx context.Context, t *trial) error {
	idle, _ := t.site.Usage()
	if err := t.fill(ctx, 0, million); err != nil {
		return err
	}
	t.recordMemory("", million, idle)
	if err := t.measureLateness(ctx); err != nil || t.index == nil {
		return err
	}
	if err := t.index(ctx); err != nil {
		return err
	}
	c, err := t.apply(ctx, count, loadgen.Options{Clients: t.clients}, million, new(int64))
	if err == nil {
		t.record(indexedCount, "per second", higher, c.PerSecond())
	}
	return err
}

// measureGrowth takes the same figures at two sizes, and of a peer only its restart. It needs about 16 GiB.
func measureGrowth(ctx context.Context, t *trial) error {
	idle, _ := t.site.Usage()
	var stored int64
	for _, size := range []struct {
		at      string
		entries int64
	}{{atMillion, million}, {atTenMillion, 10 * million}} {
		start := time.Now()
		if err := t.fill(ctx, stored, size.entries); err != nil {
			return err
		}
		t.record("Bulk load"+size.at, "per second", higher, float64(size.entries-stored)/time.Since(start).Seconds())
		if stored = size.entries; t.cluster != nil {
			t.record(timeouts+size.at, "calls", lower, float64(t.timeouts()))
			t.recordMemory(size.at, stored, idle)
			if err := t.measureSettled(ctx, size.at, stored); err != nil {
				return err
			}
		}
		if err := t.measureRestart(ctx, size.at, stored); err != nil {
			return fmt.Errorf("restart%s: %w", size.at, err)
		}
	}
	return nil
}

// measureSettled takes the overwrites straight after the load, and again once the nodes have split the
// shards that it made too large. They are through with that when they have been idle for longer than
// they take to decide on a split.
func (t *trial) measureSettled(ctx context.Context, at string, stored int64) error {
	const idleFor, idleCores = 12 * time.Second, 0.4 // the halves of one split take about a core on three nodes
	loaded := time.Now()
	if err := t.measureOverwrites(ctx, afterLoad+at, stored); err != nil {
		return err
	}
	for busy := true; busy; {
		cores, _, err := t.site.Watch(ctx, idleFor)
		if err != nil {
			return err
		}
		if time.Since(loaded) > restartTimeout {
			return fmt.Errorf("the nodes are still busy %v after the load", restartTimeout)
		}
		fmt.Fprintf(os.Stderr, "  with no load, the nodes use %.2f cores\n", cores)
		busy = cores > idleCores
	}
	var status api.ClusterStatus
	if err := t.cluster.Nodes[0].Get(ctx, "/v1/cluster", &status); err != nil {
		return err
	}
	t.record("From the load's end until the nodes are idle"+at, "s", lower, (time.Since(loaded) - idleFor).Seconds())
	t.record("Shards"+at, "shards", lower, float64(len(status.Shards)))
	return t.measureOverwrites(ctx, at, stored)
}

// measureRestart times from the kill. Afterwards it counts the entries, and reads values from all over.
func (t *trial) measureRestart(ctx context.Context, at string, stored int64) error {
	ctx, cancel := context.WithTimeout(ctx, restartTimeout)
	defer cancel()
	start := time.Now()
	if err := t.restart(ctx); err != nil {
		return err
	}
	serving := time.Since(start)
	if err := t.fill(ctx, 0, 1); err != nil {
		return err
	}
	writing := time.Since(start)
	if err := t.checkSize(ctx, stored); err != nil {
		return err
	}
	if _, err := t.run(ctx, get, loadgen.Options{Clients: t.clients, Duration: t.duration}, stored); err != nil {
		return err
	}
	t.record(restart+at, "s", lower, serving.Seconds())
	t.record("The same until a write is on two disks"+at, "s", lower, writing.Seconds())
	return nil
}

func (t *trial) checkSize(ctx context.Context, stored int64) error {
	found, err := t.size(ctx)
	if err == nil && found != stored {
		return fmt.Errorf("%d of %d entries are there", found, stored)
	}
	return err
}

// measureOverwrites takes many short samples, so that some meet a snapshot or a garbage collection.
func (t *trial) measureOverwrites(ctx context.Context, at string, stored int64) error {
	var rates, tails []float64
	var next int64
	for range 20 {
		result, err := t.run(ctx, overwrite, loadgen.Options{Clients: t.clients, Duration: t.duration / 2, First: next}, stored)
		if err != nil {
			return err
		}
		next += int64(result.Operations())
		rates, tails = append(rates, result.PerSecond()), append(tails, milliseconds(result.Latency(0.99)))
	}
	t.record(overwrites+at, "per second", higher, median(rates))
	t.record(worstSample+at, "times the median sample's", lower, slices.Max(tails)/median(tails))
	return nil
}
