package cmd

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strconv"
	"strings"

	"github.com/spf13/pflag"

	"github.com/paygrid/paygrid/config"
)

// A setting is a flag of serve, which is also a variable and a key under node:.
type setting struct {
	name, usage string
	target      any // in a config.Node
}

func nodeSettings(n *config.Node) []setting {
	return []setting{
		{"name", "this node's `name`", &n.Name},
		{"zone", "the `zone` that this node is in; a shard's replicas spread over zones", &n.Zone},
		{"data-dir", "the `folder` for this node's data (default paygrid-data)", &n.DataDir},
		{"cluster-addr", "the `address`, TCP and UDP, for other nodes (default 127.0.0.1:7700)", &n.ClusterAddr},
		{"advertise-addr", "the `address` that other nodes dial, if it is not --cluster-addr", &n.AdvertiseAddr},
		{"join", "the cluster `addresses` of other nodes, separated by commas", &n.Join},
		{"expect", "bootstrap a cluster once this `number` of fresh nodes have met", &n.Expect},
		{"http-addr", "the `address` for HTTP and the Go client (default 127.0.0.1:7780)", &n.HTTPAddr},
		{"resp-addr", "the `address` for the Redis protocol (default closed)", &n.RESPAddr},
		{"hazelcast-addr", "the `address` for the Hazelcast protocol (default closed)", &n.HazelcastAddr},
		{"standby", "bootstrap a standby of archive.url, whose plugins call nobody until it is promoted", &n.Standby},
		{"insecure", "listen beyond loopback without TLS and tokens", &n.Insecure},
		{"memory-budget", "refuse new data past this `size`, such as 2GiB (default none)", &n.MemoryBudget},
		{"max-connections", "the most connections to each client port, a `number` (default 4096)", &n.MaxConnections},
		{"log-level", "the `level`: debug, info, warn or error (default info)", &n.LogLevel},
		{"log-format", "the `format` of the log: text or json (default text)", &n.LogFormat},
		{"trace-endpoint", "send traces to the OTLP/HTTP collector at this `URL` (default none)", &n.TraceEndpoint},
		{"trace-ratio", "the `share` of new traces to record, from 0 to 1 (default 1)", &n.TraceRatio},
		{"downgrade", "let these `plugins`, as NAME=VERSION, go back from a version that every node has had", &n.Downgrade},
	}
}

func (s setting) variable() string {
	return "PAYGRID_" + strings.ToUpper(strings.ReplaceAll(s.name, "-", "_"))
}

func (s setting) set(text string) (err error) {
	switch target := s.target.(type) {
	case *string:
		*target = text
	case *[]string:
		*target = strings.Fields(strings.ReplaceAll(text, ",", " "))
	case *config.Size:
		return target.UnmarshalText([]byte(text))
	case *int:
		if *target, err = strconv.Atoi(text); err != nil {
			return fmt.Errorf("expected a whole number, not %q", text)
		}
	case *float64:
		if *target, err = strconv.ParseFloat(text, 64); err != nil {
			return fmt.Errorf("expected a number, not %q", text)
		}
	case *bool:
		if *target, err = strconv.ParseBool(text); err != nil {
			return fmt.Errorf("expected true or false, not %q", text)
		}
	}
	return nil
}

// addNodeFlags adds the flags that nodeConfig reads.
func addNodeFlags(flags *pflag.FlagSet) {
	flags.SortFlags = false
	flags.String("config", "", "the configuration `file` (default "+defaultConfig+", if it exists)")
	for _, s := range nodeSettings(new(config.Node)) {
		switch s.target.(type) {
		case *bool:
			flags.Bool(s.name, false, s.usage)
		case *[]string:
			flags.StringSlice(s.name, nil, s.usage)
		default:
			flags.String(s.name, "", s.usage)
		}
	}
}

// configPath returns the file that a flag or a variable names, or "".
func (c *cli) configPath(flags *pflag.FlagSet) string {
	return cmp.Or(flags.Lookup("config").Value.String(), c.getenv("PAYGRID_CONFIG"))
}

// nodeConfig lays the variables over the file, and the flags over both.
func (c *cli) nodeConfig(flags *pflag.FlagSet) (config.Config, error) {
	loaded, path := config.Default(), c.configPath(flags)
	if _, err := os.Lstat(defaultConfig); path != "" || !errors.Is(err, fs.ErrNotExist) {
		if loaded, err = config.Load(cmp.Or(path, defaultConfig)); err != nil {
			return loaded, err
		}
	}
	for _, s := range nodeSettings(&loaded.Node) {
		source, text := s.variable(), c.getenv(s.variable())
		if flag := flags.Lookup(s.name); flag.Changed {
			source, text = "--"+s.name, flag.Value.String()
			if list, ok := flag.Value.(pflag.SliceValue); ok {
				text = strings.Join(list.GetSlice(), ",")
			}
		} else if text == "" {
			continue
		}
		if err := s.set(text); err != nil {
			return loaded, wrongUsage("%s: %w", source, err)
		}
	}
	loaded.Node.LogFormat = strings.ToLower(loaded.Node.LogFormat)
	if err := loaded.Validate(); err != nil { // the file alone was valid
		return loaded, usageError{err}
	}
	if flags.Changed("trace-ratio") && loaded.Node.TraceEndpoint == "" {
		return loaded, wrongUsage("--trace-ratio needs --trace-endpoint, without which nothing is traced")
	}
	return loaded, nil
}
