package node

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"log/slog"
	"net"
	"os"
	"slices"
	"sync/atomic"
	"time"

	"github.com/paygrid/paygrid/config"
	"github.com/paygrid/paygrid/internal/transport/mux"
)

// trust is what a node shows to its peers, and whom it believes.
type trust struct {
	chain       []*x509.Certificate // its own first
	authorities []*x509.Certificate
}

// certificates are one reading of the files under security.tls.
type certificates struct {
	trust
	config     *tls.Config // for the client ports; each has session tickets of its own
	unreadable int         // how many certificates in the authorities' file are
}

// loadTLS returns nil if there are no files.
func loadTLS(files config.TLS) (*certificates, error) {
	if files.Cert == "" {
		return nil, nil
	}
	pair, err := tls.LoadX509KeyPair(files.Cert, files.Key)
	if err != nil {
		return nil, fmt.Errorf("security.tls: %w", err)
	}
	c := &certificates{}
	if c.chain, err = x509.ParseCertificates(slices.Concat(pair.Certificate...)); err != nil {
		return nil, fmt.Errorf("security.tls.cert: %w", err)
	}
	bundle, err := os.ReadFile(files.CA)
	if err != nil {
		return nil, fmt.Errorf("security.tls.ca: %w", err)
	}
	c.unreadable = bytes.Count(bundle, []byte("-----BEGIN CERTIFICATE-"))
	for block, rest := pem.Decode(bundle); block != nil; block, rest = pem.Decode(rest) {
		if authority, err := x509.ParseCertificate(block.Bytes); err == nil && block.Type == "CERTIFICATE" {
			if c.unreadable--; !slices.ContainsFunc(c.authorities, authority.Equal) {
				c.authorities = append(c.authorities, authority)
			}
		}
	}
	if len(c.authorities) == 0 {
		return nil, fmt.Errorf("security.tls.ca: %s holds no PEM certificate", files.CA)
	}
	c.config = &tls.Config{Certificates: []tls.Certificate{pair}, RootCAs: c.pool(), ClientCAs: c.pool(), MinVersion: tls.VersionTLS12}
	return c, nil
}

func (t trust) pool() *x509.CertPool {
	pool := x509.NewCertPool()
	for _, authority := range t.authorities {
		pool.AddCert(authority)
	}
	return pool
}

// accepts returns why a node with this trust would refuse a peer, at either end of a connection.
func (t trust) accepts(peer trust) error {
	if err := mux.VerifyChain(peer.chain, t.pool(), x509.ExtKeyUsageServerAuth, time.Now()); err != nil {
		return err
	}
	return mux.VerifyChain(peer.chain, t.pool(), x509.ExtKeyUsageClientAuth, time.Now())
}

func sameCertificates(a, b []*x509.Certificate) bool {
	return slices.EqualFunc(a, b, (*x509.Certificate).Equal)
}

// ends returns when the node's certificate does, or one between it and the authority.
func (t trust) ends() time.Time {
	return slices.MinFunc(t.chain, func(a, b *x509.Certificate) int { return a.NotAfter.Compare(b.NotAfter) }).NotAfter
}

// betweenNodes makes a peer prove that the cluster's authority signed its certificate, and not that
// the certificate has its address: nodes dial each other by IP address, and may come back at any.
// The handshake that follows checks which node has answered.
func (c *certificates) betweenNodes() *tls.Config {
	if c == nil {
		return nil
	}
	peers := c.config.Clone()
	peers.MinVersion, peers.InsecureSkipVerify = tls.VersionTLS13, true
	peers.VerifyConnection = func(state tls.ConnectionState) error { return c.verify(state.PeerCertificates) }
	return peers
}

func (c *certificates) verify(chain []*x509.Certificate) error {
	return mux.VerifyChain(chain, c.config.RootCAs, x509.ExtKeyUsageServerAuth, time.Now())
}

// renewWithin is how long before its certificate ends a node begins to warn.
const renewWithin = 30 * 24 * time.Hour

// check refuses a certificate that the other nodes would, which they could only show by hanging up.
func (c *certificates) check(logger *slog.Logger) error {
	if c == nil {
		return nil
	}
	if err := c.verify(c.chain); err != nil {
		return fmt.Errorf("security.tls.cert: %w; it must be valid and from an authority in security.tls.ca, and paygrid init --renew writes one", err)
	}
	if ends := c.ends(); time.Until(ends) < renewWithin {
		logger.Warn("this node's certificate ends soon; paygrid init --renew writes a new one", "ends", ends)
	}
	return nil
}

// A secureListener gives each connection the certificates of its moment. A session that began under
// earlier ones cannot be resumed, as it could with one tls.Config that asks for them.
type secureListener struct {
	net.Listener
	current *atomic.Pointer[certificates]
}

func (l secureListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return tls.Server(conn, l.current.Load().config), nil
}
