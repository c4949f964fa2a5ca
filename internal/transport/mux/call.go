package mux

import (
	"bytes"
	"context"
	"fmt"
	"net"
	"sync/atomic"
	"time"

	"github.com/paygrid/paygrid/internal/base/wait"
	"github.com/paygrid/paygrid/internal/transport/rpc"
)

// redialPause is how long a failed link goes on refusing calls, so that callers of a dead node
// do not dial in a tight loop.
const redialPause = 25 * time.Millisecond

var errClosed = fmt.Errorf("%w: this node is stopping", ErrNotSent)

// Handle serves method with h. Until then, callers get ErrNotSent.
func (m *Mux) Handle(method Method, h Handler) { m.server.Handle(method, h) }

// HandleInline serves method on the link's reader, in the order of the calls. h must not block;
// it may reply later, from anywhere.
func (m *Mux) HandleInline(method Method, h func(from string, request []byte, reply func([]byte, error))) {
	m.server.HandleInline(method, h)
}

// Call asks a node, which may be this one, and waits for the answer. Every error is a *RemoteError
// or matches ErrNotSent or ErrLost.
func (m *Mux) Call(ctx context.Context, nodeID string, method Method, request []byte) ([]byte, error) {
	if nodeID == m.NodeID() {
		return m.server.Call(ctx, nodeID, method, request)
	}
	link := m.link(nodeID, method)
	if link == nil {
		return nil, errClosed
	}
	defer link.users.Add(-1)
	return link.Call(ctx, method, request)
}

// Go sends a call without waiting, and does not keep request. Calls of one method to another node
// arrive in the order they were made, unless their link is replaced between them.
// done runs once, perhaps before Go returns, and must not block.
func (m *Mux) Go(nodeID string, method Method, request []byte, done func([]byte, error)) {
	if nodeID == m.NodeID() {
		request = bytes.Clone(request)
		if !m.spawn(func() { done(m.server.Call(m.ctx, nodeID, method, request)) }) {
			done(nil, errClosed)
		}
	} else if link := m.link(nodeID, method); link != nil {
		link.Go(method, request, done)
		link.users.Add(-1)
	} else {
		done(nil, errClosed)
	}
}

// A node has four links to each peer. So raft and the heartbeats neither wait behind a large reply nor
// are lost with it, and a confirm does not wait behind the values that others read.
type linkName struct {
	nodeID  string
	traffic traffic
}

type traffic uint8

const (
	consensus traffic = iota // raft's and the cluster's own calls
	forwardedWrites
	forwardedReads // gets, queries and polls
	others
)

func trafficOf(method Method) traffic {
	switch {
	case method < 64:
		return consensus
	case method == 64:
		return forwardedWrites
	case method <= 67:
		return forwardedReads
	default:
		return others
	}
}

// A link is a connection that carries this node's calls to a peer.
type link struct {
	*rpc.Client
	users atomic.Int32 // who have been given it, and may yet begin a call
}

// link returns the link for a method, or nil after Close. The caller is one of its users.
func (m *Mux) link(nodeID string, method Method) *link {
	name := linkName{nodeID, trafficOf(method)}
	m.mu.RLock()
	l := m.links[name]
	if l != nil {
		l.users.Add(1)
	}
	m.mu.RUnlock()
	if l != nil {
		return l
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.links == nil {
		return nil
	}
	if m.links[name] == nil {
		m.addLink(name, func(ctx context.Context) (net.Conn, error) { return m.dialNode(ctx, nodeID, purposeLink, 0) })
	}
	m.links[name].users.Add(1)
	return m.links[name]
}

// addLink needs mu.
func (m *Mux) addLink(name linkName, dial func(context.Context) (net.Conn, error)) {
	l := &link{Client: rpc.NewClient(dial)}
	m.links[name] = l
	m.group.Go(func() {
		l.Wait()
		wait.For(m.ctx, redialPause)
		m.mu.Lock()
		defer m.mu.Unlock()
		if m.links[name] == l {
			delete(m.links, name)
		}
	})
}

// spawn runs f on a goroutine that Close waits for, unless Close has begun.
func (m *Mux) spawn(f func()) bool {
	m.mu.RLock()
	defer m.mu.RUnlock()
	if m.links != nil {
		m.group.Go(f)
	}
	return m.links != nil
}
