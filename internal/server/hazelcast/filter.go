package hazelcast

import (
	"errors"
	"fmt"

	"github.com/paygrid/paygrid/internal/kv/api"
	"github.com/paygrid/paygrid/internal/kv/predicate"
	"github.com/paygrid/paygrid/internal/server/hazelcast/serial"
)

// A filter is a client's predicate.
type filter struct {
	text       string
	match      serial.Matcher
	reach      predicate.Reach
	partitions *serial.PartitionSet // nil for all
}

func (c *call) newFilter(object serial.Data) (*filter, error) {
	target, partitions, err := serial.Partitioned(object)
	var text string
	if err == nil {
		text, err = serial.Predicate(target)
	}
	if err != nil {
		return nil, queryError(err)
	}
	f, err := c.parseFilter(text)
	if err == nil {
		f.partitions = partitions
	}
	return f, err
}

func (c *call) parseFilter(text string) (*filter, error) {
	text, err := predicate.FromHazelcast(text, c.method.optimized)
	var parsed *predicate.Expr
	if err == nil {
		parsed, err = predicate.Parse(text)
	}
	if err != nil {
		return nil, queryError(err)
	}
	return &filter{text: text, match: serial.NewMatcher(parsed), reach: parsed.Reach()}, nil
}

func (f *filter) matches(entry *api.Entry, schemas serial.Schemas) (bool, error) {
	if f == nil {
		return true, nil
	}
	matches, err := f.match(entry.Key, valueOf(entry), schemas)
	if matches && f.partitions != nil {
		return f.partitions.Has(entry.Key)
	}
	return matches, err
}

// entryError names the entry that a query cannot look into.
func entryError(entry *api.Entry, err error) error {
	if errors.Is(err, serial.ErrStringFields) || errors.Is(err, serial.ErrKeyFields) {
		return queryError(fmt.Errorf("key %q: %w", entry.Key, err))
	}
	return err
}

// doubts say what a map may hold that the shards do not see as Java does.
type doubts struct {
	keys    bool                    // that are no strings
	strings bool                    // that read as JSON
	compact bool                    // objects, where an empty list is null
	typed   func(field string) bool // see serial.Field.Typed
}

// everyDoubt is for a listener, whose map may come to hold anything.
var everyDoubt = doubts{true, true, true, func(string) bool { return true }}

// candidates returns a predicate with which the shards find all that matches. It is the filter's own
// text only if they then find nothing else.
func (f *filter) candidates(d doubts) (string, error) {
	return predicate.Widen(f.text, func(test predicate.Test) string {
		switch reach := test.Path.Reach(); {
		case reach.Key && d.keys, reach.Whole && d.strings, d.compact && test.Null && test.Path.HasAny():
			return predicate.Always
		case reach.Whole, reach.Fields && d.typed(test.Path.Field()):
			return serial.Near(test)
		default:
			return ""
		}
	})
}
