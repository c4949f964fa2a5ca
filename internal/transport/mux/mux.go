// Package mux owns a node's one cluster port, TCP and UDP, which carries calls, streams and gossip.
//
// Peers are named by node ID, and an address is looked up at each dial. Every connection opens with
// a handshake that checks the protocol version, the cluster, and the node at the other end.
package mux

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/hashicorp/go-sockaddr"

	"github.com/paygrid/paygrid/internal/transport/inflight"
	"github.com/paygrid/paygrid/internal/transport/rpc"
)

type (
	// A Method names a call or a stream: 1-31 belong to raftgroup, 32-63 to cluster, 64-127 to
	// shard, router and node, and 128-159 to listeners.
	Method = rpc.Method
	// A Handler answers one call on a goroutine of its own.
	Handler = rpc.Handler
	// A RemoteError is the error that a handler returned.
	RemoteError = rpc.RemoteError
)

var (
	// ErrNotSent reports that the peer surely did not get the request.
	ErrNotSent = rpc.ErrNotSent
	// ErrLost reports that the peer may have got the request.
	ErrLost = rpc.ErrLost
)

// port names the cluster port in the budget's log.
const port = "cluster"

// Options configure a Mux.
type Options struct {
	NodeID    string
	Name      string // for messages, and for Faults
	ClusterID string // while it is empty, only greetings pass; see SetClusterID

	BindAddr      string // port 0 picks a free one
	AdvertiseAddr string // by default the bound address; without a port, the bound port

	// Resolve returns a node's current address, or "" if it is not known.
	Resolve func(nodeID string) string

	TLS    *tls.Config // if set, both ends must show a certificate; see SetTLS
	Budget *inflight.Budget
	Faults *Faults
	Logger *slog.Logger
}

// A Mux is one node's end of all traffic between nodes.
type Mux struct {
	options   Options
	run       string // tells this process from another with the same node ID
	clusterID atomic.Pointer[string]
	tls       atomic.Pointer[tlsConfigs] // nil without TLS
	sessions  sync.Map                   // its keys are the open *session
	renewing  sync.Map                   // by linkName, a *sync.Mutex
	tcp       net.Listener
	udp       net.PacketConn
	address   *net.TCPAddr

	server   rpc.Server
	streams  [256]atomic.Pointer[func(from string, conn net.Conn)]
	greeting atomic.Pointer[func(ctx context.Context, request []byte) []byte]

	ctx   context.Context
	stop  context.CancelFunc
	group sync.WaitGroup

	mu      sync.RWMutex
	links   map[linkName]*link
	callers map[string]caller
}

// Listen binds the port and starts to serve it.
func Listen(options Options) (*Mux, error) {
	if options.Logger == nil {
		options.Logger = slog.New(slog.DiscardHandler)
	}
	m := &Mux{options: options, run: rand.Text(), links: map[linkName]*link{}, callers: map[string]caller{}}
	m.server.Budget, m.server.Port, m.server.Peers = options.Budget, port, true
	m.SetClusterID(options.ClusterID)
	if options.TLS != nil {
		m.tls.Store(newTLSConfigs(options.TLS))
	}
	err := m.bind()
	if errors.Is(err, syscall.EADDRINUSE) {
		return nil, fmt.Errorf("the cluster address %s is in use: stop what listens there, or choose another with --cluster-addr", options.BindAddr)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot listen on the cluster address %s: %w", options.BindAddr, err)
	}
	if m.address, err = advertised(options.AdvertiseAddr, m.tcp.Addr().(*net.TCPAddr)); err != nil {
		return nil, errors.Join(err, m.tcp.Close(), m.udp.Close())
	}
	options.Faults.register(m.Addr(), options.Name)
	m.ctx, m.stop = context.WithCancel(context.Background())
	m.group.Go(m.accept)
	return m, nil
}

func (m *Mux) bind() error {
	wanted, err := net.ResolveTCPAddr("tcp", m.options.BindAddr)
	if err != nil {
		return err
	}
	// The system picks a free TCP port with no regard to UDP.
	for range 16 {
		if m.tcp, err = net.ListenTCP("tcp", wanted); err != nil {
			return err
		}
		if m.udp, err = net.ListenPacket("udp", m.tcp.Addr().String()); err == nil {
			return nil
		}
		_ = m.tcp.Close()
		if wanted.Port != 0 {
			break
		}
	}
	return err
}

func advertised(configured string, bound *net.TCPAddr) (*net.TCPAddr, error) {
	if configured == "" {
		if !bound.IP.IsUnspecified() {
			return bound, nil
		}
		configured, _ = sockaddr.GetPrivateIP() // finding none is reported below
	}
	if _, _, err := net.SplitHostPort(configured); err != nil {
		configured = net.JoinHostPort(configured, "0")
	}
	address, err := net.ResolveTCPAddr("tcp", configured)
	if err != nil {
		return nil, fmt.Errorf("cannot use the advertised address: %w", err)
	}
	if address.IP == nil || address.IP.IsUnspecified() {
		return nil, errors.New("cannot tell at which address other nodes reach this one: set --advertise-addr")
	}
	if address.Port == 0 {
		address.Port = bound.Port
	}
	return address, nil
}

// Addr returns the IP address and port at which peers reach this node.
func (m *Mux) Addr() string { return m.address.String() }

// NodeID returns this node's ID.
func (m *Mux) NodeID() string { return m.options.NodeID }

// SetClusterID admits the nodes of that cluster.
func (m *Mux) SetClusterID(id string) { m.clusterID.Store(&id) }

// Close ends every connection and waits for the handlers.
func (m *Mux) Close() error {
	m.mu.Lock()
	links := m.links
	m.links = nil
	m.mu.Unlock()
	if links == nil {
		return nil
	}
	m.stop()
	err := errors.Join(m.tcp.Close(), m.udp.Close())
	for _, link := range links {
		link.Close()
	}
	m.group.Wait()
	return err
}
