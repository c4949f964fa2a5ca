package node

import (
	"maps"

	"github.com/paygrid/paygrid/internal/ops/settings"
	"github.com/paygrid/paygrid/plugin"
)

// shared returns the settings that must be the same on every node. The numbers of shards and replicas are the
// cluster's own, whatever a file says.
func (n *Node) shared() settings.Digests {
	perNode := []string{"node", "cluster.id", "cluster.shards", "cluster.replicas", "security.tls.cert", "security.tls.key"}
	for _, p := range n.options.Plugins {
		if local, ok := p.(plugin.PerNoder); ok {
			for _, key := range local.PerNode() {
				perNode = append(perNode, "plugins."+p.Name()+"."+key)
			}
		}
	}
	values := maps.Clone(*n.running.values.Load())
	maps.DeleteFunc(values, func(key string, _ settings.Value) bool { return settings.Under(key, perNode) })
	return values.Digests()
}
