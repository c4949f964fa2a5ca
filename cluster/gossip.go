package cluster

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/memberlist"

	"github.com/paygrid/paygrid/internal/transport/mux"
)

// gossip runs memberlist over the cluster port. It is memberlist's transport and delegate.
type gossip struct {
	list    *memberlist.Memberlist
	mux     *mux.Mux
	peers   *peers
	self    contact
	ctx     context.Context
	packets chan *memberlist.Packet
	streams chan net.Conn
	reader  sync.WaitGroup // ends when the port closes
}

func startGossip(c *Cluster) (*gossip, error) {
	g := &gossip{
		mux: c.mux, peers: c.peers, self: c.self, ctx: c.ctx,
		packets: make(chan *memberlist.Packet, 256), streams: make(chan net.Conn),
	}
	g.self.Advertise, g.self.Plugins = nil, nil // they could pass memberlist's 512 bytes; heartbeats carry them

	config := memberlist.DefaultLANConfig()
	// memberlist refuses a known name at a new address, so each run of a node has its own.
	config.Name = c.NodeID() + "/" + c.run
	config.Label = c.state.Load().network()
	config.Keyring = c.keyring
	config.Transport, config.Delegate, config.Events = g, g, g
	config.ProbeInterval, config.ProbeTimeout = 500*time.Millisecond, 250*time.Millisecond
	config.TCPTimeout = 2 * time.Second
	config.SuspicionMaxTimeoutMult = 2
	config.EnableCompression = false
	config.Logger = slog.NewLogLogger(c.log.With("library", "memberlist").Handler(), slog.LevelDebug)
	var err error
	if g.list, err = memberlist.Create(config); err != nil {
		return nil, err
	}
	c.mux.HandleStream(methodGossip, g.serveStream)
	g.reader.Go(g.readPackets)
	return g, nil
}

// rejoin meets a live peer that gossip does not list: memberlist alone never heals a long split.
func (g *gossip) rejoin() {
	for _, p := range g.peers.all() {
		if p.member && p.up && p.gossiped == 0 && g.ctx.Err() == nil {
			_, _ = g.list.Join([]string{p.Addr}) // the next round tries again
			return
		}
	}
}

func (g *gossip) readPackets() {
	buffer := make([]byte, 64<<10)
	for {
		n, from, err := g.mux.ReadPacket(buffer)
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err == nil && n > 0 && len(g.packets) < cap(g.packets) {
			g.packets <- &memberlist.Packet{Buf: slices.Clone(buffer[:n]), From: from, Timestamp: time.Now()}
		}
	}
}

// A gossipStream tells when memberlist is done with a connection.
type gossipStream struct {
	net.Conn
	done func()
}

func (s gossipStream) Close() error {
	s.done()
	return s.Conn.Close()
}

func (g *gossip) serveStream(_ string, conn net.Conn) {
	ctx, done := context.WithTimeout(g.ctx, 10*time.Second)
	defer done()
	select {
	case g.streams <- gossipStream{conn, done}:
		<-ctx.Done()
	case <-ctx.Done():
	}
}

func (g *gossip) FinalAdvertiseAddr(string, int) (net.IP, int, error) {
	address, err := netip.ParseAddrPort(g.self.Addr)
	return address.Addr().AsSlice(), int(address.Port()), err
}

func (g *gossip) WriteTo(packet []byte, address string) (time.Time, error) {
	return time.Now(), g.mux.WritePacket(packet, address)
}

func (g *gossip) DialTimeout(address string, timeout time.Duration) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(g.ctx, timeout)
	defer cancel()
	conn, err := g.mux.DialStreamAt(ctx, address, methodGossip)
	if err != nil {
		return nil, err
	}
	release := context.AfterFunc(g.ctx, func() { _ = conn.Close() })
	return gossipStream{conn, func() { release() }}, nil
}

func (g *gossip) PacketCh() <-chan *memberlist.Packet { return g.packets }
func (g *gossip) StreamCh() <-chan net.Conn           { return g.streams }
func (g *gossip) Shutdown() error                     { return nil }

func (g *gossip) NodeMeta(int) []byte             { return encode(g.self) }
func (g *gossip) NotifyMsg([]byte)                {}
func (g *gossip) GetBroadcasts(int, int) [][]byte { return nil }
func (g *gossip) LocalState(bool) []byte          { return nil }
func (g *gossip) MergeRemoteState([]byte, bool)   {}

func (g *gossip) NotifyJoin(node *memberlist.Node)  { g.note(node, +1) }
func (g *gossip) NotifyLeave(node *memberlist.Node) { g.note(node, -1) }
func (g *gossip) NotifyUpdate(*memberlist.Node)     {}

func (g *gossip) note(node *memberlist.Node, runs int) {
	var heard contact
	if json.Unmarshal(node.Meta, &heard) == nil && heard.ID != g.self.ID {
		g.peers.learn(heard, false)
		g.peers.update(heard.ID, func(p *peer) { p.gossiped += runs })
	}
}
