package mux

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"

	"github.com/paygrid/paygrid/internal/base/wait"
)

const (
	maxConnections = 4096
	// Connections that have not yet shown who they are get a small share, for a short time.
	maxHandshakes    = 256
	handshakeTimeout = 3 * time.Second
)

// A caller is the process that holds links to this node under some node ID.
type caller struct {
	run   string
	links int
	shown *x509.Certificate // on the newest link; nil without TLS
}

func (m *Mux) accept() {
	connections := make(chan struct{}, maxConnections)
	handshakes := make(chan struct{}, maxHandshakes)
	for m.ctx.Err() == nil {
		conn, err := m.tcp.Accept()
		if err != nil {
			wait.For(m.ctx, 50*time.Millisecond) // closed, or out of file descriptors for now
			continue
		}
		// Only this loop fills the two channels, so the sends below cannot block.
		if len(connections) == maxConnections || len(handshakes) == maxHandshakes {
			_ = conn.Close()
			continue
		}
		connections <- struct{}{}
		handshakes <- struct{}{}
		m.group.Go(func() {
			defer func() { <-connections }()
			m.serve(conn, sync.OnceFunc(func() { <-handshakes }))
		})
	}
}

func (m *Mux) serve(conn net.Conn, introduced func()) {
	defer introduced()
	secure := m.tls.Load()
	if secure != nil {
		conn = tls.Server(conn, secure.server)
	}
	defer conn.Close()
	defer context.AfterFunc(m.ctx, func() { _ = conn.Close() })()
	_ = conn.SetDeadline(time.Now().Add(handshakeTimeout))
	theirs, err := readHello(conn)
	if err != nil {
		m.options.Logger.Debug("cluster handshake failed", "from", conn.RemoteAddr(), "error", err)
		return
	}
	tracked, err := m.track(conn, secure)
	defer func() { _ = tracked.Close() }() // also after an error
	if err != nil || m.options.Faults.parted(theirs.name, m.options.Name) {
		return
	}
	if err := m.admit(theirs); err != nil {
		_ = m.sendHello(conn, hello{refusal: err.Error()})
		return
	}
	if theirs.purpose == purposeLink {
		defer m.forget(theirs.nodeID)
		m.follow(theirs.nodeID, tracked)
	}
	if m.sendHello(conn, hello{}) != nil {
		return
	}
	_ = conn.SetDeadline(time.Time{})
	introduced()

	peer := m.options.Faults.wrap(conn, m.options.Name, theirs.name)
	defer context.AfterFunc(m.ctx, func() { _ = peer.Close() })()
	switch theirs.purpose {
	case purposeLink:
		_ = m.server.Serve(m.ctx, peer, theirs.nodeID) // the caller sees the failure, and dials again
	case purposeStream:
		(*m.streams[theirs.method].Load())(theirs.nodeID, peer)
	case purposeGreeting:
		m.answerGreeting(peer)
	}
}

// admit returns the reason to refuse a dialer, if there is one.
func (m *Mux) admit(theirs hello) error {
	name, clusterID := m.options.Name, *m.clusterID.Load()
	switch {
	case theirs.version != protocolVersion || theirs.purpose > purposeGreeting:
		return errors.New("unknown version of the cluster protocol")
	case theirs.purpose == purposeGreeting && m.greeting.Load() != nil:
		return nil
	case theirs.purpose == purposeGreeting || clusterID == "":
		return fmt.Errorf("node %s is still starting", name)
	case theirs.clusterID != clusterID:
		return fmt.Errorf("node %s belongs to another cluster", name)
	case theirs.wanted != "" && theirs.wanted != m.NodeID():
		return fmt.Errorf("the address now belongs to another node, %s", name)
	case theirs.purpose == purposeStream && m.streams[theirs.method].Load() == nil:
		return fmt.Errorf("node %s does not serve stream %d", name, theirs.method)
	}

	// Two processes with one ID would vote twice, so the one that is already talking keeps the
	// ID. The link of a process that died ends within the silence that rpc allows.
	m.mu.Lock()
	defer m.mu.Unlock()
	known, ok := m.callers[theirs.nodeID]
	if ok && known.run != theirs.run {
		return fmt.Errorf("node %s is talking to another live node with this node's ID", name)
	}
	if theirs.purpose == purposeLink {
		m.callers[theirs.nodeID] = caller{theirs.run, known.links + 1, known.shown}
	}
	return nil
}

func (m *Mux) forget(nodeID string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if known := m.callers[nodeID]; known.links > 1 {
		m.callers[nodeID] = caller{known.run, known.links - 1, known.shown}
	} else {
		delete(m.callers, nodeID)
	}
}
