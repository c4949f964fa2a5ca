package cmd

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/paygrid/paygrid/internal/kv/api"
)

func (c *cli) clusterCommand() *cobra.Command {
	var shards, replicas int
	var noWait bool
	var resize *cobra.Command
	resize = leaf("resize", "Change the number of shards or replicas while serving, and wait until that is done", func(ctx context.Context, _ []string) error {
		var size api.Resize
		result, said := map[string]any{"state": "resizing"}, []string{}
		if resize.Flags().Changed("shards") {
			size.Shards, result["shards"], said = &shards, shards, append(said, fmt.Sprint("shards: ", shards))
		}
		if resize.Flags().Changed("replicas") {
			size.Replicas, result["replicas"], said = &replicas, replicas, append(said, fmt.Sprint("replicas: ", replicas))
		}
		if len(said) == 0 {
			return wrongUsage("--shards or --replicas is missing")
		}
		if err := c.Call(ctx, http.MethodPost, route(nil, "cluster", "resize"), size, nil); err != nil {
			return err
		}
		if !noWait {
			if err := c.awaitResized(ctx, shards, replicas); err != nil {
				return err
			}
			result["state"] = "resized"
		}
		return c.report(result, "the cluster is %s (%s)", result["state"], strings.Join(said, ", "))
	})
	resize.Flags().IntVar(&shards, "shards", 0, "the `number` of shards, which can only rise")
	resize.Flags().IntVar(&replicas, "replicas", 0, "the `number` of copies of each shard")
	resize.Flags().BoolVar(&noWait, "no-wait", false, "return once the resize has begun")
	return group("cluster", "Resize the cluster, or promote a standby", resize, c.promoteCommand())
}

// awaitResized takes 0 for a number that is to stay.
func (c *cli) awaitResized(ctx context.Context, shards, replicas int) error {
	const goesOn = "the resize goes on, and the same command waits for it again"
	return c.awaitCluster(ctx, goesOn, func(status api.ClusterStatus, still time.Duration) (string, bool, error) {
		progress, whole := resizeProgress(status, shards, replicas)
		switch {
		case whole && !status.Moving:
			return progress, true, nil
		case still < drainStall: // behind a load balancer, a node may not have heard yet
			return progress, false, nil
		case len(status.Shards) < shards || replicas != 0 && status.Replicas != replicas:
			return progress, false, fmt.Errorf("another resize has replaced this one: the cluster has %d shards and %d replicas", len(status.Shards), status.Replicas)
		default:
			return progress, false, fmt.Errorf("%s; no node can take the rest, so start or add one; %s", progress, goesOn)
		}
	})
}

func resizeProgress(status api.ClusterStatus, shards, replicas int) (text string, whole bool) {
	done, wanted := 0, max(shards, len(status.Shards))
	for _, shard := range status.Shards {
		if !shard.Moving && (replicas == 0 || len(shard.Replicas) == replicas) {
			done++
		}
	}
	if text = fmt.Sprintf("%d of %d shards are resized", done, wanted); len(status.Shards) < wanted {
		text = fmt.Sprintf("splitting: %d of %d shards", len(status.Shards), wanted)
	}
	for _, n := range status.Nodes {
		if n.State == "suspect" || n.State == "dead" {
			text += fmt.Sprintf(", %s is %s", n.Name, n.State)
		}
	}
	return text, done == wanted && (replicas == 0 || status.Replicas == replicas)
}
