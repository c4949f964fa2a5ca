package archive

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"slices"

	"github.com/paygrid/paygrid/internal/base/keyid"
)

// A frame is a length in four bytes, that many bytes, and the CRC-32C of all frames so far. So no byte is used
// before it is checked, and checking needs no key. The length's top bit marks the last frame.
const (
	frameBytes = 256 << 10
	maxFrame   = 4 << 20
	lastFrame  = 1 << 31
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// KeyID names a key as the node's messages and metrics do, and no key by "".
func KeyID(key []byte) string {
	if len(key) == 0 {
		return ""
	}
	return keyid.Of(key)
}

// framing is what both ends of an object keep.
type framing struct {
	sum    uint32
	cipher cipher.AEAD // or nil
	sealed uint64
	buffer []byte
}

// useKey derives a key from the header. That has a random salt, so no two objects share a key, and one whose
// header was changed does not open.
func (f *framing) useKey(key, header []byte) error {
	derived, err := hkdf.Key(sha256.New, key, header, magic, 32)
	if err != nil {
		return err
	}
	block, err := aes.NewCipher(derived)
	if err == nil {
		f.cipher, err = cipher.NewGCM(block)
	}
	return err
}

// nonce binds a frame to its place, and to being the last or not.
func (f *framing) nonce(last uint32) []byte {
	f.sealed++
	return binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint32(nil, last), f.sealed)
}

type frameWriter struct {
	framing
	to      io.Writer
	pending []byte
}

func (w *frameWriter) frame(payload []byte, last uint32) error {
	frame := append(slices.Grow(w.buffer[:0], len(payload)+32), 0, 0, 0, 0)
	if w.cipher == nil {
		frame = append(frame, payload...)
	} else {
		frame = w.cipher.Seal(frame, w.nonce(last), payload, nil)
	}
	binary.BigEndian.PutUint32(frame, uint32(len(frame)-4)|last)
	w.sum = crc32.Update(w.sum, castagnoli, frame)
	w.buffer = binary.BigEndian.AppendUint32(frame, w.sum)
	_, err := w.to.Write(w.buffer)
	return err
}

func (w *frameWriter) Write(data []byte) (int, error) {
	for chunk := range slices.Chunk(data, frameBytes) {
		if w.pending = append(w.pending, chunk...); len(w.pending) >= frameBytes {
			if err := w.frame(w.pending, 0); err != nil {
				return 0, err
			}
			w.pending = w.pending[:0]
		}
	}
	return len(data), nil
}

func (w *frameWriter) Close() error { return w.frame(w.pending, lastFrame) }

// A frameReader gives io.EOF only at the end of a whole object.
type frameReader struct {
	framing
	name string
	from io.Reader
	rest []byte
	err  error
}

func (r *frameReader) fill(p []byte) error {
	for len(p) > 0 {
		n, err := r.from.Read(p)
		// io.ReadFull would make a short object look like a connection that was cut.
		if p = p[n:]; len(p) > 0 && errors.Is(err, io.EOF) {
			return damaged(r.name, "is cut short")
		} else if len(p) > 0 && err != nil {
			return err
		}
	}
	return nil
}

func (r *frameReader) frame() (payload []byte, last uint32, _ error) {
	var length [4]byte
	if err := r.fill(length[:]); err != nil {
		return nil, 0, err
	}
	word := binary.BigEndian.Uint32(length[:])
	size := int(word &^ lastFrame)
	if size > maxFrame {
		return nil, 0, damaged(r.name, "fails its checksum")
	}
	r.buffer = slices.Grow(r.buffer[:0], size+4)[:size+4]
	if err := r.fill(r.buffer); err != nil {
		return nil, 0, err
	}
	r.sum = crc32.Update(crc32.Update(r.sum, castagnoli, length[:]), castagnoli, r.buffer[:size])
	if r.sum != binary.BigEndian.Uint32(r.buffer[size:]) {
		return nil, 0, damaged(r.name, "fails its checksum")
	}
	return r.buffer[:size], word & lastFrame, nil
}

func (r *frameReader) next() ([]byte, error) {
	payload, last, err := r.frame()
	if err == nil && r.cipher != nil {
		if payload, err = r.cipher.Open(payload[:0], r.nonce(last), payload, nil); err != nil {
			err = damaged(r.name, "was altered") // the checksum held, and the key is the right one
		}
	}
	if err == nil && last != 0 {
		err = io.EOF
	}
	return payload, err
}

func (r *frameReader) Read(p []byte) (int, error) {
	for len(r.rest) == 0 && r.err == nil {
		r.rest, r.err = r.next()
	}
	n := copy(p, r.rest)
	if r.rest = r.rest[n:]; n > 0 {
		return n, nil
	}
	return 0, r.err
}
