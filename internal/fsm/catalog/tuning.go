package catalog

import (
	"fmt"
	"maps"
	"slices"

	"github.com/paygrid/paygrid/config"
	"github.com/paygrid/paygrid/internal/base/format"
)

// A Tuning is what can be changed live in a map's definition: each maximum, override and index, by
// the words that name it to an operator.
type Tuning map[string]int

func tuningOf(m config.Map) Tuning {
	t := Tuning{}
	for _, limit := range m.Limits {
		t[limitName(limit)] = limit.Max
		for value, maximum := range limit.Overrides {
			t[overrideName(limit, value)] = maximum
		}
	}
	for _, index := range m.Indexes {
		t[indexName(index)] = 0
	}
	return t
}

func indexName(index config.Index) string { return "index " + index.String() }

// limitName holds the fields, since a limit by or on another field is another limit, whatever its name.
func limitName(limit config.Limit) string {
	name := "limit " + limit.Label()
	if limit.Sum != "" && limit.Name != "" {
		name += " on the sum of " + limit.Sum
	}
	switch {
	case limit.Name == "" || limit.Name == limit.By:
	case limit.PerTag:
		name += " per tag"
	case limit.By != "":
		name += " by " + limit.By
	}
	return name
}

func overrideName(limit config.Limit, value string) string {
	return fmt.Sprintf("%s for %q", limitName(limit), value)
}

func (t Tuning) agrees(other Tuning, name string) bool {
	value, has := t[name]
	otherValue, otherHas := other[name]
	return value == otherValue && has == otherHas
}

// differences names what two tunings disagree on.
func (t Tuning) differences(other Tuning) []string {
	all := maps.Clone(t)
	maps.Copy(all, other)
	maps.DeleteFunc(all, func(name string, _ int) bool { return t.agrees(other, name) })
	return slices.Sorted(maps.Keys(all))
}

// BeforeTuning must precede a live change to a map's limits or indexes, for it to outlast the next
// definition of that map.
func (c *Catalog) BeforeTuning(mapName string) {
	if m, exists := c.Maps[mapName]; exists && m.Untuned == nil && c.Format >= format.V2 {
		m.Untuned = tuningOf(m.Map)
		c.Maps[mapName] = m
	}
}

// ResetTuning lets the next Apply undo the live changes to the maps that no plugin owns.
func (c *Catalog) ResetTuning() {
	for name, m := range c.Maps {
		if m.Owner == "" {
			m.Untuned = nil
			c.Maps[name] = m
		}
	}
}

// redefine is a three-way merge: where next says what the map's definition said before, or what
// earlier says unless that is nil, the live setting stays.
func (m *Map) redefine(next config.Map, earlier Tuning, clusterFormat int) {
	said, live := tuningOf(next), tuningOf(m.Map)
	stays := func(name string) bool {
		return m.Untuned != nil && m.Untuned.agrees(said, name) || earlier != nil && earlier.agrees(said, name)
	}
	next.Limits, next.Indexes = slices.Clone(next.Limits), slices.Clone(next.Indexes)
	liveLimits := map[string]config.Limit{}
	for _, limit := range m.Limits {
		liveLimits[limitName(limit)] = limit
	}
	for i := range next.Limits {
		limit := &next.Limits[i]
		current, exists := liveLimits[limitName(*limit)]
		if !exists {
			continue
		}
		if stays(limitName(*limit)) {
			limit.Max = current.Max
		}
		overrides := map[string]int{}
		for value, maximum := range limit.Overrides {
			if !stays(overrideName(*limit, value)) {
				overrides[value] = maximum
			}
		}
		for value, maximum := range current.Overrides {
			if stays(overrideName(*limit, value)) {
				overrides[value] = maximum
			}
		}
		limit.Overrides = overrides
	}
	for _, index := range m.Indexes {
		if name := indexName(index); !said.agrees(live, name) && stays(name) {
			next.Indexes = append(next.Indexes, index)
		}
	}
	m.Map, m.Untuned = next, nil
	if clusterFormat >= format.V2 && !maps.Equal(said, tuningOf(next)) {
		m.Untuned = said
	}
}
