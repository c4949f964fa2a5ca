package faults

import (
	"bytes"
	"context"
	"crypto/tls"
	"io"
	"net"
	"slices"
	"sync"

	"github.com/paygrid/paygrid/internal/base/wait"
	"github.com/paygrid/paygrid/internal/dev/localcluster"
	"github.com/paygrid/paygrid/internal/transport/mux"
)

// A relay stands in front of one node's cluster port, for TCP and UDP.
type relay struct {
	network *network
	name    string
	node    *net.UDPAddr
	packets net.PacketConn
}

// addRelay returns the address that the node is to advertise.
func (n *network) addRelay(name, address string) (string, error) {
	node, err := net.ResolveUDPAddr("udp", address)
	if err != nil {
		return "", err
	}
	listener, packets, err := localcluster.Listen()
	if err != nil {
		return "", err
	}
	context.AfterFunc(n.ctx, func() { _, _ = listener.Close(), packets.Close() })
	r := &relay{network: n, name: name, node: node, packets: packets}
	n.mu.Lock()
	n.relays[address] = r
	n.mu.Unlock()
	n.workers.Go(r.forwardPackets)
	n.workers.Go(func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			n.workers.Go(func() { r.forward(conn) })
		}
	})
	return listener.Addr().String(), nil
}

// forward learns who dialled from the handshake, since every connection comes from 127.0.0.1. So
// under TLS it has a session of its own with either node.
func (r *relay) forward(caller net.Conn) {
	defer r.network.track(caller)()
	caller = r.secure(caller, tls.Server)
	var hello bytes.Buffer
	name, err := mux.ReadCaller(io.TeeReader(caller, &hello))
	if err != nil {
		return
	}
	out, back := link{name, r.name}, link{r.name, name}
	r.network.cross(out, out)
	node, err := net.Dial("tcp", r.node.String())
	if err != nil {
		return
	}
	defer r.network.track(node)()
	node = r.secure(node, tls.Client)
	var answers sync.WaitGroup
	answers.Go(func() { r.pump(caller, node, back, out) })
	r.pump(node, io.MultiReader(&hello, caller), out, out)
	answers.Wait()
}

func (r *relay) secure(conn net.Conn, side func(net.Conn, *tls.Config) *tls.Conn) net.Conn {
	if r.network.tls == nil {
		return conn
	}
	return abrupt{side(conn, r.network.tls)}
}

// An abrupt connection closes without TLS's farewell, which a node that was killed did not send.
type abrupt struct{ *tls.Conn }

func (a abrupt) Close() error { return a.NetConn().Close() }

// pump copies one direction. The end of the stream has to cross the link too.
func (r *relay) pump(to net.Conn, from io.Reader, over, dialled link) {
	defer to.Close()
	buffer := make([]byte, 128<<10)
	for {
		n, ended := from.Read(buffer)
		r.network.cross(over, dialled)
		if _, err := to.Write(buffer[:n]); err != nil || ended != nil {
			return
		}
	}
}

// forwardPackets sends each packet on from its sender's relay, so that the answer passes a relay too.
func (r *relay) forwardPackets() {
	n, buffer := r.network, make([]byte, 64<<10)
	for {
		size, source, err := r.packets.ReadFrom(buffer)
		if err != nil {
			return
		}
		n.mu.Lock()
		sender, state := n.relays[source.String()], impairment{cut: true}
		if sender != nil {
			state = n.impairments[link{sender.name, r.name}]
		}
		n.mu.Unlock()
		if packet := slices.Clone(buffer[:size]); !state.cut {
			n.workers.Go(func() {
				wait.For(n.ctx, state.delay)
				_, _ = sender.packets.WriteTo(packet, r.node) // packets get lost
			})
		}
	}
}
