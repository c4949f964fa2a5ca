// Package iso owns ISO 8583 (1987) over TCP: the wire format, a pool of links that stay signed on,
// and the translation of payments into messages.
package iso

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/moov-io/iso8583/encoding"
	"github.com/moov-io/iso8583/prefix"
)

// A Format says how one host writes its messages. The zero value is the default link.
type Format struct {
	// ISO 8583, as are the keys down to `network_codes`. `ascii`; `bcd` packs digits and lengths, and keeps text in ASCII.
	// `iso87b` is the layout of jPOS's ISO87B packager: `bcd` padded on the right, with signed packed amounts in 28 to 31
	// and 97, packed track data in 35, text in 49 to 51, and its own sizes for 65, 93 and 96. `ebcdic` is code page 1047.
	// Default: `ascii`.
	Encoding string `yaml:"encoding"`
	// `hex` or `binary`. Default: `hex` with `ascii`, else `binary`.
	Bitmap string `yaml:"bitmap"`
	// Where a variable element with an odd number of digits gets its zero. Default: `left`; `right` with `iso87b`.
	BCDPadding string `yaml:"bcd_padding"`
	// Layouts by element, such as `n6`, `ans15`, `n..19`, `ans...999`, `b8` or `x+n8` (C or D, then digits). Each dot is a
	// digit of the length. Default: The standard's.
	Fields map[int]string `yaml:"fields"`
	// `binary2`, `binary4`, `bcd2` or `ascii4`. Default: `binary2`.
	LengthHeader string `yaml:"length_header"`
	// The length counts its own bytes.
	LengthIncludesHeader bool `yaml:"length_includes_header"`
	// Bytes in hex between the length and the type, such as a TPDU.
	MessageHeader string `yaml:"message_header"`
}

// A Message is a type indicator and data elements by number, as text.
type Message struct {
	Type   string
	Fields map[int]string
	Cut    bool // its later elements could not be read, and hold the value unread
}

// unread equals no value that is sent, so a check of such an element fails.
const unread = "\uFFFD"

// usualSize holds an authorization or a reversal in the default format.
const usualSize = 256

// A Codec turns messages into frames and back. It is safe for concurrent use.
//
// It takes the library's encoders and walks the bitmap itself: the library's Message builds an
// object for each element, which made a sixth of a payment's allocations.
type Codec struct {
	indicator, bitmap element // the latter is one half of a bitmap
	elements          [129]element
	framing           framing
}

// An alphabet is the encoders that one "encoding" setting stands for.
type alphabet struct {
	text, digits, bytes encoding.Encoder
	lengths             prefix.Prefixers
	bitmap, padding     string
	fields              map[int]string // where the layouts are not the standard's
}

// NewCodec checks the format and builds its codec.
func NewCodec(format Format) (*Codec, error) {
	letters, known := map[string]alphabet{
		"ascii":  {ascii{}, ascii{}, hexText{ascii{}}, prefix.ASCII, "hex", "", nil},
		"bcd":    {ascii{}, packed{}, encoding.Binary, prefix.BCD, "binary", "left", nil},
		"iso87b": {ascii{}, packed{}, encoding.Binary, prefix.BCD, "binary", "right", iso87bFields},
		"ebcdic": {encoding.EBCDIC1047, encoding.EBCDIC1047, encoding.Binary, prefix.EBCDIC1047, "binary", "", nil},
	}[cmp.Or(format.Encoding, "ascii")]
	if !known {
		return nil, fmt.Errorf("encoding is %q; use ascii, bcd or ebcdic, or iso87b for the layout of jPOS", format.Encoding)
	}
	bits, known := map[string]encoding.Encoder{
		"hex": hexText{letters.text}, "binary": encoding.Binary,
	}[cmp.Or(format.Bitmap, letters.bitmap)]
	if !known {
		return nil, fmt.Errorf("bitmap is %q; use hex or binary", format.Bitmap)
	}
	if padding := format.BCDPadding; padding != "" && padding != "left" && padding != "right" {
		return nil, fmt.Errorf("bcd_padding is %q; use left or right", padding)
	}
	if err := checkNumbers("fields", slices.Collect(maps.Keys(format.Fields))...); err != nil {
		return nil, err
	}
	framing, err := newFraming(format)
	if err != nil {
		return nil, err
	}

	codec := &Codec{
		indicator: element{layout: layout{size: 4}, encoder: letters.digits},
		bitmap:    element{layout: layout{size: 8}, encoder: bits},
		framing:   framing,
	}
	standard := strings.Fields(standardFields)
	for number := 2; number <= 128; number++ {
		layout, err := parseLayout(cmp.Or(format.Fields[number], letters.fields[number], standard[number-1]))
		if err != nil {
			return nil, fmt.Errorf("fields: element %d: %w", number, err)
		}
		codec.elements[number] = letters.element(layout, cmp.Or(format.BCDPadding, letters.padding) == "right")
	}
	return codec, nil
}

func (a alphabet) element(l layout, padRight bool) element {
	lengths := []prefix.Prefixer{nil, a.lengths.L, a.lengths.LL, a.lengths.LLL, a.lengths.LLLL}
	e := element{layout: l, encoder: a.text, length: lengths[l.lengthDigits]}
	switch {
	case l.kind == "n" && l.lengthDigits > 0 && padRight && a.digits == encoding.Encoder(packed{}):
		e.encoder = packed{padRight: true}
	case l.kind == signed:
		e.encoder = signedDigits{a.text, a.digits}
	case l.kind == "n":
		e.encoder = a.digits
	case l.kind == "b" && l.lengthDigits > 0:
		e.encoder = encoding.Binary // the length counts the bytes on the wire, whatever they spell
	case l.kind == "b":
		e.encoder = a.bytes
	}
	return e
}

// Encode returns m as one frame. Empty elements are left out.
func (c *Codec) Encode(m Message) ([]byte, error) {
	var present bitmap
	for number, value := range m.Fields {
		if value != "" {
			present.set(number)
		}
	}
	body, err := c.indicator.write(make([]byte, 0, usualSize), m.Type)
	if err == nil {
		body, err = c.bitmap.write(body, present.bytes())
	}
	if err != nil {
		return nil, err
	}
	for number := range present.elements {
		fitted, problem := c.elements[number].fit(m.Fields[number])
		if problem != "" {
			return nil, fmt.Errorf("element %d %s", number, problem)
		}
		if body, err = c.elements[number].write(body, fitted); err != nil {
			return nil, fmt.Errorf("element %d cannot be written in the configured format", number)
		}
	}
	return c.framing.wrap(body)
}

// fitting returns value, or "" if the element cannot hold it.
func (c *Codec) fitting(number int, value string) string {
	if value == "" {
		return ""
	}
	if _, problem := c.elements[number].fit(value); problem != "" {
		return ""
	}
	return value
}

// Decode reads a body that ReadFrame returned. If an element cannot be read, the error comes with
// the message as far as that element.
func (c *Codec) Decode(body []byte) (Message, error) {
	messageType, body, ok := c.indicator.read(body)
	if !ok || len(messageType) != 4 || len(bytes.Trim(messageType, "0123456789")) > 0 {
		return Message{}, errors.New("the message has no type indicator")
	}
	var present bitmap
	half, body, ok := c.bitmap.read(body)
	if copy(present[:], half); present.has(1) {
		half, body, ok = c.bitmap.read(body)
		copy(present[8:], half)
	}
	if !ok {
		return Message{}, errors.New("the bitmap does not match the configured format")
	}
	decoded := Message{Type: string(messageType), Fields: make(map[int]string, present.count())}
	var err error
	for number := range present.elements {
		decoded.Fields[number] = unread
		if decoded.Cut {
			continue
		}
		var value []byte
		if value, body, ok = c.elements[number].read(body); ok {
			decoded.Fields[number] = string(bytes.TrimRight(value, " "))
		} else {
			decoded.Cut, err = true, fmt.Errorf("element %d does not match the configured format", number)
		}
	}
	return decoded, err
}
