package fsm

import (
	"bytes"

	"github.com/paygrid/paygrid/internal/fsm/command"
	"github.com/paygrid/paygrid/internal/fsm/outbox"
	"github.com/paygrid/paygrid/internal/fsm/table"
	"github.com/paygrid/paygrid/internal/kv/api"
)

// The journal holds the effects of a batch, and not its commands. A command's outcome depends on its shard's
// time, memory and other keys, so only that shard could apply it again. An effect belongs to one slot, and any
// cluster can load it.
//
// It leaves out what no caller can see: work that was rolled back, strays, moves between memory and disk,
// statistics, and the results of request IDs, which no retry brings to another cluster.
type journal struct {
	on      bool
	records []Record
	last    int // how many the last batch had
}

// KeepJournal starts or ends the journal. Call it between batches. A split's child takes the setting along.
func (s *State) KeepJournal(on bool) {
	if s.journal = (journal{on: on}); on {
		s.outbox.Journal(outboxJournal{&s.journal})
	} else {
		s.outbox.Journal(nil)
	}
}

// TakeJournal returns the records that turn the state before the last batch into the state after it, or nil if
// that changed nothing. The next batch drops what was not taken. The records never change, so any goroutine may
// encode them at any time.
//
// A split leaves no record. The child begins with the parent's state at that command, and with an empty journal.
// Nor does a catalog whose Source clears the shard: only a new snapshot tells what is left then.
func (s *State) TakeJournal() (records []Record) {
	records, s.journal.records = s.journal.records, nil
	return records
}

func (j *journal) add(record Record) {
	if j.records == nil {
		j.records = make([]Record, 0, j.last+1)
	}
	j.records = append(j.records, record)
}

// close ends a batch that had effects with the counters.
func (j *journal) close(c counters) {
	if len(j.records) > 0 {
		j.add(Record{Kind: CountersRecord, counters: c})
		j.last = len(j.records)
	}
}

// entry notes an entry that an event of this type has stored or removed.
func (j *journal) entry(m *mapState, eventType api.EventType, entry *table.Entry) {
	switch {
	case !j.on:
	case eventType == api.Added || eventType == api.Updated:
		j.add(Record{Kind: EntryRecord, Name: m.name, Entry: entry})
	default:
		j.add(Record{Kind: EntryGoneRecord, Name: m.name, Entry: entry, Number: uint64(eventType)})
	}
}

// key notes the result that was just remembered under an idempotency key.
func (j *journal) key(keyed *results, id command.RequestID) {
	if j.on {
		stored, _ := keyed.find(id)
		j.add(Record{Kind: KeyedRecord, result: stored})
	}
}

func (j *journal) catalog(version uint64, data []byte) {
	if j.on {
		j.add(Record{Kind: CatalogRecord, Number: version, Data: bytes.Clone(data)})
	}
}

// outboxJournal is the journal as an outbox.Journal.
type outboxJournal struct{ *journal }

func (j outboxJournal) Stored(subscription string, item *outbox.Item, dead bool) {
	if dead {
		j.add(Record{Kind: DeadRecord, Name: subscription, Item: item})
	} else {
		j.add(Record{Kind: WaitingRecord, Name: subscription, Item: item})
	}
}

func (j outboxJournal) Removed(subscription string, item *outbox.Item) {
	j.add(Record{Kind: ItemGoneRecord, Name: subscription, Item: item})
}

func (j outboxJournal) Ticked(subscription string, ticks []byte) {
	j.add(Record{Kind: TicksRecord, Name: subscription, Data: ticks})
}
