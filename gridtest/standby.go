package gridtest

import "context"

// SetStandby makes the cluster a standby that keeps its data and follows nothing, so that a test can see what its
// plugin does on one. With false it promotes the cluster, which is then in the hold.
func (c *Cluster) SetStandby(standby bool) {
	c.t.Helper()
	for _, n := range c.nodes {
		if !n.Running() || n.isolated {
			continue
		}
		if err := n.probe.SetStandby(context.Background(), standby); err != nil { // each has heard of it by the end
			c.t.Fatal(err)
		}
	}
}
