package group

import (
	"context"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"
)

const (
	inboxLength   = 256
	appendEntries = 64 // the most in one append
)

// An instance is one run of a group's raft, and is that raft's transport.
type instance struct {
	group  *Group
	timing Timing
	header raft.RPCHeader

	raft    *raft.Raft
	started atomic.Bool // raft is set; its own goroutines begin before that

	ctx       context.Context // ends when the instance is to stop
	cancel    context.CancelFunc
	stopped   chan struct{} // closes once it has
	worker    sync.WaitGroup
	proposing sync.RWMutex // each proposal holds it for reading until it is answered

	inbox    chan delivery
	consumer chan raft.RPC
	storing  atomic.Uint64 // the term of the entries or snapshot that raft is taking in, or zero

	peers     sync.Map // by raft.ServerID, a *peer
	distances distances
	reloading sync.Mutex
	transfers atomic.Uint64 // that raft accepted
}

func (h *Host) raftConfig(id ID) *raft.Config {
	timing := h.options.Timing
	config := raft.DefaultConfig()
	config.LocalID = raft.ServerID(h.options.NodeID)
	config.Logger = newRaftLogger(h.options.Logger.With("group", id))
	config.NoLegacyTelemetry = true
	config.HeartbeatTimeout = timing.Heartbeat
	config.LeaderLeaseTimeout = timing.Heartbeat
	config.ElectionTimeout = timing.Heartbeat + time.Nanosecond // room for checkLeader
	config.CommitTimeout = timing.Commit
	config.MaxAppendEntries = appendEntries
	config.ShutdownOnRemove = false
	config.SnapshotInterval = 24 * time.Hour
	config.SnapshotThreshold = math.MaxUint64 // snapshotLoop decides
	return config
}

func (g *Group) startInstance() error {
	self := []byte(g.host.options.NodeID)
	in := &instance{
		group:    g,
		timing:   g.host.options.Timing,
		header:   raft.RPCHeader{ProtocolVersion: raft.ProtocolVersionMax, ID: self, Addr: self},
		inbox:    make(chan delivery, inboxLength),
		stopped:  make(chan struct{}),
		consumer: make(chan raft.RPC),
	}
	in.ctx, in.cancel = context.WithCancel(g.ctx)
	config := g.host.raftConfig(g.id)
	config.NoSnapshotRestoreOnStart = g.machine.rewind()
	storage := &storage{Log: g.log, instance: in}
	var err error
	if in.raft, err = raft.NewRaft(config, g.machine, storage, storage, g.snapshots, in); err != nil {
		in.cancel()
		if cause := g.host.store.Err(); cause != nil {
			return cause // raft does not say why a snapshot failed
		}
		return err
	}
	in.started.Store(true)
	// The filter runs in step with the change, so no channel can fill up or block raft.
	in.raft.RegisterObserver(raft.NewObserver(nil, false, func(o *raft.Observation) bool {
		in.observe(o.Data)
		return false
	}))
	g.current.Store(in)
	g.announce()
	in.worker.Go(in.deliverLoop)

	// In a new group the first voter stands at once. After a restart any does, since all may have
	// restarted: voters that still hear a leader refuse the pre-vote.
	if i := slices.Index(in.voters(), config.LocalID); (i == 0 || i > 0 && in.raft.CurrentTerm() > 1) && !g.isRefilling() {
		in.checkLeader()
	}
	return nil
}

func (in *instance) observe(event any) {
	switch event := event.(type) {
	case raft.RaftState:
		in.group.announce()
		if term := in.raft.CurrentTerm(); event == raft.Leader && term > 2 { // the first election is no news
			in.group.logger.Info("this node now leads", "term", term)
		}
	case raft.LeaderObservation:
		in.group.announce()
	case raft.PeerObservation:
		if event.Removed {
			in.peers.Delete(event.Peer.ID)
		}
	}
}

func (in *instance) shutDown() {
	in.cancel()
	in.endProposals()
	_ = in.raft.Shutdown().Error() // only waits
	in.worker.Wait()
	close(in.stopped)
}

// checkLeader makes a follower look now at how long its leader has been silent. Raft looks only
// every one to two timeouts, which would double the time to fail over, but also whenever the
// timeout is lowered.
func (in *instance) checkLeader() {
	in.reload(func(c *raft.ReloadableConfig) { c.HeartbeatTimeout = c.ElectionTimeout })
	in.reload(func(c *raft.ReloadableConfig) { c.HeartbeatTimeout = in.timing.Heartbeat })
}

func (in *instance) reload(change func(*raft.ReloadableConfig)) {
	in.reloading.Lock()
	defer in.reloading.Unlock()
	config := in.raft.ReloadableConfig()
	change(&config)
	if err := in.raft.ReloadConfig(config); err != nil {
		in.group.logger.Error("raft refused its settings", "error", err)
	}
}

func (in *instance) self() raft.ServerID { return raft.ServerID(in.group.host.options.NodeID) }

// leads reports whether this instance is running, and is the leader of that term.
func (in *instance) leads(term uint64) bool {
	// A term never returns, so reading it on both sides ties the role to it.
	return in.started.Load() && in.ctx.Err() == nil &&
		in.raft.CurrentTerm() == term && in.raft.State() == raft.Leader && in.raft.CurrentTerm() == term
}

func (in *instance) servers() []raft.Server {
	return in.raft.GetConfiguration().Configuration().Servers
}

func (in *instance) hasServer(id raft.ServerID) bool {
	return slices.ContainsFunc(in.servers(), func(server raft.Server) bool { return server.ID == id })
}

func (in *instance) voters() []raft.ServerID {
	servers := in.servers()
	voters := make([]raft.ServerID, 0, len(servers))
	for _, server := range servers {
		if server.Suffrage == raft.Voter {
			voters = append(voters, server.ID)
		}
	}
	return voters
}
