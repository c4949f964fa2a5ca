package command

import (
	"iter"
	"math/bits"

	"github.com/paygrid/paygrid/internal/base/wire"
)

// A SlotSet has a bit for each slot.
type SlotSet [Slots / 8]byte

// Add puts a slot in.
func (s *SlotSet) Add(slot int) { s[slot/8] |= 1 << (slot % 8) }

// Has reports whether a slot is in.
func (s *SlotSet) Has(slot int) bool { return s[slot/8]&(1<<(slot%8)) != 0 }

// Len returns the number of slots.
func (s *SlotSet) Len() (n int) {
	for _, b := range s {
		n += bits.OnesCount8(b)
	}
	return n
}

// All yields the slots in order.
func (s *SlotSet) All() iter.Seq[int] {
	return func(yield func(int) bool) {
		for slot := range Slots {
			if s.Has(slot) && !yield(slot) {
				return
			}
		}
	}
}

// DecodeSlotSet reads a set that was written as bytes.
func DecodeSlotSet(r *wire.Reader) (s SlotSet) {
	if data := r.Bytes(); copy(s[:], data) != len(s) || len(data) != len(s) {
		r.Fail()
	}
	return s
}

// A Division is what a Split command holds.
type Division struct {
	// Child is the new shard. A shard's children have rising numbers, so a repeat is known and ignored.
	Child      int
	Keep, Give SlotSet
	// Voters are the nodes that start the child's raft group. The first stands for election.
	Voters []string
}

// Command returns the command that makes the split.
func (d *Division) Command() Command {
	var w wire.Writer
	w.Bytes(d.Keep[:])
	w.Bytes(d.Give[:])
	w.Count(len(d.Voters))
	for _, voter := range d.Voters {
		w.Text(voter)
	}
	return Command{Kind: Split, Number: uint64(d.Child), Data: w.Buffer}
}

// Division reads a Split command.
func (c *Command) Division() (*Division, error) {
	r := wire.NewReader(c.Data)
	d := &Division{Child: int(c.Number), Keep: DecodeSlotSet(r), Give: DecodeSlotSet(r), Voters: wire.List(r, (*wire.Reader).Text)}
	if c.Number >= MaxShards {
		r.Fail()
	}
	return d, r.Close()
}
