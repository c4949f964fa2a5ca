package command

import (
	"time"

	"github.com/paygrid/paygrid/internal/base/wire"
)

// OpKind says what an Op does. The values are stored: add at the end, never renumber.
type OpKind uint8

// The kinds of Op.
const (
	Get       OpKind = iota // read an entry, which restarts its idle time
	Check                   // test the condition and change nothing
	Put                     // store Value
	Remove                  // remove the entry, if there is one
	SetTTL                  // change the deadline, if there is an entry; no event
	Increment               // add Delta to a decimal integer, which starts at 0
	Enqueue                 // add a task to the queue named Target
	opKinds
)

// Condition is what must hold of the entry for an Op to go ahead.
type Condition uint8

// The conditions.
const (
	Always Condition = iota
	IfAbsent
	IfPresent
	IfVersion // the entry has Op.Version
	IfValue   // the entry's value is Op.Expected, byte for byte
	conditions
)

// TTLMode says how a write sets the deadline.
type TTLMode uint8

// The ways to set a deadline.
const (
	TTLDefault TTLMode = iota // the map's default, which may be none
	TTLKeep                   // the entry's own; the map's default for a new entry
	TTLNone
	TTLAfter // Op.TTL nanoseconds from now; for Enqueue, the delay
	TTLAt    // at Op.TTL in Unix nanoseconds; for Enqueue, the due time
	ttlModes
)

// Priority orders the tasks of one queue.
type Priority uint8

// The priorities.
const (
	Normal Priority = iota
	High
	Low
	priorities
)

// An Op is one step on one entry or queue.
type Op struct {
	Kind   OpKind
	Target string // the map or queue
	Key    string
	Value  []byte
	// Tag is stored beside the value and never interpreted. A protocol that has its own types
	// keeps there what it needs to give the value back as it came. On a lock and on a Remove, a
	// tag can say more: see api.PinSuffix and api.AsEviction.
	Tag string

	If       Condition
	Version  uint64 // for a task without a key, one more than the slot that the router chose; from format 2
	Expected []byte

	TTLMode TTLMode
	TTL     int64
	MaxIdle time.Duration // 0: the map's default, or under TTLKeep the entry's own; negative: none

	Delta     int64
	Priority  Priority
	ReturnOld bool // a write's result carries the value that it replaced
}

// Writes reports whether the op can change what a caller sees.
func (op Op) Writes() bool { return op.Kind != Get && op.Kind != Check }

// Free reports whether the op is a task without a key, which may go to any slot.
func (op Op) Free() bool { return op.Kind == Enqueue && op.Key == "" }

// A Request is a list of ops for one shard.
type Request struct {
	// ID is what the shard remembers the result under. The zero ID is not remembered.
	ID RequestID
	// Key, unless zero, is the digest of a caller's idempotency key. It spans calls, so it is
	// remembered longer than ID, and only for a request that was not refused.
	Key RequestID
	// Age is the time since an earlier try whose outcome is unknown, and 0 if there was none.
	// Whoever holds a request with an age must add the time that it waited.
	Age time.Duration
	// Independent ops succeed or fail each on its own. Otherwise it is all or nothing.
	Independent bool
	// AcrossSlots lets a transaction's ops lie on several slots of one shard. It is for the router of
	// the node that makes the request, and is not encoded.
	AcrossSlots bool
	// Trace names the span that made the request, if that is recorded. The entries and tasks that
	// the request stores keep it, so that their deliveries continue the trace.
	Trace string
	Ops   []Op
}

// Encode appends the request to w.
func (r *Request) Encode(w *wire.Writer) {
	r.ID.Encode(w)
	r.Key.Encode(w)
	w.Int(int64(r.Age))
	w.Bool(r.Independent)
	w.Text(r.Trace)
	w.Count(len(r.Ops))
	for i := range r.Ops {
		r.Ops[i].Encode(w)
	}
}

// DecodeRequest reads a request, whose values share the reader's bytes.
func DecodeRequest(r *wire.Reader) (request Request) {
	new(Decoder).request(r, &request)
	return request
}

// Encode appends the op to w.
func (op *Op) Encode(w *wire.Writer) {
	w.Byte(byte(op.Kind))
	w.Text(op.Target)
	w.Text(op.Key)
	w.Bytes(op.Value)
	w.Text(op.Tag)
	w.Byte(byte(op.If))
	w.Uint(op.Version)
	w.Bytes(op.Expected)
	w.Byte(byte(op.TTLMode))
	w.Int(op.TTL)
	w.Int(int64(op.MaxIdle))
	w.Int(op.Delta)
	w.Byte(byte(op.Priority))
	w.Bool(op.ReturnOld)
}

// below reads one of an enumeration's values. A value from a later release fails the message.
func below[T ~uint8](r *wire.Reader, end T) T {
	v := T(r.Byte())
	if v >= end {
		r.Fail()
	}
	return v
}
