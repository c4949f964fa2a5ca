// Package group owns a node's hashicorp/raft groups: their transport over the cluster port,
// their snapshots, and the guards around that library's sharp edges.
//
// A state machine given to Open sees each committed command once, in order, with gaps in the
// indexes. Restore replaces its whole state and never moves it back. That holds also when a group
// restarts its raft instance, so the state machine need not know of restarts.
package group

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/raft"

	"github.com/paygrid/paygrid/internal/raft/wal"
	"github.com/paygrid/paygrid/internal/transport/mux"
)

// An ID names a group: 0 is the meta group, and shard n is n+1.
type ID uint16

var (
	// ErrClosed reports a group or a host that was closed.
	ErrClosed = errors.New("the raft group is closed")
	// ErrNoState reports a group of which this node stores nothing.
	ErrNoState = errors.New("this node has no data of the raft group")

	errOpen = errors.New("is open")
)

// HostOptions configure a Host.
type HostOptions struct {
	Dir           string // gets the folders "log" and "snapshots", and for the annex "maps"
	NodeID        string
	Mux           *mux.Mux // may be nil for a host that opens no group, as in Recover
	Logger        *slog.Logger
	EncryptionKey []byte
	OldKeys       [][]byte // if there are any, OpenHost writes again whatever is under one of them
	Timing        Timing
	Annex         Annex // may be nil
	// Fatal hears, once and on a goroutine of its own, of a full disk or damaged data. By then the
	// host's groups have fallen silent.
	Fatal func(error)
	// Forked hears that a fork can be opened. It must not block.
	Forked func()
}

// A Host holds what a node's groups share: the log store, the snapshot folder and the port.
type Host struct {
	options HostOptions
	store   *wal.Store

	ctx  context.Context // ends at Close, or when storage fails
	stop context.CancelFunc

	// snapshotTurn lets one group at a time write a snapshot, which bounds the cost to requests.
	snapshotTurn chan struct{}

	turns  sync.Map // by ID, a *sync.Mutex that a claim holds
	claims sync.WaitGroup

	mutex     sync.RWMutex
	groups    map[ID]*Group // nil after Close
	forked    map[ID]raft.FSM
	unwritten map[ID]unwritten // by fork
	untried   map[ID]ID        // the parents of the forks that have not been seen to commit
}

// OpenHost opens and checks the stored data, and starts to answer peers.
func OpenHost(options HostOptions) (*Host, error) {
	if options.Logger == nil {
		options.Logger = slog.New(slog.DiscardHandler)
	}
	if options.Annex == nil {
		options.Annex = noAnnex{}
	}
	options.Timing = options.Timing.withDefaults()
	h := &Host{
		options: options, snapshotTurn: make(chan struct{}, 1), groups: map[ID]*Group{},
		forked: map[ID]raft.FSM{}, unwritten: map[ID]unwritten{}, untried: map[ID]ID{},
	}
	h.ctx, h.stop = context.WithCancel(context.Background())
	var err error
	h.store, err = wal.Open(wal.Options{
		Dir:           filepath.Join(options.Dir, "log"),
		EncryptionKey: options.EncryptionKey,
		OldKeys:       options.OldKeys,
		Logger:        options.Logger,
		Fatal:         h.failed,
	})
	if err != nil {
		h.stop()
		return nil, err
	}
	if err := h.checkFolder(); err != nil {
		return nil, errors.Join(err, h.Close())
	}
	if err := h.attachAnnex(); err != nil {
		return nil, errors.Join(err, h.Close())
	}
	if options.Mux != nil {
		options.Mux.HandleInline(methodMessage, h.receive)
		options.Mux.HandleInline(methodTerm, h.answerTerm)
		options.Mux.HandleStream(methodSnapshot, h.receiveSnapshot)
	}
	return h, nil
}

// Store returns the log store, to be measured.
func (h *Host) Store() *wal.Store { return h.store }

func (h *Host) failed(err error) {
	h.stop()
	if h.options.Fatal != nil {
		h.options.Fatal(err)
	}
}

// fail stops the node, unless it is stopping anyway.
func (h *Host) fail(err error) {
	if h.ctx.Err() == nil {
		_ = h.store.Fail(err) // which returns the cause
	}
}

// Open starts this node's replica of a group. If it has never had any state, bootstrap names the
// first voters, in the same order on each of them, and the first in the list stands for election
// at once. With no bootstrap the replica waits for a leader to add it.
func (h *Host) Open(id ID, fsm raft.FSM, bootstrap []string) (*Group, error) {
	var group *Group
	err := h.claim(id, func() (_ *Group, err error) {
		group, err = openGroup(h, id, fsm, bootstrap)
		return group, err
	})
	return group, err
}

// claim runs work, which may open the group, while nothing else uses the group's data.
func (h *Host) claim(id ID, work func() (*Group, error)) error {
	turn, _ := h.turns.LoadOrStore(id, new(sync.Mutex))
	turn.(*sync.Mutex).Lock()
	defer turn.(*sync.Mutex).Unlock()
	h.mutex.Lock()
	if open := h.groups[id] != nil; open || h.groups == nil {
		h.mutex.Unlock()
		if open {
			return fmt.Errorf("raft group %d %w", id, errOpen)
		}
		return ErrClosed
	}
	h.claims.Add(1)
	defer h.claims.Done()
	h.mutex.Unlock()

	group, err := work()

	h.mutex.Lock()
	closed := h.groups == nil
	if group != nil && !closed {
		h.groups[id] = group
	}
	h.mutex.Unlock()
	if closed && group != nil {
		return errors.Join(ErrClosed, group.Close())
	}
	return err
}

// instance returns the running instance of a group, or nil.
func (h *Host) instance(id ID) *instance {
	h.mutex.RLock()
	group := h.groups[id]
	h.mutex.RUnlock()
	if group == nil {
		return nil
	}
	if current := group.current.Load(); current.ctx.Err() == nil {
		return current
	}
	return nil
}

// Heartbeat returns the pace of the host's groups.
func (h *Host) Heartbeat() time.Duration { return h.options.Timing.Heartbeat }

// Syncs counts the log's disk syncs since OpenHost.
func (h *Host) Syncs() uint64 { return h.store.Commits() }

// Close closes the groups that are still open, and then the store.
func (h *Host) Close() error {
	h.mutex.Lock()
	groups := slices.Collect(maps.Values(h.groups))
	h.groups = nil
	h.mutex.Unlock()
	h.stop()
	h.claims.Wait()
	var err error
	for _, group := range groups {
		err = errors.Join(err, group.Close())
	}
	return errors.Join(err, h.options.Annex.Close(), h.store.Close())
}
