package wal

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"hash/crc32"
)

// A record is a length, a checksum, and so many bytes: a body, which with a key is encrypted and
// followed by a tag.
const (
	recordHeaderBytes = 4 + 4
	tagBytes          = 16
)

var (
	castagnoli = crc32.MakeTable(crc32.Castagnoli)

	// errUnreadable is what a torn write leaves, but so does damage.
	errUnreadable = errors.New("a record is unreadable")
	errForged     = errors.New("a record was changed by someone without the key")
)

// A sealer ties records to their offsets in one file: anywhere else they do not open. The offset is
// the nonce, so a salt may serve only one file, which is written once.
type sealer struct {
	seed uint32
	aead cipher.AEAD // nil without a key
}

func newSealer(key, salt []byte, purpose string) (sealer, error) {
	derived, err := hkdf.Key(sha256.New, key, salt, purpose, 32)
	if err != nil {
		return sealer{}, err
	}
	s := sealer{seed: crc32.Update(crc32.Checksum(salt, castagnoli), castagnoli, []byte(purpose))}
	if len(key) == 0 {
		return s, nil
	}
	block, err := aes.NewCipher(derived)
	if err != nil {
		return sealer{}, err
	}
	s.aead, err = cipher.NewGCM(block)
	return s, err
}

// tagRoom is what a record needs after its body.
func tagRoom(key []byte) int {
	if len(key) == 0 {
		return 0
	}
	return tagBytes
}

// frame completes a record of which only the body is filled in, so that seal can find its end.
func frame(record []byte) {
	binary.LittleEndian.PutUint32(record, uint32(len(record)-recordHeaderBytes))
}

func recordBytes(header []byte) int64 {
	return recordHeaderBytes + int64(binary.LittleEndian.Uint32(header))
}

func (s sealer) checksum(payload []byte, offset int64) uint32 {
	return crc32.Update(s.seed^uint32(offset), castagnoli, payload)
}

func nonceAt(offset int64) []byte {
	return binary.LittleEndian.AppendUint64(make([]byte, 4, 12), uint64(offset))
}

// seal encrypts and checksums, in place, framed records that will be written at offset.
func (s sealer) seal(records []byte, offset int64) {
	for len(records) > 0 {
		size := recordBytes(records)
		payload := records[recordHeaderBytes:size]
		if s.aead != nil {
			s.aead.Seal(payload[:0], nonceAt(offset), payload[:len(payload)-tagBytes], nil)
		}
		binary.LittleEndian.PutUint32(records[4:], s.checksum(payload, offset))
		records, offset = records[size:], offset+size
	}
}

// open checks the record that data starts with, and decrypts it in place.
func (s sealer) open(data []byte, offset int64) (body []byte, size int64, err error) {
	if len(data) < recordHeaderBytes {
		return nil, 0, errUnreadable
	}
	if size = recordBytes(data); size == recordHeaderBytes || size > int64(len(data)) {
		return nil, 0, errUnreadable
	}
	body = data[recordHeaderBytes:size]
	if binary.LittleEndian.Uint32(data[4:]) != s.checksum(body, offset) {
		return nil, 0, errUnreadable
	}
	if s.aead != nil {
		if body, err = s.aead.Open(body[:0], nonceAt(offset), body, nil); err != nil {
			return nil, 0, errForged
		}
	}
	return body, size, nil
}
