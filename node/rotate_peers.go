package node

import (
	"cmp"
	"context"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/paygrid/paygrid/cluster"
	"github.com/paygrid/paygrid/internal/transport/mux"
)

const (
	methodCredentials  mux.Method = 212
	credentialsTimeout            = 5 * time.Second
)

// credentials are what a node shows and accepts, so that a peer can tell whether a change would part
// the two. They hold no secret.
type credentials struct {
	Chain       []byte   `json:"chain,omitempty"` // certificates in DER, end to end
	Authorities []byte   `json:"authorities,omitempty"`
	Gossip      []string `json:"gossip,omitempty"` // as in secrets
}

func (n *Node) credentials() credentials {
	own := credentials{Gossip: *n.secrets.gossip.Load()}
	if c := n.secrets.tls.Load(); c != nil {
		for _, certificate := range c.chain {
			own.Chain = append(own.Chain, certificate.Raw...)
		}
		for _, authority := range c.authorities {
			own.Authorities = append(own.Authorities, authority.Raw...)
		}
	}
	return own
}

func (n *Node) answerCredentials(context.Context, string, []byte) ([]byte, error) {
	return json.Marshal(n.credentials())
}

// askPeers returns the first objection to a change of key. A member that is down has none, or a node
// that is cut off could not be mended. The first release cannot say, so it objects unless the change is routine.
func (n *Node) askPeers(ctx context.Context, key string, routine bool, judge func(name string, peer credentials) error) error {
	ctx, cancel := context.WithTimeout(ctx, credentialsTimeout)
	defer cancel()
	members := n.cluster.Members()
	objections := make([]error, len(members))
	var calls sync.WaitGroup
	for i, member := range members {
		if member.ID == n.cluster.NodeID() {
			continue
		}
		calls.Go(func() {
			switch peer, err := n.credentialsOf(ctx, member); {
			case err == nil:
				objections[i] = judge(member.Name, peer)
			case member.State == "dead" || member.State == "suspect":
				n.logger.Warn("a node that is down could not be asked about this change; give it the same before it starts", "key", key, "peer", member.Name)
			case member.Version != "":
				objections[i] = fmt.Errorf("%s did not say whether it would accept this change (%w); try again", member.Name, err)
			case !routine:
				objections[i] = fmt.Errorf("%s runs the first release, which cannot say whether it would accept this change: upgrade it first", member.Name)
			}
		})
	}
	calls.Wait()
	if err := cmp.Or(objections...); err != nil {
		return fmt.Errorf("%s: %w", key, err)
	}
	return nil
}

func (n *Node) credentialsOf(ctx context.Context, member cluster.Member) (peer credentials, err error) {
	reply, err := n.cluster.Mux().Call(ctx, member.ID, methodCredentials, nil)
	if err != nil {
		return peer, err
	}
	err = json.Unmarshal(reply, &peer)
	return peer, err
}

// objectToTLS minds only what a change makes worse, so that certificates which have all ended can be renewed.
func (c credentials) objectToTLS(name string, now, wanted trust) error {
	chain, chainErr := x509.ParseCertificates(c.Chain)
	authorities, err := x509.ParseCertificates(c.Authorities)
	if err = cmp.Or(chainErr, err); err != nil {
		return fmt.Errorf("the certificates of %s are unreadable: %w", name, err)
	}
	peer := trust{chain, authorities}
	if err := peer.accepts(wanted); err != nil && !sameCertificates(now.chain, wanted.chain) {
		advice := "it must be valid now, for both server and client authentication"
		if _, unknown := errors.AsType[x509.UnknownAuthorityError](err); unknown {
			advice = "first add its authority to security.tls.ca on every node, and reload"
		}
		return fmt.Errorf("%s would not accept the new certificate (%w): %s", name, err, advice)
	}
	if err := wanted.accepts(peer); err != nil && now.accepts(peer) == nil {
		return fmt.Errorf("this node would no longer accept the certificate of %s (%w): keep its authority in security.tls.ca "+
			"until every node has reloaded a certificate from the new one", name, err)
	}
	return nil
}

func (c credentials) objectToGossip(name string, now, wanted []string) error {
	switch {
	case wanted[0] != now[0] && !slices.Contains(c.Gossip, wanted[0]):
		return fmt.Errorf("%s would not accept the new key: first add it to security.accepted_gossip_keys on every node, and reload", name)
	case len(c.Gossip) > 0 && slices.Contains(now, c.Gossip[0]) && !slices.Contains(wanted, c.Gossip[0]):
		return fmt.Errorf("this node would no longer accept the key that %s sends with: keep it under security.accepted_gossip_keys "+
			"until every node has reloaded the new gossip_key", name)
	}
	return nil
}
