// Package format1 reads the log store of format 1, so that wal can convert it. That is one badger
// database with three kinds of key:
//
//   - An entry, cut into parts.
//   - A group's record: the range of its log, and its values. An entry exists only while the record
//     covers it.
//   - The head: the format and a digest of all records, rewritten by every transaction.
//
// Badger takes a bad checksum in its write-ahead file for a torn end, and drops the rest in
// silence. So Read checks the head against a mark kept outside badger, the records against the
// head, and the entries against the records.
package format1

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"log/slog"
	"math"
	"os"
	"path/filepath"
	"slices"

	"github.com/cespare/xxhash/v2"
	"github.com/dgraph-io/badger/v4"
	"github.com/hashicorp/raft"

	"github.com/paygrid/paygrid/internal/base/badgerdir"
	"github.com/paygrid/paygrid/internal/base/wire"
)

// Magic opens the file MANIFEST.
const Magic = "Bdgr"

const (
	entryPrefix  = 'e' // then the group, the index and the part
	recordPrefix = 'g' // then the group
	headPrefix   = 'h'

	partBytes = 256 << 10
	// An entry opens with its whole length, and a checksum of its first key and all that follows.
	entryHeaderBytes = 4 + 4
	// The mark holds the version of a transaction that was synced.
	markName = "SYNCED"
)

// Owns reports whether only this format has a file of that name.
func Owns(name string) bool {
	return slices.Contains([]string{".sst", ".mem", ".vlog"}, filepath.Ext(name)) ||
		slices.Contains([]string{markName, "DISCARD", "KEYREGISTRY", "REWRITE-KEYREGISTRY", "MANIFEST-REWRITE"}, name)
}

// A Visitor is given each group's values, and then each group's entries in order.
type Visitor struct {
	Values func(group uint16, values map[string][]byte) error
	Entry  func(group uint16, entry *raft.Log) error
}

// A span is the entries of a group that are still to be read.
type span struct{ next, last uint64 }

func (s span) done() bool { return s.next == 0 || s.next > s.last }

// Read checks all that dir holds as it passes it on. What it passed on is good only if it succeeds.
func Read(dir string, key []byte, logger *slog.Logger, visit Visitor) (err error) {
	if used, err := badgerdir.WasUsed(dir, markName); err != nil || !used {
		return err
	}
	db, err := openBadger(dir, key, logger)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, db.Close()) }()
	defer badgerdir.CatchBadBlock(&err)
	var synced [8]byte
	mark, err := os.ReadFile(filepath.Join(dir, markName))
	if err != nil && (db.MaxVersion() > 0 || !errors.Is(err, fs.ErrNotExist)) {
		return err
	}
	copy(synced[:], mark)
	version := max(db.MaxVersion(), binary.BigEndian.Uint64(synced[:]))
	if version == 0 {
		return nil
	}
	view := db.NewTransactionAt(math.MaxUint64, false)
	defer view.Discard()
	item, err := view.Get([]byte{headPrefix})
	if errors.Is(err, badger.ErrKeyNotFound) || err == nil && item.Version() < version {
		return errors.New("writes that were synced are missing")
	} else if err != nil {
		return err
	}
	head, err := item.ValueCopy(nil)
	if err != nil {
		return err
	}
	spans, err := readRecords(view, head, visit)
	if err != nil {
		return err
	}
	return readEntries(view, spans, visit)
}

func readRecords(view *badger.Txn, head []byte, visit Visitor) (map[uint16]span, error) {
	items := view.NewIterator(badger.IteratorOptions{Prefix: []byte{recordPrefix}})
	defer items.Close()
	spans := map[uint16]span{}
	var digest uint64
	for items.Rewind(); items.Valid(); items.Next() {
		data, err := items.Item().ValueCopy(nil)
		if err != nil {
			return nil, err
		}
		group := binary.BigEndian.Uint16(items.Item().Key()[1:])
		share := xxhash.NewWithSeed(uint64(group))
		_, _ = share.Write(data) // never fails
		digest ^= share.Sum64()

		r, values := wire.NewReader(data), map[string][]byte{}
		spans[group] = span{r.Uint(), r.Uint()}
		for r.More() {
			name := r.Text()
			values[name] = r.Bytes()
		}
		if err := errors.Join(r.Close(), visit.Values(group, values)); err != nil {
			return nil, err
		}
	}
	if !bytes.Equal(head, binary.BigEndian.AppendUint64([]byte{1}, digest)) {
		return nil, errors.New("the votes or the range of a log are not as they were written")
	}
	return spans, nil
}

func readEntries(view *badger.Txn, spans map[uint16]span, visit Visitor) error {
	items := view.NewIterator(badger.IteratorOptions{Prefix: []byte{entryPrefix}})
	defer items.Close()
	var data []byte // the parts so far of the entry that is due next
	for items.Rewind(); items.Valid(); items.Next() {
		item := items.Item()
		group := binary.BigEndian.Uint16(item.Key()[1:])
		due := spans[group]
		if due.done() || !bytes.Equal(item.Key(), entryKey(group, due.next, (len(data)+partBytes-1)/partBytes)) {
			continue // left by an append or a truncation that was interrupted
		}
		part, err := item.ValueCopy(nil)
		if err != nil {
			return err
		}
		if data = append(data, part...); len(data) < entryHeaderBytes || len(data) < int(binary.BigEndian.Uint32(data)) {
			continue
		}
		entry, err := decodeEntry(group, due.next, data)
		if err != nil {
			return fmt.Errorf("entry %d of group %d: %w", due.next, group, err)
		}
		if err := visit.Entry(group, entry); err != nil {
			return err
		}
		spans[group], data = span{due.next + 1, due.last}, nil
	}
	for group, due := range spans {
		if !due.done() {
			return fmt.Errorf("entry %d of group %d: missing", due.next, group)
		}
	}
	return nil
}

func entryKey(group uint16, index uint64, part int) []byte {
	key := binary.BigEndian.AppendUint16([]byte{entryPrefix}, group)
	key = binary.BigEndian.AppendUint64(key, index)
	return binary.BigEndian.AppendUint16(key, uint16(part))
}

func decodeEntry(group uint16, index uint64, data []byte) (*raft.Log, error) {
	body := data[entryHeaderBytes:]
	if binary.BigEndian.Uint32(data[4:]) != crc32.Update(crc32.ChecksumIEEE(entryKey(group, index, 0)), crc32.IEEETable, body) {
		return nil, errors.New("wrong checksum")
	}
	r := wire.NewReader(body)
	entry := &raft.Log{Index: index, Term: r.Uint(), Type: raft.LogType(r.Byte()), Extensions: r.Bytes(), Data: r.Bytes()}
	return entry, r.Close()
}
