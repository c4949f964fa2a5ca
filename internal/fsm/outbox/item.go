package outbox

import (
	"github.com/paygrid/paygrid/internal/base/wire"
	"github.com/paygrid/paygrid/internal/fsm/command"
	"github.com/paygrid/paygrid/internal/fsm/table"
	"github.com/paygrid/paygrid/internal/kv/api"
)

// An Item is an event or a task. It is never changed: each ack stores a new one.
type Item struct {
	ID    uint64       // grows, so it gives the order within a key
	Entry *table.Entry // the key and the value
	Old   *table.Entry // for an update; for a removal, it has only the op's tag, if there was one
	Error string       // of the last failed attempt

	Created int64 // shard time
	Due     int64 // not before this; for a leased item, the end of the lease

	Turn     uint32 // from 1, and grows with each ack
	Attempts uint32 // that failed
	Starts   uint16 // noted with Start since the last ack of another kind
	Type     api.EventType
	Priority command.Priority
}

// size is about what the item keeps in memory.
func (item *Item) size() int64 {
	size := 160 + item.Entry.Size() + len(item.Error)
	if item.Old != nil {
		size += 48 + item.Old.Size()
	}
	return int64(size)
}

// Event returns the item's content.
func (item *Item) Event() api.Event { return NewEvent(item.Type, item.Entry, item.Old) }

// NewEvent describes a change from old, which is as in Item.Old.
func NewEvent(eventType api.EventType, entry, old *table.Entry) api.Event {
	event := api.Event{Type: eventType, Entry: Export(entry)}
	if old != nil {
		exported := Export(old)
		if event.OldTag = exported.Tag; eventType == api.Updated {
			event.OldValue = exported.Value
		}
	}
	return event
}

// Export returns a stored entry as callers get it.
func Export(entry *table.Entry) api.Entry {
	return api.Entry{Key: entry.Key(), Value: []byte(entry.Value()), Version: entry.Version, Deadline: entry.Deadline, Tag: entry.Extra().Tag}
}

// Encode appends the item to w.
func (item *Item) Encode(w *wire.Writer) {
	w.Uint(item.ID)
	item.Entry.Encode(w)
	w.Bool(item.Old != nil)
	if item.Old != nil {
		item.Old.Encode(w)
	}
	w.Text(item.Error)
	w.Int(item.Created)
	w.Int(item.Due)
	w.Uint(uint64(item.Turn))
	w.Uint(uint64(item.Attempts))
	w.Uint(uint64(item.Starts))
	w.Byte(byte(item.Type))
	w.Byte(byte(item.Priority))
}

// DecodeItem reads an item.
func DecodeItem(r *wire.Reader) *Item {
	item := &Item{ID: r.Uint(), Entry: table.DecodeEntry(r)}
	if r.Bool() {
		item.Old = table.DecodeEntry(r)
	}
	item.Error, item.Created, item.Due = r.Text(), r.Int(), r.Int()
	item.Turn, item.Attempts, item.Starts = uint32(r.Uint()), uint32(r.Uint()), uint16(r.Uint())
	item.Type, item.Priority = api.EventType(r.Byte()), command.Priority(r.Byte())
	return item
}
