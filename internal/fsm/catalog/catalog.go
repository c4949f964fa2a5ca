// Package catalog owns the cluster's definitions as one value: which maps, listeners and queues
// exist, who owns them, and the rules for changing them. The meta group stores it, and each shard
// takes a copy through its own log.
package catalog

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/paygrid/paygrid/config"
	"github.com/paygrid/paygrid/internal/base/format"
	"github.com/paygrid/paygrid/internal/fsm/command"
	"github.com/paygrid/paygrid/internal/kv/api"
)

// A Catalog is not changed once others can see it: decode a fresh one to edit.
type Catalog struct {
	Version uint64 `json:"-"`
	Format  int    `json:"format"` // the cluster format, which thus reaches each shard through its log
	Shards  int    `json:"shards"` // at bootstrap; they share the bounds that are set for the cluster

	// Maps has every map that was ever used. None is removed, and none changes its SingleSlot, so a
	// node that knows a map at all routes its keys rightly, however old its copy is.
	Maps     map[string]Map        `json:"maps"`
	Patterns map[string]config.Map `json:"patterns"`
	Queues   map[string]Queue      `json:"queues"`
	Paused   map[string]bool       `json:"paused"` // by subscription
	// Held stops all expiry and delivery, as after a restore.
	Held bool `json:"held,omitempty"`
	// Restoring is the ID of a backup that is only partly loaded.
	Restoring string `json:"restoring,omitempty"`
	// Source is the archive that is being loaded or followed.
	Source *Source `json:"source,omitempty"`
	// VersionFloor lies below every version that is given from now on.
	VersionFloor uint64 `json:"version_floor,omitempty"`
}

// Rewound marks that the cluster's state has gone back to an older one, whose deadlines would reverse
// payments confirmed since, and whose versions would repeat fencing tokens. No shard gives a version
// every microsecond, so the time lies above all that the lost state can have given.
func (c *Catalog) Rewound(now time.Time) {
	c.Held, c.VersionFloor = true, max(c.VersionFloor, uint64(now.UnixMicro()))
}

// Origin says who defined a map or queue.
type Origin struct {
	Declared bool   `json:"declared,omitempty"` // by name, in grid.yaml or by a plugin
	Owner    string `json:"owner,omitempty"`    // the plugin
	// Fingerprint is of the owner's last declaration.
	Fingerprint string `json:"fingerprint,omitempty"`
	// OwnerVersion is the version of the plugin that made that. It needs format 2.
	OwnerVersion int `json:"owner_version,omitempty"`
}

// Map is a map's definition.
type Map struct {
	config.Map
	Origin
	Attached []config.Listener `json:"attached,omitempty"` // by Go code
	// AttachedBy has the author of each of those whose version is not 0. It needs format 2.
	AttachedBy map[string]Author `json:"attached_by,omitempty"`
	// Untuned is what the definition said before limits or indexes were changed live, or nil if none
	// was. It needs format 2.
	Untuned Tuning `json:"untuned,omitzero"`
}

// Queue is a queue's definition.
type Queue struct {
	config.Queue
	Origin
}

// New returns an empty catalog.
func New(shards int) *Catalog {
	return &Catalog{
		Format: format.V1, Shards: shards,
		Maps: map[string]Map{}, Patterns: map[string]config.Map{}, Queues: map[string]Queue{}, Paused: map[string]bool{},
	}
}

// Decode reads a stored catalog.
func Decode(version uint64, data []byte) (*Catalog, error) {
	c := New(1)
	c.Version = version
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields() // an edit would drop them, and Apply would decide without them
	err := decoder.Decode(c)
	if c.Format < format.V1 || c.Format > format.Newest {
		return nil, fmt.Errorf("the definitions have format %d, and this release reads up to %d: upgrade it", c.Format, format.Newest)
	} else if err != nil {
		return nil, fmt.Errorf("this release cannot read the definitions, which a newer one may have written: %w", err)
	}
	return c, nil
}

// Reformat returns stored definitions with another cluster format.
func Reformat(data []byte, clusterFormat int) ([]byte, error) {
	c, err := Decode(0, data)
	if err != nil {
		return nil, err
	}
	c.Format = clusterFormat
	for name, m := range c.Maps {
		if m.Storage != "" {
			err = c.Require(format.V2, "storage: disk of map "+name)
		}
		err = cmp.Or(err, c.requireLimits(m.Map, "map "+name))
	}
	for name, m := range c.Patterns {
		if m.Storage != "" {
			err = c.Require(format.V2, "storage of maps "+name)
		}
		err = cmp.Or(err, c.requireLimits(m, "maps "+name))
	}
	for name, queue := range c.Queues {
		if queue.Groups != (config.Groups{}) {
			err = c.Require(format.V2, "queue "+name+", with its groups,")
		}
	}
	if err != nil {
		return nil, err
	}
	return c.Encode(), nil
}

// Require refuses a feature, by its name, until the cluster has the format that it needs.
func (c *Catalog) Require(needed int, feature string) error {
	if c.Format >= needed {
		return nil
	}
	return api.ErrConflict.With("%s needs cluster format %d, and the cluster has %d: upgrade or remove the nodes that paygrid node list "+
		"shows with an older format", feature, needed, c.Format)
}

// requireLimits refuses the limits that the first release would take for plain counts.
func (c *Catalog) requireLimits(m config.Map, of string) error {
	for _, limit := range m.Limits {
		if limit.Sum != "" {
			return c.Require(format.V2, "sum in limit "+limit.Label()+" of "+of)
		} else if limit.PerTag {
			return c.Require(format.V2, "per_tag in limit "+limit.Label()+" of "+of)
		}
	}
	return nil
}

// Encode returns the stored form, which is the same for equal catalogs.
func (c *Catalog) Encode() []byte {
	data, _ := json.Marshal(c) // plain data always encodes
	return data
}

// Slot returns the slot of a key in a map, and whether the map is known.
func (c *Catalog) Slot(mapName, key string) (int, bool) {
	base := api.BaseMap(mapName)
	m, known := c.Maps[base]
	if m.SingleSlot {
		return command.Slot(base), true
	}
	return command.Slot(key), known
}

// SlotOf returns an op's slot. A task without a key has none until a router has chosen one.
func (c *Catalog) SlotOf(op *command.Op) (slot int, has bool) {
	switch {
	case op.Free():
		return int((op.Version - 1) % command.Slots), op.Version != 0
	case op.Kind == command.Enqueue:
		return command.Slot(op.Key), true
	}
	slot, _ = c.Slot(op.Target, op.Key)
	return slot, true
}

// AllListeners returns the map's listeners, from grid.yaml and from Go code.
func (m *Map) AllListeners() []config.Listener {
	all := slices.Clone(m.Listeners)
	for _, attached := range m.Attached {
		if indexOfListener(m.Listeners, attached.Name) < 0 {
			all = append(all, attached)
		}
	}
	return all
}

func indexOfListener(listeners []config.Listener, name string) int {
	return slices.IndexFunc(listeners, func(l config.Listener) bool { return l.Name == name })
}

// A Subscription is a listener or a queue, as the outbox sees it.
type Subscription struct {
	Name  string // "map/listener", or the queue's name
	Map   string // empty for a queue
	Owner string // the plugin that owns the map or queue
	// Queue holds the settings, with defaults filled in. A listener sets only its Delivery.
	config.Queue
	Paused bool // by an operator, or by a hold
}

// Grouped reports whether the subscription is a queue with groups.
func (s *Subscription) Grouped() bool { return s.Groups != config.Groups{} }

// SubscriptionName returns the subscription of a map's listener.
func SubscriptionName(mapName, listener string) string { return mapName + "/" + listener }

// Subscriptions returns every listener and queue by its subscription's name.
func (c *Catalog) Subscriptions() map[string]Subscription {
	subscriptions := map[string]Subscription{}
	add := func(subscription Subscription) {
		subscription.Paused = c.Held || c.Paused[subscription.Name]
		subscription.Concurrency = cmp.Or(subscription.Concurrency, 64)
		subscription.Batch = cmp.Or(subscription.Batch, 1)
		subscription.MaxPending = cmp.Or(subscription.MaxPending, 1_000_000)
		subscription.Retry.Backoff = cmp.Or(subscription.Retry.Backoff, min(200*time.Millisecond, cmp.Or(subscription.Retry.MaxBackoff, time.Hour)))
		subscription.Retry.MaxBackoff = cmp.Or(subscription.Retry.MaxBackoff, max(30*time.Second, subscription.Retry.Backoff))
		subscriptions[subscription.Name] = subscription
	}
	for name, m := range c.Maps {
		for _, listener := range m.AllListeners() {
			add(Subscription{Name: SubscriptionName(name, listener.Name), Map: name, Owner: m.Owner, Queue: config.Queue{Delivery: listener.Delivery}})
		}
	}
	for name, queue := range c.Queues {
		add(Subscription{Name: name, Owner: queue.Owner, Queue: queue.Queue})
	}
	return subscriptions
}
