package emv

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// maxSuspects bounds the search for a stray space, each step of which costs a CRC.
const maxSuspects = 64

// split reads objects until the text ends, or until it has read the one with the ID last. Lengths
// count characters, not bytes.
func split(text, last string) (objects []Object, rest string, err error) {
	for at := 1; text != ""; {
		if len(text) < 4 {
			return nil, "", fmt.Errorf("cut short at character %d, where an ID and a length should stand", at)
		} else if !isDigits(text[:4], 4) {
			return nil, "", fmt.Errorf("broken at character %d: %.4q is not an ID and a length", at, text)
		}
		id, end := text[:2], 4
		length, _ := strconv.Atoi(text[2:4]) // two digits
		for read := range length {
			_, size := utf8.DecodeRuneInString(text[end:])
			if end += size; size == 0 {
				return nil, "", fmt.Errorf("cut short: object %s has %d of its %d characters", id, read, length)
			}
		}
		// Two readers could each believe another one. This also bounds the loop.
		if slices.ContainsFunc(objects, func(o Object) bool { return o.ID == id }) {
			return nil, "", fmt.Errorf("ambiguous: object %s comes twice", id)
		}
		objects, text, at = append(objects, Object{id, text[4:end]}), text[end:], at+4+length
		if id == last {
			break
		}
	}
	return objects, text, nil
}

// unframe returns the objects before the CRC. Damage usually breaks both the framing and the CRC,
// so the likelier causes are looked for first.
func unframe(payload string) ([]Object, error) {
	objects, rest, err := split(payload, crcID)
	ended := err == nil && objects[len(objects)-1].ID == crcID && len(objects[len(objects)-1].Value) == 4
	if ended && intact(strings.TrimSuffix(payload, rest)) {
		if rest != "" {
			return nil, fmt.Errorf("text follows the CRC: %.20q", rest)
		}
		return objects[:len(objects)-1], nil
	}
	if at := straySpace(payload); at > 0 {
		return nil, fmt.Errorf("there is a stray space or line break at character %d", at)
	}
	if written, computed, ok := crcs(payload); ok && written != computed {
		return nil, fmt.Errorf("the CRC is %04X, and the text gives %04X: the code is damaged or was changed", written, computed)
	}
	switch {
	case !strings.HasPrefix(payload, "00"):
		return nil, errStart
	case err != nil:
		return nil, fmt.Errorf("the code is %w", err)
	case objects[len(objects)-1].ID != crcID:
		return nil, errors.New("the code is cut short: it has no CRC (63) at its end")
	}
	return nil, fmt.Errorf("the CRC %q does not fit the text before it", objects[len(objects)-1].Value)
}

var errStart = errors.New("this is not an EMVCo merchant-presented code, which starts with 0002")

// crcs returns the CRC that a payload ends in, and the one that it should.
func crcs(payload string) (written, computed uint16, ok bool) {
	end := len(payload) - 4
	if end < 0 || !strings.HasSuffix(payload[:end], crcHeader) {
		return 0, 0, false
	}
	value, err := strconv.ParseUint(payload[end:], 16, 16)
	return uint16(value), checksum(payload[:end]), err == nil
}

func intact(payload string) bool {
	written, computed, ok := crcs(payload)
	return ok && written == computed
}

// straySpace returns the place, from 1, of white space without which the CRC is right, or 0.
func straySpace(payload string) int {
	at, suspects := 0, 0
	for i, r := range payload {
		if at++; !unicode.IsSpace(r) {
			continue
		}
		width := utf8.RuneLen(r)
		if strings.HasPrefix(payload[i:], "\r\n") {
			width = 2
		}
		if intact(payload[:i] + payload[i+width:]) {
			return at
		}
		if suspects++; suspects == maxSuspects {
			break
		}
	}
	return 0
}
