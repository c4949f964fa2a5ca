package command

import (
	"fmt"
	"slices"
	"time"

	"github.com/paygrid/paygrid/internal/base/wire"
)

// keptOps bounds the memory that a Decoder holds between batches.
const keptOps = 4096

// A Decoder reads log entries into memory that it uses again. The zero value is ready.
//
// A leader too decodes its own entries. The commands that it encoded may be changed by a caller who
// has given up on them, and every replica must apply the same bytes.
type Decoder struct {
	commands []Command
	ops      []Op
	target   string // the last op's, which the next usually shares
}

// Batch reads a log entry. The batch shares its bytes, and is good until Release.
func (d *Decoder) Batch(data []byte) (Batch, error) {
	r := wire.NewReader(data)
	if format := r.Byte(); format != Format {
		return Batch{}, fmt.Errorf("log entry has format %d, and this release reads format %d", format, Format)
	}
	batch := Batch{Now: r.Int(), Memory: below(r, memories)}
	for range r.Elements() {
		d.commands = append(d.commands, Command{})
		d.command(r, &d.commands[len(d.commands)-1])
	}
	if err := r.Close(); err != nil {
		return Batch{}, fmt.Errorf("log entry holds a command that this release does not know: %w", err)
	}
	batch.Commands = d.commands
	return batch, nil
}

// Release ends the life of the last batch.
func (d *Decoder) Release() {
	clear(d.commands)
	clear(d.ops)
	if d.commands, d.ops = d.commands[:0], d.ops[:0]; cap(d.commands)+cap(d.ops) > keptOps {
		d.commands, d.ops = nil, nil
	}
}

func (d *Decoder) command(r *wire.Reader, c *Command) {
	switch c.Kind = below(r, kinds); c.Kind {
	case Write:
		d.request(r, &c.Request)
	case Acknowledge:
		c.Acks = wire.List(r, decodeAck)
	default:
		c.Number, c.Data = r.Uint(), r.Bytes()
	}
}

func (d *Decoder) request(r *wire.Reader, request *Request) {
	*request = Request{ID: DecodeRequestID(r), Key: DecodeRequestID(r), Age: time.Duration(r.Int()), Independent: r.Bool(), Trace: r.Text()}
	first := len(d.ops)
	for range r.Elements() {
		kind := below(r, opKinds)
		if target := r.Bytes(); string(target) != d.target {
			d.target = string(target)
		}
		d.ops = append(d.ops, Op{
			Kind:      kind,
			Target:    d.target,
			Key:       r.Text(),
			Value:     r.Bytes(),
			Tag:       r.Text(),
			If:        below(r, conditions),
			Version:   r.Uint(),
			Expected:  r.Bytes(),
			TTLMode:   below(r, ttlModes),
			TTL:       r.Int(),
			MaxIdle:   time.Duration(r.Int()),
			Delta:     r.Int(),
			Priority:  below(r, priorities),
			ReturnOld: r.Bool(),
		})
	}
	if len(d.ops) > first {
		request.Ops = slices.Clip(d.ops[first:])
	}
}
