// Package backup owns a cluster's backup: the file, how it is taken from the shards' leaders, and
// how it is loaded into another cluster. The same loader takes an archive: up to a time, or for as long as the
// cluster is a standby.
//
// A file is a line of text, a byte for the format, and frames. A frame is a length in four bytes,
// that many bytes, and the SHA-256 of all before it, so no byte is used before it is checked, and
// checking needs no key. The first frame is the header in JSON, and the last is empty. Those between
// are a gzip stream, each sealed with AES-GCM if the backup is encrypted. It holds the definitions as
// a line of JSON, and then each shard's snapshot.
package backup

import (
	"bytes"
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"errors"
	"hash"
	"io"

	"github.com/paygrid/paygrid/internal/fsm/command"
	"github.com/paygrid/paygrid/internal/kv/api"
)

const (
	magic    = "paygrid backup\n"
	format   = 1
	maxFrame = 1 << 20
)

var errKey = api.ErrInvalid.With("the backup was encrypted with another key; give that one with --key-file, or list it under security.old_encryption_keys")

type header struct {
	api.BackupInfo
	Slots []uint8 `json:"slots,omitempty"` // the shard of each slot, if splits have made the table
}

func (h *header) slots() []uint8 {
	if h.Slots == nil {
		return command.SlotTable(h.Shards)
	}
	return h.Slots
}

// A sealer encrypts or decrypts one file's frames, in order.
type sealer struct {
	cipher cipher.AEAD
	frames uint64
}

// newSealer derives a key from the header. That has a random ID, so no two files share a key, and a
// file whose header was changed does not open.
func newSealer(key, header []byte) (*sealer, error) {
	derived, err := hkdf.Key(sha256.New, key, header, magic, 32)
	if err != nil {
		return nil, err
	}
	block, err := aes.NewCipher(derived)
	if err != nil {
		return nil, err
	}
	gcm, err := cipher.NewGCM(block)
	return &sealer{cipher: gcm}, err
}

func (s *sealer) nonce() []byte {
	s.frames++
	return binary.BigEndian.AppendUint64(make([]byte, 4, 12), s.frames)
}

// A fileWriter puts what is written to it in frames.
type fileWriter struct {
	to     io.Writer // the file, and sum
	sum    hash.Hash
	sealer *sealer
}

func newFileWriter(to io.Writer, info header, key []byte) (*fileWriter, error) {
	w := &fileWriter{sum: sha256.New()}
	w.to = io.MultiWriter(to, w.sum)
	header, err := json.Marshal(info)
	if err == nil && info.Encrypted {
		w.sealer, err = newSealer(key, header)
	}
	if err == nil {
		_, err = w.to.Write(append([]byte(magic), format))
	}
	if err != nil {
		return nil, err
	}
	return w, w.frame(header)
}

func (w *fileWriter) frame(payload []byte) error {
	if _, err := w.to.Write(append(binary.BigEndian.AppendUint32(nil, uint32(len(payload))), payload...)); err != nil {
		return err
	}
	_, err := w.to.Write(w.sum.Sum(nil))
	return err
}

func (w *fileWriter) Write(data []byte) (written int, err error) {
	for written < len(data) {
		payload := data[written:min(len(data), written+maxFrame/2)]
		size := len(payload)
		if w.sealer != nil {
			payload = w.sealer.cipher.Seal(nil, w.sealer.nonce(), payload, nil)
		}
		if err := w.frame(payload); err != nil {
			return written, err
		}
		written += size
	}
	return written, nil
}

// Close marks the file as whole.
func (w *fileWriter) Close() error { return w.frame(nil) }

// A fileReader yields what the frames hold. It gives io.EOF only at the end of a whole file.
type fileReader struct {
	from   io.Reader // feeds sum
	sum    hash.Hash
	offset int64
	sealer *sealer
	info   header
	header []byte
	rest   []byte
	err    error
}

func newFileReader(from io.Reader) (*fileReader, error) {
	r := &fileReader{sum: sha256.New()}
	r.from = io.TeeReader(from, r.sum)
	start := make([]byte, len(magic)+1)
	n, err := io.ReadFull(r.from, start)
	switch r.offset = int64(n); {
	case err != nil && !ended(err):
		return nil, err
	case !bytes.HasPrefix(start, []byte(magic)) || err != nil:
		return nil, api.ErrInvalid.With("this is not a paygrid backup; give the file just as paygrid backup wrote it")
	case start[len(magic)] != format:
		return nil, api.ErrInvalid.With("the backup has format %d, and this release reads format %d: use the release that wrote it", start[len(magic)], format)
	}
	if r.header, err = r.frame(); err != nil {
		return nil, err
	}
	if json.Unmarshal(r.header, &r.info) != nil || r.info.ID == "" || r.info.Shards < 1 || r.info.Shards > command.MaxShards ||
		len(r.info.slots()) != command.Slots {
		return nil, r.damaged()
	}
	return r, nil
}

func ended(err error) bool { return errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) }

func (r *fileReader) damaged() error {
	return api.ErrInvalid.With("the backup is damaged before byte %d; use another copy", r.offset)
}

func (r *fileReader) take(size int) ([]byte, error) {
	data := make([]byte, size)
	n, err := io.ReadFull(r.from, data)
	if r.offset += int64(n); ended(err) {
		return nil, api.ErrInvalid.With("the backup is cut short after %d bytes; use another copy", r.offset)
	}
	return data, err
}

func (r *fileReader) frame() ([]byte, error) {
	length, err := r.take(4)
	if err != nil {
		return nil, err
	}
	size := binary.BigEndian.Uint32(length)
	if size > maxFrame {
		return nil, r.damaged()
	}
	payload, err := r.take(int(size))
	if err != nil {
		return nil, err
	}
	wanted := r.sum.Sum(nil)
	stored, err := r.take(len(wanted))
	if err == nil && !bytes.Equal(stored, wanted) {
		err = r.damaged()
	}
	return payload, err
}

// unlock makes Read decrypt, if the file needs that, with whichever key opens its first frame.
func (r *fileReader) unlock(keys ...[]byte) (err error) {
	switch {
	case !r.info.Encrypted:
	case len(keys) == 0 || keys[0] == nil:
		err = api.ErrInvalid.With("the backup is encrypted, and this node has no security.encryption_key; give the key with --key-file")
	default:
		err = r.findKey(keys)
	}
	return err
}

func (r *fileReader) findKey(keys [][]byte) error {
	first, err := r.next() // still sealed
	if err != nil {
		return unreadable(err)
	}
	for _, key := range keys {
		if r.sealer, err = newSealer(key, r.header); err != nil {
			return err
		}
		if r.rest, err = r.sealer.cipher.Open(nil, r.sealer.nonce(), first, nil); err == nil {
			return nil
		}
	}
	return errKey
}

func (r *fileReader) Read(p []byte) (int, error) {
	for len(r.rest) == 0 && r.err == nil {
		r.rest, r.err = r.next()
	}
	n := copy(p, r.rest)
	r.rest = r.rest[n:]
	return n, r.err
}

func (r *fileReader) next() ([]byte, error) {
	payload, err := r.frame()
	switch {
	case err != nil:
		return nil, err
	case len(payload) == 0:
		if n, _ := io.ReadFull(r.from, make([]byte, 1)); n > 0 {
			return nil, api.ErrInvalid.With("something follows the backup's end at byte %d; use another copy", r.offset)
		}
		return nil, io.EOF
	case r.sealer == nil:
		return payload, nil
	}
	if payload, err = r.sealer.cipher.Open(payload[:0], r.sealer.nonce(), payload, nil); err != nil {
		return nil, errKey // the checksum held
	}
	return payload, nil
}

// Check reads a backup to its end, and returns what it says of itself if it is whole.
func Check(from io.Reader) (api.BackupInfo, error) {
	r, err := newFileReader(from)
	if err != nil {
		return api.BackupInfo{}, err
	}
	_, err = io.Copy(io.Discard, r)
	return r.info.BackupInfo, err
}
