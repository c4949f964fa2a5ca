package cluster

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"

	"github.com/paygrid/paygrid/internal/raft/group"
)

const raftTimeout = 10 * time.Second

var errNotLeader = errors.New("the meta group has no leader here")

// A swap is the meta group's one command: it replaces one version of the state with the next. The
// leader works out the new state, so replicas agree even if their placement code differs.
type swap struct {
	Previous uint64 `json:"previous"` // 0 in a group that has committed nothing
	State    *state `json:"state"`
}

// meta is this node's replica of the meta group.
type meta struct {
	applied func(*state)
	fail    func(error)
	state   atomic.Pointer[state]

	turn      chan struct{} // held for each read or change as the leader
	readyTerm uint64        // a term in which this node has applied all earlier entries
}

func newMeta(c *Cluster) *meta {
	return &meta{applied: c.adopt, fail: c.fail, turn: make(chan struct{}, 1)}
}

func (m *meta) version() uint64 {
	if s := m.state.Load(); s != nil {
		return s.Version
	}
	return 0
}

func (m *meta) Apply(entry *raft.Log) any {
	var command swap
	if err := json.Unmarshal(entry.Data, &command); err != nil || command.State == nil {
		err = fmt.Errorf("entry %d of the meta group is not one that this version of paygrid knows: upgrade it", entry.Index)
		m.fail(err)
		return err
	}
	if command.Previous != m.version() {
		return errNotLeader
	}
	m.state.Store(command.State)
	m.applied(command.State)
	return nil
}

func (m *meta) Snapshot() (raft.FSMSnapshot, error) { return metaSnapshot{m.state.Load()}, nil }

func (m *meta) Restore(source io.ReadCloser) error {
	var s *state
	if err := json.NewDecoder(source).Decode(&s); err != nil {
		return err
	}
	// Reading to the end lets the store verify its checksum.
	if _, err := io.Copy(io.Discard, source); err != nil {
		return err
	}
	m.state.Store(s)
	m.applied(s)
	return nil
}

func (*meta) Start(*group.Group)                                      {}
func (*meta) HandOver(_ context.Context, transfer func() error) error { return transfer() }
func (*meta) Stop()                                                   {}

type metaSnapshot struct{ state *state }

func (s metaSnapshot) Persist(sink raft.SnapshotSink) error {
	if _, err := sink.Write(encode(s.state)); err != nil {
		return errors.Join(err, sink.Cancel())
	}
	return sink.Close()
}

func (metaSnapshot) Release() {}

// change, on the meta group's leader, lets edit change a copy of the newest state, plans, and
// commits the result. If nothing changes, it still confirms that the state is the newest.
func (c *Cluster) change(ctx context.Context, edit func(*state) (bool, error)) error {
	r := c.replicas.get(metaGroup)
	if r == nil || !r.leads() || !r.inUse.TryRLock() {
		return errNotLeader
	}
	defer r.inUse.RUnlock()
	m := r.machine.(*meta)
	select {
	case m.turn <- struct{}{}:
		defer func() { <-m.turn }()
	case <-ctx.Done():
		return ctx.Err()
	}
	node := r.group.Raft()
	term := node.CurrentTerm()
	if m.readyTerm != term {
		if err := await(node.Barrier(raftTimeout)); err != nil {
			return err
		}
		m.readyTerm = term
	}

	previous, old := m.version(), c.state.Load()
	next := old.next()
	if edited, refusal := edit(next); !edited || refusal != nil {
		if err := r.group.ConfirmLeader(ctx, term); err != nil {
			return err
		}
		return refusal
	}
	next.plan(c.healthOf)
	next.raisePluginFloors()
	future := r.group.Apply(encode(swap{previous, next}), raftTimeout)
	if err := future.Error(); err != nil {
		return err
	}
	if err, failed := future.Response().(error); failed {
		return err
	}
	data := encode(next)
	for _, member := range old.Members {
		c.mux.Go(member.ID, methodAdopt, data, func([]byte, error) {}) // heartbeats make up for a loss
	}
	return nil
}

// await bounds the wait for a future, which raft may never answer if it restarts meanwhile. It takes
// no context: raft answers within its lease, and a group is not closed while it is awaited.
func await(future raft.Future) error {
	done := make(chan error, 1)
	go func() { done <- future.Error() }()
	select {
	case err := <-done:
		return err
	case <-time.After(raftTimeout):
		return context.DeadlineExceeded
	}
}
