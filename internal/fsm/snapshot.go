package fsm

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"slices"

	"github.com/paygrid/paygrid/internal/fsm/catalog"
	"github.com/paygrid/paygrid/internal/fsm/command"
	"github.com/paygrid/paygrid/internal/fsm/outbox"
	"github.com/paygrid/paygrid/internal/fsm/table"
	"github.com/paygrid/paygrid/internal/kv/api"
)

// snapshotFormat is the first byte of a snapshot. Records follow, and then one of the kind end.
const snapshotFormat = 1

// A Snapshot is the state at one moment. Its trees are copied on write, so taking one costs
// nothing per entry, and it may be read on any goroutine while the state moves on.
type Snapshot struct {
	counters
	holding
	reached
	catalog               *catalog.Catalog
	maps                  []*mapState
	Outbox                *outbox.Outbox
	calls, retried, keyed *results
}

// View is a Snapshot without the results of recent requests: cheaper, and not for Encode.
func (s *State) View() *Snapshot {
	snapshot := &Snapshot{counters: s.counters, holding: s.holding, catalog: s.catalog, Outbox: s.outbox.Copy()}
	for _, m := range s.ordered {
		snapshot.maps = append(snapshot.maps, &mapState{
			name: m.name, entries: m.entries.Copy(), changes: m.changes, inherited: m.inherited, refused: maps.Clone(m.refused),
			definition: m.definition, deadlines: m.deadlines.Copy(), // only to count: its keys are the live table's
		})
	}
	return snapshot
}

// Snapshot returns the whole state.
func (s *State) Snapshot() *Snapshot {
	snapshot := s.View()
	snapshot.calls, snapshot.retried, snapshot.keyed = s.calls.copy(), s.retried.copy(), s.keyed.copy()
	snapshot.reached = reached{maps.Clone(s.positions), s.bookmark}
	return snapshot
}

// MapStats describes this shard's part of each map.
func (s *Snapshot) MapStats(now int64) (stats []api.MapStats) {
	defer table.Catch(new(error)) // the node is stopping
	for _, m := range s.maps {
		bytes, expiring, overdue := m.entries.ColdStats(now)
		stats = append(stats, api.MapStats{
			Name: m.name, Entries: int64(m.entries.Len()), Bytes: m.bytes(), DiskBytes: bytes,
			Expiring: m.entries.Share(int64(m.deadlines.Len())) + int64(expiring), Overdue: m.entries.Share(int64(m.deadlines.Due(now))) + int64(overdue),
		})
	}
	return stats
}

// DiskDiscount is how many bytes on disk weigh as much as one in memory: they are in no snapshot but a move's.
const DiskDiscount = 32

// SlotBytes estimates what each slot's entries weigh.
func (s *Snapshot) SlotBytes() *[command.Slots]int64 {
	var bytes [command.Slots]int64
	for _, m := range s.maps {
		if s.catalog.Maps[api.BaseMap(m.name)].SingleSlot {
			slot, _ := s.catalog.Slot(m.name, "")
			bytes[slot] += m.bytes()
			continue
		}
		for slot, count := range m.entries.SlotSizes() {
			bytes[slot] += m.bytes() / int64(m.entries.WarmLen()) * int64(count)
		}
		for slot := range bytes {
			bytes[slot] += m.entries.ColdBytes(slot) / DiskDiscount
		}
	}
	return &bytes
}

// Encode writes the whole state. Equal states give equal bytes, and each map's entries come by slot.
func (s *Snapshot) Encode(to io.Writer) error { return s.encode(to, (*mapState).emitAll) }

// EncodeLocal is Encode without the entries that are only on disk, for whoever has the Spaces too.
func (s *Snapshot) EncodeLocal(to io.Writer) error {
	return s.encode(to, func(m *mapState, emit func(Record) bool) {
		if cold := m.entries.EncodeCold(); cold != nil {
			emit(Record{Kind: coldRecord, Name: m.name, Data: cold})
		}
		m.entries.ScanWarm(func(entry *table.Entry) bool { return emit(Record{Kind: EntryRecord, Name: m.name, Entry: entry}) })
		for key := range m.entries.Removed() {
			emit(Record{Kind: removedRecord, Name: m.name, Data: []byte(key)})
		}
	})
}

// EncodeDigest is Encode with a hash in place of the entries of a map on disk, which it need not read.
func (s *Snapshot) EncodeDigest(to io.Writer) error {
	return s.encode(to, func(m *mapState, emit func(Record) bool) {
		if m.definition.Storage == "disk" {
			emit(Record{Kind: coldRecord, Number: m.entries.Hash()})
		} else {
			m.emitAll(emit)
		}
	})
}

func (m *mapState) emitAll(emit func(Record) bool) {
	m.entries.Scan(func(entry *table.Entry) bool { return emit(Record{Kind: EntryRecord, Name: m.name, Entry: entry}) })
}

func (s *Snapshot) encode(to io.Writer, entries func(m *mapState, emit func(Record) bool)) (err error) {
	defer table.Catch(&err)
	buffered := bufio.NewWriterSize(to, 256<<10)
	_ = buffered.WriteByte(snapshotFormat) // a bufio.Writer keeps its first error for Flush
	var scratch []byte
	emit := func(record Record) bool {
		scratch = record.Append(scratch[:0])
		_, err := buffered.Write(scratch)
		return err == nil
	}
	emit(Record{Kind: CountersRecord, counters: s.counters, forgotten: [2]int64{s.calls.forgotten, s.keyed.forgotten}})
	emit(Record{Kind: CatalogRecord, Number: s.catalog.Version, Data: s.catalog.Encode()})
	if s.slots != nil {
		emit(Record{Kind: slotsRecord, Number: uint64(s.youngest), Data: s.slots[:]})
	}
	for _, source := range slices.Sorted(maps.Keys(s.positions)) {
		emit(Position(source, s.positions[source]))
	}
	if s.bookmark != nil {
		emit(Bookmark(s.bookmark))
	}
	for _, m := range s.maps {
		var inherited []byte
		if m.inherited > 0 {
			inherited = binary.AppendUvarint(nil, m.inherited)
		}
		emit(Record{Kind: mapRecord, Name: m.name, Number: m.changes, Data: inherited})
		for _, label := range slices.Sorted(maps.Keys(m.refused)) {
			emit(Record{Kind: refusedRecord, Name: m.name, Number: m.refused[label], Data: []byte(label)})
		}
		entries(m, emit)
	}
	for _, subscription := range s.Outbox.Names() {
		for item := range s.Outbox.Items(subscription, false) {
			emit(Record{Kind: WaitingRecord, Name: subscription, Item: item})
		}
		for item := range s.Outbox.Items(subscription, true) {
			emit(Record{Kind: DeadRecord, Name: subscription, Item: item})
		}
		if ticks := s.Outbox.EncodeTicks(subscription); ticks != nil {
			emit(Record{Kind: TicksRecord, Name: subscription, Data: ticks})
		}
	}
	for _, result := range s.calls.all() {
		emit(Record{Kind: callRecord, result: result})
	}
	for _, result := range s.retried.all() {
		emit(Record{Kind: retriedRecord, result: result})
	}
	for _, result := range s.keyed.all() {
		emit(Record{Kind: KeyedRecord, result: result})
	}
	emit(Record{Kind: endRecord})
	return buffered.Flush()
}

// Restore returns the state that a snapshot holds. Entries come in their table's order and go into
// bare maps. All that is derived from them follows in bulk. disk may be nil, unless there are spaces.
func Restore(shard int, from io.Reader, disk table.Disk, spaces ...table.Space) (_ *State, err error) {
	defer table.Catch(&err)
	s := New(shard)
	s.disk = disk
	err = ReadSnapshot(bufio.NewReaderSize(from, 256<<10), func(record *Record) (err error) {
		switch record.Kind {
		case CatalogRecord:
			return s.takeCatalog(record.Number, record.Data)
		case EntryRecord:
			s.mapNamed(record.Name).entries.Put(record.Entry)
			return nil
		case coldRecord:
			spaces, err = s.mapNamed(record.Name).entries.LoadCold(record.Data, disk, s.slots, spaces)
			return err
		case removedRecord:
			s.mapNamed(record.Name).entries.Remove(string(record.Data))
			return nil
		default:
			return s.load(record)
		}
	})
	if err == nil {
		err = s.defineMaps()
	}
	if err != nil {
		return nil, err
	}
	for _, m := range s.ordered {
		m.fillDeadlines()
		m.backfill(math.MaxInt)
		m.entries.Build(math.MaxInt)
	}
	return s, nil
}

// ReadSnapshot calls visit with each record of one snapshot, and reads no further.
func ReadSnapshot(from *bufio.Reader, visit func(*Record) error) error {
	format, err := from.ReadByte()
	if err == nil && format != snapshotFormat {
		return fmt.Errorf("the snapshot has format %d, and this release reads format %d", format, snapshotFormat)
	}
	var reader recordReader
	for err == nil {
		var record *Record
		if record, err = reader.read(from); err == nil {
			if record.Kind == endRecord {
				return nil
			}
			if err := visit(record); err != nil {
				return err
			}
		}
	}
	if errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	return fmt.Errorf("reading a snapshot: %w", err)
}
