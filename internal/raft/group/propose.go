package group

import (
	"sync"
	"time"

	"github.com/hashicorp/raft"
)

// Apply proposes a command, which nobody may change afterwards. The caller must call the future's
// Error, since the group does not close before that has returned. Only raft.ErrNotLeader,
// raft.ErrEnqueueTimeout and raft.ErrLeadershipTransferInProgress mean that the command will never
// be applied.
func (g *Group) Apply(command []byte, timeout time.Duration) raft.ApplyFuture {
	in := g.current.Load()
	in.proposing.RLock()
	if in.ctx.Err() != nil {
		in.proposing.RUnlock()
		return refused{}
	}
	return &proposal{ApplyFuture: in.raft.Apply(command, timeout), instance: in}
}

// A proposal keeps its instance running until it is answered. Raft never answers a future that
// waits for the state machine when it shuts down.
type proposal struct {
	raft.ApplyFuture
	instance *instance
	answered sync.Once
}

func (p *proposal) Error() error {
	defer p.answered.Do(p.instance.proposing.RUnlock)
	return p.ApplyFuture.Error()
}

type refused struct{}

func (refused) Error() error  { return raft.ErrNotLeader }
func (refused) Index() uint64 { return 0 }
func (refused) Response() any { return nil }

// endProposals waits for the proposals of an instance that has been cancelled. Those that are
// committed get applied, and the rest fail when the leader steps down.
func (in *instance) endProposals() {
	if !in.proposing.TryLock() {
		// A leader that hears an append of its own term steps down now, and not at the end of its lease.
		resign := &raft.AppendEntriesRequest{RPCHeader: raft.RPCHeader{ProtocolVersion: raft.ProtocolVersionMax}, Term: in.raft.CurrentTerm()}
		select {
		case in.consumer <- raft.RPC{Command: resign, RespChan: make(chan raft.RPCResponse, 1)}:
		case <-time.After(in.timing.Heartbeat):
		}
		in.proposing.Lock()
	}
	defer in.proposing.Unlock()
}
