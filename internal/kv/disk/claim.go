package disk

import (
	"bufio"
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"maps"
	"slices"
	"sync"

	"github.com/paygrid/paygrid/internal/base/wire"
	"github.com/paygrid/paygrid/internal/fsm/command"
	"github.com/paygrid/paygrid/internal/fsm/table"
	"github.com/paygrid/paygrid/internal/raft/group"
	"github.com/paygrid/paygrid/internal/raft/wal"
)

// claimMark begins a snapshot that has a claim. No state begins with it.
const claimMark = 2

// mostSpaces is far more than a shard's maps and indexes can have.
const mostSpaces = 1 << 22

// A Claim names the rows that complete a snapshot.
type Claim struct {
	Spaces []table.Space
	Slots  command.SlotSet
	serial uint64 // of a commit that the database must have
}

// Claim returns the claim of a state, or nil if that has no spaces. Nil slots stand for all.
func (s *Store) Claim(spaces []table.Space, slots *command.SlotSet) *Claim {
	if len(spaces) == 0 {
		return nil
	}
	c := &Claim{Spaces: spaces, Slots: allSlots, serial: s.latest.Load().whole}
	if slots != nil {
		c.Slots = *slots
	}
	return c
}

var allSlots = command.SlotSet(bytes.Repeat([]byte{0xff}, len(command.SlotSet{})))

// Encode returns what goes before the state. Its length depends only on the number of spaces.
func (c *Claim) Encode() []byte {
	if c == nil {
		return nil
	}
	data := binary.BigEndian.AppendUint64(append([]byte{claimMark}, c.Slots[:]...), c.serial)
	data = binary.BigEndian.AppendUint32(data, uint32(len(c.Spaces)))
	for _, space := range c.Spaces {
		data = binary.BigEndian.AppendUint64(data, uint64(space))
	}
	return data
}

// ReadClaim takes a snapshot's claim from its front, or returns nil if it has none.
func ReadClaim(from *bufio.Reader) (*Claim, error) {
	if first, err := from.Peek(1); errors.Is(err, io.EOF) {
		return nil, nil
	} else if err != nil || first[0] != claimMark {
		return nil, err
	}
	var head struct {
		Mark   byte
		Slots  command.SlotSet
		Serial uint64
		Spaces uint32
	}
	if err := binary.Read(from, binary.BigEndian, &head); err != nil {
		return nil, err
	} else if head.Spaces > mostSpaces {
		return nil, wire.ErrMalformed
	}
	c := &Claim{make([]table.Space, head.Spaces), head.Slots, head.Serial}
	return c, binary.Read(from, binary.BigEndian, c.Spaces)
}

func (c *Claim) has(space table.Space) bool { return c != nil && slices.Contains(c.Spaces, space) }

// covers reports whether c has every row of another.
func (c *Claim) covers(other *Claim) bool {
	for i := range c.Slots {
		if other.Slots[i]&^c.Slots[i] != 0 {
			return false
		}
	}
	return !slices.ContainsFunc(other.Spaces, func(space table.Space) bool { return !c.has(space) })
}

func (c *Claim) overlaps(other *Claim) bool {
	for i := range c.Slots {
		if other.Slots[i]&c.Slots[i] != 0 {
			return slices.ContainsFunc(other.Spaces, c.has)
		}
	}
	return false
}

// claims are all that keep rows from being swept.
type claims struct {
	sync.Mutex
	stored  map[group.ID]*Claim
	passing map[*Claim]bool // of a snapshot that is arriving, and of the state that it is to replace
	shrunk  bool            // since the last sweep
}

// Hold notes a group's stored snapshot, or with nil that it has none.
func (s *Store) Hold(id group.ID, state io.Reader) (err error) {
	var claim *Claim
	if state != nil {
		if claim, err = ReadClaim(bufio.NewReader(state)); err != nil {
			return err
		}
	}
	if claim != nil && claim.serial > s.latest.Load().whole {
		return wal.Damaged(s.host.Dir, errors.New("the maps on disk are gone, or older than the snapshots"))
	}
	s.claims.Lock()
	defer s.claims.Unlock()
	if old := s.claims.stored[id]; old != nil && (claim == nil || !claim.covers(old)) {
		s.claims.shrunk = true
	}
	if s.claims.stored[id] = claim; claim == nil {
		delete(s.claims.stored, id)
	}
	return nil
}

// ErrNotNow reports rows that a group may not write, since its stored snapshot no longer claims them, or another's
// does too. After a split the parent's does, until it stores the next.
var ErrNotNow = errors.New("the rows are not this group's alone")

// Write runs work, which changes the rows of a claim, and returns once they would outlast a power cut.
func (s *Store) Write(ctx context.Context, id group.ID, claim *Claim, work func(table.Writer)) error {
	s.writing.Lock()
	defer s.writing.Unlock()
	if !s.claims.belongs(claim, id) {
		return ErrNotNow
	}
	return s.write(ctx, func(w *writer) { work(w) })
}

func (c *claims) belongs(claim *Claim, id group.ID) bool {
	c.Lock()
	defer c.Unlock()
	for other, stored := range c.stored {
		if other != id && stored.overlaps(claim) {
			return false
		}
	}
	return c.stored[id] != nil && c.stored[id].covers(claim)
}

// pass keeps the rows of a claim, and those that a group has now, until done.
func (c *claims) pass(id group.ID, claim *Claim) (done func()) {
	c.Lock()
	defer c.Unlock()
	kept := []*Claim{claim}
	if stored := c.stored[id]; stored != nil {
		kept = append(kept, new(*stored))
	}
	for _, claim := range kept {
		c.passing[claim] = true
	}
	return func() {
		c.Lock()
		defer c.Unlock()
		for _, claim := range kept {
			delete(c.passing, claim)
		}
		c.shrunk = true
	}
}

// on returns the slots that are claimed in a space.
func (c *claims) on(space table.Space) (slots command.SlotSet) {
	c.Lock()
	defer c.Unlock()
	for _, claim := range slices.AppendSeq(slices.Collect(maps.Values(c.stored)), maps.Keys(c.passing)) {
		if claim.has(space) {
			for i := range slots {
				slots[i] |= claim.Slots[i]
			}
		}
	}
	return slots
}

func (c *claims) takeShrunk() (shrunk bool) {
	c.Lock()
	defer c.Unlock()
	shrunk, c.shrunk = c.shrunk, false
	return shrunk
}
