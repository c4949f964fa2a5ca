// Package budget owns the memory budget and the disk's floor: what each node holds, and whether a shard may grow.
package budget

import (
	"context"
	"sync"
	"time"

	"github.com/paygrid/paygrid/cluster"
	"github.com/paygrid/paygrid/internal/base/wait"
	"github.com/paygrid/paygrid/internal/base/wire"
	"github.com/paygrid/paygrid/internal/fsm/command"
	"github.com/paygrid/paygrid/internal/kv/router"
)

const interval = 500 * time.Millisecond

// Use is one node's stored bytes in memory and its budget, which is 0 if it has none; and the bytes of its
// maps on disk, and the room beside them.
type Use struct{ Bytes, Budget, DiskUsed, DiskFree int64 }

// DiskFloor is the room below which a node with maps on disk takes nothing new. It stops at a third of that.
const DiskFloor = 768 << 20

func (u Use) level() command.Memory {
	short := func(floor int64) bool { return u.DiskUsed > 0 && u.DiskFree > 0 && u.DiskFree < floor }
	switch {
	case u.Budget > 0 && u.Bytes >= u.Budget+u.Budget/4 || short(DiskFloor*2/3):
		return command.FarExceeded
	case u.Budget > 0 && u.Bytes >= u.Budget || short(DiskFloor):
		return command.Exceeded
	default:
		return command.Spare
	}
}

// A Monitor knows this node's use as it is, and the others' as of a moment ago.
type Monitor struct {
	cluster *cluster.Cluster
	own     func() Use
	peers   sync.Map // of Use, by node ID
}

// New returns a monitor that also answers the other nodes'.
func New(c *cluster.Cluster, own func() Use) *Monitor {
	c.Mux().HandleInline(router.MethodMemory, func(_ string, _ []byte, reply func([]byte, error)) {
		var w wire.Writer
		use := own()
		w.Int(use.Bytes)
		w.Int(use.Budget)
		w.Int(use.DiskUsed)
		w.Int(use.DiskFree)
		reply(w.Buffer, nil)
	})
	return &Monitor{cluster: c, own: own}
}

// Run asks the other nodes until ctx ends. One that does not answer holds no shard back.
func (m *Monitor) Run(ctx context.Context) {
	for {
		for _, member := range m.cluster.Members() {
			m.cluster.Mux().Go(member.ID, router.MethodMemory, nil, func(reply []byte, err error) {
				if r := wire.NewReader(reply); err == nil {
					m.peers.Store(member.ID, Use{Bytes: r.Int(), Budget: r.Int(), DiskUsed: r.Int(), DiskFree: r.Int()}) // the first release ends at Budget
				} else {
					m.peers.Delete(member.ID)
				}
			})
		}
		if !wait.For(ctx, interval) {
			return
		}
	}
}

// Of returns a node's use.
func (m *Monitor) Of(nodeID string) Use {
	if nodeID == m.cluster.NodeID() {
		return m.own()
	}
	known, _ := m.peers.Load(nodeID)
	use, _ := known.(Use)
	return use
}

// Level says how the fullest node that holds a shard stands to its budget.
func (m *Monitor) Level(shard int) (level command.Memory) {
	for _, id := range m.cluster.Holders(shard) {
		level = max(level, m.Of(id).level())
	}
	return level
}

// Full reports whether any node that holds a shard is past its budget.
func (m *Monitor) Full(shard int) bool { return m.Level(shard) != command.Spare }
