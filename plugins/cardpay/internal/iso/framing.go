package iso

import (
	"cmp"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
)

// maxFrame bounds what a length header can make us allocate.
const maxFrame = 1<<16 - 1

// framing is what surrounds a message on the stream: a length, then fixed bytes such as a TPDU.
type framing struct {
	lengthSize int
	base       int  // of the length's digits: 16 for a binary length
	packed     bool // two digits to a byte
	counted    int  // bytes of the length that it counts itself
	header     []byte
}

func newFraming(format Format) (framing, error) {
	f, known := map[string]framing{
		"binary2": {lengthSize: 2, base: 16, packed: true},
		"binary4": {lengthSize: 4, base: 16, packed: true},
		"bcd2":    {lengthSize: 2, base: 10, packed: true},
		"ascii4":  {lengthSize: 4, base: 10},
	}[cmp.Or(format.LengthHeader, "binary2")]
	if !known {
		return f, fmt.Errorf("length_header is %q; use binary2, binary4, bcd2 or ascii4", format.LengthHeader)
	}
	if format.LengthIncludesHeader {
		f.counted = f.lengthSize
	}
	var err error
	if f.header, err = hex.DecodeString(format.MessageHeader); err != nil {
		return f, fmt.Errorf("message_header must be pairs of hex digits: %w", err)
	}
	return f, nil
}

func (f framing) wrap(body []byte) ([]byte, error) {
	digits := strconv.FormatInt(int64(f.counted+len(f.header)+len(body)), f.base)
	length := []byte(zeroFill(digits, f.lengthSize))
	var err error
	if f.packed {
		length, err = hex.DecodeString(zeroFill(digits, 2*f.lengthSize))
	}
	if err != nil || len(length) != f.lengthSize {
		return nil, errors.New("the message is too long for its length header")
	}
	return slices.Concat(length, f.header, body), nil
}

// ReadFrame returns the next message's bytes. After an error the stream is of no further use.
func (c *Codec) ReadFrame(r io.Reader) ([]byte, error) {
	f := c.framing
	for {
		length := make([]byte, f.lengthSize)
		if _, err := io.ReadFull(r, length); err != nil {
			return nil, err
		}
		digits := string(length)
		if f.packed {
			digits = hex.EncodeToString(length)
		}
		stated, err := strconv.ParseUint(digits, f.base, 32)
		if err != nil || stated > maxFrame {
			return nil, errors.New("the peer's length header does not match length_header")
		}
		size := int(stated) - f.counted
		if size <= 0 {
			continue // some hosts keep a link alive with empty frames
		}
		frame := make([]byte, size)
		if _, err := io.ReadFull(r, frame); err != nil {
			return nil, err
		}
		return frame[min(len(f.header), size):], nil
	}
}
