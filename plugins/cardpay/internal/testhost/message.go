package testhost

import (
	"fmt"
	"strconv"
)

// A Message is a type indicator and data elements exactly as they stand on the wire.
type Message struct {
	Type   string
	Fields map[int]string
}

// sizes holds the standard size of each element; a negative one is the digits of its length.
var sizes = map[int]int{
	2: -2, 3: 6, 4: 12, 7: 10, 11: 6, 12: 6, 13: 4, 14: 4, 22: 3, 25: 2, 32: -2, 37: 12, 38: 6, 39: 2,
	41: 8, 42: 15, 44: -2, 48: -3, 49: 3, 62: -3, 63: -3, 70: 3, 90: 42, 95: 42, 102: -2,
}

// Encode returns the message without its length header.
func (m Message) Encode() []byte {
	var bitmaps [2]uint64
	elements := ""
	for number := 2; number <= 128; number++ {
		value, present := m.Fields[number]
		if !present {
			continue
		}
		bitmaps[(number-1)/64] |= 1 << (63 - (number-1)%64)
		if size := sizes[number]; size < 0 {
			elements += fmt.Sprintf("%0*d", -size, len(value))
		}
		elements += value
	}
	if bitmaps[1] == 0 {
		return fmt.Appendf(nil, "%s%016X%s", m.Type, bitmaps[0], elements)
	}
	return fmt.Appendf(nil, "%s%016X%016X%s", m.Type, bitmaps[0]|1<<63, bitmaps[1], elements)
}

func decode(rest string) (m Message, err error) {
	take := func(size int) (text string) {
		if size > len(rest) {
			err = fmt.Errorf("it ends %d bytes early", size-len(rest))
			return ""
		}
		text, rest = rest[:size], rest[size:]
		return text
	}
	number := func(size, base int) uint64 {
		value, failure := strconv.ParseUint(take(size), base, 64)
		if failure != nil {
			err = failure
		}
		return value
	}
	m = Message{Type: take(4), Fields: map[int]string{}}
	bitmaps := [2]uint64{number(16, 16)}
	if bitmaps[0]>>63 == 1 {
		bitmaps[1] = number(16, 16)
	}
	for element := 2; element <= 128 && err == nil; element++ {
		switch size := sizes[element]; {
		case bitmaps[(element-1)/64]>>(63-(element-1)%64)&1 == 0:
		case size == 0:
			return m, fmt.Errorf("element %d is unknown", element)
		case size < 0:
			m.Fields[element] = take(int(number(-size, 10)))
		default:
			m.Fields[element] = take(size)
		}
	}
	if err == nil && rest != "" {
		err = fmt.Errorf("%d bytes follow the last element", len(rest))
	}
	return m, err
}
