package protocol

import (
	"fmt"
	"iter"
)

// Type names a message: its service, its method, and 0 for the request, 1 for the response or more
// for an event, in one byte each.
type Type uint32

// Failure is the type of the response that carries an exception.
const Failure Type = 0

// A UUID is two halves, as Java holds it.
type UUID struct{ High, Low uint64 }

func (u UUID) String() string {
	return fmt.Sprintf("%08x-%04x-%04x-%04x-%012x", u.High>>32, uint16(u.High>>16), uint16(u.High), u.Low>>48, u.Low&(1<<48-1))
}

// A Message gives its parameters in order: those of fixed size from one cursor, the others from
// another. Reading what is not there gives a zero value and sets Err.
type Message struct {
	Type  Type
	ID    int64
	Size  int
	Event bool

	fixed, rest []byte
	failed      bool
}

// Err reports whether anything was read that the message lacks.
func (m *Message) Err() error {
	if m.failed {
		return fmt.Errorf("%w: %s lacks a parameter", ErrMalformed, m.Type.Name())
	}
	return nil
}

var zeros [8]byte

func (m *Message) take(size int) []byte {
	if len(m.fixed) < size {
		m.failed = true
		return zeros[:]
	}
	taken := m.fixed
	m.fixed = m.fixed[size:]
	return taken
}

// Byte reads a byte.
func (m *Message) Byte() byte { return m.take(1)[0] }

// Bool reads a boolean.
func (m *Message) Bool() bool { return m.Byte() != 0 }

// Int reads a 32-bit integer.
func (m *Message) Int() int32 { return int32(little.Uint32(m.take(4))) }

// Long reads a 64-bit integer.
func (m *Message) Long() int64 { return int64(little.Uint64(m.take(8))) }

// UUID reads a UUID. Null is the zero UUID.
func (m *Message) UUID() UUID {
	null, id := m.Bool(), UUID{uint64(m.Long()), uint64(m.Long())}
	if null {
		return UUID{}
	}
	return id
}

// peek returns the next frame's flags. Past the last frame, every structure ends.
func (m *Message) peek() uint16 {
	if len(m.rest) == 0 {
		m.failed = true
		return flagEnd
	}
	return little.Uint16(m.rest[4:])
}

// Bytes reads a frame's content, which shares the message's memory. Null is nil.
func (m *Message) Bytes() []byte {
	flags := m.peek()
	if len(m.rest) == 0 {
		return nil
	}
	size := little.Uint32(m.rest)
	content := m.rest[frameHeader:size:size]
	if m.rest = m.rest[size:]; flags&flagNull != 0 {
		return nil
	}
	return content
}

// Text reads a string. Null is empty.
func (m *Message) Text() string { return string(m.Bytes()) }

// Ints reads a frame of 32-bit integers.
func (m *Message) Ints() (ints []int32) {
	for content := m.Bytes(); len(content) >= 4; content = content[4:] {
		ints = append(ints, int32(little.Uint32(content)))
	}
	return ints
}

// Fixed makes the next frame the source of fixed-size values, as a structure's first frame is.
func (m *Message) Fixed() { m.fixed = m.Bytes() }

// Begin enters a structure.
func (m *Message) Begin() {
	m.failed = m.peek()&flagBegin == 0 || m.failed
	m.Bytes()
}

// End leaves a structure, passing over the fields that were not read.
func (m *Message) End() {
	for depth := 1; depth > 0; m.Bytes() {
		if flags := m.peek(); flags&flagEnd != 0 {
			depth--
		} else if flags&flagBegin != 0 {
			depth++
		}
	}
}

// AtList reports whether a list comes next, where there may also be null or a structure's end.
func (m *Message) AtList() bool { return m.peek()&flagBegin != 0 }

// List yields once for each element of a list. The loop's body must read the element.
func (m *Message) List() iter.Seq[int] {
	return func(yield func(int) bool) {
		m.Begin()
		for i := 0; m.peek()&flagEnd == 0 && !m.failed; i++ {
			if !yield(i) {
				break
			}
		}
		m.End()
	}
}
