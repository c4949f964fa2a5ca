// Package cluster owns who is in the grid and where each shard lives.
//
// One small record, the state, holds the members, the slot table, the placement and the catalog.
// The meta raft group orders its versions; every node keeps the newest that it has seen on disk,
// and acts on that, so shards serve on while the meta group has no leader. Gossip and greetings
// find addresses, and heartbeats measure health and clocks. None of those decides anything.
//
// Only a node can build a Cluster. Programs see the members through plugin.Host.
package cluster

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"

	"github.com/hashicorp/memberlist"
	"github.com/hashicorp/raft"

	"github.com/paygrid/paygrid/internal/base/release"
	"github.com/paygrid/paygrid/internal/raft/group"
	"github.com/paygrid/paygrid/internal/transport/mux"
	"github.com/paygrid/paygrid/internal/wiring"
)

const (
	methodGossip mux.Method = 32 + iota
	methodHeartbeat
	methodAdopt
	methodMeta
	methodProgress
)

var (
	// ErrStale reports that the catalog has changed since the caller read it.
	ErrStale = errors.New("the definitions have changed meanwhile")
	// ErrNoMember reports a name that no member has.
	ErrNoMember = errors.New("no such node")
	// ErrRefused reports a change that the cluster will not make.
	ErrRefused = errors.New("refused")
	// ErrRemoved is given to Fatal, or returned by Start, on a node that is no longer a member.
	ErrRemoved = errors.New("this node was removed from the cluster: to add it again, empty its data folder and start it with --join")
)

// A Cluster is one node's part in, and view of, the grid.
type Cluster struct {
	options wiring.Cluster
	log     *slog.Logger
	folder  *folder
	mux     *mux.Mux
	host    *group.Host
	self    contact
	run     string // tells this process from another that has a copy of its folder

	state      atomic.Pointer[state] // nil until the node has met or bootstrapped a cluster
	shardsSeen atomic.Int32          // how many there are at least, as the shards themselves have said
	adopting   sync.Mutex
	census     census // the meta group's replica steers with it
	changed    signal
	peers      *peers
	gossip     *gossip
	keyring    *memberlist.Keyring // empty without a gossip key
	bootstrap  bootstrap
	replicas   replicas
	syncs      syncs
	moves      chan struct{} // bounds the replicas that this node is filling at once
	leaving    atomic.Bool
	fatal      sync.Once

	ctx      context.Context
	stop     context.CancelFunc
	starting sync.Mutex // held by Start, so that Close can wait for it
	group    sync.WaitGroup
	close    func() error
}

// New locks the data folder, loads the node's identity and binds the port. It waits for no peer.
func New(options wiring.Cluster) (*Cluster, error) {
	if err := complete(&options); err != nil {
		return nil, err
	}
	folder, err := openFolder(options)
	if err != nil {
		return nil, err
	}
	c := &Cluster{options: options, log: options.Logger, folder: folder, run: rand.Text(), moves: make(chan struct{}, 2)}
	c.ctx, c.stop = context.WithCancel(context.Background())
	c.close = sync.OnceValue(c.shutDown)
	c.syncs.turn = make(chan struct{}, 1)
	c.peers = newPeers(options.Clock, folder.record.Contacts, c.changed.notify)
	if err := c.open(); err != nil {
		return nil, errors.Join(err, c.Close())
	}
	return c, nil
}

func (c *Cluster) open() (err error) {
	o, record := c.options, c.folder.record
	if c.keyring, err = memberlist.NewKeyring(o.AcceptedGossipKeys, o.GossipKey); err != nil {
		return err
	}
	c.mux, err = mux.Listen(mux.Options{
		NodeID: record.NodeID, Name: record.Name, BindAddr: o.BindAddr, AdvertiseAddr: o.AdvertiseAddr,
		Resolve: c.peers.address, TLS: o.TLS, Budget: o.Budget, Faults: o.Faults, Logger: c.log,
	})
	if err != nil {
		return err
	}
	c.self = contact{
		ID: record.NodeID, Addr: c.mux.Addr(), Start: record.Starts, Advertise: reachableAt(c.mux.Addr(), o.Advertise),
		Format: o.Format, Version: release.Version(), Plugins: o.Plugins,
	}
	c.host, err = group.OpenHost(group.HostOptions{
		Dir: c.folder.raftDir(), NodeID: record.NodeID, Mux: c.mux, Logger: c.log,
		EncryptionKey: o.EncryptionKey, OldKeys: c.folder.oldKeys, Timing: o.Timing, Annex: o.Annex, Fatal: c.fail,
		Forked: func() { c.replicas.due.Store(true); c.changed.notify() },
	})
	if err != nil {
		return err
	}
	if err := c.folder.checkLogs(c.host.Stored()); err != nil {
		return err
	}
	if err := c.forgetOldKeys(); err != nil {
		return err
	}
	if record.State != nil {
		c.state.Store(record.State.indexed())
		c.peers.setMembers(record.State, c.NodeID())
	}
	return nil
}

// Start bootstraps, joins or resumes a cluster, and opens this node's replicas. It returns once the
// node is a member and has the layout; a node with data does not wait for a quorum. ctx bounds
// only the wait.
func (c *Cluster) Start(ctx context.Context, shards wiring.ShardHost) error {
	c.starting.Lock()
	defer c.starting.Unlock()
	if c.ctx.Err() != nil {
		return errors.New("the node is closed")
	}
	ctx, cancel := c.bound(ctx)
	defer cancel()

	c.replicas.shards = shards
	c.mux.HandleInline(methodHeartbeat, c.answerHeartbeat)
	c.mux.Handle(methodAdopt, serveJSON(c.answerAdopt))
	c.mux.Handle(methodMeta, serveJSON(c.answerMeta))
	c.mux.Handle(methodProgress, serveJSON(c.answerProgress))
	c.mux.HandleGreeting(c.answerGreeting)
	if err := c.host.ResumeForks(func(id group.ID) raft.FSM { return shards.NewReplica(int(id) - 1) }); err != nil {
		return err
	}
	if err := c.enter(ctx); err != nil {
		return err
	}
	c.group.Go(c.sendHeartbeats)
	if err := c.reconcile(); err != nil {
		return err
	}
	var err error
	if c.gossip, err = startGossip(c); err != nil {
		return fmt.Errorf("cannot start gossip: %w", err)
	}
	c.group.Go(c.keepReconciling)
	c.group.Go(c.keepDiscovering)
	return nil
}

// Close stops the node at once. It stays a member. To stop gently, call Leave first.
func (c *Cluster) Close() error { return c.close() }

func (c *Cluster) shutDown() error {
	c.stop()
	c.starting.Lock()
	defer c.starting.Unlock()
	c.group.Wait()
	errs := []error{c.closeReplicas()}
	if c.host != nil {
		errs = append(errs, c.host.Close())
	}
	if c.gossip != nil {
		errs = append(errs, c.gossip.list.Shutdown())
	}
	if c.mux != nil {
		errs = append(errs, c.mux.Close())
	}
	if c.gossip != nil {
		c.gossip.reader.Wait()
	}
	return errors.Join(append(errs, c.folder.close())...)
}

// Mux returns the cluster port.
func (c *Cluster) Mux() *mux.Mux { return c.mux }

// NodeID returns this node's stored ID.
func (c *Cluster) NodeID() string { return c.self.ID }

// Name returns this node's stored name.
func (c *Cluster) Name() string { return c.folder.name }

// Addr returns the address at which peers reach this node.
func (c *Cluster) Addr() string { return c.self.Addr }

// Changed returns a channel that closes at the next change of the layout, the members or the
// catalog. Take it before reading them.
func (c *Cluster) Changed() <-chan struct{} { return c.changed.next() }

func (c *Cluster) fail(err error) { c.fatal.Do(func() { c.options.Fatal(err) }) }

// bound returns a context that also ends when the node closes.
func (c *Cluster) bound(ctx context.Context) (context.Context, func()) {
	ctx, cancel := context.WithCancel(ctx)
	release := context.AfterFunc(c.ctx, cancel)
	return ctx, func() { release(); cancel() }
}

// A signal wakes all who wait for the next change.
type signal struct {
	mu      sync.Mutex
	waiting chan struct{}
}

func (s *signal) next() <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.waiting == nil {
		s.waiting = make(chan struct{})
	}
	return s.waiting
}

func (s *signal) notify() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.waiting != nil {
		close(s.waiting)
		s.waiting = nil
	}
}
