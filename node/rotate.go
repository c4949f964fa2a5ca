package node

import (
	"bytes"
	"context"
	"crypto/sha256"
	"crypto/x509"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/paygrid/paygrid/config"
	"github.com/paygrid/paygrid/internal/base/keyid"
	"github.com/paygrid/paygrid/internal/ops/settings"
	"github.com/paygrid/paygrid/internal/telemetry/metric"
	"github.com/paygrid/paygrid/plugin"
)

// secrets are the certificates and keys that a reload can replace.
type secrets struct {
	tls     atomic.Pointer[certificates] // nil without TLS
	gossip  atomic.Pointer[[]string]     // the IDs of the keys, first the one that is sent with
	oldKeys atomic.Pointer[[][]byte]
}

// loadSecrets is the start's part.
func (n *Node) loadSecrets() error {
	security := &n.config.Security
	certificates, err := loadTLS(security.TLS)
	if err != nil {
		return err
	}
	n.secrets.tls.Store(certificates)
	n.running.values.Store(new(valuesOf(&n.config, certificates)))
	n.secrets.gossip.Store(new(gossipKeyIDs(security)))
	n.secrets.oldKeys.Store(new(decodeKeys(security.OldEncryptionKeys)))
	return certificates.check(n.logger)
}

// oldEncryptionKeys returns security.old_encryption_keys, as the last reload left them.
func (n *Node) oldEncryptionKeys() [][]byte { return *n.secrets.oldKeys.Load() }

func gossipKeyIDs(s *config.Security) (ids []string) {
	for _, key := range decodeKeys(append([]string{s.GossipKey}, s.AcceptedGossipKeys...)) {
		ids = append(ids, keyid.Of(key))
	}
	return ids
}

func (n *Node) reloadTLS(ctx context.Context, next *config.Config, wanted *certificates) (plugin.Change, error) {
	now := n.secrets.tls.Load()
	switch {
	case now == nil && wanted == nil:
		return plugin.Change{}, nil
	case now == nil || wanted == nil:
		return plugin.Change{NeedsRestart: []string{"security.tls"}}, wanted.check(n.logger)
	case wanted.unreadable > now.unreadable:
		return plugin.Change{}, fmt.Errorf("security.tls.ca: a certificate in %s is cut short or unreadable", next.Security.TLS.CA)
	case sameCertificates(now.chain, wanted.chain) && sameCertificates(now.authorities, wanted.authorities):
		return plugin.Change{}, nil
	}
	if err := wanted.check(n.logger); err != nil {
		return plugin.Change{}, err
	}
	renewal := sameCertificates(now.authorities, wanted.authorities) && bytes.Equal(now.chain[0].RawIssuer, wanted.chain[0].RawIssuer)
	err := n.askPeers(ctx, "security.tls", renewal, func(name string, peer credentials) error {
		return peer.objectToTLS(name, now.trust, wanted.trust)
	})
	return plugin.Change{Apply: func(ctx context.Context) error {
		n.secrets.tls.Store(wanted)
		n.cluster.Mux().SetTLS(ctx, wanted.betweenNodes())
		n.logger.Info("took new certificates", "ends", wanted.ends(), "issuer", wanted.chain[0].Issuer.String(), "authorities", len(wanted.authorities))
		return nil
	}}, err
}

// fingerprints names certificates by the start of their SHA-256, in any order.
func fingerprints(certificates []*x509.Certificate) string {
	var all []string
	for _, certificate := range certificates {
		sum := sha256.Sum256(certificate.Raw)
		all = append(all, hex.EncodeToString(sum[:12]))
	}
	return strings.Join(slices.Sorted(slices.Values(all)), " ")
}

// valuesOf returns a configuration's settings, among which the certificates count by their contents.
func valuesOf(c *config.Config, read *certificates) settings.Values {
	values := settings.Of(*c)
	if read != nil {
		values.SetContents("security.tls.cert", fingerprints(read.chain))
		values.SetContents("security.tls.ca", fingerprints(read.authorities))
	}
	return values
}

var gossipKeys = []string{"security.gossip_key", "security.accepted_gossip_keys"}

func (n *Node) reloadGossipKeys(ctx context.Context, next *config.Config) (plugin.Change, error) {
	security := &next.Security
	now, wanted := *n.secrets.gossip.Load(), gossipKeyIDs(security)
	switch {
	case slices.Equal(now, wanted):
		return plugin.Change{}, nil
	case now == nil || wanted == nil:
		differ := gossipKeys[:1]
		if len(now) > 1 || len(wanted) > 1 {
			differ = gossipKeys
		}
		return plugin.Change{NeedsRestart: differ}, nil
	}
	err := n.askPeers(ctx, "security.gossip_key", now[0] == wanted[0], func(name string, peer credentials) error {
		return peer.objectToGossip(name, now, wanted)
	})
	return plugin.Change{Apply: func(context.Context) error {
		n.secrets.gossip.Store(&wanted)
		return n.cluster.SetGossipKeys(decodeKey(security.GossipKey), decodeKeys(security.AcceptedGossipKeys))
	}}, err
}

// reloadOldKeys also refuses a file with which the node could not open its folder at the next start.
func (n *Node) reloadOldKeys(_ context.Context, next *config.Config) (plugin.Change, error) {
	own, wanted, old := decodeKey(n.config.Security.EncryptionKey), decodeKey(next.Security.EncryptionKey), decodeKeys(next.Security.OldEncryptionKeys)
	isOwn := func(key []byte) bool { return bytes.Equal(key, own) }
	switch {
	case (own == nil) != (wanted == nil):
		return plugin.Change{}, errors.New("security.encryption_key: a data folder cannot begin or cease to be encrypted; " +
			"replace the nodes one at a time with empty ones")
	case !isOwn(wanted) && !slices.ContainsFunc(old, isOwn):
		return plugin.Change{}, fmt.Errorf("security.old_encryption_keys: this node's data folder still needs the key that it runs with (%s); "+
			"list that one here until the node has restarted with the new encryption_key", keyid.Of(own))
	}
	return applying(func() { n.secrets.oldKeys.Store(&old) }), nil
}

var (
	certificateEnds = metric.Gauge("paygrid_certificate_expiry_timestamp_seconds", "When this node's certificate ends.")
	authorityEnds   = metric.Gauge("paygrid_authority_expiry_timestamp_seconds", "When each authority that this node trusts ends.", "authority")
	keyInUse        = metric.Gauge("paygrid_encryption_key_in_use", "1 for the key that this node's data folder needs.", "key")
	keyIsOld        = metric.Gauge("paygrid_encryption_key_old", "1 for each key under security.old_encryption_keys.", "key")
)

func (n *Node) reportSecrets(to metric.Scrape) {
	if c := n.secrets.tls.Load(); c != nil {
		certificateEnds.Report(to, float64(c.ends().Unix()))
		for _, authority := range c.authorities {
			fingerprint := sha256.Sum256(authority.Raw)
			name := fmt.Sprintf("%s %X", strings.ToValidUTF8(authority.Subject.CommonName, "?"), fingerprint[:4])
			authorityEnds.Report(to, float64(authority.NotAfter.Unix()), name)
		}
	}
	own := decodeKey(n.config.Security.EncryptionKey)
	if own == nil {
		return
	}
	keyInUse.Report(to, 1, keyid.Of(own))
	reported := map[string]bool{}
	for _, key := range n.oldEncryptionKeys() {
		if id := keyid.Of(key); !reported[id] {
			reported[id] = true
			keyIsOld.Report(to, 1, id)
		}
	}
}
