package wal

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"strconv"
	"strings"
)

const (
	segmentExtension = ".seg"
	// A segment has this name until it is ready, so one that has a number has a whole header.
	unreadyName = "segment.new"

	// Segments start small, for a node that writes little, and double as they fill.
	maxSegmentBytes = 16 << 20
	segmentGrowth   = 64
	// A commit's sync can get behind one step of preparing a segment, or of emptying one.
	stepBytes = 256 << 10

	segmentHeaderBytes = 8 + 8 + 2*len(salt{}) + sha256.Size
)

// An extent is a stretch of the log, as if that were one endless file.
type extent struct{ position, bytes int64 }

// A salt is random, and tells a segment from all others, in this folder or a copy of it.
type salt [16]byte

// A segmentHeader opens a segment, and is followed by its signature.
type segmentHeader struct {
	Number         uint64
	Size           int64 // as prepared; commits may have gone past it
	Salt, Previous salt
}

// A segment is one file of the log. It holds whole commits.
type segment struct {
	segmentHeader
	sealer
	file  file
	start int64 // the position of its first commit
}

func segmentName(number uint64) string { return fmt.Sprintf("%010d%s", number, segmentExtension) }

func segmentNumber(name string) (number uint64, ok bool) {
	number, _ = strconv.ParseUint(strings.TrimSuffix(name, segmentExtension), 10, 64) // the name is compared
	return number, name == segmentName(number)
}

func (g *segment) offset(position int64) int64 { return int64(segmentHeaderBytes) + position - g.start }

func (h segmentHeader) encode(key []byte) []byte {
	data, _ := binary.Append(nil, binary.LittleEndian, h) // its size is fixed
	signer := newSigner(key, "paygrid segment header")
	signer.Write(data)
	return signer.Sum(data)
}

func newSegment(key []byte, header segmentHeader, f file) (*segment, error) {
	sealer, err := newSealer(key, header.Salt[:], "paygrid segment")
	return &segment{segmentHeader: header, sealer: sealer, file: f}, err
}

func decodeSegmentHeader(key, data []byte) (h segmentHeader, err error) {
	_, err = binary.Decode(data, binary.LittleEndian, &h)
	switch {
	case err != nil || int64(len(data)) < h.Size || len(data) < segmentHeaderBytes:
		return h, errors.New("it is cut short")
	case !hmac.Equal(data[:segmentHeaderBytes], h.encode(key)):
		return h, errors.New("its header is not as it was written")
	}
	return h, nil
}

// openSegment gives a segment the key that signed its header.
func openSegment(keys [][]byte, data []byte, f file) (_ *segment, err error) {
	for _, key := range keys {
		var header segmentHeader
		if header, err = decodeSegmentHeader(key, data); err == nil {
			return newSegment(key, header, f)
		}
	}
	return nil, err
}

// prepare makes the segment after the newest, unless one is waiting.
func (s *Store) prepare(size int64) error {
	s.preparing.Lock()
	defer s.preparing.Unlock()
	if s.spare.Load() != nil {
		return nil
	}
	if err := s.CheckSpace(); err != nil {
		return s.Fail(err)
	}
	newest := s.manifest.read()
	header := segmentHeader{Number: newest.newest + 1, Size: size, Previous: newest.salt}
	_, _ = rand.Read(header.Salt[:]) // never fails
	f, err := s.folder.Create(unreadyName)
	if err != nil {
		return s.writeFailed(err)
	}
	spare, err := newSegment(s.options.EncryptionKey, header, f)
	if err == nil {
		err = s.fill(spare)
	}
	if err == nil {
		err = s.enlist(spare)
	}
	if err != nil {
		return errors.Join(s.writeFailed(err), f.Close())
	}
	s.spare.Store(spare)
	return nil
}

// fill writes the whole file, so that a commit's sync changes nothing but data. Blocks that were
// only reserved, as by fallocate, would cost each sync a commit of the file system's own journal.
func (s *Store) fill(g *segment) error {
	step := make([]byte, min(stepBytes, g.Size))
	copy(step, g.encode(s.options.EncryptionKey))
	for at := int64(0); at < g.Size; at += stepBytes {
		if _, err := g.file.WriteAt(step[:min(stepBytes, g.Size-at)], at); err != nil {
			return err
		}
		if err := g.file.Sync(); err != nil {
			return err
		}
		clear(step[:segmentHeaderBytes])
	}
	return nil
}

// enlist names a segment in the folder and then in the manifest, before it holds anything. So it
// cannot go missing unnoticed.
func (s *Store) enlist(g *segment) error {
	if err := s.folder.Rename(unreadyName, segmentName(g.Number)); err != nil {
		return err
	}
	if err := s.folder.Sync(); err != nil {
		return err
	}
	return s.manifest.save(func(b *bounds) { b.newest, b.salt = g.Number, g.Salt })
}
