package fsm

import (
	"iter"
	"math"
	"slices"

	"github.com/paygrid/paygrid/internal/kv/api"
)

// Limits returns this shard's use of a map's limits: up to most of the busiest values, and those with an override.
// It finishes the count of a new limit, so it must run alone.
func (s *State) Limits(mapName string, most int) []api.LimitStats {
	m := s.maps[mapName]
	if m == nil {
		return nil
	}
	var all []api.LimitStats
	for _, l := range m.limits {
		l.fill(m.entries, math.MaxInt)
		all = append(all, api.LimitStats{
			Map: m.name, Name: l.Label(), By: l.By, PerTag: l.PerTag, Sum: l.Sum, Where: l.Where, Max: l.Max,
			Refused: m.refused[l.Label()], Use: l.busiest(most),
		})
	}
	if most := m.definition.MaxEntries; most > 0 {
		all = append(all, api.LimitStats{
			Map: m.name, Name: "max_entries", Max: most, Refused: m.refused["max_entries"],
			Use: []api.LimitUse{{Used: m.entries.Len(), Max: most}},
		})
	}
	return all
}

// uses yields each value that takes something.
func (l *limit) uses() iter.Seq[api.LimitUse] {
	return func(yield func(api.LimitUse) bool) {
		for _, part := range l.parts {
			for value, total := range part.totals {
				if !yield(api.LimitUse{Value: value, Used: total.capped(), Max: l.maximum(value)}) {
					return
				}
			}
		}
	}
}

// busiest never sorts all the values: there may be millions, and the shard waits.
func (l *limit) busiest(most int) []api.LimitUse {
	overridden := map[string]api.LimitUse{}
	for value, maximum := range l.Overrides {
		overridden[value] = api.LimitUse{Value: value, Max: maximum}
	}
	top := []api.LimitUse{}
	for use := range l.uses() {
		if _, has := overridden[use.Value]; has {
			overridden[use.Value] = use
		} else if len(top) < most || most > 0 && use.Compare(top[most-1]) < 0 {
			at, _ := slices.BinarySearchFunc(top, use, api.LimitUse.Compare)
			top = slices.Insert(top, at, use)
			top = top[:min(len(top), most)]
		}
	}
	for _, use := range overridden {
		top = append(top, use)
	}
	slices.SortFunc(top, api.LimitUse.Compare)
	return top
}

// A LimitLoad is how hard one limit is pressed.
type LimitLoad struct {
	Map, Name string
	Fullness  float64 // use over maximum, for the value that is nearest to its maximum
	Refused   uint64
}

// LimitLoads sums up every limit. A new limit shows what it has counted so far. A limit per tag may have
// millions of values, so commands may be applied during each call of pause.
func (s *State) LimitLoads(pause func()) (loads []LimitLoad) {
	for _, m := range slices.Clone(s.ordered) {
		for _, l := range slices.Clone(m.limits) {
			load := LimitLoad{Map: m.name, Name: l.Label(), Refused: m.refused[l.Label()]}
			seen := 0
			for use := range l.uses() {
				load.Fullness = max(load.Fullness, float64(use.Used)/float64(max(use.Max, 1)))
				if seen++; seen%4096 == 0 {
					pause()
				}
			}
			loads = append(loads, load)
		}
		if most := m.definition.MaxEntries; most > 0 && m.ages == nil {
			loads = append(loads, LimitLoad{m.name, "max_entries", float64(m.entries.Len()) / float64(most), m.refused["max_entries"]})
		}
	}
	return loads
}
