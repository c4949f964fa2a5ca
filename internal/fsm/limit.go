package fsm

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/paygrid/paygrid/config"
	"github.com/paygrid/paygrid/internal/fsm/command"
	"github.com/paygrid/paygrid/internal/fsm/table"
	"github.com/paygrid/paygrid/internal/kv/predicate"
)

// A limit counts a map's entries per value of a field.
type limit struct {
	config.Limit
	by     predicate.Path
	filter *predicate.Expr
	counts map[string]*int // no zeros, so memory follows the live entries
	peak   int             // of len(counts)
	filled table.Progress  // counts has the entries that this has passed
}

// A bucket is the value that an entry counts under, if it counts.
type bucket struct {
	value  string
	counts bool
}

func (l *limit) bucket(doc *predicate.Document) bucket {
	if !l.filter.MatchDocument(doc) {
		return bucket{}
	}
	if l.By == "" {
		return bucket{counts: true}
	}
	value, counts := l.by.Text(doc)
	return bucket{value, counts}
}

func documentOf(entry *table.Entry) *predicate.Document {
	return &predicate.Document{Key: entry.Key(), Value: entry.Value()}
}

// bucketsOf returns an entry's bucket under each limit, good until the next call. A put asks twice in
// a row, to be admitted and to be counted, and its JSON is read once.
func (m *mapState) bucketsOf(entry *table.Entry) []bucket {
	if m.bucketed != entry {
		m.bucketed, m.buckets = entry, m.buckets[:0]
		doc := documentOf(entry)
		for _, l := range m.limits {
			m.buckets = append(m.buckets, l.bucket(doc))
		}
	}
	return m.buckets
}

// forgetBuckets lets go of an entry that may no longer be stored.
func (m *mapState) forgetBuckets() {
	if m.bucketed != nil {
		m.bucketed = nil
		clear(m.buckets)
	}
}

func (l *limit) maximum(value string) int {
	if override, ok := l.Overrides[value]; ok {
		return override
	}
	return l.Max
}

func (l *limit) used(value string) int {
	if count := l.counts[value]; count != nil {
		return *count
	}
	return 0
}

func (l *limit) hasRoom(value string) bool { return l.used(value) < l.maximum(value) }

func (l *limit) count(b bucket, delta int) {
	if !b.counts {
		return
	}
	count := l.counts[b.value]
	if count == nil {
		count = new(0)
		l.counts[strings.Clone(b.value)] = count // the value is a part of the entry, and would keep it alive
		l.peak = max(l.peak, len(l.counts))
	}
	if *count += delta; *count == 0 {
		delete(l.counts, b.value)
		if l.peak > 1024 && len(l.counts) < l.peak/16 { // a Go map never shrinks, and nor does its clone
			l.counts, l.peak = maps.Collect(maps.All(l.counts)), len(l.counts)
		}
	}
}

func (m *mapState) count(entry *table.Entry, delta int) {
	for i, l := range m.limits {
		if l.filled.Passed(entry.Key()) {
			l.count(m.bucketsOf(entry)[i], delta)
		}
	}
}

// refusal returns the limit that putting next in the place of old would pass, if any. An entry that
// stays under its value takes no new room, even if the limit has been lowered since.
func (m *mapState) refusal(old, next *table.Entry) *command.Refusal {
	for i, l := range m.limits {
		b := m.bucketsOf(next)[i]
		if !b.counts || l.filled.Done() && l.hasRoom(b.value) || old != nil && l.bucket(documentOf(old)) == b {
			continue
		}
		if l.fill(m.entries, math.MaxInt); !l.hasRoom(b.value) {
			return &command.Refusal{Name: l.Label(), Value: b.value, Max: l.maximum(b.value)}
		}
	}
	if most := m.definition.MaxEntries; old == nil && m.ages == nil && most > 0 && m.entries.Len() >= most {
		return &command.Refusal{Name: "max_entries", Max: most}
	}
	return nil
}

// defineLimits counts afresh only for a limit that counts something new.
func (m *mapState) defineLimits() error {
	previous := m.limits
	m.limits = nil
	for _, definition := range m.definition.Limits {
		l := &limit{Limit: definition, counts: map[string]*int{}}
		var err error
		if l.filter, err = predicate.Parse(l.Where); err == nil && l.By != "" {
			l.by, err = predicate.ParsePath(l.By)
		}
		if err != nil {
			return fmt.Errorf("limit %s of map %s: %w", l.Label(), m.name, err)
		}
		same := slices.IndexFunc(previous, func(p *limit) bool { return p.Label() == l.Label() && p.By == l.By && p.Where == l.Where })
		if same >= 0 {
			l.counts, l.peak, l.filled = previous[same].counts, previous[same].peak, previous[same].filled
		}
		m.limits = append(m.limits, l)
	}
	return nil
}
