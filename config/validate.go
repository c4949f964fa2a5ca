package config

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"log/slog"
	"net"
	"net/url"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/paygrid/paygrid/internal/fsm/command"
)

// Validate returns the first fault, with the path of its key.
func (c *Config) Validate() error {
	return cmp.Or(
		under(c.Node.validate(), "node"),
		under(c.Cluster.validate(), "cluster"),
		under(c.Security.validate(), "security"),
		under(c.Archive.Validate(), "archive"),
		under(c.Audit.validate(), "audit"),
		c.Definitions.Validate(),
	)
}

func (n *Node) validate() error {
	switch {
	case n.DataDir == "":
		return Invalid("data_dir", "must not be empty")
	case n.ClusterAddr == "":
		return Invalid("cluster_addr", "must not be empty")
	case n.Expect < 0:
		return Invalid("expect", "must not be negative")
	case n.Expect > 1 && len(n.Join) == 0:
		return Invalid("expect", "needs join, with the addresses of the other initial members")
	case n.MaxConnections < 1:
		return Invalid("max_connections", "must be at least 1")
	case n.MemoryBudget < 0:
		return Invalid("memory_budget", "must not be negative")
	case new(slog.Level).UnmarshalText([]byte(n.LogLevel)) != nil:
		return Invalid("log_level", "expected debug, info, warn or error, not %q", n.LogLevel)
	case !(n.TraceRatio >= 0 && n.TraceRatio <= 1):
		return Invalid("trace_ratio", "must lie between 0 and 1")
	}
	if n.Name != "" {
		if err := CheckName(n.Name); err != nil {
			return under(err, "name")
		}
	}
	return cmp.Or(
		under(checkAddress(n.ClusterAddr), "cluster_addr"),
		under(checkAddress(n.AdvertiseAddr), "advertise_addr"),
		under(checkAddress(n.HTTPAddr), "http_addr"),
		under(checkAddress(n.RESPAddr), "resp_addr"),
		under(checkAddress(n.HazelcastAddr), "hazelcast_addr"),
		under(oneOf(n.LogFormat, "text", "json"), "log_format"),
		under(checkCollector(n.TraceEndpoint), "trace_endpoint"),
	)
}

func checkCollector(endpoint string) error {
	u, err := url.Parse(endpoint)
	if endpoint != "" && (err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" || strings.HasSuffix(u.Path, "/v1/traces")) {
		return fmt.Errorf("expected the URL of an OTLP/HTTP collector without /v1/traces, such as http://127.0.0.1:4318")
	}
	return nil
}

func checkAddress(address string) error {
	if address == "" {
		return nil
	}
	_, port, _ := net.SplitHostPort(address)
	if _, err := strconv.ParseUint(port, 10, 16); err != nil {
		return fmt.Errorf("expected host:port, such as 127.0.0.1:7700, not %q", address)
	}
	return nil
}

func (c *Cluster) validate() error {
	switch {
	case c.Shards < AutoShards || c.Shards > command.MaxShards:
		return Invalid("shards", "must be auto, or lie between 1 and %d", command.MaxShards)
	case c.Replicas < 1 || c.Replicas > command.MaxReplicas:
		return Invalid("replicas", "must lie between 1 and %d", command.MaxReplicas)
	case c.RebuildAfter <= 0:
		return Invalid("rebuild_after", "must be above 0")
	case c.LeaderZones != nil && slices.Contains(*c.LeaderZones, ""):
		return Invalid("leader_zones", "a zone must not be empty")
	}
	return nil
}

func (s *Security) validate() error {
	if s.TLS != (TLS{}) && (s.TLS.CA == "" || s.TLS.Cert == "" || s.TLS.Key == "") {
		return Invalid("tls", "needs all of ca, cert and key; paygrid init writes them")
	}
	return cmp.Or(
		under(checkKey(s.GossipKey), "gossip_key"),
		under(checkKey(s.EncryptionKey), "encryption_key"),
		checkFurtherKeys("accepted_gossip_keys", s.AcceptedGossipKeys, "gossip_key", s.GossipKey),
		checkFurtherKeys("old_encryption_keys", s.OldEncryptionKeys, "encryption_key", s.EncryptionKey),
		each("tokens", s.Tokens, (*Token).validate),
		unique("tokens", s.Tokens, func(t Token) string { return t.Name }),
		distinctSecrets(s.Tokens),
	)
}

// distinctSecrets keeps the holder of one token from getting another's role.
func distinctSecrets(tokens []Token) error {
	holders := map[string]string{}
	return each("tokens", tokens, func(t *Token) error {
		if holder, taken := holders[t.Secret]; taken {
			return Invalid("secret", "is also that of token %s; each needs its own", holder)
		}
		holders[t.Secret] = t.Name
		return nil
	})
}

func checkKey(key string) error {
	if raw, err := base64.StdEncoding.DecodeString(key); key != "" && (err != nil || len(raw) != 32) {
		return fmt.Errorf("expected 32 bytes in base64, as from: openssl rand -base64 32")
	}
	return nil
}

// maxFurtherKeys bounds the keys that are tried in turn on one packet or file.
const maxFurtherKeys = 32

// checkFurtherKeys checks a list of keys that stand beside a main one.
func checkFurtherKeys(name string, keys []string, mainName, main string) error {
	switch {
	case len(keys) > 0 && main == "":
		return Invalid(name, "needs %s", mainName)
	case len(keys) > maxFurtherKeys:
		return Invalid(name, "takes at most %d keys", maxFurtherKeys)
	}
	return each(name, keys, func(key *string) error {
		if *key == "" {
			return fmt.Errorf("is empty; expected 32 bytes in base64")
		}
		return checkKey(*key)
	})
}

func (c *Config) resolvePaths(configPath string) {
	t := &c.Security.TLS
	for _, path := range []*string{&t.CA, &t.Cert, &t.Key, &c.Archive.CA} {
		if *path != "" && !filepath.IsAbs(*path) {
			*path = filepath.Join(filepath.Dir(configPath), *path)
		}
	}
}

func each[T any](key string, list []T, check func(*T) error) error {
	for i := range list {
		if err := check(&list[i]); err != nil {
			return under(err, key, strconv.Itoa(i))
		}
	}
	return nil
}

func unique[T any](key string, list []T, name func(T) string) error {
	seen := map[string]bool{}
	return each(key, list, func(item *T) error {
		if seen[name(*item)] {
			return fmt.Errorf("%q is given twice; each needs a name of its own", name(*item))
		}
		seen[name(*item)] = true
		return nil
	})
}

func oneOf(value string, allowed ...string) error {
	if !slices.Contains(allowed, value) {
		return fmt.Errorf("expected one of %q, not %q", allowed, value)
	}
	return nil
}
