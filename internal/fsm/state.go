// Package fsm owns one shard's replicated state machine: entries, deadlines, limits, the outbox
// and the results of recent requests.
//
// It is pure. Commands go in and results come out, with no clock, goroutine, network, user
// code or dependence on map order, so replicas that apply the same log hold the same state. Time
// arrives in each batch's header. A map on disk is read through an interface, and never written by a command.
//
// The main promise rests on one rule: an entry leaves its map in exactly one step of the log, and
// that same step puts its event in the outbox. A remove and an expiry are both such steps, so
// whichever comes first in the log is the only one that happens.
package fsm

import (
	"maps"
	"slices"

	"github.com/paygrid/paygrid/internal/base/format"
	"github.com/paygrid/paygrid/internal/base/wire"
	"github.com/paygrid/paygrid/internal/fsm/catalog"
	"github.com/paygrid/paygrid/internal/fsm/command"
	"github.com/paygrid/paygrid/internal/fsm/outbox"
	"github.com/paygrid/paygrid/internal/fsm/table"
	"github.com/paygrid/paygrid/internal/kv/api"
)

// A Change is one committed change to an entry.
type Change struct {
	Map string
	// Sequence counts the map's changes on this shard, and is the same on every replica.
	Sequence   uint64
	Type       api.EventType
	Entry, Old *table.Entry
}

// State is one replica of one shard. It is not safe for concurrent use, except that Get and
// the plain accessors may run beside each other.
type State struct {
	shard int
	disk  table.Disk // or nil
	counters
	holding
	reached

	catalog *catalog.Catalog
	maps    map[string]*mapState
	ordered []*mapState // by name
	outbox  *outbox.Outbox
	calls   results // by command.Request.ID
	retried results // the same, of the few requests that were sent more than once
	keyed   results // by command.Request.Key

	memory   command.Memory // from the header of the batch being applied
	spare    command.Result // room for the results of its requests
	encoded  wire.Writer
	txn      txn
	observer func(Change)
	children []Child
	journal  journal
}

// counters only grow.
type counters struct {
	now     int64  // shard time, in Unix nanoseconds
	version uint64 // the last that was given to an entry
	item    uint64 // the last that went into an outbox item's ID
}

// New returns the empty state of a shard.
func New(shard int) *State {
	return &State{
		shard:   shard,
		catalog: catalog.New(1),
		maps:    map[string]*mapState{},
		outbox:  outbox.New(),
	}
}

// Observe sets a function that hears each change as it commits.
func (s *State) Observe(observer func(Change)) { s.observer = observer }

// Now returns shard time.
func (s *State) Now() int64 { return s.now }

// Catalog returns the definitions that this shard has applied.
func (s *State) Catalog() *catalog.Catalog { return s.catalog }

// Outbox returns the live outbox, to observe or copy.
func (s *State) Outbox() *outbox.Outbox { return s.outbox }

// Apply applies a batch and returns one result per command. An error means that this release cannot
// apply the log, or that the disk has failed, and the node must stop.
func (s *State) Apply(batch *command.Batch) (_ []command.Result, failure error) {
	defer table.Catch(&failure)
	s.now, s.memory, s.journal.records = max(s.now, batch.Now), batch.Memory, nil
	s.calls.forget(s.now, s.callBounds())
	s.retried.forget(s.now, keyBounds)
	s.keyed.forget(s.now, keyBounds)
	ops := 0
	for i := range batch.Commands {
		ops += len(batch.Commands[i].Request.Ops)
	}
	s.spare = make(command.Result, ops)
	defer func() { s.spare = nil }()
	results := make([]command.Result, len(batch.Commands))
	for i := range batch.Commands {
		var err error
		switch c := &batch.Commands[i]; c.Kind {
		case command.Barrier:
		case command.Write:
			results[i] = s.writeOnce(&c.Request)
		case command.Expire:
			s.expireDue(int(c.Number))
		case command.Acknowledge:
			results[i] = s.ack(c.Acks)
		case command.Define:
			err = s.define(c.Number, c.Data)
		case command.Load:
			results[i], err = s.loadAll(c)
		case command.Split:
			err = s.split(c)
		}
		if err != nil {
			return nil, err
		}
	}
	s.journal.close(s.counters)
	return results, nil
}

func (s *State) ack(acks []command.Ack) command.Result {
	result := make(command.Result, len(acks))
	for i := range acks {
		if s.catalog.Standby() {
			result[i].Status = command.Standby
		} else if acks[i].Kind == command.Tick {
			s.outbox.Tick(&acks[i], s.now, s.nextItemID, s.slots)
		} else {
			result[i].Version = uint64(s.outbox.Ack(&acks[i], s.now))
		}
	}
	return result
}

func (s *State) define(version uint64, data []byte) error {
	if version <= s.catalog.Version {
		return nil
	}
	before := s.catalog.Source
	if err := s.takeCatalog(version, data); err != nil {
		return err
	}
	s.journal.catalog(version, data)
	s.changeSource(before)
	return s.defineMaps()
}

func (s *State) takeCatalog(version uint64, data []byte) error {
	next, err := catalog.Decode(version, data)
	if err != nil {
		return err
	}
	s.catalog, s.version = next, max(s.version, next.VersionFloor)
	s.outbox.Define(next.Subscriptions())
	return nil
}

func (s *State) defineMaps() error {
	for _, name := range slices.Sorted(maps.Keys(s.catalog.Maps)) {
		if err := s.mapNamed(name).define(s); err != nil {
			return err
		}
	}
	if trail := s.maps[api.AuditMap]; trail != nil {
		return trail.define(s)
	}
	return nil
}

// mapNamed returns a map, which it creates if need be.
func (s *State) mapNamed(name string) *mapState {
	m := s.maps[name]
	if m == nil {
		m = newMapState(name)
		s.adopt(m)
	}
	return m
}

func (s *State) adopt(m *mapState) {
	s.maps[m.name] = m
	s.link(m)
	at, _ := slices.BinarySearchFunc(s.ordered, m, compareMaps)
	s.ordered = slices.Insert(s.ordered, at, m)
}

// publish gives a committed change to the journal, the map's listeners and the observer.
func (s *State) publish(m *mapState, eventType api.EventType, entry, old *table.Entry) {
	s.journal.entry(m, eventType, entry)
	for i := range m.listeners {
		if l := &m.listeners[i]; l.wants(eventType, entry) {
			s.outbox.Add(l.subscription, &outbox.Item{ID: s.nextItemID(), Type: eventType, Entry: entry, Old: old, Created: s.now, Due: s.now})
		}
	}
	s.observe(m, eventType, entry, old)
}

func (s *State) observe(m *mapState, eventType api.EventType, entry, old *table.Entry) {
	m.changes++
	if s.observer != nil {
		s.observer(Change{Map: m.name, Sequence: m.changes, Type: eventType, Entry: entry, Old: old})
	}
}

// nextItemID returns an ID that no other shard gives. Starting from the time in microseconds also
// keeps it from those of an earlier cluster, which a receiver may still remember.
func (s *State) nextItemID() uint64 {
	s.item = max(s.item+1, uint64(s.now/1000))
	if s.catalog.Format < format.V2 {
		return s.item<<command.ShardBitsV1 | uint64(s.shard)
	}
	return s.item<<command.ShardBits | uint64(s.shard)
}
