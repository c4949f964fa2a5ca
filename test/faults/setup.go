package faults

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"os"
	"path/filepath"

	"github.com/paygrid/paygrid/internal/ops/provision"
)

// A Setup is how a run's cluster is configured.
type Setup struct {
	Shards    int  // 6 if zero
	TLS       bool // on every port, with gossip under a key
	Encrypted bool // at rest
	Disk      bool // for the maps that can be there
}

// SetupOf returns the setup that a seed chooses. Any sixteen seeds in a row have all there are.
func SetupOf(seed uint64) Setup {
	return Setup{Shards: []int{1, 6}[seed&1], TLS: seed&2 != 0, Encrypted: seed&4 != 0, Disk: seed&8 != 0}
}

// String gives the variables of "make faults".
func (s Setup) String() string {
	return fmt.Sprintf("SHARDS=%d TLS=%t ENCRYPTED=%t DISK=%t", s.shards(), s.TLS, s.Encrypted, s.Disk)
}

func (s Setup) shards() int { return cmp.Or(s.Shards, 6) }

// prepare returns the setup's sections of the grid.yaml in dir and, under TLS, the settings for all
// who talk to the nodes.
func (s Setup) prepare(dir string) (sections string, _ *tls.Config, err error) {
	const key = "MDEyMzQ1Njc4OWFiY2RlZjAxMjM0NTY3ODlhYmNkZWY="
	sections = fmt.Sprintf("cluster: {shards: %d}\n", s.shards())
	if s.TLS || s.Encrypted {
		sections += "security:\n"
	}
	if s.Encrypted {
		sections += "  encryption_key: " + key + "\n"
	}
	if !s.TLS {
		return sections, nil, nil
	}
	sections += "  gossip_key: " + key + "\n  tls: {ca: tls/any/ca.pem, cert: tls/any/cert.pem, key: tls/any/key.pem}\n"
	settings, err := certify(filepath.Join(dir, "tls"))
	return sections, settings, err
}

// certify makes an authority, and one certificate that the nodes and their relays share.
func certify(dir string) (*tls.Config, error) {
	if _, err := provision.Create(dir, provision.Options{Nodes: []provision.Node{{Name: "any", Host: "127.0.0.1"}}}); err != nil {
		return nil, err
	}
	certificate, err := tls.LoadX509KeyPair(filepath.Join(dir, "any", "cert.pem"), filepath.Join(dir, "any", "key.pem"))
	if err != nil {
		return nil, err
	}
	authority, err := os.ReadFile(filepath.Join(dir, "ca.pem"))
	pool := x509.NewCertPool()
	pool.AppendCertsFromPEM(authority)
	// A call that times out costs its connection, so there are many handshakes. This is the cheapest kind.
	curves := []tls.CurveID{tls.X25519}
	return &tls.Config{Certificates: []tls.Certificate{certificate}, RootCAs: pool, ServerName: "127.0.0.1", CurvePreferences: curves}, err
}
