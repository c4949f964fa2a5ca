package group

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"

	"github.com/hashicorp/raft"

	"github.com/paygrid/paygrid/internal/raft/wal"
)

// A Group is this node's replica of one raft group.
type Group struct {
	host      *Host
	id        ID
	logger    *slog.Logger
	log       *wal.Log
	snapshots *snapshotStore
	machine   *machine

	current  atomic.Pointer[instance]
	changed  atomic.Pointer[chan struct{}]
	restarts chan string // the reason for a restart that is wanted
	rounds   rounds

	ctx     context.Context
	stop    context.CancelFunc
	workers sync.WaitGroup
	close   sync.Once
}

func openGroup(h *Host, id ID, fsm raft.FSM, bootstrap []string) (*Group, error) {
	log, snapshots, err := h.openStorage(id)
	if err != nil {
		return nil, err
	}
	if err := found(log, bootstrap); err != nil {
		return nil, err
	}
	g := &Group{
		host: h, id: id, log: log, snapshots: snapshots,
		logger:   h.options.Logger.With("group", id),
		machine:  &machine{fsm: fsm, snapshots: snapshots},
		restarts: make(chan string, 1),
		rounds:   rounds{wanted: make(chan struct{}, 1)},
	}
	if h.takeForked(id) == fsm {
		g.machine.applied = basePosition.index
	}
	g.ctx, g.stop = context.WithCancel(h.ctx)
	snapshots.ctx = g.ctx
	g.changed.Store(new(make(chan struct{})))
	if err := g.startInstance(); err != nil {
		g.stop()
		return nil, fmt.Errorf("cannot start raft group %d: %w", id, err)
	}
	g.workers.Go(g.watch)
	g.workers.Go(g.confirmLoop)
	g.workers.Go(g.snapshotLoop)
	return g, nil
}

// Raft returns the current instance, whose server IDs and addresses are node IDs. A restart
// replaces it, so do not keep it. Use the Group's Apply, ConfirmLeader and Transfer in place of
// raft's Apply, VerifyLeader and LeadershipTransfer.
func (g *Group) Raft() *raft.Raft { return g.current.Load().raft }

// Leader returns the ID of the node that this replica takes for the leader, or "".
func (g *Group) Leader() string {
	if g.ctx.Err() != nil {
		return ""
	}
	_, id := g.Raft().LeaderWithID()
	return string(id)
}

// Changed returns a channel that closes at the next change of leader or role. Take it before
// reading the state.
func (g *Group) Changed() <-chan struct{} { return *g.changed.Load() }

func (g *Group) announce() { close(*g.changed.Swap(new(make(chan struct{})))) }

// LogBytes returns about how much room the group's log takes.
func (g *Group) LogBytes() int64 { return g.log.BytesAfter(0) }

// Close stops the replica. Its state machine is not called after Close returns.
func (g *Group) Close() error {
	g.close.Do(func() {
		g.stop()
		g.workers.Wait()
		g.host.mutex.Lock()
		defer g.host.mutex.Unlock()
		delete(g.host.groups, g.id)
	})
	return nil
}
