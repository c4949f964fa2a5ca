package node

import (
	"encoding/base64"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"

	"github.com/paygrid/paygrid/config"
	"github.com/paygrid/paygrid/internal/base/format"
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

// clusterOptions returns what a validated configuration says about the cluster layer.
func clusterOptions(c *config.Config, own *certificates) (options wiring.Cluster, err error) {
	options = wiring.Cluster{
		Name: c.Node.Name, Zone: c.Node.Zone, DataDir: c.Node.DataDir, BindAddr: c.Node.ClusterAddr, AdvertiseAddr: c.Node.AdvertiseAddr,
		Join: c.Node.Join, Expect: c.Node.Expect,
		Shards: c.Cluster.Shards, Grow: c.Cluster.Shards == config.AutoShards, Replicas: c.Cluster.Replicas, ClusterID: c.Cluster.ID, RebuildAfter: c.Cluster.RebuildAfter,
		GossipKey: decodeKey(c.Security.GossipKey), EncryptionKey: decodeKey(c.Security.EncryptionKey), TLS: own.betweenNodes(),
		AcceptedGossipKeys: decodeKeys(c.Security.AcceptedGossipKeys), OldEncryptionKeys: decodeKeys(c.Security.OldEncryptionKeys),
	}
	if zones := c.Cluster.LeaderZones; zones != nil {
		options.LeaderZones = append([]string{}, slices.Compact(slices.Sorted(slices.Values(*zones)))...)
	}
	options.Reformat = func(definitions []byte, common int) ([]byte, error) {
		if c.Node.Standby && common < format.V2 {
			return nil, errors.New("--standby needs cluster format 2: upgrade every initial member")
		}
		return catalog.Reformat(definitions, common)
	}
	options.Catalog, err = firstCatalog(c)
	return options, err
}

func decodeKey(text string) []byte {
	if key, _ := base64.StdEncoding.DecodeString(text); len(key) > 0 { // validated
		return key
	}
	return nil
}

func decodeKeys(texts []string) (keys [][]byte) {
	for _, text := range texts {
		if key := decodeKey(text); key != nil {
			keys = append(keys, key)
		}
	}
	return keys
}
