package wiring

import (
	"context"

	"github.com/paygrid/paygrid/internal/base/clock"
	"github.com/paygrid/paygrid/internal/kv/api"
	"github.com/paygrid/paygrid/internal/raft/group"
	"github.com/paygrid/paygrid/internal/transport/mux"
)

// A Bed is what a node runs on. It is how gridtest reaches into one.
type Bed struct {
	Clock  *clock.Clock
	Faults *mux.Faults
	Timing group.Timing
	Format int // the highest that the node admits to reading; 0 for the newest
	// Bound, if set, is called once the node's ports are open, before it meets its cluster.
	Bound func(Probe)
}

// A Probe looks into a node.
type Probe struct {
	Addresses  map[string]string // by protocol, and "cluster"
	Admin      api.Admin
	ShardOf    func(mapName, key string) int
	SetStandby func(ctx context.Context, standby bool) error
}

type key struct{}

// WithBed returns a context that makes node.Start use bed.
func WithBed(ctx context.Context, bed Bed) context.Context { return context.WithValue(ctx, key{}, bed) }

// BedFrom returns the bed that WithBed set, or else the real one.
func BedFrom(ctx context.Context) Bed {
	if bed, ok := ctx.Value(key{}).(Bed); ok {
		return bed
	}
	return Bed{Clock: clock.New(), Timing: group.DefaultTiming()}
}
