package fsm

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/paygrid/paygrid/config"
	"github.com/paygrid/paygrid/internal/base/format"
	"github.com/paygrid/paygrid/internal/fsm/catalog"
	"github.com/paygrid/paygrid/internal/fsm/table"
	"github.com/paygrid/paygrid/internal/kv/api"
	"github.com/paygrid/paygrid/internal/kv/predicate"
	"github.com/paygrid/paygrid/ttl"
)

// mapState is one map's part of a shard. The first five fields are stored in snapshots; the rest is
// derived from them and from the definition.
type mapState struct {
	name      string
	entries   *table.Table
	changes   uint64
	inherited uint64            // of the changes, those that the shard's parent made
	refused   map[string]uint64 // by limit

	definition config.Map
	held       bool
	deadlines  ttl.Index[table.Ref]
	ages       *ttl.Index[table.Ref] // by version, in a map that evicts
	agesFilled table.Progress
	limits     []*limit
	listeners  []listener

	bucketed *table.Entry // the last that bucketsOf was asked about; nil between ops
	buckets  []bucket

	locks, locked *mapState // the map of this one's locks, and the reverse
	pinning       bool      // a lock can pin an entry
}

type listener struct {
	subscription string
	types        []api.EventType
	where        *predicate.Expr
}

func (l *listener) wants(eventType api.EventType, entry *table.Entry) bool {
	return slices.Contains(l.types, eventType) && l.where.Match(entry.Key(), entry.Value())
}

func newMapState(name string) *mapState {
	entries := table.New()
	return &mapState{name: name, entries: entries, refused: map[string]uint64{}, deadlines: ttl.NewFunc(entries.Key)}
}

func compareMaps(a, b *mapState) int { return cmp.Compare(a.name, b.name) }

// replace puts next in the place of old, the key's present entry. Either may be nil. Every change
// to the entries goes through here, which keeps the derived state true.
func (m *mapState) replace(old, next *table.Entry) {
	if m.locked == nil {
		m.swap(old, next)
	} else {
		m.locked.repin([]string{cmp.Or(old, next).Key()}, func() { m.swap(old, next) })
	}
}

func (m *mapState) swap(old, next *table.Entry) {
	counted := old != nil && !m.entries.IsStray(old.Key())
	if old != nil {
		m.unfile(old) // while its Ref is still good
	}
	if next == nil {
		m.entries.Delete(old.Key())
	} else {
		ref, _ := m.entries.Put(next)
		m.file(ref)
		m.count(next, +1)
	}
	if counted {
		m.count(old, -1)
	}
	m.forgetBuckets()
}

// file puts an entry in line for expiry and for eviction.
func (m *mapState) file(ref table.Ref) {
	entry := m.entries.At(ref)
	if m.expires(entry) {
		m.deadlines.Add(entry.Deadline, ref)
	}
	if m.ages != nil {
		m.ages.Add(m.age(entry), ref)
	}
}

func (m *mapState) expires(entry *table.Entry) bool {
	return entry.Deadline != 0 && m.pin(entry.Key()) == nil
}

func (m *mapState) unfile(entry *table.Entry) {
	if entry.Deadline != 0 {
		m.deadlines.RemoveKey(entry.Deadline, entry.Key())
	}
	if m.ages != nil {
		m.ages.RemoveKey(m.age(entry), entry.Key())
	}
}

func (m *mapState) age(entry *table.Entry) int64 {
	if m.pin(entry.Key()) != nil {
		return pinnedAge + int64(entry.Version)
	}
	return int64(entry.Version)
}

func (m *mapState) define(s *State) error {
	c := s.catalog
	definition, _ := c.Stored(m.name)
	if definition.SingleSlot { // as a restore can make it
		m.purgeAll()
		m.locks.purgeAll()
	}
	m.definition, m.held = definition.Map, c.Held
	m.setPinning(c.Format >= format.V2 && definition.Owner == "") // anybody could lock before the plugin came
	m.entries.SetIndexes(definition.Indexes)
	if definition.Storage == "" {
		m.entries.SetDisk(nil, s.slots)
		for (definition.SingleSlot || len(definition.Limits) > 0) && !m.leaveDisk(firstStep) { // limits count only what is in memory
		}
	} else {
		m.entries.SetDisk(s.disk, s.slots)
	}

	if definition.WhenFull != "evict" {
		m.ages = nil
	} else if m.ages == nil {
		m.ages, m.agesFilled = new(ttl.NewFunc(m.entries.Key)), table.Progress{}
	}

	m.listeners = nil
	for _, l := range definition.AllListeners() {
		filter, err := predicate.Parse(l.Where)
		if err != nil {
			return fmt.Errorf("listener %s of map %s: %w", l.Name, m.name, err)
		}
		var types []api.EventType
		for eventType := api.Added; eventType <= api.Evicted; eventType++ {
			if slices.ContainsFunc(l.On, func(on string) bool { return strings.EqualFold(on, eventType.String()) }) {
				types = append(types, eventType)
			}
		}
		m.listeners = append(m.listeners, listener{catalog.SubscriptionName(m.name, l.Name), types, filter})
	}
	if err := m.defineLimits(); err != nil {
		return err
	}
	m.backfill(firstStep)
	return nil
}
