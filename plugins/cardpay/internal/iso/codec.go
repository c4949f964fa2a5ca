// Package iso owns ISO 8583 (1987) over TCP: the wire format, a pool of links that stay signed on,
// and the translation of payments into messages.
package iso

import (
	"cmp"
	"encoding/hex"
	"errors"
	"fmt"
	"strings"

	"github.com/moov-io/iso8583"
	"github.com/moov-io/iso8583/encoding"
	isoerrors "github.com/moov-io/iso8583/errors"
	"github.com/moov-io/iso8583/field"
	"github.com/moov-io/iso8583/prefix"
)

// A Format says how one host writes its messages. The zero value is the default link.
type Format struct {
	Encoding             string         `yaml:"encoding"`
	Bitmap               string         `yaml:"bitmap"`
	BCDPadding           string         `yaml:"bcd_padding"`
	Fields               map[int]string `yaml:"fields"`
	LengthHeader         string         `yaml:"length_header"`
	LengthIncludesHeader bool           `yaml:"length_includes_header"`
	MessageHeader        string         `yaml:"message_header"`
}

// A Message is a type indicator and data elements by number, as text.
type Message struct {
	Type   string
	Fields map[int]string
}

// A Codec turns messages into frames and back. It is safe for concurrent use.
type Codec struct {
	spec    *iso8583.MessageSpec
	layouts [129]layout
	framing framing
}

// An alphabet is the encoders that one "encoding" setting stands for.
type alphabet struct {
	text, digits, bytes encoding.Encoder
	lengths             prefix.Prefixers
	bitmap              string
}

// NewCodec checks the format and builds its codec.
func NewCodec(format Format) (*Codec, error) {
	letters, known := map[string]alphabet{
		"ascii":  {encoding.ASCII, encoding.ASCII, hexText{encoding.ASCII}, prefix.ASCII, "hex"},
		"bcd":    {encoding.ASCII, encoding.BCD, encoding.Binary, prefix.BCD, "binary"},
		"ebcdic": {encoding.EBCDIC1047, encoding.EBCDIC1047, encoding.Binary, prefix.EBCDIC1047, "binary"},
	}[cmp.Or(format.Encoding, "ascii")]
	if !known {
		return nil, fmt.Errorf("encoding is %q; use ascii, bcd or ebcdic", format.Encoding)
	}
	bitmap, known := map[string]encoding.Encoder{
		"hex": hexText{letters.text}, "binary": encoding.Binary,
	}[cmp.Or(format.Bitmap, letters.bitmap)]
	if !known {
		return nil, fmt.Errorf("bitmap is %q; use hex or binary", format.Bitmap)
	}
	if padding := format.BCDPadding; padding != "" && padding != "left" && padding != "right" {
		return nil, fmt.Errorf("bcd_padding is %q; use left or right", padding)
	}
	for number := range format.Fields {
		if number < 2 || number > 128 {
			return nil, fmt.Errorf("fields names element %d; elements run from 2 to 128", number)
		}
	}
	framing, err := newFraming(format)
	if err != nil {
		return nil, err
	}

	codec := &Codec{framing: framing, spec: &iso8583.MessageSpec{Fields: map[int]field.Field{
		0: field.NewString(&field.Spec{Length: 4, Enc: letters.digits, Pref: prefix.ASCII.Fixed}),
		1: field.NewBitmap(&field.Spec{Length: 8, Enc: bitmap, Pref: prefix.Binary.Fixed}),
	}}}
	standard := strings.Fields(standardFields)
	for number := 2; number <= 128; number++ {
		layout, err := parseLayout(cmp.Or(format.Fields[number], standard[number-1]))
		if err != nil {
			return nil, fmt.Errorf("fields: element %d: %w", number, err)
		}
		codec.layouts[number] = layout
		codec.spec.Fields[number] = field.NewString(letters.spec(layout, format.BCDPadding == "right"))
	}
	return codec, nil
}

func (a alphabet) spec(l layout, padRight bool) *field.Spec {
	lengths := []prefix.Prefixer{prefix.ASCII.Fixed, a.lengths.L, a.lengths.LL, a.lengths.LLL, a.lengths.LLLL}
	spec := &field.Spec{Length: l.size, Enc: a.text, Pref: lengths[l.lengthDigits]}
	switch {
	case l.kind == "n" && l.lengthDigits > 0 && padRight && a.digits == encoding.Encoder(encoding.BCD):
		spec.Enc = encoding.LBCD
	case l.kind == "n":
		spec.Enc = a.digits
	case l.kind == "b" && l.lengthDigits > 0:
		spec.Enc = encoding.Binary // the length counts the bytes on the wire, whatever they spell
	case l.kind == "b":
		spec.Enc = a.bytes
	}
	return spec
}

// A fitError says that an element cannot hold its value.
type fitError struct {
	element int
	problem string
}

func (e *fitError) Error() string { return fmt.Sprintf("element %d %s", e.element, e.problem) }

// Encode returns m as one frame. Empty elements are left out.
func (c *Codec) Encode(m Message) ([]byte, error) {
	message := iso8583.NewMessage(c.spec)
	message.MTI(m.Type)
	for number, value := range m.Fields {
		if value == "" {
			continue
		}
		fitted, problem := c.layouts[number].fit(value)
		if problem != "" {
			return nil, &fitError{number, problem}
		}
		if err := message.Field(number, fitted); err != nil {
			return nil, err
		}
	}
	body, err := message.Pack()
	if err != nil {
		return nil, err
	}
	return c.framing.wrap(body)
}

// Decode reads a body that ReadFrame returned.
func (c *Codec) Decode(body []byte) (Message, error) {
	message := iso8583.NewMessage(c.spec)
	if err := message.Unpack(body); err != nil {
		// The library's error can quote the message, and with it a card number.
		if failure, ok := errors.AsType[*isoerrors.UnpackError](err); ok {
			return Message{}, fmt.Errorf("element %s does not match the configured format", failure.FieldID)
		}
		return Message{}, errors.New("the message does not match the configured format")
	}
	decoded := Message{Fields: map[int]string{}}
	for number, element := range message.GetFields() {
		if text, ok := element.(*field.String); ok {
			decoded.Fields[number] = strings.TrimRight(text.Value(), " ")
		}
	}
	decoded.Type = decoded.Fields[0]
	delete(decoded.Fields, 0)
	if len(decoded.Type) != 4 {
		return Message{}, errors.New("the message has no type indicator")
	}
	return decoded, nil
}

// hexText writes bytes as hex digits in a character set. The library has this for ASCII only.
type hexText struct{ characters encoding.Encoder }

func (h hexText) Encode(data []byte) ([]byte, error) {
	return h.characters.Encode(fmt.Appendf(nil, "%X", data))
}

func (h hexText) Decode(data []byte, length int) ([]byte, int, error) {
	digits, read, err := h.characters.Decode(data, 2*length)
	if err != nil {
		return nil, 0, err
	}
	decoded, err := hex.AppendDecode(nil, digits)
	return decoded, read, err
}
