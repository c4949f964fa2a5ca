// Package wire owns the varint encoding shared by log entries, snapshots and peer messages.
package wire

import (
	"encoding/binary"
	"errors"
)

// ErrMalformed reports bytes that end early, run on, or hold an impossible length.
var ErrMalformed = errors.New("malformed message")

// A Writer appends fields to Buffer. The zero value is ready to use.
type Writer struct{ Buffer []byte }

// Byte appends one byte.
func (w *Writer) Byte(v byte) { w.Buffer = append(w.Buffer, v) }

// Uint appends an unsigned varint.
func (w *Writer) Uint(v uint64) { w.Buffer = binary.AppendUvarint(w.Buffer, v) }

// Int appends a signed varint.
func (w *Writer) Int(v int64) { w.Buffer = binary.AppendVarint(w.Buffer, v) }

// Count appends the length of a list.
func (w *Writer) Count(n int) { w.Uint(uint64(n)) }

// Bool appends one byte.
func (w *Writer) Bool(v bool) {
	if v {
		w.Byte(1)
	} else {
		w.Byte(0)
	}
}

// Bytes appends a length and then v.
func (w *Writer) Bytes(v []byte) {
	w.Count(len(v))
	w.Buffer = append(w.Buffer, v...)
}

// Text appends a length and then v.
func (w *Writer) Text(v string) {
	w.Count(len(v))
	w.Buffer = append(w.Buffer, v...)
}

// A Reader takes fields in the order a Writer gave them. After the first fault every field reads
// as zero, so a decoder checks once, with Close.
type Reader struct {
	rest    []byte
	failed  bool
	longest int // of a list; 0 for any
}

// NewReader reads from data, which it does not copy.
func NewReader(data []byte) *Reader { return &Reader{rest: data} }

// LimitLists makes a list of more than n elements malformed. Empty elements decode to many times their size.
func (r *Reader) LimitLists(n int) { r.longest = n }

// Fail marks the message as malformed.
func (r *Reader) Fail() { r.rest, r.failed = nil, true }

// More reports whether bytes remain.
func (r *Reader) More() bool { return len(r.rest) > 0 }

// Close reports whether the message was well formed and wholly read.
func (r *Reader) Close() error {
	if r.failed || r.More() {
		return ErrMalformed
	}
	return nil
}

// Byte reads one byte.
func (r *Reader) Byte() byte {
	if !r.More() {
		r.Fail()
		return 0
	}
	v := r.rest[0]
	r.rest = r.rest[1:]
	return v
}

// Bool reads one byte.
func (r *Reader) Bool() bool { return r.Byte() != 0 }

// Uint reads an unsigned varint.
func (r *Reader) Uint() uint64 {
	v, n := binary.Uvarint(r.rest)
	if n <= 0 {
		r.Fail()
		return 0
	}
	r.rest = r.rest[n:]
	return v
}

// Int reads a signed varint.
func (r *Reader) Int() int64 {
	v, n := binary.Varint(r.rest)
	if n <= 0 {
		r.Fail()
		return 0
	}
	r.rest = r.rest[n:]
	return v
}

// Count reads the length of a list. Each element takes a byte at least, so a count beyond the
// bytes that remain is refused before anything is allocated for it.
func (r *Reader) Count() int {
	n := r.Uint()
	if n > uint64(len(r.rest)) {
		r.Fail()
		return 0
	}
	return int(n)
}

// Bytes reads a field without copying it. An empty field reads as nil.
func (r *Reader) Bytes() []byte {
	n := r.Count()
	if n == 0 {
		return nil
	}
	v := r.rest[:n:n]
	r.rest = r.rest[n:]
	return v
}

// Text reads a field as a string.
func (r *Reader) Text() string { return string(r.Bytes()) }

// Rest returns all that remains, without copying it.
func (r *Reader) Rest() []byte {
	v := r.rest
	r.rest = nil
	return v
}

// Elements reads a count, and yields once for each element until one fails to be read. So a false
// count costs little.
func (r *Reader) Elements() func(yield func() bool) {
	return func(yield func() bool) {
		n := r.Count()
		if r.longest > 0 && n > r.longest {
			r.Fail()
		}
		for ; n > 0 && !r.failed && yield(); n-- {
		}
	}
}

// List reads a count and then that many elements.
func List[T any](r *Reader, element func(*Reader) T) (list []T) {
	for range r.Elements() {
		list = append(list, element(r))
	}
	return list
}
