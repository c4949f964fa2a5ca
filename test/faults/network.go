package faults

import (
	"context"
	"crypto/tls"
	"net"
	"sync"
	"time"

	"github.com/paygrid/paygrid/internal/base/wait"
)

// A link is one direction between two nodes, by name.
type link struct{ from, to string }

// An impairment is what is wrong with a link.
type impairment struct {
	cut        bool // nothing passes. As in TCP, what was sent arrives after the cut
	undialable bool // connections that this side opened are cut, and those of the other side work
	delay      time.Duration
}

// A network carries all that nodes send each other: each node advertises a relay's address in place
// of its own. Callers reach the nodes directly, so they also reach one that its peers cannot.
type network struct {
	tls     *tls.Config // if the nodes use it
	ctx     context.Context
	stop    context.CancelFunc
	workers sync.WaitGroup

	mu          sync.Mutex
	relays      map[string]*relay // by the node's own address
	impairments map[link]impairment
	healed      chan struct{}
	connections map[net.Conn]struct{}
}

func newNetwork(secured *tls.Config) *network {
	n := &network{
		tls: secured, relays: map[string]*relay{}, impairments: map[link]impairment{},
		healed: make(chan struct{}), connections: map[net.Conn]struct{}{},
	}
	n.ctx, n.stop = context.WithCancel(context.Background())
	return n
}

func (n *network) close() {
	n.stop()
	n.reset()
	n.workers.Wait()
}

// impair adds to what is wrong with a link.
func (n *network) impair(l link, with impairment) {
	n.mu.Lock()
	defer n.mu.Unlock()
	was := n.impairments[l]
	n.impairments[l] = impairment{was.cut || with.cut, was.undialable || with.undialable, max(was.delay, with.delay)}
}

func (n *network) heal() {
	n.mu.Lock()
	defer n.mu.Unlock()
	clear(n.impairments)
	close(n.healed)
	n.healed = make(chan struct{})
}

// reset closes every connection, with whatever is on its way.
func (n *network) reset() {
	n.mu.Lock()
	defer n.mu.Unlock()
	for conn := range n.connections {
		_ = conn.Close() // its pump may have closed it
	}
}

// track makes a connection subject to reset until the returned function closes it.
func (n *network) track(conn net.Conn) (closeIt func()) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.connections[conn] = struct{}{}; n.ctx.Err() != nil {
		_ = conn.Close()
	}
	return func() {
		_ = conn.Close()
		n.mu.Lock()
		defer n.mu.Unlock()
		delete(n.connections, conn)
	}
}

// cross waits for as long as bytes take over a link, on a connection that was opened along dialled.
func (n *network) cross(over, dialled link) {
	for n.ctx.Err() == nil {
		n.mu.Lock()
		state, blocked, healed := n.impairments[over], n.impairments[dialled].undialable, n.healed
		n.mu.Unlock()
		if !state.cut && !blocked {
			wait.For(n.ctx, state.delay)
			return
		}
		select {
		case <-healed:
		case <-n.ctx.Done():
		}
	}
}
