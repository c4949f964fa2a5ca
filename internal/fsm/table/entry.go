package table

import (
	"encoding/binary"
	"sync"
	"unsafe"
)

// An Entry is a key with its value. It must not change once it is stored.
//
// It is one allocation with no pointer inside, so the collector marks it and never reads it. Go has no
// type for that, and so this file uses unsafe: the struct is only the start of the allocation, and its
// tail runs on past its end with
//
//	its form | the key's length | the value's length | key | value | [Extra]
//
// in wire's encoding. Only NewEntry writes a tail, and every read follows the lengths that it wrote, so
// none leaves the allocation. The zero Entry is empty and valid. A copy of the struct is not.
//
// The one exception is a large entry that Retimed made, which is the start of a borrower.
type Entry struct {
	_        [0]sync.Mutex // has vet refuse a copy
	Version  uint64
	Deadline int64 // Unix nanoseconds; 0 for none
	tail     [8]byte
}

// The forms of an Entry.
const (
	plain = iota
	withExtra
	borrowed
)

// A borrower has its own version and times, and reads all else from another entry.
type borrower struct {
	Entry
	lender                *Entry // never a borrower, so no chain grows
	maxIdle, hardDeadline int64
}

// worthBorrowing is the Size above which Retimed does not copy.
const worthBorrowing = 1 << 10

// Extra holds what few entries have.
type Extra struct {
	MaxIdle, HardDeadline int64
	Tag                   string
	Trace                 string // of the request that stored the value
}

// Append appends the fields in wire's encoding.
func (x *Extra) Append(to []byte) []byte {
	to = binary.AppendVarint(binary.AppendVarint(to, x.MaxIdle), x.HardDeadline)
	to = append(binary.AppendUvarint(to, uint64(len(x.Tag))), x.Tag...)
	return append(binary.AppendUvarint(to, uint64(len(x.Trace))), x.Trace...)
}

// NewEntry copies its arguments into an entry.
func NewEntry[K, V string | []byte](key K, value V, extra Extra) *Entry {
	var headRoom [unsafe.Offsetof(Entry{}.tail) + 1 + 2*binary.MaxVarintLen64]byte
	head := headRoom[:unsafe.Offsetof(Entry{}.tail)+1]
	var rest []byte
	if extra != (Extra{}) {
		head[len(head)-1], rest = withExtra, extra.Append(make([]byte, 0, 128))
	}
	head = binary.AppendUvarint(binary.AppendUvarint(head, uint64(len(key))), uint64(len(value)))

	// Whole words, for the alignment of the struct.
	size := max(len(head)+len(key)+len(value)+len(rest), int(unsafe.Sizeof(Entry{})))
	start := unsafe.Pointer(unsafe.SliceData(make([]uint64, (size+7)/8)))
	data := unsafe.Slice((*byte)(start), size)
	at := copy(data, head)
	at += copy(data[at:], key)
	at += copy(data[at:], value)
	copy(data[at:], rest)
	return (*Entry)(start)
}

// Retimed returns a new entry with the same key, value, tag and trace. Its cost is bounded, since a
// request of a few bytes can ask for it, a thousand times in one transaction.
func (e *Entry) Retimed(maxIdle, hardDeadline int64) *Entry {
	if e.Size() > worthBorrowing {
		b := &borrower{lender: e.text(), maxIdle: maxIdle, hardDeadline: hardDeadline}
		b.tail[0] = borrowed
		return &b.Entry
	}
	extra := e.Extra()
	extra.MaxIdle, extra.HardDeadline = maxIdle, hardDeadline
	return NewEntry(e.Key(), e.Value(), extra)
}

// text returns the entry whose tail has the key and the value.
func (e *Entry) text() *Entry {
	if e.tail[0] == borrowed {
		return (*borrower)(unsafe.Pointer(e)).lender
	}
	return e
}

// A cursor reads an entry's tail. It holds an offset, since a pointer must never pass the last byte.
type cursor struct {
	tail *[8]byte
	at   int
}

func (c *cursor) uint() (v uint64) {
	for shift := 0; ; shift += 7 {
		b := *(*byte)(unsafe.Add(unsafe.Pointer(c.tail), c.at))
		c.at++
		if v |= uint64(b&0x7f) << shift; b < 0x80 {
			return v
		}
	}
}

func (c *cursor) int() int64 {
	v := c.uint()
	return int64(v>>1) ^ -int64(v&1)
}

func (c *cursor) text(length uint64) string {
	if length == 0 {
		return ""
	}
	start := (*byte)(unsafe.Add(unsafe.Pointer(c.tail), c.at))
	c.at += int(length)
	return unsafe.String(start, length)
}

// open returns the key and the value, and a cursor behind them.
func (e *Entry) open() (key, value string, c cursor) {
	c = cursor{&e.text().tail, 1}
	keyLength, valueLength := c.uint(), c.uint()
	key, value = c.text(keyLength), c.text(valueLength)
	return key, value, c
}

// Key returns the entry's key.
func (e *Entry) Key() string {
	c := cursor{&e.text().tail, 1}
	length, _ := c.uint(), c.uint()
	return c.text(length)
}

// Value returns the entry's value.
func (e *Entry) Value() string {
	_, value, _ := e.open()
	return value
}

// Extra returns the rest of the entry, which for most is zero.
func (e *Entry) Extra() Extra {
	switch e.tail[0] {
	case plain:
		return Extra{}
	case borrowed:
		b := (*borrower)(unsafe.Pointer(e))
		extra := b.lender.Extra()
		extra.MaxIdle, extra.HardDeadline = b.maxIdle, b.hardDeadline
		return extra
	default:
		_, _, c := e.open()
		return Extra{MaxIdle: c.int(), HardDeadline: c.int(), Tag: c.text(c.uint()), Trace: c.text(c.uint())}
	}
}

// Size returns the length of the key, the value and the tag, which can be as long as the value.
func (e *Entry) Size() int {
	key, value, _ := e.open()
	return len(key) + len(value) + len(e.Extra().Tag)
}
