package schema

import (
	"context"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/paygrid/paygrid/config"
	"github.com/paygrid/paygrid/internal/fsm/catalog"
	"github.com/paygrid/paygrid/internal/kv/api"
)

// noting returns edit, which also tells the audit record of ctx what it is about to change.
func noting(ctx context.Context, edit func(*catalog.Catalog) error) func(*catalog.Catalog) error {
	if !api.Audited(ctx) {
		return edit
	}
	return func(c *catalog.Catalog) error {
		before, err := catalog.Decode(c.Version, c.Encode())
		if err == nil {
			err = edit(c)
		}
		if err == nil {
			api.NoteAudit(ctx, api.AuditNote{Changes: changes(before, c)})
		}
		return err
	}
}

// values hold settings by their paths, such as maps.inflight.limits.merchant.max.
type values map[string]string

// changes lists the settings that differ, secrets included: the trail hides those.
func changes(before, after *catalog.Catalog) (all []api.AuditChange) {
	old, next := valuesOf(before, after), valuesOf(after, before)
	keys := maps.Clone(old)
	maps.Copy(keys, next)
	for _, key := range slices.Sorted(maps.Keys(keys)) {
		if old[key] != next[key] {
			all = append(all, api.AuditChange{Key: key, Old: old[key], New: next[key]})
		}
	}
	return all
}

// valuesOf leaves out the maps and queues that are the same in the other catalog, which are most.
func valuesOf(c, other *catalog.Catalog) values {
	v := values{"held": strconv.FormatBool(c.Held)}
	for _, paused := range []map[string]bool{c.Paused, other.Paused} {
		for subscription := range paused {
			v["paused."+subscription] = strconv.FormatBool(c.Paused[subscription])
		}
	}
	for name, m := range c.Maps {
		if !reflect.DeepEqual(m, other.Maps[name]) {
			m.Listeners = m.AllListeners()
			v.addMap("maps."+name, m.Map, m.Declared)
		}
	}
	for name, m := range c.Patterns {
		if same, exists := other.Patterns[name]; !exists || !reflect.DeepEqual(m, same) {
			v.addMap("maps."+name, m, true)
		}
	}
	for name, queue := range c.Queues {
		if !reflect.DeepEqual(queue, other.Queues[name]) {
			v.add("queues."+name, queue.Queue, queue.Declared)
		}
	}
	return v
}

// addMap goes by the names of limits and listeners, so that a new one does not change all behind it.
func (v values) addMap(path string, m config.Map, declared bool) {
	var indexes []string
	for _, index := range m.Indexes {
		indexes = append(indexes, index.String())
	}
	v[path+".indexes"] = strings.Join(indexes, ", ")
	for _, limit := range m.Limits {
		v.add(path+".limits."+limit.Label(), limit, false)
	}
	for _, listener := range m.Listeners {
		v.add(path+".listeners."+listener.Name, listener, false)
	}
	m.Indexes, m.Limits, m.Listeners = nil, nil, nil
	v.add(path, m, declared)
}

func (v values) add(path string, definition any, declared bool) {
	if declared {
		v[path] = "defined"
	}
	var node yaml.Node
	_ = node.Encode(definition) // plain data always encodes
	v.addNode(path, &node)
}

func (v values) addNode(path string, node *yaml.Node) {
	switch node.Kind {
	case yaml.MappingNode:
		for pair := range slices.Chunk(node.Content, 2) {
			v.addNode(path+"."+pair[0].Value, pair[1])
		}
	case yaml.SequenceNode:
		for i, item := range node.Content {
			v.addNode(path+"."+strconv.Itoa(i), item)
		}
	default:
		v[path] = node.Value
	}
}
