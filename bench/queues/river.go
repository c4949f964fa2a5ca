package main

import (
	"context"
	"log/slog"
	"os"
	"time"

	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver/riverpgxv5"
	"github.com/riverqueue/river/rivermigrate"

	"github.com/paygrid/paygrid/bench/internal/site"
)

// Kind makes a task one of River's jobs.
func (task) Kind() string { return "empty" }

// burnDownRiver takes its settings from River's own benchmark, inserts with COPY, and gives the
// planner fresh statistics. As there, a job counts once River has committed its completion.
func burnDownRiver(ctx context.Context, n int, into *burnDown) error {
	at, err := site.New()
	if err != nil {
		return err
	}
	defer at.Close()
	pool, err := at.Postgres(ctx, 50)
	if err != nil {
		return err
	}
	logger := slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelError}))
	migrator, err := rivermigrate.New(riverpgxv5.New(pool), &rivermigrate.Config{Logger: logger})
	if err != nil {
		return err
	}
	if _, err := migrator.Migrate(ctx, rivermigrate.DirectionUp, nil); err != nil {
		return err
	}
	workers := river.NewWorkers()
	river.AddWorker(workers, river.WorkFunc(func(context.Context, *river.Job[task]) error { return nil }))
	client, err := river.NewClient(riverpgxv5.New(pool), &river.Config{
		FetchCooldown: 2 * time.Millisecond, FetchPollInterval: 20 * time.Millisecond, Logger: logger, Workers: workers,
		Queues: map[string]river.QueueConfig{river.QueueDefault: {MaxWorkers: emptyWorkers}},
	})
	if err != nil {
		return err
	}
	completed, unsubscribe := client.SubscribeConfig(&river.SubscribeConfig{ChanSize: n, Kinds: []river.EventKind{river.EventKindJobCompleted}})
	defer unsubscribe()
	at.OnClose(func() { _ = client.StopAndCancel(context.WithoutCancel(ctx)) }) // its database goes next

	add := func() error {
		for start := 0; start < n; start += bulk {
			var jobs []river.InsertManyParams
			for i := start; i < min(start+bulk, n); i++ {
				jobs = append(jobs, river.InsertManyParams{Args: task{Number: i}})
			}
			if _, err := client.InsertManyFast(ctx, jobs); err != nil {
				return err
			}
		}
		return nil
	}
	analyze := func() error {
		_, err := pool.Exec(ctx, "VACUUM ANALYZE river_job")
		return err
	}
	return into.measure(n, add, analyze, func() error {
		if err := client.Start(ctx); err != nil {
			return err
		}
		for range n {
			select {
			case <-completed:
			case <-ctx.Done():
				return ctx.Err()
			}
		}
		return nil
	})
}
