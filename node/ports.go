package node

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"sync/atomic"
	"syscall"

	"golang.org/x/net/netutil"

	"github.com/paygrid/paygrid/config"
	"github.com/paygrid/paygrid/internal/base/release"
	"github.com/paygrid/paygrid/internal/ops/doctor"
	"github.com/paygrid/paygrid/internal/server/httpapi"
	"github.com/paygrid/paygrid/internal/server/resp"
	"github.com/paygrid/paygrid/internal/transport/inflight"
	"github.com/paygrid/paygrid/internal/wiring"
)

// ports are the client ports and their servers.
type ports struct {
	listeners map[string]net.Listener // by protocol
	http      *httpapi.Server
	others    []io.Closer // each answers the requests that have begun, for a short while
}

func (p *ports) bind(n *config.Node, secure *atomic.Pointer[certificates], room *inflight.Budget) error {
	p.listeners = map[string]net.Listener{}
	for _, port := range [][2]string{{"http", n.HTTPAddr}, {"resp", n.RESPAddr}, {"hazelcast", n.HazelcastAddr}} {
		protocol, address := port[0], port[1]
		if address == "" {
			continue
		}
		listener, err := net.Listen("tcp", address)
		if errors.Is(err, syscall.EADDRINUSE) {
			return fmt.Errorf("%s is already in use: stop what listens there, or give another --%s-addr", address, protocol)
		} else if err != nil {
			return fmt.Errorf("--%s-addr: %w", protocol, err)
		}
		if listener = netutil.LimitListener(smallBuffers{listener}, n.MaxConnections); protocol == "http" {
			listener = httpapi.Meter(listener, room)
		}
		if secure.Load() != nil {
			listener = secureListener{listener, secure}
		}
		p.listeners[protocol] = listener
	}
	return nil
}

// socketBuffer is what the system keeps for each direction of a connection. Left to itself it keeps
// megabytes for a caller that does not read, and a container is charged for them.
const socketBuffer = 256 << 10

type smallBuffers struct{ net.Listener }

func (l smallBuffers) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if tcp, ok := conn.(*net.TCPConn); ok {
		_, _ = tcp.SetReadBuffer(socketBuffer), tcp.SetWriteBuffer(socketBuffer) // these fail only if the caller has gone
	}
	return conn, err
}

func (p *ports) addresses() map[string]string {
	addresses := map[string]string{}
	for protocol, listener := range p.listeners {
		addresses[protocol] = listener.Addr().String()
	}
	return addresses
}

// serve starts a server on each port that is bound.
func (n *Node) serve() {
	health := doctor.New(doctor.Options{Mux: n.cluster.Mux(), Admin: n.admin, Catalog: n.schema.Catalog, Handlers: n.engine.Handlers, Metrics: n.metrics, Archive: n.archive.Shards})
	web := httpapi.New(httpapi.Options{
		Backend: n.observed("http", outside{n}), Admin: n.admin, Leases: leases{n.engine, n}, Leads: n.store.Leads, Guard: n.guard, Metrics: n.metrics, Logger: n.logger,
		Loopback: onLoopback(n.config.Node.HTTPAddr), Version: release.Version(), Tracer: n.tracer, Examine: health.Examine,
		Console: n.startConsole(health), Audit: n.audit, Archive: n.archive.Status,
	})
	n.ports.http = web
	if listener := n.ports.listeners["http"]; listener != nil {
		n.workers.Go(func() {
			if err := web.Serve(listener); err != nil && !n.stopping.Load() {
				n.fail(fmt.Errorf("the HTTP port failed: %w", err))
			}
		})
	}
	if listener := n.ports.listeners["resp"]; listener != nil {
		n.ports.others = append(n.ports.others, resp.Serve(listener, resp.Options{
			Backend: n.observed("resp", outside{n}), Declared: n.admin.Declared, DeclaredMaps: n.admin.DeclaredMaps,
			Definitions: n.schema.Catalog, Track: n.router.Track,
			Guard: n.guard, Now: n.bed.Clock.Wall, Budget: n.room, Logger: n.logger, Audit: n.audit,
		}))
	}
	n.serveHazelcast()
}

// finish takes no new request, and waits for the running ones. close ends what is left.
func (p *ports) finish(ctx context.Context) {
	_ = p.http.Shutdown(ctx)
	p.close()
}

func (p *ports) close() {
	if p.http != nil {
		p.http.Close()
	}
	for _, server := range p.others {
		_ = server.Close() // only a second Close fails
	}
	for _, listener := range p.listeners {
		_ = listener.Close() // its server may have closed it
	}
}

func (n *Node) probe() wiring.Probe {
	addresses := n.ports.addresses()
	addresses["cluster"] = n.cluster.Addr()
	return wiring.Probe{Addresses: addresses, Admin: n.admin, SetStandby: n.setStandby, ShardOf: func(mapName, key string) int {
		c, _ := n.schema.Catalog()
		slot, _ := c.Slot(mapName, key)
		return n.router.ShardOf(slot)
	}}
}
