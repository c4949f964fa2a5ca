package api

import (
	"context"
	"fmt"
	"time"

	"github.com/paygrid/paygrid/internal/base/wire"
	"github.com/paygrid/paygrid/internal/fsm/command"
)

// EventType says what happened. The values are stored: add at the end, never renumber.
type EventType uint8

// The types of Event.
const (
	Added EventType = iota
	Updated
	Removed
	Expired
	Evicted
	Task   // a queue's task
	Missed // a watch lost events
)

func (t EventType) String() string {
	return [...]string{"added", "updated", "removed", "expired", "evicted", "task", "missed"}[t]
}

// AsEviction is the tag of a Remove whose event is Evicted, from cluster format 2.
const AsEviction = "evict"

// AsEvictionOfAll is AsEviction for one of all a map's entries. Its event has it as OldTag.
const AsEvictionOfAll = "evict all"

// An Event is a change to an entry. For a removal, an expiry or an eviction, Entry is the last
// that the key held.
type Event struct {
	Type EventType
	Entry
	OldValue []byte // for Updated
	OldTag   string // for Updated; for Removed, the tag of the op, from cluster format 2
	Missed   uint64 // for Missed: how many events of the map were lost, matching or not
}

// Encode appends the event to w.
func (e *Event) Encode(w *wire.Writer) {
	w.Byte(byte(e.Type))
	e.Entry.Encode(w)
	w.Bytes(e.OldValue)
	w.Text(e.OldTag)
	w.Uint(e.Missed)
}

// DecodeEvent reads an event, whose values share the reader's bytes.
func DecodeEvent(r *wire.Reader) Event {
	event := Event{Type: EventType(r.Byte()), Entry: DecodeEntry(r), OldValue: r.Bytes(), OldTag: r.Text(), Missed: r.Uint()}
	if event.Type > Missed {
		r.Fail()
	}
	return event
}

// A Stream is a live view of a map's events, in order per key.
type Stream interface {
	// Next waits for at least one event.
	Next(ctx context.Context) ([]Event, error)
	Close()
}

// A Delivery is an event or task on its way to a handler.
type Delivery struct {
	Event
	ID      string // the same on every repeat
	Source  string // the map or queue
	Attempt int    // from 1
	Created time.Time

	Priority command.Priority // of a task
	Merged   [][]byte         // the values of the earlier tasks that this one stands for, oldest first
}

// FormatID returns an outbox item's ID as users see it.
func FormatID(id uint64) string { return fmt.Sprintf("%016x", id) }

// A Handler takes one delivery, or several if its listener or queue has a batch size. Any error
// means "try again"; the types below say more.
type Handler func(ctx context.Context, batch []Delivery) error

// A GiveUpError sends a delivery to the dead letters at once.
type GiveUpError struct{ Err error }

func (e *GiveUpError) Error() string { return fmt.Sprintf("given up: %v", e.Err) }
func (e *GiveUpError) Unwrap() error { return e.Err }

// A LaterError asks for the next try no sooner than After. With an Err it counts as a failed
// attempt; without one it does not.
type LaterError struct {
	After time.Duration
	Err   error
}

func (e *LaterError) Error() string {
	if e.Err == nil {
		return fmt.Sprintf("postponed for %v", e.After)
	}
	return e.Err.Error()
}
func (e *LaterError) Unwrap() error { return e.Err }

// A BatchError holds the errors of some deliveries, by their index. The others are done.
type BatchError map[int]error

func (e BatchError) Error() string { return fmt.Sprintf("%d of a batch failed", len(e)) }
