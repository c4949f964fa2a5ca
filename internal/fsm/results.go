package fsm

import (
	"encoding/binary"
	"hash/maphash"
	"iter"
	"math/bits"
	"slices"

	"github.com/paygrid/paygrid/internal/fsm/command"
)

// results remembers what recent requests were answered, oldest first. The zero value is empty.
//
// Every write adds a result and drops one, so neither allocates, and there are no pointers for the
// collector to follow. Records lie end to end in blocks. What is written there never changes, so a
// snapshot shares the blocks. A hash table with linear probing finds a record by its ID. Dropping
// the record leaves its slot taken, and the table is made anew once too many are.
type results struct {
	blocks       [][]byte // those before first's are nil
	first        position // of the oldest record
	count, bytes int      // of the records, and of the encoded results in them
	forgotten    int64    // the time of the newest result that was dropped

	slots []slot // a power of two of them
	taken int
}

type remembered struct {
	id          command.RequestID
	at          int64
	fingerprint uint64 // of the ops, under an idempotency key
	result      []byte // encoded
}

type position struct{ block, offset int }

type slot struct {
	block  uint32
	offset uint16
	mark   uint16 // some bits of the ID's hash; 0 in a free slot
}

const (
	blockSize = 16 << 10 // a longer record has a block to itself
	fixedPart = 16 + 8   // of a record: the ID and the time
)

// slotSeed keeps a caller from choosing IDs that collide. It decides no result.
var slotSeed = maphash.MakeSeed()

func (r *results) home(id command.RequestID) (at int, mark uint16) {
	hash := maphash.Comparable(slotSeed, id)
	return int(hash>>16) & (len(r.slots) - 1), uint16(hash) | 1
}

func (r *results) find(id command.RequestID) (_ remembered, found bool) {
	if r.count == 0 {
		return remembered{}, false
	}
	for at, mark := r.home(id); r.slots[at].mark != 0; at = (at + 1) & (len(r.slots) - 1) {
		p := position{int(r.slots[at].block), int(r.slots[at].offset)}
		if r.slots[at].mark != mark || p.block < r.first.block || p.block == r.first.block && p.offset < r.first.offset {
			continue
		}
		if record, _ := r.read(p); record.id == id {
			return record, true
		}
	}
	return remembered{}, false
}

// add copies a record, whose ID must be new.
func (r *results) add(record remembered) {
	if 4*r.taken >= 3*len(r.slots) {
		r.reindex()
	}
	last, most := len(r.blocks)-1, fixedPart+2*binary.MaxVarintLen64+len(record.result)
	if last < 0 || len(r.blocks[last])+most > blockSize {
		r.blocks, last = append(r.blocks, make([]byte, 0, max(most, blockSize))), last+1
	}
	block := r.blocks[last]
	r.index(record.id, position{last, len(block)})
	block = binary.LittleEndian.AppendUint64(append(block, record.id[:]...), uint64(record.at))
	block = binary.AppendUvarint(binary.AppendUvarint(block, record.fingerprint), uint64(len(record.result)))
	r.blocks[last] = append(block, record.result...)
	r.count, r.bytes = r.count+1, r.bytes+len(record.result)
}

// read returns a record, which shares the block's bytes, and the position of the next.
func (r *results) read(p position) (record remembered, next position) {
	data := r.blocks[p.block][p.offset:]
	record.id, record.at = command.RequestID(data), int64(binary.LittleEndian.Uint64(data[len(record.id):]))
	fingerprint, width := binary.Uvarint(data[fixedPart:])
	length, lengthWidth := binary.Uvarint(data[fixedPart+width:])
	start := fixedPart + width + lengthWidth
	end := start + int(length)
	record.fingerprint, record.result = fingerprint, data[start:end]
	if end == len(data) {
		return record, position{p.block + 1, 0}
	}
	return record, position{p.block, p.offset + end}
}

func (r *results) all() iter.Seq2[position, remembered] {
	return func(yield func(position, remembered) bool) {
		for p := r.first; p.block < len(r.blocks); {
			record, next := r.read(p)
			if !yield(p, record) {
				return
			}
			p = next
		}
	}
}

func (r *results) index(id command.RequestID, p position) {
	at, mark := r.home(id)
	for r.slots[at].mark != 0 {
		at = (at + 1) & (len(r.slots) - 1)
	}
	r.slots[at] = slot{uint32(p.block), uint16(p.offset), mark}
	r.taken++
}

// reindex leaves at least half of the slots free.
func (r *results) reindex() {
	r.blocks, r.first.block = slices.Clone(r.blocks[r.first.block:]), 0
	if size := 2 << bits.Len(uint(r.count)|15); size == len(r.slots) {
		clear(r.slots)
	} else {
		r.slots = make([]slot, size)
	}
	r.taken = 0
	for p, record := range r.all() {
		r.index(record.id, p)
	}
}

func (r *results) forget(now int64, b bounds) {
	for r.count > 0 {
		record, next := r.read(r.first)
		if r.count <= b.count && r.bytes <= b.bytes && now-record.at < int64(b.age) {
			return
		}
		if next.block != r.first.block {
			r.blocks[r.first.block] = nil
		}
		r.first, r.count, r.bytes, r.forgotten = next, r.count-1, r.bytes-len(record.result), record.at
	}
	*r = results{forgotten: r.forgotten}
}

// clone returns results that go their own way from here. Only the last block is still written to.
func (r *results) clone() results {
	cloned := *r
	cloned.blocks, cloned.slots = slices.Clone(r.blocks), slices.Clone(r.slots)
	if last := len(r.blocks) - 1; last >= 0 {
		cloned.blocks[last] = slices.Clone(r.blocks[last])
	}
	return cloned
}

// copy returns what a snapshot needs: the records, without the table that finds them.
func (r *results) copy() *results {
	return &results{blocks: slices.Clone(r.blocks), first: r.first, forgotten: r.forgotten}
}
