// Package localcluster owns real paygrid processes on loopback ports: it starts, kills and restarts
// them for the demo, the fault tests and the benchmark.
package localcluster

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// Options describe a cluster.
type Options struct {
	Binary   string      // from Build or os.Executable
	Dir      string      // holds grid.yaml, the data folders and the logs; the caller removes it
	Nodes    int         // 3 if zero
	Config   string      // the text of grid.yaml
	Env      []string    // added to every node's environment
	AllPorts bool        // opens the Redis and Hazelcast ports too
	TLS      *tls.Config // to reach the nodes with, if Config has security.tls

	// Args returns further arguments of "serve" for the node with this index. It may be nil.
	Args func(index int) []string
	// Prepare, if set, may change a new node's DataDir, AdvertiseAddr and binary before its first start.
	Prepare func(*Node) error
}

// A Node is one "paygrid serve". A restart keeps its addresses and its data.
type Node struct {
	*Process
	ClusterAddr   string
	AdvertiseAddr string // where the other nodes dial
	DataDir       string

	RESPAddr, HazelcastAddr string // with Options.AllPorts
}

// A Cluster is nodes named n1, n2 and so on.
type Cluster struct {
	Nodes   []*Node
	options Options
}

// Start returns once every node is ready.
func Start(ctx context.Context, options Options) (*Cluster, error) {
	c := &Cluster{options: options}
	if err := os.WriteFile(c.ConfigFile(), []byte(options.Config), 0o600); err != nil {
		return nil, err
	}
	count := cmp.Or(options.Nodes, 3)
	if err := c.declare(count, "--expect", strconv.Itoa(count)); err != nil {
		return nil, err
	}
	if err := c.Restart(ctx); err != nil {
		c.Kill()
		return nil, err
	}
	return c, nil
}

// ConfigFile returns the path of the nodes' grid.yaml.
func (c *Cluster) ConfigFile() string { return filepath.Join(c.options.Dir, "grid.yaml") }

// declare adds nodes that join all others, and does not start them.
func (c *Cluster) declare(count int, flags ...string) error {
	addresses, err := FreeAddresses(4 * count)
	if err != nil {
		return err
	}
	first, scheme := len(c.Nodes), "http://"
	if c.options.TLS != nil {
		scheme = "https://"
	}
	for i := range count {
		name := fmt.Sprint("n", first+i+1)
		node := &Node{ClusterAddr: addresses[i], AdvertiseAddr: addresses[i], DataDir: filepath.Join(c.options.Dir, name)}
		node.Process = &Process{
			Name: name, URL: scheme + addresses[count+i], LogFile: node.DataDir + ".log",
			binary: c.options.Binary, env: environment(c.options.Env), readyPath: "/readyz", tls: c.options.TLS,
		}
		if c.options.Prepare != nil {
			if err := c.options.Prepare(node); err != nil {
				return err
			}
		}
		c.Nodes = append(c.Nodes, node)
	}
	var peers []string
	for _, node := range c.Nodes {
		peers = append(peers, node.AdvertiseAddr)
	}
	for i, node := range c.Nodes[first:] {
		node.args = append([]string{
			"serve", "--config", c.ConfigFile(), "--name", node.Name, "--data-dir", node.DataDir, "--cluster-addr", node.ClusterAddr,
			"--advertise-addr", node.AdvertiseAddr, "--http-addr", addresses[count+i], "--join", strings.Join(peers, ","),
		}, flags...)
		if c.options.AllPorts {
			node.RESPAddr, node.HazelcastAddr = addresses[2*count+i], addresses[3*count+i]
			node.args = append(node.args, "--resp-addr", node.RESPAddr, "--hazelcast-addr", node.HazelcastAddr)
		}
		if c.options.Args != nil {
			node.args = append(node.args, c.options.Args(first+i)...)
		}
	}
	return nil
}

// environment leaves out the variables that the user has set for a cluster of their own.
func environment(extra []string) []string {
	inherited := slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "PAYGRID_") })
	return append(inherited, extra...)
}

// Add starts one more node, and returns once it has joined. No other call may run beside it.
func (c *Cluster) Add(ctx context.Context) (*Node, error) {
	if err := c.declare(1); err != nil {
		return nil, err
	}
	node := c.Nodes[len(c.Nodes)-1]
	if err := node.Start(); err != nil {
		return nil, err
	}
	return node, node.WaitReady(ctx)
}

// Restart starts every node that is not running, and returns once all are ready.
func (c *Cluster) Restart(ctx context.Context) error {
	for _, node := range c.Nodes {
		if !node.Running() {
			if err := node.Start(); err != nil {
				return err
			}
		}
	}
	for _, node := range c.Nodes {
		if err := node.WaitReady(ctx); err != nil {
			return err
		}
	}
	return nil
}

// Kill ends all nodes at once with SIGKILL. It is also how a cluster is cleaned up.
func (c *Cluster) Kill() {
	for _, node := range c.Nodes {
		_ = node.Signal(os.Kill) // fails only for a node that is not running
	}
	for _, node := range c.Nodes {
		node.Kill()
	}
}

// Leader returns the running node that leads the most shards, and how many.
func (c *Cluster) Leader(ctx context.Context) (*Node, int, error) {
	running := slices.DeleteFunc(slices.Clone(c.Nodes), func(n *Node) bool { return !n.Running() })
	if len(running) == 0 {
		return nil, 0, errors.New("no node is running")
	}
	var status struct{ Shards []struct{ Leader string } }
	if err := running[0].Get(ctx, "/v1/cluster", &status); err != nil {
		return nil, 0, err
	}
	led := map[string]int{}
	for _, shard := range status.Shards {
		led[shard.Leader]++
	}
	leader := slices.MaxFunc(running, func(a, b *Node) int { return led[a.Name] - led[b.Name] })
	return leader, led[leader.Name], nil
}

// Build compiles paygrid into dir, from the module of the working directory, and returns its path.
// The flags go to "go build".
func Build(ctx context.Context, dir string, flags ...string) (string, error) {
	return build(ctx, ".", dir, flags...)
}

func build(ctx context.Context, source, dir string, flags ...string) (string, error) {
	binary := filepath.Join(dir, "paygrid")
	args := slices.Concat([]string{"build", "-C", source, "-o", binary}, flags, []string{"github.com/paygrid/paygrid/cmd/paygrid"})
	output, err := exec.CommandContext(ctx, "go", args...).CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("build paygrid: %w\n%s", err, output)
	}
	return binary, nil
}
