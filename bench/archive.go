package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/paygrid/paygrid/bench/internal/site"
	"github.com/paygrid/paygrid/grid"
	"github.com/paygrid/paygrid/internal/base/wait"
	"github.com/paygrid/paygrid/internal/dev/loadgen"
)

// The figures that the summary refers to.
const (
	archivedPuts = "Puts, with the archive on or off"
	standbyLag   = "A standby's longest lag at half the top rate"
	lostSpan     = "Age of the oldest acknowledged write that a restore lacks, after all nodes are killed under full load"
	replayed     = "Puts that a restore replays"
)

var paygridArchived = system{name: "paygrid, archived", survives: consensus + ", the site", start: func(ctx context.Context, s settings, at *site.Site) (*subject, error) {
	s.extra = "archive: {url: " + archiveURL(at) + "}\n"
	return paygrid.start(ctx, s, at)
}}

func archiveURL(at *site.Site) string { return "file://" + filepath.Join(at.Dir, "archive") }

func measureArchive(ctx context.Context, t *trial) error {
	var next int64
	t.duration *= 2 // to take in a snapshot or two
	top, err := t.apply(ctx, put, loadgen.Options{Clients: t.clients, Duration: t.duration}, 0, &next)
	if err != nil {
		return err
	}
	t.record(archivedPuts, "per second", higher, top.PerSecond())
	t.record(archivedPuts+", servers' CPU", "µs each", lower, top.cpu)
	if t.system.name != paygridArchived.name {
		return nil
	}
	err = t.withRestored(ctx, []string{"--follow"}, func(standby *subject, _ time.Duration) error {
		return t.measureLag(ctx, standby.cluster.grid, loadgen.Options{Clients: t.clients, Duration: t.duration, Rate: top.PerSecond() / 2}, &next)
	})
	if err != nil {
		return err
	}
	return t.measureLoss(ctx, next)
}

// withRestored starts three more nodes, and restores the trial's archive into them.
func (t *trial) withRestored(ctx context.Context, flags []string, use func(restored *subject, took time.Duration) error) error {
	at, err := site.New()
	if err != nil {
		return err
	}
	defer at.Close()
	other, err := paygrid.start(ctx, t.settings, at)
	if err != nil {
		return err
	}
	began := time.Now()
	restore := exec.CommandContext(ctx, filepath.Join(t.binaries, "node"),
		append([]string{"restore", "--server", other.cluster.Nodes[0].URL, "--from", archiveURL(t.site)}, flags...)...)
	if restore.Stdout, restore.Stderr = os.Stderr, os.Stderr; restore.Run() != nil {
		return fmt.Errorf("the restore ended with %s", restore.ProcessState)
	}
	return use(other, time.Since(began))
}

func markers(g *grid.Grid) *grid.Map[string, string] {
	return grid.NewMap[string, string](g, "markers")
}

// measureLag puts one marker after another beside the load, and times each until the standby has it.
func (t *trial) measureLag(ctx context.Context, standby *grid.Grid, load loadgen.Options, next *int64) error {
	lag := func(key string) (time.Duration, error) {
		err := markers(t.cluster.grid).Put(ctx, key, "")
		acknowledged := time.Now()
		for found := false; !found && err == nil && wait.For(ctx, 20*time.Millisecond); {
			if _, found, _ = markers(standby).Get(ctx, key); time.Since(acknowledged) > time.Minute { // it serves no reads while it loads
				err = fmt.Errorf("the standby has lacked marker %s for a minute", key)
			}
		}
		return time.Since(acknowledged), err
	}
	if _, err := lag("caught up"); err != nil {
		return err
	}
	var group errgroup.Group
	group.Go(func() error {
		_, err := t.apply(ctx, put, load, 0, next)
		return err
	})
	var longest time.Duration
	group.Go(func() error {
		for i, began := 0, time.Now(); time.Since(began) < load.Duration; i++ {
			took, err := lag(fmt.Sprint("lag ", i))
			if longest = max(longest, took); err != nil {
				return err
			}
		}
		return nil
	})
	err := group.Wait()
	if err == nil {
		t.record(standbyLag, "ms", lower, milliseconds(longest))
	}
	return err
}

// measureLoss puts a marker every 10 ms beside the full load, kills all nodes, and looks for the markers in a restore.
func (t *trial) measureLoss(ctx context.Context, next int64) error {
	loading, stop := context.WithCancel(ctx)
	var group errgroup.Group
	group.Go(func() error {
		_, err := t.run(loading, put, loadgen.Options{Clients: t.clients, Duration: time.Hour, First: next}, 0)
		return err
	})
	var keys []string
	var acknowledged []time.Time
	var err error
	for began := time.Now(); err == nil && time.Since(began) < t.duration && wait.For(ctx, 10*time.Millisecond); {
		keys = append(keys, strconv.Itoa(len(keys)))
		err = markers(t.cluster.grid).Put(ctx, keys[len(keys)-1], "")
		acknowledged = append(acknowledged, time.Now())
	}
	killed := time.Now()
	t.cluster.Kill()
	stop()
	if _ = group.Wait(); err != nil { // the load ends with the nodes
		return err
	}
	return t.withRestored(ctx, nil, func(restored *subject, took time.Duration) error {
		found, err := markers(restored.cluster.grid).GetMany(ctx, keys...)
		if err != nil {
			return err
		}
		var lost time.Duration
		if first := slices.IndexFunc(keys, func(key string) bool { _, has := found[key]; return !has }); first >= 0 {
			lost = killed.Sub(acknowledged[first])
		}
		t.record(lostSpan, "ms", lower, milliseconds(lost))
		entries, err := restored.size(ctx)
		if err == nil {
			t.record(replayed, "per second", higher, float64(entries)/took.Seconds())
		}
		return err
	})
}
