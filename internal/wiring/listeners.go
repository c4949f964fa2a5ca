package wiring

import (
	"context"
	"log/slog"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/paygrid/paygrid/internal/base/clock"
	"github.com/paygrid/paygrid/internal/telemetry/tracing"
	"github.com/paygrid/paygrid/internal/transport/mux"
)

// Listeners is what the delivery of events and tasks needs of its node.
type Listeners struct {
	NodeID  string
	Clock   *clock.Clock
	Logger  *slog.Logger
	Metrics prometheus.Registerer // may be nil
	Tracer  *tracing.Tracer       // may be nil
	Cluster Peers
	// Alive ends when the node fails or has stopped. It may be nil.
	Alive context.Context
	// Others returns the IDs of the other members that are not dead.
	Others func() []string
	// Children returns the shards that were split from one before the call.
	Children func(ctx context.Context, shard int) ([]int, error)
}

// Peers is how queues reach the other nodes. A *cluster.Cluster is one.
type Peers interface {
	Mux() *mux.Mux
	Shards() int
	ShardOf(slot int) int
	Holders(shard int) []string
	Leader(shard int) string
}
