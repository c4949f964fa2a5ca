package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/paygrid/paygrid/bench/internal/site"
	"github.com/paygrid/paygrid/grid"
)

func noKey(int) string { return "" }

// perSecond times work on n tasks.
func perSecond(n int, work func() error) (float64, error) {
	began := time.Now()
	err := work()
	return float64(n) / time.Since(began).Seconds(), err
}

func median[T cmp.Ordered](values []T) T { return slices.Sorted(slices.Values(values))[len(values)/2] }

// measureBusyWorkers times a backlog of tasks on 1,000 keys, from the resume to the last commit.
func measureBusyWorkers(ctx context.Context, s settings) error {
	const ideal = busyWorkers * float64(time.Second/taskTime)
	tasks := min(s.tasks, 20_000)
	return withCluster(ctx, func(c *cluster) error {
		var rates []float64
		for range s.rounds {
			if err := c.fill(ctx, "busy", tasks, grid.Normal, func(i int) string { return strconv.Itoa(i % 1000) }); err != nil {
				return err
			}
			rate, err := perSecond(tasks, func() error { return c.drain(ctx, "busy", tasks) })
			if err != nil {
				return err
			}
			rates = append(rates, rate)
		}
		fmt.Printf("%v tasks at concurrency %d: %.0f a second, %.1f%% of the ideal %.0f (target 90%%); rounds %.0f\n",
			taskTime, busyWorkers, median(rates), 100*median(rates)/ideal, ideal, rates)
		return nil
	})
}

// A burnDown is the rates at which one system took a backlog, and worked it off.
type burnDown struct{ added, worked []float64 }

func (b *burnDown) measure(n int, add, prepare, work func() error) error {
	added, err := perSecond(n, add)
	if err := cmp.Or(err, prepare()); err != nil {
		return err
	}
	worked, err := perSecond(n, work)
	b.added, b.worked = append(b.added, added), append(b.worked, worked)
	return err
}

func (b *burnDown) print(name string) {
	fmt.Printf("Empty tasks, %s: worked %.0f a second, rounds %.0f; added %.0f a second, rounds %.0f\n",
		name, median(b.worked), b.worked, median(b.added), b.added)
}

// compareEmptyTasks has the systems take turns, each from an empty folder and with the machine to itself.
func compareEmptyTasks(ctx context.Context, s settings) error {
	var ours, theirs burnDown
	var missing error
	for range s.rounds {
		if err := withCluster(ctx, func(c *cluster) error { return c.burnDown(ctx, s, &ours) }); err != nil {
			return err
		}
		if err := burnDownRiver(ctx, s.tasks, &theirs); errors.Is(err, site.ErrNotInstalled) {
			missing = err
		} else if err != nil {
			return fmt.Errorf("with River: %w", err)
		}
	}
	if ours.print("paygrid on three nodes"); missing != nil {
		fmt.Printf("Skipped River: %v.\n", missing)
		return nil
	}
	theirs.print("River on one PostgreSQL")
	fmt.Printf("paygrid works %.1f times as fast (target 3), and adds %.1f times as fast\n",
		median(ours.worked)/median(theirs.worked), median(ours.added)/median(theirs.added))
	return nil
}

func (c *cluster) burnDown(ctx context.Context, s settings, into *burnDown) error {
	var profiling errgroup.Group
	startProfile := func() error {
		if s.profile == "" {
			return nil
		}
		file, err := os.Create(s.profile)
		if err == nil {
			profiling.Go(func() error {
				return cmp.Or(c.call(ctx, http.MethodGet, "/debug/pprof/profile?seconds=3", file), file.Close())
			})
		}
		return err
	}
	err := into.measure(s.tasks, func() error { return c.fill(ctx, "empty", s.tasks, grid.Normal, noKey) },
		startProfile, func() error { return c.drain(ctx, "empty", s.tasks) })
	return cmp.Or(err, profiling.Wait())
}
