// Package config owns grid.yaml: its types, their defaults and their validation.
package config

import (
	"fmt"
	"os"
	"time"

	"github.com/dustin/go-humanize"
)

// Config is the whole of grid.yaml. Start from Default, Load or Parse.
type Config struct {
	Node        Node     `yaml:"node,omitempty"`
	Cluster     Cluster  `yaml:"cluster,omitempty"`
	Security    Security `yaml:"security,omitempty"`
	Archive     Archive  `yaml:"archive,omitempty"`
	Audit       Audit    `yaml:"audit,omitempty"`
	Definitions `yaml:",inline"`
	Plugins     map[string]Section `yaml:"plugins,omitempty"`
}

// Node holds what is particular to one process.
type Node struct {
	Name           string   `yaml:"name,omitempty"`
	Zone           string   `yaml:"zone,omitempty"`
	DataDir        string   `yaml:"data_dir,omitempty"`
	ClusterAddr    string   `yaml:"cluster_addr,omitempty"`
	AdvertiseAddr  string   `yaml:"advertise_addr,omitempty"`
	Join           []string `yaml:"join,omitempty"`
	Expect         int      `yaml:"expect,omitempty"`
	Standby        bool     `yaml:"standby,omitempty"` // a cluster that this node bootstraps follows archive.url
	HTTPAddr       string   `yaml:"http_addr,omitempty"`
	RESPAddr       string   `yaml:"resp_addr,omitempty"`
	HazelcastAddr  string   `yaml:"hazelcast_addr,omitempty"`
	Insecure       bool     `yaml:"insecure,omitempty"`        // listen beyond loopback without TLS and tokens
	MemoryBudget   Size     `yaml:"memory_budget,omitempty"`   // for stored data; 0 is no budget
	MaxConnections int      `yaml:"max_connections,omitempty"` // per client port
	LogLevel       string   `yaml:"log_level,omitempty"`
	LogFormat      string   `yaml:"log_format,omitempty" config:"lower"`
	TraceEndpoint  string   `yaml:"trace_endpoint,omitempty"` // an OTLP/HTTP collector; none turns tracing off
	TraceRatio     float64  `yaml:"trace_ratio,omitempty"`
	Downgrade      []string `yaml:"downgrade,omitempty"` // plugins that may go back to this binary's version, as NAME=VERSION
}

// AutoShards, which a file writes as auto, starts a cluster with one shard and splits as data, load and nodes grow.
const AutoShards = 0

// Cluster holds what all nodes share. A number of Shards or Replicas counts only when the cluster is bootstrapped.
type Cluster struct {
	// Pins the cluster that this node may belong to.
	ID string `yaml:"id,omitempty"`
	// The cluster name that Hazelcast clients ask for.
	Name string `yaml:"name,omitempty"`
	// With `auto`, shards split by themselves. A number, 1 to 256, counts at bootstrap, and then only `cluster resize`
	// splits. See docs/operations.md#shards-split-by-themselves. Default: `auto`.
	Shards int `yaml:"shards,omitempty" config:"auto"`
	// Copies of each shard, or as many as there are nodes; 1 to 7. After bootstrap, `cluster resize` changes it. See
	// docs/operations.md#change-the-number-of-replicas.
	Replicas int `yaml:"replicas,omitempty"`
	// How long a dead node keeps its replicas.
	RebuildAfter time.Duration `yaml:"rebuild_after,omitempty"`
	// The zones in which leaders stay while they can, such as `[tokyo]`. See
	// docs/operations.md#keep-leaders-near-the-callers.
	//
	// The pointer keeps a Cluster comparable.
	LeaderZones *[]string `yaml:"leader_zones,omitempty"`
}

// Security holds certificates, keys and tokens. Keys are 32 bytes in base64.
type Security struct {
	// The PEM files for TLS, relative to the config file. See docs/security.md.
	TLS TLS `yaml:"tls,omitempty"`
	// Encrypts gossip: 32 bytes in base64.
	GossipKey string `yaml:"gossip_key,omitempty"`
	// Encrypts logs, snapshots and backups: 32 bytes in base64.
	EncryptionKey string `yaml:"encryption_key,omitempty"`
	// The clients that are admitted.
	Tokens []Token `yaml:"tokens,omitempty"`

	// Up to 32 keys that open other nodes' gossip while the key changes, and are never sent with. See
	// docs/security.md#changing-a-secret.
	AcceptedGossipKeys []string `yaml:"accepted_gossip_keys,omitempty"`
	// Up to 32 keys that open what was written before the key changed, and are never written with.
	OldEncryptionKeys []string `yaml:"old_encryption_keys,omitempty"`
}

// TLS names PEM files. Load makes their paths relative to the config file.
type TLS struct {
	// The cluster's certificate authority.
	CA string `yaml:"ca,omitempty"`
	// This node's certificate.
	Cert string `yaml:"cert,omitempty"`
	// That certificate's private key.
	Key string `yaml:"key,omitempty"`
}

// Size is a number of bytes, written as in "512MiB" or "2GB".
type Size int64

// UnmarshalText reads a size.
func (s *Size) UnmarshalText(text []byte) error {
	n, err := humanize.ParseBytes(string(text))
	if err != nil {
		return fmt.Errorf("%q is not a size such as 512MiB", text)
	}
	*s = Size(n)
	return nil
}

// Default returns the configuration of a lone node on loopback.
func Default() Config {
	return Config{
		Node: Node{
			DataDir:        "paygrid-data",
			ClusterAddr:    "127.0.0.1:7700",
			HTTPAddr:       "127.0.0.1:7780",
			MaxConnections: 4096,
			LogLevel:       "info",
			LogFormat:      "text",
			TraceRatio:     1,
		},
		Cluster: Cluster{Name: "dev", Shards: AutoShards, Replicas: 3, RebuildAfter: 5 * time.Minute},
		Archive: Archive{Keep: 30 * 24 * time.Hour},
		Audit:   Audit{Keep: DefaultAuditKeep},
	}
}

// Load reads a file over the defaults.
func Load(path string) (Config, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return Config{}, err
	}
	config, err := Parse(path, data)
	config.resolvePaths(path)
	return config, err
}

// Parse reads YAML over the defaults. ${NAME} in a value stands for that environment variable.
// An error gives the name, the line and the cause.
func Parse(name string, data []byte) (Config, error) { return ParseWith(name, data, os.LookupEnv) }

// ParseWith is Parse with the variables that lookup finds. If that is nil, ${NAME} stays as it is.
func ParseWith(name string, data []byte, lookup func(name string) (string, bool)) (Config, error) {
	root, err := parseSection(name, data)
	if err != nil {
		return Config{}, err
	}
	root.lookup = lookup
	config := Default()
	if err := root.Decode(&config); err != nil {
		return Config{}, err
	}
	return config, nil
}

// ParseDefinitions reads the maps and queues of YAML or JSON that came from elsewhere, so it
// leaves ${NAME} as it is.
func ParseDefinitions(name string, data []byte) (Definitions, error) {
	config, err := ParseWith(name, data, nil)
	return config.Definitions, err
}
