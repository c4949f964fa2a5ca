package command

import "github.com/paygrid/paygrid/internal/base/wire"

// Status is the outcome of one op. The values are stored: add at the end, never renumber.
type Status uint8

// The outcomes. With any but OK, the op changed nothing.
const (
	OK              Status = iota
	ConditionFailed        // the result describes the entry as it stands
	OverLimit              // Refusal says which
	Full                   // Refusal.Name has the listener or queue at its bound, or is empty for memory
	NotInteger             // Increment met another value, or would overflow; or Refusal has a limit that found no amount to sum
	Forgotten              // an earlier try may have applied, and its result is no longer kept
	Reused                 // the idempotency key was first used for other content
	TooLarge               // the values that the request reads pass MaxResult
	Moved                  // a split has given the slot of some op to another shard
	Standby                // the cluster follows another, and takes no write or ack
	statuses
)

// MaxResult bounds the bytes of the values in one Result.
const MaxResult = 16 << 20

// A Refusal names the limit or bound that stopped an op.
type Refusal struct {
	Name  string
	Value string // of the limit's field
	Max   int
}

// An OpResult is what one op found and left.
type OpResult struct {
	Status  Status
	Existed bool // there was a live entry before the op
	// Version and Deadline describe the entry after the op, or the one that it removed. For
	// Enqueue, Version is the task's ID.
	Version  uint64
	Deadline int64 // Unix nanoseconds; 0 for none
	// Value and Tag are those that the op found, for Get and under ReturnOld.
	// For Increment, Value is the new number. When a limit on a sum refuses, Tag is the field that
	// it sums: a client of the first release could not read a longer Refusal.
	Value   []byte
	Tag     string
	Refusal *Refusal
}

// A Result has one element per op. When an all-or-nothing request fails, it ends with the op that
// failed, and the earlier ones were undone.
type Result []OpResult

// Encode appends the result to w.
func (result Result) Encode(w *wire.Writer) {
	w.Count(len(result))
	for i := range result {
		op := &result[i]
		w.Byte(byte(op.Status))
		w.Bool(op.Existed)
		w.Uint(op.Version)
		w.Int(op.Deadline)
		w.Bytes(op.Value)
		w.Text(op.Tag)
		w.Bool(op.Refusal != nil)
		if op.Refusal != nil {
			w.Text(op.Refusal.Name)
			w.Text(op.Refusal.Value)
			w.Int(int64(op.Refusal.Max))
		}
	}
}

// DecodeResult reads a result, whose values share the reader's bytes.
func DecodeResult(r *wire.Reader) Result {
	return wire.List(r, func(r *wire.Reader) OpResult {
		op := OpResult{
			Status:   below(r, statuses),
			Existed:  r.Bool(),
			Version:  r.Uint(),
			Deadline: r.Int(),
			Value:    r.Bytes(),
			Tag:      r.Text(),
		}
		if r.Bool() {
			op.Refusal = &Refusal{Name: r.Text(), Value: r.Text(), Max: int(r.Int())}
		}
		return op
	})
}
