package main

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"time"

	"github.com/paygrid/paygrid/grid"
)

const probes = 200

// measureBacklog finds what a backlog of low tasks, each with a key of its own, costs in memory and
// in the wait of a high task.
func measureBacklog(ctx context.Context, s settings) error {
	return withCluster(ctx, func(c *cluster) error {
		idle, err := c.probe(ctx)
		if err != nil {
			return err
		}
		before, err := c.heaps(ctx)
		if err != nil {
			return err
		}
		payload := 0
		if err := c.fill(ctx, "busy", s.backlog, grid.Low, func(i int) string {
			value, _ := json.Marshal(task{Number: i}) // numbers always encode
			payload += len(strconv.Itoa(i)) + len(value)
			return strconv.Itoa(i)
		}); err != nil {
			return err
		}
		each, err := c.heaps(ctx)
		if err != nil {
			return err
		}
		for i := range each {
			each[i] = (each[i] - before[i] - payload) / s.backlog
		}
		fmt.Printf("A waiting task takes %d bytes of live heap beyond its key and value (target 300); nodes %d\n", slices.Max(each), each)

		if err := c.resume(ctx, "busy"); err != nil {
			return err
		}
		behind, err := c.probe(ctx)
		if err != nil {
			return err
		}
		for _, percent := range []int{50, 99} {
			i := probes*percent/100 - 1
			fmt.Printf("A high task's wait, p%d: %v on an idle queue, %v behind %d low tasks (target %v)\n",
				percent, idle[i], behind[i], s.backlog, 2*idle[i]+taskTime)
		}
		return nil
	})
}

// probe adds high tasks one by one, and returns, in rising order, how long each took from the start
// of its Enqueue to the start of its handler.
func (c *cluster) probe(ctx context.Context) (waits []time.Duration, err error) {
	for i := range probes {
		time.Sleep(taskTime + rand.N(taskTime)) // out of step with the workers
		probe := grid.Task[task]{Value: task{i, time.Now().UnixNano()}, Priority: grid.High}
		if _, err := grid.NewQueue[task](c.grid, "busy").Enqueue(ctx, probe); err != nil {
			return nil, err
		}
	}
	err = poll(ctx, func() (bool, error) {
		sum, err := c.tally(ctx)
		for _, wait := range sum.Waits {
			waits = append(waits, wait.Round(100*time.Microsecond))
		}
		return len(waits) >= probes, err
	})
	slices.Sort(waits)
	return waits, err
}

func (c *cluster) heaps(ctx context.Context) ([]int, error) {
	heaps := make([]int, len(c.nodes))
	for i, node := range c.nodes {
		if err := node.Get(ctx, "/bench/heap", &heaps[i]); err != nil {
			return nil, err
		}
	}
	return heaps, nil
}
