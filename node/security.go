package node

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"os"
	"slices"
	"time"

	"github.com/paygrid/paygrid/config"
	"github.com/paygrid/paygrid/internal/fsm/catalog"
	"github.com/paygrid/paygrid/internal/wiring"
)

// exposed returns the first of a node's addresses that is not on loopback, or "".
func exposed(n *config.Node) string {
	for _, address := range []string{n.ClusterAddr, n.HTTPAddr, n.RESPAddr, n.HazelcastAddr} {
		if address != "" && !onLoopback(address) {
			return address
		}
	}
	return ""
}

func onLoopback(address string) bool {
	host, _, _ := net.SplitHostPort(address)
	ip, err := netip.ParseAddr(host)
	return host == "localhost" || err == nil && ip.IsLoopback()
}

func checkExposure(c *config.Config) error {
	address, security := exposed(&c.Node), &c.Security
	if address == "" || c.Node.Insecure || security.TLS.Cert != "" && security.GossipKey != "" && len(security.Tokens) > 0 {
		return nil
	}
	return fmt.Errorf("%s is beyond loopback, which needs security.tls, security.gossip_key and security.tokens: "+
		"paygrid init writes them; on a network that you trust, --insecure does without", address)
}

// loadTLS returns the node's certificate, with the cluster's authority for its peers. It returns nil
// if there is none.
func loadTLS(files config.TLS) (*tls.Config, error) {
	if files.Cert == "" {
		return nil, nil
	}
	certificate, err := tls.LoadX509KeyPair(files.Cert, files.Key)
	if err != nil {
		return nil, fmt.Errorf("security.tls: %w", err)
	}
	authority, err := os.ReadFile(files.CA)
	if err != nil {
		return nil, fmt.Errorf("security.tls.ca: %w", err)
	}
	pool := x509.NewCertPool()
	if !pool.AppendCertsFromPEM(authority) {
		return nil, fmt.Errorf("security.tls.ca: %s holds no PEM certificate", files.CA)
	}
	return &tls.Config{Certificates: []tls.Certificate{certificate}, RootCAs: pool, ClientCAs: pool, MinVersion: tls.VersionTLS12}, nil
}

// betweenNodes makes a peer prove that the cluster's authority signed its certificate, and not that
// the certificate has its address: nodes dial each other by IP address, and may come back at any.
// The handshake that follows checks which node has answered.
func betweenNodes(own *tls.Config) *tls.Config {
	peers := own.Clone()
	peers.MinVersion, peers.InsecureSkipVerify = tls.VersionTLS13, true
	peers.VerifyConnection = func(state tls.ConnectionState) error { return verifyNode(state.PeerCertificates, own.RootCAs) }
	return peers
}

func verifyNode(chain []*x509.Certificate, authority *x509.CertPool) error {
	if len(chain) == 0 {
		return errors.New("the other end showed no certificate")
	}
	options := x509.VerifyOptions{Roots: authority, Intermediates: x509.NewCertPool()}
	for _, intermediate := range chain[1:] {
		options.Intermediates.AddCert(intermediate)
	}
	_, err := chain[0].Verify(options)
	return err
}

// renewWithin is how long before its certificate ends a node begins to warn.
const renewWithin = 30 * 24 * time.Hour

// checkCertificate refuses a certificate that the other nodes would, which they could only show by
// hanging up.
func checkCertificate(own *tls.Config, logger *slog.Logger) error {
	if own == nil {
		return nil
	}
	chain, err := x509.ParseCertificates(slices.Concat(own.Certificates[0].Certificate...))
	if err == nil {
		err = verifyNode(chain, own.RootCAs)
	}
	if err != nil {
		return fmt.Errorf("security.tls.cert: %w; paygrid init --renew writes a new one", err)
	}
	if ends := chain[0].NotAfter; time.Until(ends) < renewWithin {
		logger.Warn("this node's certificate ends soon; paygrid init --renew writes a new one", "ends", ends)
	}
	return nil
}

// clusterOptions returns what a validated configuration says about the cluster layer.
func clusterOptions(c *config.Config) (options wiring.Cluster, err error) {
	options = wiring.Cluster{
		Name: c.Node.Name, Zone: c.Node.Zone, DataDir: c.Node.DataDir, BindAddr: c.Node.ClusterAddr, AdvertiseAddr: c.Node.AdvertiseAddr,
		Join: c.Node.Join, Expect: c.Node.Expect,
		Shards: c.Cluster.Shards, Grow: c.Cluster.Shards == config.AutoShards, Replicas: c.Cluster.Replicas, ClusterID: c.Cluster.ID, RebuildAfter: c.Cluster.RebuildAfter,
		GossipKey: decodeKey(c.Security.GossipKey), EncryptionKey: decodeKey(c.Security.EncryptionKey),
	}
	if zones := c.Cluster.LeaderZones; zones != nil {
		options.LeaderZones = append([]string{}, slices.Compact(slices.Sorted(slices.Values(*zones)))...)
	}
	if options.TLS, err = loadTLS(c.Security.TLS); err != nil {
		return options, err
	} else if options.TLS != nil {
		options.TLS = betweenNodes(options.TLS)
	}
	options.Reformat = catalog.Reformat
	options.Catalog, err = firstCatalog(c)
	return options, err
}

func decodeKey(text string) []byte {
	if key, _ := base64.StdEncoding.DecodeString(text); len(key) > 0 { // validated
		return key
	}
	return nil
}
