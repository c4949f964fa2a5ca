package catalog

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/paygrid/paygrid/config"
	"github.com/paygrid/paygrid/internal/base/format"
	"github.com/paygrid/paygrid/internal/kv/api"
)

// Fingerprint returns a short digest of a definition, to tell whether it has changed.
func Fingerprint(definition any) string {
	data, _ := json.Marshal(definition) // plain data always encodes
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:12])
}

// Definitions returns what grid.yaml defines, with the changes made since.
func (c *Catalog) Definitions() config.Definitions {
	definitions := config.Definitions{Maps: maps.Clone(c.Patterns), Queues: map[string]config.Queue{}}
	for name, m := range c.Maps {
		if m.Declared && m.Owner == "" {
			definitions.Maps[name] = m.Map
		}
	}
	for name, queue := range c.Queues {
		if queue.Declared && queue.Owner == "" {
			definitions.Queues[name] = queue.Queue
		}
	}
	return definitions
}

// UseMap makes a map exist, with the settings of the pattern that it matches.
func (c *Catalog) UseMap(name string) error {
	if _, exists := c.Maps[name]; exists {
		return nil
	}
	return c.defineMap(name, c.matching(name), Origin{}, nil)
}

// UseQueue makes a queue exist.
func (c *Catalog) UseQueue(name string) error {
	if _, exists := c.Queues[name]; exists {
		return nil
	}
	return c.defineQueue(name, config.Queue{}, Origin{})
}

// DeclareMap defines a plugin's map, unless the plugin last declared just this.
func (c *Catalog) DeclareMap(owner, name string, definition config.Map) error {
	origin := Origin{Declared: true, Owner: owner, Fingerprint: Fingerprint(definition)}
	if c.Maps[name].SameAs(origin) {
		return nil
	}
	if err := (&config.Definitions{Maps: map[string]config.Map{name: definition}}).Validate(); err != nil {
		return api.ErrInvalid.With("%v", err)
	}
	return c.defineMap(name, definition, origin, nil)
}

// DeclareQueue defines a plugin's queue, unless the plugin last declared just this.
func (c *Catalog) DeclareQueue(owner, name string, definition config.Queue) error {
	origin := Origin{Declared: true, Owner: owner, Fingerprint: Fingerprint(definition)}
	if c.Queues[name].SameAs(origin) {
		return nil
	}
	if err := (&config.Definitions{Queues: map[string]config.Queue{name: definition}}).Validate(); err != nil {
		return api.ErrInvalid.With("%v", err)
	}
	return c.defineQueue(name, definition, origin)
}

func (c *Catalog) defineMap(name string, definition config.Map, origin Origin, earlier Tuning) error {
	m, exists := c.Maps[name]
	if err := admit("map", name, exists, len(c.Maps), m.Origin, origin); err != nil {
		return err
	}
	if err := c.requireLimits(definition, "map "+name); err != nil {
		return err
	}
	oneSlot := definition.SingleSlot || definition.MaxEntries > 0 || slices.ContainsFunc(definition.Limits, func(l config.Limit) bool { return !l.PerTag })
	if exists && oneSlot && !m.SingleSlot {
		return api.ErrConflict.With("map %s is spread over all shards, and limits, max_entries and single_slot need a map "+
			"that was created with one of them: define a new map, and move the entries with map export and map import", name)
	}
	if definition.Storage == "memory" { // which the first release need not be told
		definition.Storage = ""
	} else if definition.Storage != "" {
		if err := c.Require(format.V2, "storage: disk of map "+name); err != nil {
			return err
		} else if m.SingleSlot {
			return api.ErrConflict.With("map %s lives on one slot, and a map on disk cannot: define a new map, and move the entries with map export and map import", name)
		}
	}
	definition.SingleSlot = oneSlot || m.SingleSlot
	m.redefine(definition, earlier, c.Format)
	m.Origin = origin
	c.Maps[name] = m
	return nil
}

func (c *Catalog) defineQueue(name string, definition config.Queue, origin Origin) error {
	queue, exists := c.Queues[name]
	if err := admit("queue", name, exists, len(c.Queues), queue.Origin, origin); err != nil {
		return err
	}
	if definition.Groups != (config.Groups{}) {
		if origin.Owner == "" {
			return api.ErrInvalid.With("queue %s: only a plugin's queue can have groups", name)
		} else if err := c.Require(format.V2, "queue "+name+", with its groups,"); err != nil {
			return err
		}
	}
	c.Queues[name] = Queue{definition, origin}
	return nil
}

func admit(kind, name string, exists bool, count int, current, next Origin) error {
	if err := config.CheckName(name); err != nil {
		return api.ErrInvalid.With("%s: %v", kind, err)
	}
	if !exists && count >= api.MaxMaps {
		return api.ErrTooLarge.With("%s %s would pass the limit of 1,024 %ss", kind, name, kind)
	}
	if current.Declared && current.Owner != next.Owner {
		return api.ErrConflict.With("%s %s is defined by %s, so %s cannot define it: use another name", kind, name, current.definer(), next.definer())
	}
	return nil
}

func (o Origin) definer() string {
	if o.Owner == "" {
		return "grid.yaml"
	}
	return "plugin " + o.Owner
}

// Attach adds or replaces a listener that Go code serves.
func (c *Catalog) Attach(mapName string, listener config.Listener) error {
	check := config.Definitions{Maps: map[string]config.Map{mapName: {Listeners: []config.Listener{listener}}}}
	if err := check.Validate(); err != nil {
		return api.ErrInvalid.With("%v", err)
	}
	if err := c.UseMap(mapName); err != nil {
		return err
	}
	m := c.Maps[mapName]
	if i := indexOfListener(m.Attached, listener.Name); i >= 0 {
		m.Attached[i] = listener
	} else {
		m.Attached = append(m.Attached, listener)
	}
	c.Maps[mapName] = m
	return nil
}

// Detach removes a listener that Go code attached.
func (c *Catalog) Detach(subscription string) error {
	mapName, name, _ := strings.Cut(subscription, "/")
	m := c.Maps[mapName]
	i := indexOfListener(m.Attached, name)
	if i < 0 {
		return api.ErrNotFound.With("no plugin has attached a listener %s; remove one of grid.yaml with config apply", subscription)
	}
	m.Attached = slices.Delete(m.Attached, i, i+1)
	delete(m.AttachedBy, name)
	c.Maps[mapName] = m
	return nil
}

// SetLimit changes a limit's maximum, or its override for one value. A negative maximum removes
// the override.
func (c *Catalog) SetLimit(mapName, label, value string, maximum int) error {
	limits := c.Maps[mapName].Limits
	i := slices.IndexFunc(limits, func(l config.Limit) bool { return l.Label() == label })
	if i < 0 {
		return api.ErrNotFound.With("map %s has no limit %s; paygrid limit list shows those that exist", mapName, label)
	}
	c.BeforeTuning(mapName)
	switch limit := &limits[i]; {
	case value == "" && maximum < 0:
		return api.ErrInvalid.With("max: must not be negative")
	case value == "":
		limit.Max = maximum
	case limit.By == "" && !limit.PerTag:
		return api.ErrInvalid.With("value: limit %s counts all entries together, so it has no overrides", label)
	case maximum < 0:
		delete(limit.Overrides, value)
	case limit.Overrides == nil:
		limit.Overrides = map[string]int{value: maximum}
	default:
		limit.Overrides[value] = maximum
	}
	return nil
}
