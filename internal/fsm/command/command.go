// Package command owns what a shard's log holds: batches of commands, their results, and the
// encoding of both.
package command

import (
	"github.com/paygrid/paygrid/internal/base/wire"
)

// Format is the version of the encoding, and the first byte of every batch.
const Format = 1

// Kind says what a Command does. The values are stored: add at the end, never renumber.
type Kind uint8

// The kinds of Command.
const (
	Barrier     Kind = iota // nothing, beyond carrying the batch's time
	Write                   // apply Request
	Expire                  // expire up to Number entries that are due
	Define                  // take the catalog in Data, whose version is Number
	Acknowledge             // apply Acks; each result's Version is the number of items changed
	Load                    // take the records in Data: of a backup, or of the run of an archive that Number names
	Split                   // hand slots to a new shard, as Division says; from format 2
	kinds
)

// A Command is one step of a shard's state machine.
type Command struct {
	Kind    Kind
	Request Request
	Acks    []Ack
	Number  uint64
	Data    []byte
}

// Memory says how the fullest node that holds a shard stands to its budget. The values are stored.
type Memory uint8

// The levels of Memory. The first release takes the last two for the same.
const (
	Spare Memory = iota
	Exceeded
	FarExceeded
	memories
)

// A Batch is one log entry. Its header holds all that the leader knows and the state machine may
// not find out for itself.
type Batch struct {
	Now      int64 // Unix nanoseconds
	Memory   Memory
	Commands []Command
}

// Encode returns the batch as a log entry.
func (b *Batch) Encode() []byte {
	size := 16
	for i := range b.Commands {
		size += b.Commands[i].Size()
	}
	w := wire.Writer{Buffer: make([]byte, 0, size)}
	w.Byte(Format)
	w.Int(b.Now)
	w.Byte(byte(b.Memory))
	w.Count(len(b.Commands))
	for i := range b.Commands {
		b.Commands[i].Encode(&w)
	}
	return w.Buffer
}

// DecodeBatch reads a log entry. The batch shares its bytes.
func DecodeBatch(data []byte) (Batch, error) { return new(Decoder).Batch(data) }

// Size estimates the encoded size.
func (c *Command) Size() int {
	size := 32 + len(c.Data) + len(c.Request.Trace)
	for i := range c.Request.Ops {
		op := &c.Request.Ops[i]
		size += 28 + len(op.Target) + len(op.Key) + len(op.Value) + len(op.Tag) + len(op.Expected)
	}
	for i := range c.Acks {
		size += 24 + len(c.Acks[i].Subscription) + len(c.Acks[i].Error)
	}
	return size
}

// Encode appends the command to w.
func (c *Command) Encode(w *wire.Writer) {
	w.Byte(byte(c.Kind))
	switch c.Kind {
	case Write:
		c.Request.Encode(w)
	case Acknowledge:
		w.Count(len(c.Acks))
		for i := range c.Acks {
			c.Acks[i].encode(w)
		}
	default:
		w.Uint(c.Number)
		w.Bytes(c.Data)
	}
}

// Decode reads one command, which shares the reader's bytes.
func Decode(r *wire.Reader) (c Command) {
	new(Decoder).command(r, &c)
	return c
}
