package cmd

import (
	"context"
	"fmt"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/spf13/cobra"

	"github.com/paygrid/paygrid/internal/base/wait"
	"github.com/paygrid/paygrid/internal/kv/api"
)

func (c *cli) clusterCommand() *cobra.Command {
	var size api.Resize
	var noWait bool
	var resize *cobra.Command
	resize = leaf("resize", "Change the number of replicas while serving, and wait until that is done", func(ctx context.Context, _ []string) error {
		if !resize.Flags().Changed("replicas") {
			return wrongUsage("--replicas is missing")
		}
		if err := c.Call(ctx, http.MethodPost, route(nil, "cluster", "resize"), size, nil); err != nil {
			return err
		}
		state := "resizing"
		if !noWait {
			if err := c.awaitResized(ctx, size.Replicas); err != nil {
				return err
			}
			state = "resized"
		}
		return c.report(map[string]any{"replicas": size.Replicas, "state": state}, "the cluster is %s (replicas: %d)", state, size.Replicas)
	})
	resize.Flags().IntVar(&size.Replicas, "replicas", 0, "the `number` of copies of each shard")
	resize.Flags().BoolVar(&noWait, "no-wait", false, "return once the resize has begun")
	return group("cluster", "Resize the cluster", resize)
}

func (c *cli) awaitResized(ctx context.Context, replicas int) error {
	const goesOn = "the resize goes on, and the same command waits for it again"
	var progress atomic.Value
	progress.Store("resizing")
	defer c.showProgress(func() string { return progress.Load().(string) })()
	for moved := time.Now(); ; {
		status, err := c.cluster(ctx)
		if err != nil {
			return fmt.Errorf("%w; %s", err, goesOn)
		}
		done, whole := resizeProgress(status, replicas)
		progress.Store(done)
		switch {
		case status.Replicas != replicas: // behind a load balancer, a node may not have heard yet
			if time.Since(moved) > drainStall {
				return fmt.Errorf("another resize, to %d replicas, has replaced this one", status.Replicas)
			}
		case status.Moving:
			moved = time.Now()
		case whole:
			return nil
		case time.Since(moved) > drainStall:
			return fmt.Errorf("%s; no node can take the rest, so start or add one; %s", done, goesOn)
		}
		if !wait.For(ctx, drainPoll) {
			return fmt.Errorf("interrupted; %s", goesOn)
		}
	}
}

func resizeProgress(status api.ClusterStatus, replicas int) (text string, whole bool) {
	done := 0
	for _, shard := range status.Shards {
		if !shard.Moving && len(shard.Replicas) == replicas {
			done++
		}
	}
	text = fmt.Sprintf("%d of %d shards are resized", done, len(status.Shards))
	for _, n := range status.Nodes {
		if n.State == "suspect" || n.State == "dead" {
			text += fmt.Sprintf(", %s is %s", n.Name, n.State)
		}
	}
	return text, done == len(status.Shards)
}
