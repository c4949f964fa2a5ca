package fsm

import (
	"bufio"
	"encoding/binary"
	"io"
	"slices"
	"strings"

	"github.com/paygrid/paygrid/internal/base/wire"
	"github.com/paygrid/paygrid/internal/fsm/catalog"
	"github.com/paygrid/paygrid/internal/fsm/command"
	"github.com/paygrid/paygrid/internal/fsm/outbox"
	"github.com/paygrid/paygrid/internal/fsm/table"
	"github.com/paygrid/paygrid/internal/kv/api"
)

// RecordKind says what a Record holds. The values are stored: add at the end, never renumber.
type RecordKind uint8

// The kinds of Record. The exported ones are what a restore carries into another cluster.
const (
	endRecord RecordKind = iota
	CountersRecord
	CatalogRecord
	mapRecord
	refusedRecord
	EntryRecord
	WaitingRecord
	DeadRecord
	callRecord
	KeyedRecord
	TicksRecord
	retriedRecord
	slotsRecord
	coldRecord
	removedRecord
	EntryGoneRecord // from format 2, as are all below
	ItemGoneRecord
	positionRecord
	bookmarkRecord
)

const maxRecord = 64 << 20

// A Record is one piece of a snapshot, of a journal or of a Load command. Of an entry or item that is gone, only
// the key and the ID are encoded.
type Record struct {
	Kind   RecordKind
	Name   string // of the map or subscription
	Entry  *table.Entry
	Item   *outbox.Item
	Number uint64
	Data   []byte

	counters  counters
	forgotten [2]int64
	result    remembered
}

// Timeless returns a CountersRecord without its shard's time, which another cluster must not take on.
func (record *Record) Timeless() Record {
	return Record{Kind: CountersRecord, counters: counters{version: record.counters.version, item: record.counters.item}}
}

// Slot returns the slot of an entry, event or task, also of one that is gone. Other records have none.
func (record *Record) Slot(c *catalog.Catalog) (slot int, has bool) {
	switch record.Kind {
	case EntryRecord, EntryGoneRecord:
		slot, _ = c.Slot(record.Name, record.Entry.Key())
	case WaitingRecord, DeadRecord, ItemGoneRecord:
		key := record.Item.Entry.Key()
		if mapName, _, isListener := strings.Cut(record.Name, "/"); isListener {
			slot, _ = c.Slot(mapName, key)
		} else if key == "" {
			slot = command.Slot(api.FormatID(record.Item.ID))
		} else {
			slot = command.Slot(key)
		}
	default:
		return 0, false
	}
	return slot, true
}

// Append appends the record to buffer, behind its length in four bytes.
func (record *Record) Append(buffer []byte) []byte {
	start := len(buffer)
	w := wire.Writer{Buffer: append(buffer, 0, 0, 0, 0)}
	w.Byte(byte(record.Kind))
	w.Text(record.Name)
	switch record.Kind {
	case CountersRecord:
		w.Int(record.counters.now)
		w.Uint(record.counters.version)
		w.Uint(record.counters.item)
		w.Int(record.forgotten[0])
		w.Int(record.forgotten[1])
	case EntryRecord:
		record.Entry.Encode(&w)
	case WaitingRecord, DeadRecord:
		record.Item.Encode(&w)
	case EntryGoneRecord:
		w.Uint(record.Number) // the type of its event
		w.Text(record.Entry.Key())
	case ItemGoneRecord:
		w.Uint(record.Item.ID)
		w.Text(record.Item.Entry.Key())
	case callRecord, retriedRecord, KeyedRecord:
		record.result.id.Encode(&w)
		w.Int(record.result.at)
		w.Uint(record.result.fingerprint)
		w.Bytes(record.result.result)
	default:
		w.Uint(record.Number)
		w.Bytes(record.Data)
	}
	binary.BigEndian.PutUint32(w.Buffer[start:], uint32(len(w.Buffer)-start-4))
	return w.Buffer
}

// A recordReader reuses its memory: a record and its Data are good until the next is read.
type recordReader struct {
	buffer []byte
	record Record
}

func (reader *recordReader) read(from *bufio.Reader) (*Record, error) {
	header, err := from.Peek(4)
	if err != nil {
		return nil, err
	}
	size := int(binary.BigEndian.Uint32(header))
	if size > maxRecord {
		return nil, wire.ErrMalformed
	}
	reader.buffer = slices.Grow(reader.buffer[:0], 4+size)[:4+size]
	if _, err := io.ReadFull(from, reader.buffer); err != nil {
		return nil, err
	}
	return reader.decode(reader.buffer[4:])
}

func (reader *recordReader) decode(data []byte) (*Record, error) {
	r := wire.NewReader(data)
	record := &reader.record
	*record = Record{Kind: RecordKind(r.Byte()), Name: record.Name}
	if name := r.Bytes(); string(name) != record.Name { // a map's entries come together, and share one string
		record.Name = string(name)
	}
	switch record.Kind {
	case CountersRecord:
		record.counters = counters{now: r.Int(), version: r.Uint(), item: r.Uint()}
		record.forgotten = [2]int64{r.Int(), r.Int()}
	case EntryRecord:
		record.Entry = table.DecodeEntry(r)
	case WaitingRecord, DeadRecord:
		record.Item = outbox.DecodeItem(r)
	case EntryGoneRecord:
		record.Number, record.Entry = r.Uint(), table.NewEntry(r.Bytes(), "", table.Extra{})
	case ItemGoneRecord:
		record.Item = &outbox.Item{ID: r.Uint(), Entry: table.NewEntry(r.Bytes(), "", table.Extra{})}
	case positionRecord:
		if record.Number, record.Data = r.Uint(), r.Bytes(); len(record.Data) != 2 {
			r.Fail()
		}
	case callRecord, retriedRecord, KeyedRecord:
		record.result = remembered{id: command.DecodeRequestID(r), at: r.Int(), fingerprint: r.Uint(), result: r.Bytes()}
	case endRecord, CatalogRecord, mapRecord, refusedRecord, TicksRecord, slotsRecord, coldRecord, removedRecord, bookmarkRecord:
		record.Number, record.Data = r.Uint(), r.Bytes()
	default:
		r.Fail()
	}
	return record, r.Close()
}

// ReadRecords calls visit with each of the records that Append has put in data. A record is good until visit returns,
// but for its Entry and Item, which may be kept.
func ReadRecords(data []byte, visit func(*Record) error) error {
	var reader recordReader
	for len(data) > 0 {
		if len(data) < 4 || int(binary.BigEndian.Uint32(data)) > len(data)-4 {
			return wire.ErrMalformed
		}
		end := 4 + int(binary.BigEndian.Uint32(data))
		record, err := reader.decode(data[4:end])
		if err == nil {
			err = visit(record)
		}
		if err != nil {
			return err
		}
		data = data[end:]
	}
	return nil
}

func (s *State) load(record *Record) error {
	switch record.Kind {
	case CountersRecord:
		c := record.counters
		s.counters = counters{now: max(s.now, c.now), version: max(s.version, c.version), item: max(s.item, c.item)}
		s.calls.forgotten, s.keyed.forgotten = max(s.calls.forgotten, record.forgotten[0]), max(s.keyed.forgotten, record.forgotten[1])
	case CatalogRecord:
		return s.define(record.Number, record.Data)
	case mapRecord:
		m := s.mapNamed(record.Name)
		m.changes = record.Number
		m.inherited, _ = binary.Uvarint(record.Data) // 0 without one
	case slotsRecord:
		if len(record.Data) != len(command.SlotSet{}) {
			return wire.ErrMalformed
		}
		s.holding = hold(command.SlotSet(record.Data), int(record.Number))
	case refusedRecord:
		s.mapNamed(record.Name).refused[string(record.Data)] = record.Number
	case EntryRecord:
		s.loadEntry(s.mapToWrite(record.Name), record.Entry)
	case EntryGoneRecord:
		s.unloadEntry(s.mapToWrite(record.Name), record.Entry.Key(), api.EventType(record.Number))
	case ItemGoneRecord:
		s.outbox.Remove(record.Name, record.Item.ID)
	case positionRecord:
		if s.positions == nil {
			s.positions = map[int]uint64{}
		}
		s.positions[record.source()] = record.Number
	case bookmarkRecord:
		s.bookmark = slices.Clone(record.Data)
	case WaitingRecord, DeadRecord:
		s.outbox.Store(record.Name, record.Item, record.Kind == DeadRecord)
	case TicksRecord:
		return s.outbox.LoadTicks(record.Name, record.Data)
	case callRecord:
		s.calls.add(record.result)
	case retriedRecord:
		s.retried.add(record.result)
	case KeyedRecord:
		if _, found := s.keyed.find(record.result.id); !found {
			s.keyed.add(record.result)
			s.journal.key(&s.keyed, record.result.id)
		}
	case coldRecord, removedRecord: // only Restore takes these
		return wire.ErrMalformed
	case endRecord:
	}
	return nil
}
