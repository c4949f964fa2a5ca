package fsm

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"github.com/paygrid/paygrid/internal/fsm/table"
	"github.com/paygrid/paygrid/internal/kv/api"
)

// Get returns a key's entry, or nil. If settled is false, reading it changes it: it is overdue at
// now, or has an idle time to restart, and the read must go through the log.
func (s *State) Get(mapName, key string, now int64) (entry *table.Entry, settled bool) {
	m := s.maps[mapName]
	if m == nil {
		return nil, true
	}
	if entry = m.entries.Get(key); entry == nil {
		defer table.Catch(new(error)) // the read is then not settled, and the log fails it
		entry = m.entries.Cold(key)
	}
	return entry, entry == nil || !m.overdue(entry, max(now, s.now)) && lifetimeOf(entry).maxIdle == 0
}

// Table returns a copy of a map's entries, which stays as it is and may be read at leisure.
func (s *State) Table(mapName string) *table.Table {
	if m := s.maps[mapName]; m != nil {
		return m.entries.Copy()
	}
	return table.New()
}

// Changes returns the Sequence of a map's last change, and of the last before this shard was split off.
func (s *State) Changes(mapName string) (last, inherited uint64) {
	if m := s.maps[mapName]; m != nil {
		return m.changes, m.inherited
	}
	return 0, 0
}

// Bytes is about what the state keeps in memory.
func (s *State) Bytes() int64 {
	total := s.outbox.Bytes()
	for _, m := range s.ordered {
		total += m.bytes()
	}
	return total
}

func (m *mapState) bytes() int64 {
	return m.entries.Bytes() + int64(m.entries.WarmLen())*EntryOverhead(len(m.definition.Indexes))
}

// EntryOverhead is about what the trees add to an entry in memory.
func EntryOverhead(indexes int) int64 { return int64(110 + 48*indexes) }

// Limits returns the use of a map's limits: up to most of the busiest values, and those with an override.
// It finishes the count of a new limit, so it must run alone.
func (s *State) Limits(mapName string, most int) []api.LimitStats {
	m := s.maps[mapName]
	if m == nil {
		return nil
	}
	var all []api.LimitStats
	for _, l := range m.limits {
		l.fill(m.entries, math.MaxInt)
		stats := api.LimitStats{Map: m.name, Name: l.Label(), By: l.By, Where: l.Where, Max: l.Max, Refused: m.refused[l.Label()], Use: []api.LimitUse{}}
		values := slices.AppendSeq(slices.Collect(maps.Keys(l.counts)), maps.Keys(l.Overrides))
		slices.SortFunc(values, func(a, b string) int { return cmp.Or(l.used(b)-l.used(a), cmp.Compare(a, b)) })
		for i, value := range slices.Compact(values) {
			if _, overridden := l.Overrides[value]; overridden || i < most {
				stats.Use = append(stats.Use, api.LimitUse{Value: value, Used: l.used(value), Max: l.maximum(value)})
			}
		}
		all = append(all, stats)
	}
	if most := m.definition.MaxEntries; most > 0 {
		all = append(all, api.LimitStats{
			Map: m.name, Name: "max_entries", Max: most, Refused: m.refused["max_entries"],
			Use: []api.LimitUse{{Used: m.entries.Len(), Max: most}},
		})
	}
	return all
}

// A LimitLoad is how hard one limit is pressed.
type LimitLoad struct {
	Map, Name string
	Fullness  float64 // use over maximum, for the value that is nearest to its maximum
	Refused   uint64
}

// LimitLoads sums up every limit, without the sorting that Limits does. A new limit shows what it has counted so far.
func (s *State) LimitLoads() (loads []LimitLoad) {
	for _, m := range s.ordered {
		for _, l := range m.limits {
			load := LimitLoad{Map: m.name, Name: l.Label(), Refused: m.refused[l.Label()]}
			for value, used := range l.counts {
				load.Fullness = max(load.Fullness, float64(*used)/float64(max(l.maximum(value), 1)))
			}
			loads = append(loads, load)
		}
		if most := m.definition.MaxEntries; most > 0 && m.ages == nil {
			loads = append(loads, LimitLoad{m.name, "max_entries", float64(m.entries.Len()) / float64(most), m.refused["max_entries"]})
		}
	}
	return loads
}
