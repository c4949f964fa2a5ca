package catalog

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/paygrid/paygrid/config"
	"github.com/paygrid/paygrid/internal/base/format"
	"github.com/paygrid/paygrid/internal/kv/api"
)

// A Summary tells what a later version of a file changed, and holds none of its secrets.
type Summary struct {
	Maps    map[string]string `json:"maps"` // each one's Fingerprint
	Queues  map[string]string `json:"queues"`
	Tunings map[string]Tuning `json:"tunings"` // by map
}

// Summarize returns the summary of a file's definitions.
func Summarize(definitions config.Definitions) Summary {
	s := Summary{map[string]string{}, map[string]string{}, map[string]Tuning{}}
	for name, m := range definitions.Maps {
		s.Maps[name], s.Tunings[name] = Fingerprint(m), tuningOf(m)
	}
	for name, queue := range definitions.Queues {
		s.Queues[name] = Fingerprint(queue)
	}
	return s
}

// tuning returns what the file said of a map, by name or by pattern, or nil if there is no summary.
func (s *Summary) tuning(mapName string) Tuning {
	for _, name := range []string{mapName, longestPattern(s.Tunings, mapName)} {
		if said := s.Tunings[name]; said != nil || s.Tunings == nil {
			return said
		}
	}
	return Tuning{}
}

// Apply makes definitions the whole of what grid.yaml defines. A map or queue that it no longer
// names keeps its data and takes the defaults. What plugins defined stays, and so does a limit or
// index that was changed live, unless definitions change that very one.
func (c *Catalog) Apply(definitions config.Definitions) error {
	_, err := c.Merge(definitions, Summary{})
	return err
}

// Merge is Apply, and returns a note on each thing that is not as definitions say. If earlier sums up
// a former version of the same file, whatever the file has not changed since stays as it is.
func (c *Catalog) Merge(definitions config.Definitions, earlier Summary) (notes []string, err error) {
	if err := definitions.Validate(); err != nil {
		return nil, api.ErrInvalid.With("%v", err)
	}
	current, now := c.Definitions(), Summarize(definitions)
	wanted, mapsLeft := keepUnchanged(current.Maps, definitions.Maps, earlier.Maps, now.Maps)
	queues, queuesLeft := keepUnchanged(current.Queues, definitions.Queues, earlier.Queues, now.Queues)
	for _, name := range mapsLeft {
		said := definitions.Maps[name]
		if said.SingleSlot = current.Maps[name].SingleSlot; now.Maps[name] == "" || Fingerprint(said) != Fingerprint(current.Maps[name]) {
			notes = append(notes, fmt.Sprintf("kept map %s as it was changed live", name))
		}
	}
	for _, name := range queuesLeft {
		if now.Queues[name] != Fingerprint(current.Queues[name]) {
			notes = append(notes, fmt.Sprintf("kept queue %s as it was changed live", name))
		}
	}
	mapNotes, err := c.applyMaps(wanted, mapsLeft, earlier)
	return append(notes, mapNotes...), cmp.Or(err, c.applyQueues(queues))
}

// keepUnchanged returns wanted, with the cluster's own definition of each name whose fingerprint in
// the file is as before, and those names in order.
func keepUnchanged[T any](current, wanted map[string]T, before, now map[string]string) (merged map[string]T, kept []string) {
	merged = map[string]T{}
	maps.Copy(merged, wanted)
	for _, name := range slices.Sorted(maps.Keys(current)) {
		if before != nil && before[name] == now[name] {
			merged[name], kept = current[name], append(kept, name)
		}
	}
	return merged, kept
}

func (c *Catalog) applyMaps(wanted map[string]config.Map, untouched []string, earlier Summary) (notes []string, err error) {
	c.Patterns = map[string]config.Map{}
	names := slices.Collect(maps.Keys(c.Maps))
	for name, definition := range wanted {
		if strings.Contains(name, "*") {
			if definition.Storage == "memory" {
				definition.Storage = ""
			} else if err := c.Require(format.V2, "storage: disk of maps "+name); definition.Storage != "" && err != nil {
				return nil, err
			}
			if err := c.requireLimits(definition, "maps "+name); err != nil {
				return nil, err
			}
			c.Patterns[name] = definition
		} else {
			names = append(names, name)
		}
	}
	if len(c.Patterns) > api.MaxMaps {
		return nil, api.ErrTooLarge.With("maps: %d names with a *, and the limit is 1,024", len(c.Patterns))
	}
	slices.Sort(names)
	size := 0
	for _, name := range slices.Compact(names) {
		definition, declared := wanted[name]
		if !declared && c.Maps[name].Owner != "" || slices.Contains(untouched, name) {
			continue
		} else if !declared {
			definition = c.matching(name)
		}
		encoded, _ := json.Marshal(definition) // plain data always encodes
		if size += len(encoded); size > api.MaxRequest {
			return nil, api.ErrTooLarge.With("maps: with each pattern copied to the maps that match it, they pass the limit of 16 MiB")
		}
		before := tuningOf(c.Maps[name].Map)
		if err := c.defineMap(name, definition, Origin{Declared: declared}, earlier.tuning(name)); err != nil {
			return nil, err
		}
		after := tuningOf(c.Maps[name].Map)
		for _, what := range after.differences(tuningOf(definition)) {
			notes = append(notes, fmt.Sprintf("kept %s of map %s as it was changed live", what, name))
		}
		for _, what := range before.differences(after) {
			if _, had := before[what]; had && c.Format < format.V2 && earlier.Tunings == nil {
				notes = append(notes, fmt.Sprintf("replaced %s of map %s: before cluster format 2, a live change cannot be told from the file's", what, name))
			}
		}
	}
	return notes, nil
}

func (c *Catalog) applyQueues(wanted map[string]config.Queue) error {
	for name, queue := range c.Queues {
		if queue.Owner == "" {
			c.Queues[name] = Queue{}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(wanted)) {
		if err := c.defineQueue(name, wanted[name], Origin{Declared: true}); err != nil {
			return err
		}
	}
	return nil
}

// matching returns the settings of the longest pattern that a name matches.
func (c *Catalog) matching(name string) config.Map {
	return c.Patterns[longestPattern(c.Patterns, name)]
}

func longestPattern[T any](patterns map[string]T, name string) (best string) {
	for pattern := range patterns {
		prefix, suffix, isPattern := strings.Cut(pattern, "*")
		rest, ok := strings.CutPrefix(name, prefix)
		if isPattern && ok && strings.HasSuffix(rest, suffix) && cmp.Or(len(pattern)-len(best), strings.Compare(pattern, best)) > 0 {
			best = pattern
		}
	}
	return best
}
