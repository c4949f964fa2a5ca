// Package memberfile owns the conversion of a Hazelcast member's hazelcast.xml or hazelcast.yaml into a
// grid.yaml, and the report of what that leaves behind.
package memberfile

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/paygrid/paygrid/config"
)

// A Note is about a setting that was not carried over, or was with another meaning.
type Note struct {
	Line    int    `json:"line"`
	Setting string `json:"setting"`
	Carried bool   `json:"carried"`
	Detail  string `json:"detail"`
}

type converter struct {
	root    *setting
	grid    config.Config
	members int
	notes   []Note
	err     error
}

// Convert returns a grid.yaml, and notes in the order of their lines. The name's extension gives the format.
func Convert(name string, data []byte) ([]byte, []Note, error) {
	root, err := parse(name, data)
	if err != nil {
		return nil, nil, fmt.Errorf("%s: %w", name, err)
	}
	c := converter{root: root, members: 1}
	clusterName, _ := c.literal(root.at("cluster-name"))
	c.grid.Cluster.Name = cmp.Or(clusterName, c.groupName())
	c.network()
	c.maps()
	c.reportRest(root)
	if c.err != nil {
		return nil, nil, fmt.Errorf("%s: %w", name, c.err)
	}
	slices.SortStableFunc(c.notes, func(a, b Note) int { return cmp.Compare(a.Line, b.Line) })

	var text bytes.Buffer
	encoder := yaml.NewEncoder(&text)
	encoder.SetIndent(2)
	if err := cmp.Or(encoder.Encode(c.grid), encoder.Close()); err != nil {
		return nil, nil, err
	}
	return text.Bytes(), c.notes, nil
}

// changed takes a setting whose meaning is not quite kept.
func (c *converter) changed(s *setting, format string, args ...any) {
	s.take()
	c.notes = append(c.notes, Note{s.line, s.path, true, fmt.Sprintf(format, args...)})
}

func (c *converter) dropped(s *setting, format string, args ...any) {
	s.take()
	c.notes = append(c.notes, Note{s.line, s.path, false, fmt.Sprintf(format, args...)})
}

// literal reads a value. It is false for one that is absent, or that Hazelcast fills in as it starts.
func (c *converter) literal(s *setting) (string, bool) {
	if s == nil {
		return "", false
	}
	if s.read = true; strings.Contains(s.value(), "${") {
		c.dropped(s, "%.80q is filled in from Java's system properties; write its value, and import again", s.value())
		return "", false
	}
	return s.value(), s.value() != ""
}

// number takes a whole number, as Hazelcast does one of 32 bits.
func (c *converter) number(s *setting, otherwise int) int {
	text, given := c.literal(s)
	if !given {
		return otherwise
	}
	n, err := strconv.ParseInt(text, 10, 32)
	if err != nil {
		c.err = cmp.Or(c.err, s.errorf("expected a whole number, not %.80q", text))
	}
	return int(n)
}

// reportRest notes each setting that nothing has taken, unless it is switched off or empty.
func (c *converter) reportRest(parent *setting) {
	for _, s := range parent.children {
		switch advice, known := advice[s.name]; {
		case s.taken || s.switchedOff():
		case s.touched() || slices.Contains(sections, s.name):
			c.reportRest(s)
		case known:
			c.dropped(s, "%s", advice)
		default:
			c.dropped(s, "paygrid has no such setting")
		}
	}
}

// sections are reported by their parts.
var sections = []string{"network", "join", "properties", "indexes", "entry-listeners"}

const (
	adviceDiscovery = "paygrid finds its peers through node.join, which takes addresses and DNS names"
	adviceOnDisk    = "not needed: every write is on disk"
	adviceMajority  = "not needed: only a majority can write, so there is nothing to merge"
	adviceSecurity  = "paygrid init writes certificates and tokens"
	adviceEviction  = "not needed: a size cap evicts one entry for each that is added"
	adviceMetrics   = "metrics are at /metrics, and the console is at / on the HTTP port"
)

var advice = map[string]string{
	"import":                         "the file that it names was not read: import that too, and join the results",
	"multicast":                      adviceDiscovery,
	"auto-detection":                 adviceDiscovery,
	"kubernetes":                     adviceDiscovery,
	"aws":                            adviceDiscovery,
	"gcp":                            adviceDiscovery,
	"azure":                          adviceDiscovery,
	"discovery-strategies":           adviceDiscovery,
	"interfaces":                     "give each node its own addresses, with --cluster-addr and --hazelcast-addr",
	"public-address":                 "give --advertise-addr",
	"ssl":                            adviceSecurity,
	"security":                       adviceSecurity,
	"persistence":                    adviceOnDisk,
	"data-persistence":               adviceOnDisk,
	"hot-restart":                    adviceOnDisk,
	"merge-policy":                   adviceMajority,
	"split-brain-protection":         adviceMajority,
	"split-brain-protection-ref":     adviceMajority,
	"management-center":              adviceMetrics,
	"metrics":                        adviceMetrics,
	"statistics-enabled":             adviceMetrics,
	"partition-group":                "give each node its node.zone",
	"serialization":                  "not needed on a node: keep it in the clients' configuration",
	"in-memory-format":               "not needed: there is one format",
	"read-backup-data":               "reads are always current",
	"map-store":                      "paygrid runs no Java: its maps are on disk, and a listener can write to a database",
	"near-cache":                     "a node needs none: configure it in the clients",
	"quorum":                         adviceMajority,
	"quorum-ref":                     adviceMajority,
	"hot-restart-persistence":        adviceOnDisk,
	"eviction-percentage":            adviceEviction,
	"min-eviction-check-millis":      adviceEviction,
	"map-eviction-policy-class-name": "paygrid runs no Java: a size cap evicts the least recently written",
	"attributes":                     "paygrid runs no Java: store the attribute as a field",
	"queue":                          "Hazelcast's clients reach only IMap; paygrid's own queues are used over HTTP or from Go",
}
