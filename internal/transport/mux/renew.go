package mux

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"maps"
	"net"
	"sync"
	"time"

	"github.com/paygrid/paygrid/internal/base/wait"
)

const (
	// distrustGrace is how long a connection may finish its work once its peer's authority is dropped.
	distrustGrace = 3 * time.Second
	drainPoll     = 10 * time.Millisecond
)

// tlsConfigs are one certificate and one bundle of authorities, for either end of a connection.
type tlsConfigs struct{ client, server *tls.Config }

func newTLSConfigs(config *tls.Config) *tlsConfigs {
	server := config.Clone()
	server.ClientAuth = tls.RequireAndVerifyClientCert
	server.SessionTicketsDisabled = true // every connection shows its certificate anew
	if server.ClientCAs == nil {
		server.ClientCAs = config.RootCAs
	}
	return &tlsConfigs{config, server}
}

// VerifyChain checks that one of the authorities signed a certificate, for a use and at a time.
func VerifyChain(chain []*x509.Certificate, authorities *x509.CertPool, use x509.ExtKeyUsage, at time.Time) error {
	if len(chain) == 0 {
		return errors.New("the other end showed no certificate")
	}
	options := x509.VerifyOptions{Roots: authorities, Intermediates: x509.NewCertPool(), KeyUsages: []x509.ExtKeyUsage{use}, CurrentTime: at}
	for _, intermediate := range chain[1:] {
		options.Intermediates.AddCert(intermediate)
	}
	_, err := chain[0].Verify(options)
	return err
}

// A session is an open TLS connection, in either direction.
type session struct {
	*tls.Conn
	mux   *Mux
	peer  []*x509.Certificate
	began time.Time
}

func (s *session) Close() error {
	s.mux.sessions.Delete(s)
	return s.Conn.Close()
}

// trusted judges the peer as of the handshake: a certificate that has ended since is no reason to
// cut the line over which its renewal may come. An authority that was issued again since then counts as of now.
func (s *session) trusted() bool {
	authorities := s.mux.tls.Load().client.RootCAs
	return VerifyChain(s.peer, authorities, x509.ExtKeyUsageAny, s.began) == nil ||
		VerifyChain(s.peer, authorities, x509.ExtKeyUsageAny, time.Now()) == nil
}

// track notes a connection that has finished a handshake under used, if it has TLS. The caller closes
// the result, also after an error.
func (m *Mux) track(conn net.Conn, used *tlsConfigs) (net.Conn, error) {
	secure, ok := conn.(*tls.Conn)
	if !ok {
		return conn, nil
	}
	s := &session{secure, m, secure.ConnectionState().PeerCertificates, time.Now()}
	m.sessions.Store(s, nil)
	if m.tls.Load() != used && !s.trusted() { // SetTLS may have missed it
		return s, errors.New("the other end's certificate is no longer trusted")
	}
	return s, nil
}

// SetTLS replaces the certificate and the authorities of a Mux that has TLS. Every link is dialled anew
// and the old one finishes its calls, so none fails. Since peers do the same when their certificates change,
// a connection that the new authorities do not vouch for is rare. None is left when SetTLS returns.
func (m *Mux) SetTLS(ctx context.Context, config *tls.Config) {
	m.tls.Store(newTLSConfigs(config))
	m.mu.RLock()
	links := maps.Clone(m.links)
	m.mu.RUnlock()
	var renewals sync.WaitGroup
	for name := range links {
		renewals.Go(func() { m.renew(name) })
	}
	renewals.Wait()

	ctx, cancel := context.WithTimeout(ctx, distrustGrace)
	defer cancel()
	m.sessions.Range(func(key, _ any) bool {
		if s := key.(*session); !s.trusted() {
			poll(ctx, func() bool { _, open := m.sessions.Load(s); return !open })
			if _, open := m.sessions.LoadAndDelete(s); open {
				m.options.Logger.Warn("closed a connection whose certificate is from an authority that was dropped", "peer", s.RemoteAddr())
				_ = s.NetConn().Close() // TLS's farewell could wait for a peer that does not read
			}
		}
		return true
	})
}

// follow renews the links to a peer that calls with a new certificate, since they rest on its last.
func (m *Mux) follow(nodeID string, conn net.Conn) {
	s, ok := conn.(*session)
	if !ok {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	known := m.callers[nodeID]
	m.callers[nodeID] = caller{known.run, known.links, s.peer[0]}
	if known.shown == nil || known.shown.Equal(s.peer[0]) {
		return
	}
	for name := range m.links {
		if name.nodeID == nodeID {
			m.group.Go(func() { m.renew(name) })
		}
	}
}

// renew puts a new link in the place of one, unless the peer cannot be reached now.
func (m *Mux) renew(name linkName) {
	// Of two renewals side by side, the one that dialled first could win, with a certificate of before.
	turn, _ := m.renewing.LoadOrStore(name, new(sync.Mutex))
	turn.(*sync.Mutex).Lock()
	defer turn.(*sync.Mutex).Unlock()
	m.mu.RLock()
	old := m.links[name]
	m.mu.RUnlock()
	if old == nil {
		return
	}
	conn, err := m.dialNode(m.ctx, name.nodeID, purposeLink, 0)
	if err != nil {
		m.options.Logger.Debug("a link keeps its certificates", "peer", name.nodeID, "error", err)
		return
	}
	m.mu.Lock()
	if m.links[name] != old { // it has failed meanwhile, or the Mux has closed
		m.mu.Unlock()
		_ = conn.Close()
		return
	}
	defer m.mu.Unlock()
	m.addLink(name, func(context.Context) (net.Conn, error) { return conn, nil })
	m.group.Go(func() {
		// Its calls have their own bounds, and a relayed handler's may be an hour.
		poll(m.ctx, func() bool { return old.users.Load() == 0 && old.Idle() })
		old.Close()
	})
}

func poll(ctx context.Context, done func() bool) {
	for !done() && wait.For(ctx, drainPoll) {
	}
}
