package grid_test

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/paygrid/paygrid/grid"
)

// Tasks of one key run in order, also through retries.
func ExampleQueue() {
	ctx, g, stop := start("queues: {mail: {retry: {attempts: 4, backoff: 1ms}}}")
	defer stop()

	mail, log := grid.NewQueue[string](g, "mail"), make(chan string, 3)
	check(mail.Handle(func(ctx context.Context, job grid.Job[string]) error {
		defer grid.Stage(ctx, "send")()
		log <- fmt.Sprint(job.Value, ", attempt ", job.Attempt)
		if job.Value == "welcome" && job.Attempt == 1 {
			return errors.New("the mail server is busy")
		}
		return nil
	}))
	must(mail.EnqueueMany(ctx, []grid.Task[string]{{Key: "user-7", Value: "welcome"}, {Key: "user-7", Value: "receipt"}}))
	for range 3 {
		fmt.Println(<-log)
	}
	// Output:
	// welcome, attempt 1
	// welcome, attempt 2
	// receipt, attempt 1
}

func ExampleTask() {
	ctx, g, stop := start("queues: {reports: {concurrency: 1}}")
	defer stop()

	reports, log := grid.NewQueue[string](g, "reports"), make(chan string, 4)
	must(reports.EnqueueMany(ctx, []grid.Task[string]{
		{Value: "tomorrow's", Priority: grid.High, Delay: 24 * time.Hour},
		{Value: "archive", Priority: grid.Low},
		{Value: "daily"},
		{Value: "fraud alert", Priority: grid.High},
	}))
	check(reports.Handle(func(_ context.Context, job grid.Job[string]) error {
		log <- job.Value
		return nil
	}))
	fmt.Printf("%s, %s, %s\n", <-log, <-log, <-log)
	// Output: fraud alert, daily, archive
}

// The task exists if and only if the write does.
func ExampleQueue_In() {
	ctx, g, stop := start("")
	defer stop()

	payments, receipts := grid.NewMap[string, Payment](g, "payments"), grid.NewQueue[int](g, "receipts")
	for _, amount := range []int{500, 900} {
		txn := g.Txn()
		payments.In(txn).Put("p1", Payment{"M1", amount}, grid.IfAbsent())
		receipts.In(txn).Enqueue(grid.Task[int]{Key: "p1", Value: amount})
		fmt.Println("refused:", errors.Is(txn.Commit(ctx), grid.ErrCondition))
	}
	sent := make(chan int, 1)
	check(receipts.Handle(func(_ context.Context, job grid.Job[int]) error {
		sent <- job.Value
		return nil
	}))
	fmt.Println("receipt for", <-sent)
	// Output:
	// refused: false
	// refused: true
	// receipt for 500
}

func ExampleQueue_HandleBatch() {
	ctx, g, stop := start("cluster: {shards: 1}\nqueues: {rows: {batch: 100}}")
	defer stop()

	rows, log := grid.NewQueue[int](g, "rows"), make(chan string, 1)
	must(rows.EnqueueMany(ctx, []grid.Task[int]{{Value: 500}, {Value: -1}, {Value: 800}}))
	check(rows.HandleBatch(func(_ context.Context, jobs []grid.Job[int]) error {
		failures := grid.BatchError{}
		for i, job := range jobs {
			if job.Value < 0 {
				failures[i] = grid.GiveUp(errors.New("negative amount"))
			}
		}
		log <- fmt.Sprint(len(jobs)-len(failures), " written, ", len(failures), " given up")
		return failures
	}))
	fmt.Println(<-log)
	// Output: 2 written, 1 given up
}

// With merge set, the waiting tasks of one key arrive as one.
func ExampleJob() {
	ctx, g, stop := start("queues: {prices: {merge: true}}")
	defer stop()

	prices, jobs := grid.NewQueue[int](g, "prices"), make(chan grid.Job[int], 1)
	for _, price := range []int{100, 120, 90} {
		must(prices.Enqueue(ctx, grid.Task[int]{Key: "room-1", Value: price}))
	}
	check(prices.Handle(func(_ context.Context, job grid.Job[int]) error {
		jobs <- job
		return nil
	}))
	job := <-jobs
	fmt.Println(job.Key, job.Value, "after", job.Merged)
	// Output: room-1 90 after [100 120]
}

func ExampleLater() {
	ctx, g, stop := start("queues: {polls: {retry: {attempts: 1}}}")
	defer stop()

	polls, statuses, done := grid.NewQueue[string](g, "polls"), make(chan string, 3), make(chan int, 1)
	statuses <- "pending"
	statuses <- "pending"
	statuses <- "paid"
	check(polls.Handle(func(_ context.Context, job grid.Job[string]) error {
		if <-statuses == "pending" {
			return grid.Later(time.Millisecond)
		}
		done <- job.Attempt
		return nil
	}))
	must(polls.Enqueue(ctx, grid.Task[string]{Value: "p1"}))
	fmt.Println("paid, on attempt", <-done)
	// Output: paid, on attempt 1
}
