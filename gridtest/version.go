package gridtest

import (
	"context"

	"github.com/paygrid/paygrid/plugin"
)

// RestartWith stops the node as SIGTERM would, and starts it with other plugins, such as the next
// version of one. It keeps those at later starts. downgrade is node.downgrade for this start alone, as
// in "orders=1". The error is why the node did not start.
func (n *Node) RestartWith(plugins func() []plugin.Plugin, downgrade ...string) error {
	n.Stop()
	n.plugins, n.downgrade = plugins, downgrade
	defer func() { n.downgrade = nil }()
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	err := n.launch(ctx)()
	n.bound = err == nil
	return err
}

// AddWith is Add for a node with other plugins. If it does not start, RestartWith can try again.
func (c *Cluster) AddWith(plugins func() []plugin.Plugin) (*Node, error) {
	n := c.newNode()
	return n, n.RestartWith(plugins)
}
