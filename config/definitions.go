package config

import (
	"cmp"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"
)

// Definitions are the part of the configuration that is cluster state. A map's name may hold
// one *, to stand for the maps that match it and have no definition of their own.
type Definitions struct {
	Maps   map[string]Map   `yaml:"maps,omitempty" json:"maps,omitempty"`
	Queues map[string]Queue `yaml:"queues,omitempty" json:"queues,omitempty"`
}

// Map defines one map. One that is created with SingleSlot, MaxEntries or a limit that is not PerTag
// lives on one slot for good, and no other can take these later.
type Map struct {
	TTL        time.Duration `yaml:"ttl,omitempty" json:"ttl,omitempty"`           // for puts that give none
	MaxIdle    time.Duration `yaml:"max_idle,omitempty" json:"max_idle,omitempty"` // likewise
	SingleSlot bool          `yaml:"single_slot,omitempty" json:"single_slot,omitempty"`
	MaxEntries int           `yaml:"max_entries,omitempty" json:"max_entries,omitempty"`
	WhenFull   string        `yaml:"when_full,omitempty" json:"when_full,omitempty" config:"lower"` // refuse, the default, or evict
	Indexes    []Index       `yaml:"indexes,omitempty" json:"indexes,omitempty"`
	Limits     []Limit       `yaml:"limits,omitempty" json:"limits,omitempty"`
	Listeners  []Listener    `yaml:"listeners,omitempty" json:"listeners,omitempty"`
	// Bookkeeping marks a map that a plugin fills by itself, as with leases. A restore takes a cluster
	// that has entries only in such maps for a new one.
	Bookkeeping bool `yaml:"bookkeeping,omitempty" json:"bookkeeping,omitempty"`
	// Storage is memory, the default, or disk. A map on disk is spread over the shards, and needs cluster format 2.
	Storage string `yaml:"storage,omitempty" json:"storage,omitempty" config:"lower"`
}

// An Index serves queries on its fields. In YAML a field's name alone is a hash index on it.
type Index struct {
	Fields []string `yaml:"fields" json:"fields"`
	Type   string   `yaml:"type,omitempty" json:"type,omitempty" config:"lower"` // hash, the default, or sorted
}

// String names the index, as in "sorted(merchant, amount)".
func (i Index) String() string {
	return cmp.Or(i.Type, "hash") + "(" + strings.Join(i.Fields, ", ") + ")"
}

// MarshalYAML writes the short form where there is one.
func (i Index) MarshalYAML() (any, error) {
	if len(i.Fields) == 1 && i.Type == "" {
		return i.Fields[0], nil
	}
	type plain Index
	return plain(i), nil
}

// expandIndex rewrites a field, or a list of fields, as the long form.
func expandIndex(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.MappingNode {
		return node
	}
	key := &yaml.Node{Kind: yaml.ScalarNode, Value: "fields", Line: node.Line}
	return &yaml.Node{Kind: yaml.MappingNode, Line: node.Line, Content: []*yaml.Node{key, node}}
}

// A Limit allows at most Max entries per value of the field By, or in all without By. An entry
// that lacks the field, or fails Where, is not counted.
type Limit struct {
	Name      string         `yaml:"name,omitempty" json:"name,omitempty"`
	By        string         `yaml:"by,omitempty" json:"by,omitempty"`
	Where     string         `yaml:"where,omitempty" json:"where,omitempty"`
	Max       int            `yaml:"max" json:"max" config:"required"`
	Overrides map[string]int `yaml:"overrides,omitempty" json:"overrides,omitempty"`
	// Sum makes Max bound the sum of this field, a whole number, and not the entries. It needs cluster format 2.
	Sum string `yaml:"sum,omitempty" json:"sum,omitempty"`
	// PerTag takes the place of By: the limit holds for each part in {braces} of the keys. Such keys share
	// a slot, so the map can stay spread over the shards. It needs cluster format 2.
	PerTag bool `yaml:"per_tag,omitempty" json:"per_tag,omitempty"`
}

// Label returns the name that refusals and operators use: Name, or else By, "tag" or "total". That of
// a sum is like "amount-by-merchant" or "total-amount".
func (l Limit) Label() string {
	by := l.By
	if l.PerTag {
		by = "tag"
	}
	switch {
	case l.Name != "" || l.Sum == "":
		return cmp.Or(l.Name, by, "total")
	case by == "":
		return "total-" + l.Sum
	default:
		return l.Sum + "-by-" + by
	}
}

// A Listener gets a map's events, each at least once.
type Listener struct {
	Name     string   `yaml:"name" json:"name"`
	On       []string `yaml:"on" json:"on"` // added, updated, removed, expired, evicted
	Where    string   `yaml:"where,omitempty" json:"where,omitempty"`
	Delivery `yaml:",inline"`
}

// Delivery says where a listener's events or a queue's tasks go. A zero field takes its default.
type Delivery struct {
	Handler     string        `yaml:"handler,omitempty" json:"handler,omitempty"`
	Webhook     string        `yaml:"webhook,omitempty" json:"webhook,omitempty"`
	Secret      string        `yaml:"secret,omitempty" json:"secret,omitempty"`   // signs webhook calls
	Timeout     time.Duration `yaml:"timeout,omitempty" json:"timeout,omitempty"` // of one call
	Concurrency int           `yaml:"concurrency,omitempty" json:"concurrency,omitempty"`
	Batch       int           `yaml:"batch,omitempty" json:"batch,omitempty"`             // the most that one handler call takes
	MaxPending  int           `yaml:"max_pending,omitempty" json:"max_pending,omitempty"` // waiting and dead, across the cluster
	SlowAfter   time.Duration `yaml:"slow_after,omitempty" json:"slow_after,omitempty"`   // a longer call is logged
	Retry       Retry         `yaml:"retry,omitempty" json:"retry,omitzero"`
}

// Retry says how failures are repeated. The wait doubles from Backoff up to MaxBackoff.
type Retry struct {
	Attempts   int           `yaml:"attempts,omitempty" json:"attempts,omitempty"` // counts the first; 0 is for ever
	Backoff    time.Duration `yaml:"backoff,omitempty" json:"backoff,omitempty"`
	MaxBackoff time.Duration `yaml:"max_backoff,omitempty" json:"max_backoff,omitempty"`
}
