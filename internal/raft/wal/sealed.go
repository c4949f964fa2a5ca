package wal

import (
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
)

// A sealed file is written once and read from start to end, as a snapshot is. After the format, a
// salt and their checksum come records like the log's: a description, the contents in chunks, and
// their size. Each opens only at its own offset, so the last shows that none was cut off.
const (
	sealedHeaderBytes = 1 + len(salt{}) + crc32.Size
	chunkBytes        = 128 << 10
	maxChunkRecord    = recordHeaderBytes + 1 + chunkBytes + tagBytes

	kindDescription = 'd'
	kindChunk       = 'k'
	kindEnd         = 'z'
)

// A SealedWriter writes a sealed file. After an error it is of no use.
type SealedWriter struct {
	sealer
	to      io.Writer
	tagRoom int
	offset  int64
	record  []byte // a header, a kind, and what is not yet written
	size    int64
}

// NewSealedWriter begins a file that opens only with the same key and purpose. Its description may
// have up to 128 KiB.
func NewSealedWriter(to io.Writer, key []byte, purpose string, description []byte) (*SealedWriter, error) {
	var random salt
	_, _ = rand.Read(random[:]) // never fails
	sealer, err := newSealer(key, random[:], purpose)
	if err != nil {
		return nil, err
	}
	header := append([]byte{formatVersion}, random[:]...)
	if _, err := to.Write(binary.LittleEndian.AppendUint32(header, crc32.Checksum(header, castagnoli))); err != nil {
		return nil, err
	}
	w := &SealedWriter{sealer: sealer, to: to, tagRoom: tagRoom(key), offset: int64(sealedHeaderBytes)}
	w.record = append(make([]byte, recordHeaderBytes+1, maxChunkRecord), description...)
	return w, w.emit(kindDescription)
}

func (w *SealedWriter) held() int { return len(w.record) - recordHeaderBytes - 1 }

func (w *SealedWriter) Write(p []byte) (written int, err error) {
	for written < len(p) && err == nil {
		n := min(len(p)-written, chunkBytes-w.held())
		w.record = append(w.record, p[written:written+n]...)
		if written += n; w.held() == chunkBytes {
			err = w.emit(kindChunk)
		}
	}
	w.size += int64(written)
	return written, err
}

// Finish writes the end of the file, and returns the size of its contents.
func (w *SealedWriter) Finish() (int64, error) {
	if err := w.emit(kindChunk); err != nil {
		return 0, err
	}
	w.record = binary.LittleEndian.AppendUint64(w.record, uint64(w.size))
	return w.size, w.emit(kindEnd)
}

func (w *SealedWriter) emit(kind byte) error {
	record := append(w.record, make([]byte, w.tagRoom)...)
	record[recordHeaderBytes] = kind
	frame(record)
	w.seal(record, w.offset)
	w.offset += int64(len(record))
	w.record = record[:recordHeaderBytes+1]
	_, err := w.to.Write(record)
	return err
}

// A SealedReader gives the contents of a sealed file, and no byte that it has not checked.
type SealedReader struct {
	Description []byte
	Size        int64

	sealer
	from         io.ReaderAt
	offset, end  int64 // of the chunks that are left
	buffer, rest []byte
}

// OpenSealed checks both ends of a file of so many bytes.
func OpenSealed(from io.ReaderAt, bytes int64, key []byte, purpose string) (*SealedReader, error) {
	r := &SealedReader{from: from, offset: int64(sealedHeaderBytes), buffer: make([]byte, maxChunkRecord)}
	if r.end = bytes - int64(recordHeaderBytes+1+8+tagRoom(key)); r.end < r.offset {
		return nil, errors.New("the file is cut short")
	}
	header := make([]byte, sealedHeaderBytes)
	if _, err := from.ReadAt(header, 0); err != nil {
		return nil, err
	}
	header, checksum := header[:len(header)-crc32.Size], header[len(header)-crc32.Size:]
	if binary.LittleEndian.Uint32(checksum) != crc32.Checksum(header, castagnoli) {
		return nil, errors.New("the file's header is unreadable")
	}
	if header[0] != formatVersion {
		return nil, unknownFormat(header[0])
	}
	var err error
	if r.sealer, err = newSealer(key, header[1:], purpose); err != nil {
		return nil, err
	}
	last, _, err := r.read(kindEnd, r.end, bytes)
	if err == nil && len(last) != 8 {
		err = errUnreadable
	}
	if err != nil {
		return nil, fmt.Errorf("the file is cut short or changed, or belongs elsewhere: %w", err)
	}
	r.Size = int64(binary.LittleEndian.Uint64(last))
	description, size, err := r.read(kindDescription, r.offset, r.end)
	r.Description, r.offset = append(r.Description, description...), r.offset+size
	return r, err
}

func (r *SealedReader) read(kind byte, offset, limit int64) (contents []byte, size int64, err error) {
	data := r.buffer[:min(limit-offset, maxChunkRecord)]
	if n, err := r.from.ReadAt(data, offset); errors.Is(err, io.EOF) {
		data = data[:n] // a caller would take that error for the true end
	} else if err != nil {
		return nil, 0, err
	}
	body, size, err := r.open(data, offset)
	if err == nil && (len(body) == 0 || body[0] != kind) {
		err = errUnreadable
	}
	if err != nil {
		return nil, 0, fmt.Errorf("at byte %d: %w", offset, err)
	}
	return body[1:], size, nil
}

func (r *SealedReader) Read(p []byte) (int, error) {
	for len(r.rest) == 0 {
		if r.offset == r.end {
			return 0, io.EOF
		}
		chunk, size, err := r.read(kindChunk, r.offset, r.end)
		if err != nil {
			return 0, err
		}
		r.rest, r.offset = chunk, r.offset+size
	}
	n := copy(p, r.rest)
	r.rest = r.rest[n:]
	return n, nil
}
