package wal

import (
	"bytes"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"hash"
	"hash/crc32"
	"log/slog"
	"sync"
)

// Format 1 has a file of the same name, and its release refuses a folder in which it cannot read
// that. So one rename both ends a conversion and keeps that release from taking the folder for empty.
const (
	manifestName    = "MANIFEST"
	newManifestName = manifestName + ".new"
	manifestMagic   = "paygrid log\n"
)

// bounds say what the folder must hold.
type bounds struct {
	oldest, newest uint64 // segments
	salt           salt   // of the newest, which names the one before it, and so on
	start          int64  // the position at which the oldest begins
	// synced is written after each commit, but is not synced itself. It may lag and never leads, so
	// a log that ends before it has lost acknowledged writes.
	synced int64
}

// A manifest is the file that holds the bounds. It fits a sector, and is overwritten in place: the
// magic, the format, a check of the key, the bounds, a signature and a checksum.
//
// It holds all that twice, written one after the other. The system may write the sector back in the
// middle of a change, and a power loss then leaves the copy that was changing unreadable.
type manifest struct {
	file file

	mutex  sync.Mutex
	bounds bounds
	signer hash.Hash
	buffer []byte // opens with the part that never changes
}

const manifestPrefixBytes = len(manifestMagic) + 1 + sha256.Size

// newSigner without a key gives a mere checksum.
func newSigner(key []byte, purpose string) hash.Hash {
	derived := hmac.New(sha256.New, key)
	derived.Write([]byte(purpose))
	return hmac.New(sha256.New, derived.Sum(nil))
}

func newManifest(f file, key []byte) *manifest {
	m := &manifest{file: f, bounds: bounds{oldest: 1}}
	m.setKey(key)
	return m
}

// setKey counts from the next write on. Only Open calls it.
func (m *manifest) setKey(key []byte) {
	m.buffer = newSigner(key, "paygrid key check").Sum(append([]byte(manifestMagic), formatVersion))
	m.signer = newSigner(key, "paygrid manifest")
}

func (m *manifest) encode() []byte {
	data := m.buffer[:manifestPrefixBytes]
	for _, number := range [...]uint64{m.bounds.oldest, m.bounds.newest, uint64(m.bounds.start), uint64(m.bounds.synced)} {
		data = binary.LittleEndian.AppendUint64(data, number)
	}
	data = append(data, m.bounds.salt[:]...)
	m.signer.Reset()
	m.signer.Write(data)
	data = m.signer.Sum(data)
	m.buffer = binary.LittleEndian.AppendUint32(data, crc32.Checksum(data, castagnoli))
	return m.buffer
}

func isWhole(manifestCopy []byte) bool {
	end := len(manifestCopy) - crc32.Size
	return end > len(manifestMagic) && binary.LittleEndian.Uint32(manifestCopy[end:]) == crc32.Checksum(manifestCopy[:end], castagnoli)
}

func (m *manifest) decode(dir string, copies []byte, oldKeys [][]byte, logger *slog.Logger) error {
	data, second := copies[:len(copies)/2], copies[len(copies)/2:]
	switch {
	case !isWhole(data) && !isWhole(second):
		return Damaged(dir, errors.New(manifestName+" is unreadable"))
	case !isWhole(data) || !isWhole(second):
		logger.Warn("one of the two copies in "+manifestName+" is unreadable; unless the power failed, check the disk", "folder", dir)
		if isWhole(second) {
			data = second
		}
	}
	if format := data[len(manifestMagic)]; format != formatVersion {
		return fmt.Errorf("%s: %w", dir, unknownFormat(format))
	}
	for ; !bytes.HasPrefix(data, m.buffer[:manifestPrefixBytes]); oldKeys = oldKeys[1:] {
		if len(oldKeys) == 0 {
			return wrongKey(dir)
		}
		m.setKey(oldKeys[0])
	}
	if rest := data[manifestPrefixBytes:]; len(data) == len(m.encode()) {
		number := func(i int) uint64 { return binary.LittleEndian.Uint64(rest[8*i:]) }
		m.bounds = bounds{oldest: number(0), newest: number(1), start: int64(number(2)), synced: int64(number(3)), salt: salt(rest[32:])}
	}
	if !hmac.Equal(data, m.encode()) {
		return Damaged(dir, errors.New(manifestName+" is not as it was written"))
	}
	return nil
}

func unknownFormat(format byte) error {
	return fmt.Errorf("%w (format %d, not %d); run the version of paygrid that wrote it", ErrFormat, format, formatVersion)
}

func wrongKey(dir string) error {
	return fmt.Errorf("%s: %w; start with the original key, or with none if it had none", dir, ErrWrongKey)
}

func (m *manifest) read() bounds {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	return m.bounds
}

// write changes the bounds in a way that survives the process, but perhaps not a power loss.
func (m *manifest) write(change func(*bounds)) error {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	change(&m.bounds)
	data := m.encode()
	_, err := m.file.WriteAt(data, 0)
	if err == nil {
		_, err = m.file.WriteAt(data, int64(len(data)))
	}
	return err
}

// save is write with a sync, which does not hold up other writes.
func (m *manifest) save(change func(*bounds)) error {
	if err := m.write(change); err != nil {
		return err
	}
	return m.file.Sync()
}
