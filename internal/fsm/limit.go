package fsm

import (
	"fmt"
	"math"
	"slices"

	"github.com/paygrid/paygrid/config"
	"github.com/paygrid/paygrid/internal/fsm/command"
	"github.com/paygrid/paygrid/internal/fsm/table"
	"github.com/paygrid/paygrid/internal/kv/predicate"
)

// A limit counts a map's entries, or sums a field of theirs, per value of a field or per hash tag.
type limit struct {
	config.Limit
	by, sum predicate.Path
	filter  *predicate.Expr
	// parts has a limit per tag by slot, so that a split hands it over without counting again. Any other
	// limit has one part.
	parts  map[int]*usage
	filled table.Progress // parts has the entries that this has passed, and no stray
}

func (l *limit) partOf(key string) int {
	if l.PerTag {
		return command.Slot(key)
	}
	return 0
}

func (l *limit) maximum(value string) int {
	if override, ok := l.Overrides[value]; ok {
		return override
	}
	return l.Max
}

func (l *limit) used(key, value string) int {
	if part := l.parts[l.partOf(key)]; part != nil {
		return part.totals[value].capped()
	}
	return 0
}

func (l *limit) hasRoom(key, value string, more uint64) bool {
	return uint64(l.used(key, value))+more <= uint64(l.maximum(value))
}

func (l *limit) count(key string, b bucket, delta int) {
	if b.weight == 0 {
		return
	}
	at := l.partOf(key)
	part := l.parts[at]
	if part == nil {
		part = &usage{totals: map[string]*total{}}
		l.parts[at] = part
	}
	if delta > 0 {
		part.add(b.value, b.weight)
	} else if part.subtract(b.value, b.weight); l.PerTag && len(part.totals) == 0 {
		delete(l.parts, at)
	}
}

func (m *mapState) count(entry *table.Entry, delta int) {
	for i, l := range m.limits {
		if l.filled.Passed(entry.Key()) {
			l.count(entry.Key(), m.bucketsOf(entry)[i], delta)
		}
	}
}

// admit returns the refusal of putting next in the place of old, or else a result that is OK.
func (m *mapState) admit(old, next *table.Entry) command.OpResult {
	for i, l := range m.limits {
		b := m.bucketsOf(next)[i]
		if status := l.admit(m.entries, old, next.Key(), b); status != command.OK {
			return command.OpResult{Status: status, Tag: l.Sum, Refusal: &command.Refusal{Name: l.Label(), Value: b.value, Max: l.maximum(b.value)}}
		}
	}
	if most := m.definition.MaxEntries; old == nil && m.ages == nil && most > 0 && m.entries.Len() >= most {
		return command.OpResult{Status: command.OverLimit, Refusal: &command.Refusal{Name: "max_entries", Max: most}}
	}
	return command.OpResult{}
}

// admit asks an entry that stays under its value only for what it adds, even if the limit has been lowered since.
func (l *limit) admit(entries *table.Table, old *table.Entry, key string, b bucket) command.Status {
	if !b.unreadable && (b.weight == 0 || l.filled.Done() && l.hasRoom(key, b.value, b.weight)) {
		return command.OK
	}
	var before bucket
	if old != nil {
		before = l.bucket(documentOf(old))
	}
	if b.unreadable && b != before {
		return command.NotInteger
	}
	more := b.weight
	if before.value == b.value {
		more -= min(before.weight, more)
	}
	if more == 0 {
		return command.OK
	}
	if l.fill(entries, math.MaxInt); !l.hasRoom(key, b.value, more) {
		return command.OverLimit
	}
	return command.OK
}

// handOver takes the parts on some slots out of a limit per tag, and returns them as a limit.
func (l *limit) handOver(slots *command.SlotSet) *limit {
	given := *l
	given.parts = map[int]*usage{}
	for slot, part := range l.parts {
		if slots.Has(slot) {
			given.parts[slot] = part
			delete(l.parts, slot)
		}
	}
	return &given
}

// defineLimits counts afresh only for a limit that counts something new.
func (m *mapState) defineLimits() error {
	previous := m.limits
	m.limits = nil
	for _, definition := range m.definition.Limits {
		l := &limit{Limit: definition, parts: map[int]*usage{}}
		var err error
		if l.filter, err = predicate.Parse(l.Where); err == nil && l.By != "" {
			l.by, err = predicate.ParsePath(l.By)
		}
		if err == nil && l.Sum != "" {
			l.sum, err = predicate.ParsePath(l.Sum)
		}
		if err != nil {
			return fmt.Errorf("limit %s of map %s: %w", l.Label(), m.name, err)
		}
		if same := slices.IndexFunc(previous, l.countsAs); same >= 0 {
			l.parts, l.filled = previous[same].parts, previous[same].filled
		}
		m.limits = append(m.limits, l)
	}
	return nil
}

func (l *limit) countsAs(other *limit) bool {
	return l.Label() == other.Label() && l.By == other.By && l.PerTag == other.PerTag && l.Sum == other.Sum && l.Where == other.Where
}
