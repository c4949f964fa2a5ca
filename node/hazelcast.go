package node

import (
	"github.com/paygrid/paygrid/internal/server/hazelcast"
)

// serveHazelcast runs on a node without that port too, which may lead a shard with events for the
// clients of other nodes.
func (n *Node) serveHazelcast() {
	server := hazelcast.New(hazelcast.Options{
		Backend: n.observed("hazelcast", outside{n}), Own: n.backend(n.ctx, hazelcast.Name),
		Definitions: n.schema, Cluster: n.cluster, ClusterName: n.config.Cluster.Name,
		Started: n.started.Load, Guard: n.guard, Now: n.bed.Clock.Wall, Budget: n.room, Logger: n.logger, Audit: n.audit,
	})
	_ = n.engine.Handle(hazelcast.Name, server.Deliver) // no plugin has yet been able to take the name
	if listener := n.ports.listeners["hazelcast"]; listener != nil {
		server.Serve(listener)
	}
	n.ports.others = append(n.ports.others, server)
}
