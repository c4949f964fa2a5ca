package cmd

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/spf13/cobra"

	"github.com/paygrid/paygrid/internal/base/format"
	"github.com/paygrid/paygrid/internal/base/wait"
	"github.com/paygrid/paygrid/internal/kv/api"
	"github.com/paygrid/paygrid/internal/ops/settings"
)

const (
	drainPoll = 250 * time.Millisecond
	// A drain that moves nothing for this long has nowhere to move to.
	drainStall = 10 * time.Second
)

func (c *cli) cluster(ctx context.Context) (status api.ClusterStatus, err error) {
	err = c.get(ctx, route(nil, "cluster"), &status)
	return status, err
}

func (c *cli) statusCommand() *cobra.Command {
	return leaf("status", "Show the nodes and shards; fail if a shard has no leader", func(ctx context.Context, _ []string) error {
		status, err := c.cluster(ctx)
		if err != nil {
			return err
		}
		shards, leaderless := [][]string{{"SHARD", "LEADER", "REPLICAS", "ENTRIES"}}, 0
		split := slices.ContainsFunc(status.Shards, func(shard api.ShardStatus) bool { return shard.Reason != "" })
		if split {
			shards[0] = append(shards[0], "SLOTS", "SPLIT OFF")
		}
		for _, shard := range status.Shards {
			cells := row(shard.ID, orDash(shard.Leader), joined(shard.Replicas), shard.Entries, shard.Slots, orDash(shard.Reason))
			shards = append(shards, cells[:len(shards[0])])
			if shard.Leader == "" {
				leaderless++
			}
		}
		summary := [][]string{{"Cluster " + status.ID}, {fmt.Sprint("Format ", max(status.Format, format.V1))}}
		if len(status.LeaderZones) > 0 {
			summary = append(summary, row("Leader zones "+joined(status.LeaderZones)))
		}
		if status.Standby != nil {
			summary = append(summary, row(describeStandby(status.Standby)))
		} else if status.Held {
			summary = append(summary, row("Expiry and delivery are held."))
		}
		for _, n := range status.Nodes {
			if n.Drift != nil {
				summary = append(summary, row(fmt.Sprintf("%s differs from other nodes in %s.", n.Name, settings.Brief(n.Drift))))
			}
		}
		if status.Growth != nil {
			summary = append(summary, row(fmt.Sprintf("Splitting into %d shards, %s.", status.Growth.Shards, status.Growth.Reason)))
		} else if status.Moving {
			summary = append(summary, row("Replicas are moving."))
		}
		tables := [][][]string{append(summary, nil), append(nodeTable(status), nil), shards}
		if c.wantsJSON() {
			tables = tables[:1]
		}
		for _, table := range tables {
			if err := c.Print(status, table); err != nil {
				return err
			}
		}
		if leaderless > 0 {
			return fmt.Errorf("%d of %d shards have no leader; each needs a majority of its replicas up", leaderless, len(status.Shards))
		}
		return nil
	})
}

func nodeTable(status api.ClusterStatus) [][]string {
	table := [][]string{{"NODE", "STATE", "ZONE", "ADDRESS", "HTTP", "REPLICAS", "LEADS", "MEMORY", "SKEW", "VERSION", "FORMAT", "DISK"}}
	for _, n := range status.Nodes {
		memory := size(n.MemoryUsed)
		if n.MemoryBudget > 0 {
			memory += " of " + size(n.MemoryBudget)
		}
		disk := "-"
		if n.DiskUsed > 0 {
			disk = fmt.Sprintf("%s, %s free", size(n.DiskUsed), size(n.DiskFree))
		}
		replicas, leads := share(status, n.Name)
		table = append(table, row(n.Name, n.State, orDash(n.Zone), n.Addr, orDash(n.Ports["http"]),
			replicas, leads, memory, time.Duration(n.SkewMillis)*time.Millisecond, orDash(n.Version), max(n.Format, format.V1), disk))
	}
	return table
}

// withPlugins adds a column to a nodeTable.
func withPlugins(table [][]string, nodes []api.NodeStatus) [][]string {
	table[0] = append(table[0], "PLUGINS")
	for i, n := range nodes {
		var plugins []string
		for _, name := range slices.Sorted(maps.Keys(n.Plugins)) {
			plugins = append(plugins, fmt.Sprintf("%s=%d", name, n.Plugins[name]))
		}
		table[i+1] = append(table[i+1], orDash(strings.Join(plugins, ",")))
	}
	return table
}

// share counts the shards that a node holds, and those that it leads.
func share(status api.ClusterStatus, name string) (replicas, leads int) {
	for _, shard := range status.Shards {
		if slices.Contains(shard.Replicas, name) {
			replicas++
		}
		if shard.Leader == name {
			leads++
		}
	}
	return replicas, leads
}

func (c *cli) nodeCommand() *cobra.Command {
	list := leaf("list", "List the nodes", func(ctx context.Context, _ []string) error {
		status, err := c.cluster(ctx)
		if err != nil {
			return err
		}
		return c.Print(map[string]any{"nodes": status.Nodes}, withPlugins(nodeTable(status), status.Nodes))
	})
	var noWait bool
	drain := leaf("drain NODE", "Move a node's replicas to the others, and wait until it has none", func(ctx context.Context, args []string) error {
		if err := c.Call(ctx, http.MethodPost, route(nil, "nodes", args[0], "drain"), nil, nil); err != nil {
			return err
		}
		if noWait {
			return c.reportState("node", args[0], "draining")
		}
		if err := c.awaitDrained(ctx, args[0]); err != nil {
			return err
		}
		return c.reportState("node", args[0], "drained")
	})
	drain.Flags().BoolVar(&noWait, "no-wait", false, "return once the drain has begun")
	undrain := leaf("undrain NODE", "Let a drained node take replicas again", func(ctx context.Context, args []string) error {
		if err := c.Call(ctx, http.MethodPost, route(nil, "nodes", args[0], "undrain"), nil, nil); err != nil {
			return err
		}
		return c.reportState("node", args[0], "in service")
	})
	remove := leaf("remove NODE", "Remove a node for good, and wait until its replicas have moved", func(ctx context.Context, args []string) error {
		if err := c.Call(ctx, http.MethodDelete, route(nil, "nodes", args[0]), nil, nil); err != nil {
			return err
		}
		if noWait {
			return c.reportState("node", args[0], "being removed")
		}
		if err := c.awaitRemoved(ctx, args[0]); err != nil {
			return err
		}
		return c.reportState("node", args[0], "removed")
	})
	remove.Flags().BoolVar(&noWait, "no-wait", false, "return once the removal has begun")
	completing(c.nodeNames, drain, undrain, remove)
	return group("node", "List, drain and remove nodes", list, drain, undrain, remove)
}

// reportState prints the result of a change that has nothing to tell but the new state.
func (c *cli) reportState(noun, name, state string) error {
	return c.report(map[string]string{noun: name, "state": state}, "%s %s is %s", noun, name, state)
}

// awaitCluster shows what judge makes of the status, until it says done. still is how long nothing has moved.
func (c *cli) awaitCluster(ctx context.Context, goesOn string, judge func(status api.ClusterStatus, still time.Duration) (progress string, done bool, _ error)) error {
	var shown atomic.Value
	shown.Store("waiting")
	defer c.showProgress(func() string { return shown.Load().(string) })()
	for moved := time.Now(); ; {
		status, err := c.cluster(ctx)
		if err != nil {
			return fmt.Errorf("%w; %s", err, goesOn)
		}
		if status.Moving {
			moved = time.Now()
		}
		progress, done, err := judge(status, time.Since(moved))
		if shown.Store(progress); done || err != nil {
			return err
		}
		if !wait.For(ctx, drainPoll) {
			return fmt.Errorf("interrupted; %s", goesOn)
		}
	}
}

func (c *cli) awaitDrained(ctx context.Context, name string) error {
	return c.awaitCluster(ctx, "the drain goes on until: paygrid node undrain "+name, func(status api.ClusterStatus, still time.Duration) (_ string, done bool, err error) {
		replicas, _ := share(status, name)
		if replicas > 0 && still > drainStall {
			err = fmt.Errorf("node %s still holds %d replicas that no other node can take; add a node, or run: paygrid node undrain %s", name, replicas, name)
		}
		return fmt.Sprintf("draining %s: %d replicas left", name, replicas), replicas == 0 && !status.Moving, err
	})
}

// awaitRemoved keeps an operator from switching off a node that a quorum may still need.
func (c *cli) awaitRemoved(ctx context.Context, name string) error {
	goesOn := fmt.Sprintf("the removal goes on, and %s stops when it is done: ask another node with paygrid node list", name)
	return c.awaitCluster(ctx, goesOn, func(status api.ClusterStatus, _ time.Duration) (string, bool, error) {
		replicas, _ := share(status, name)
		listed := slices.ContainsFunc(status.Nodes, func(n api.NodeStatus) bool { return n.Name == name })
		return fmt.Sprintf("removing %s: %d replicas left", name, replicas), !listed, nil
	})
}
