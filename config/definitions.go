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
	// The time to live for puts that give none. See docs/maps.md#deadlines.
	TTL time.Duration `yaml:"ttl,omitempty" json:"ttl,omitempty"`
	// The idle time for puts that give none.
	MaxIdle time.Duration `yaml:"max_idle,omitempty" json:"max_idle,omitempty"`
	// Keeps the map on one slot, so that it can take limits later.
	SingleSlot bool `yaml:"single_slot,omitempty" json:"single_slot,omitempty"`
	// A cap on the number of entries. See docs/maps.md#a-size-cap.
	MaxEntries int `yaml:"max_entries,omitempty" json:"max_entries,omitempty"`
	// What a put does at that cap: `refuse` or `evict`. Default: `refuse`.
	WhenFull string `yaml:"when_full,omitempty" json:"when_full,omitempty" config:"lower"`
	// Each is a field's name, for a hash index on it, or has the keys below. See docs/queries.md#indexes.
	Indexes []Index `yaml:"indexes,omitempty" json:"indexes,omitempty"`
	// Exact bounds on a count or a sum. See docs/maps.md#limits.
	Limits []Limit `yaml:"limits,omitempty" json:"limits,omitempty"`
	// What gets the map's events. See docs/listeners.md.
	Listeners []Listener `yaml:"listeners,omitempty" json:"listeners,omitempty"`
	// Marks a map that a plugin fills by itself, as with leases. A restore takes a cluster that has entries only in such
	// maps for a new one.
	Bookkeeping bool `yaml:"bookkeeping,omitempty" json:"bookkeeping,omitempty"`
	// `memory` or `disk`. A map on disk is spread over the shards, and needs cluster format 2. See docs/maps-on-disk.md.
	// Default: `memory`.
	Storage string `yaml:"storage,omitempty" json:"storage,omitempty" config:"lower"`
}

// An Index serves queries on its fields. In YAML a field's name alone is a hash index on it.
type Index struct {
	// The fields that are indexed, in order. Default: Required.
	Fields []string `yaml:"fields" json:"fields"`
	// `hash` or `sorted`. Default: `hash`.
	Type string `yaml:"type,omitempty" json:"type,omitempty" config:"lower"`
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
	// What refusals and commands call the limit. Default: Made from `by` and `sum`.
	Name string `yaml:"name,omitempty" json:"name,omitempty"`
	// The limit holds for each value of this field. Default: All entries together.
	By string `yaml:"by,omitempty" json:"by,omitempty"`
	// A predicate that selects the entries which count. Default: All entries.
	Where string `yaml:"where,omitempty" json:"where,omitempty"`
	// The most entries, or the largest sum.
	Max int `yaml:"max" json:"max" config:"required"`
	// Another `max` for each of these values.
	Overrides map[string]int `yaml:"overrides,omitempty" json:"overrides,omitempty"`
	// Makes `max` bound the sum of this field, a whole number, and not the entries. It needs cluster format 2.
	Sum string `yaml:"sum,omitempty" json:"sum,omitempty"`
	// Takes the place of `by`: the limit holds for each part in {braces} of the keys. Such keys share a slot, so the map can
	// stay spread over the shards. It needs cluster format 2.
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
	// Commands name the listener `MAP/NAME`. Default: Required.
	Name string `yaml:"name" json:"name"`
	// Any of `added`, `updated`, `removed`, `expired` and `evicted`. Default: Required.
	On []string `yaml:"on" json:"on"`
	// A predicate that selects the events. See docs/queries.md. Default: All entries.
	Where    string `yaml:"where,omitempty" json:"where,omitempty"`
	Delivery `yaml:",inline"`
}

// Delivery says where a listener's events or a queue's tasks go. A zero field takes its default.
type Delivery struct {
	// The name that a plugin gave to `grid.Handle`.
	Handler string `yaml:"handler,omitempty" json:"handler,omitempty"`
	// A URL to post to, in place of a handler.
	Webhook string `yaml:"webhook,omitempty" json:"webhook,omitempty"`
	// Signs webhook calls.
	Secret string `yaml:"secret,omitempty" json:"secret,omitempty"`
	// Ends one call's context. Default: `30s` for a webhook, none for a handler.
	Timeout time.Duration `yaml:"timeout,omitempty" json:"timeout,omitempty"`
	// Calls at once. A listener's is per node, so a reversal waits for no other node. A queue's counts calls and leases in
	// the whole cluster, however many shards there are. Default: `64`.
	Concurrency int `yaml:"concurrency,omitempty" json:"concurrency,omitempty"`
	// The most events in one call of a handler. A webhook gets one. Default: `1`.
	Batch int `yaml:"batch,omitempty" json:"batch,omitempty"`
	// The most waiting events and dead letters in the cluster. Each shard has an equal part of it. Default: `1000000`.
	MaxPending int `yaml:"max_pending,omitempty" json:"max_pending,omitempty"`
	// A longer call is logged, with its stages. See docs/queues.md#long-and-slow-tasks. Default: `10s`.
	SlowAfter time.Duration `yaml:"slow_after,omitempty" json:"slow_after,omitempty"`
	// How a failed call is repeated.
	Retry Retry `yaml:"retry,omitempty" json:"retry,omitzero"`
}

// Retry says how failures are repeated. The wait doubles from Backoff up to MaxBackoff.
type Retry struct {
	// Counts the first. After the last, the event is a dead letter. Default: `0`, for ever.
	Attempts int `yaml:"attempts,omitempty" json:"attempts,omitempty"`
	// The first wait. It doubles up to `max_backoff`, and varies by a quarter. Default: `200ms`.
	Backoff time.Duration `yaml:"backoff,omitempty" json:"backoff,omitempty"`
	// The longest wait. Default: `30s`.
	MaxBackoff time.Duration `yaml:"max_backoff,omitempty" json:"max_backoff,omitempty"`
}
