package wal

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math"

	"github.com/paygrid/paygrid/internal/base/wire"
)

var errMissing = errors.New("missing")

// A loader replays the log, one segment in memory at a time.
type loader struct {
	*Store
	buffer  []byte
	records []loadedRecord
	last    []byte // the last commit, framed and not sealed
	// found has every copy of every entry, oldest first. Which of them count is known only at the end.
	found map[*Log][]foundEntry
}

type loadedRecord struct {
	body []byte
	at   extent
}

type foundEntry struct {
	index uint64
	at    extent
}

// load reads and checks everything, and changes nothing on the disk. It returns the last commit.
func (s *Store) load(names []string) ([]byte, error) {
	bounds := s.manifest.read()
	newest := bounds.newest
	for _, name := range names {
		if number, ok := segmentNumber(name); ok {
			newest = max(newest, number)
		}
	}
	s.end = bounds.start
	l := loader{Store: s, found: map[*Log][]foundEntry{}}
	for number := bounds.oldest; number <= newest; number++ {
		if err := l.loadSegment(number, bounds); err != nil {
			return nil, fmt.Errorf("segment %s: %w", segmentName(number), err)
		}
	}
	if s.end < bounds.synced || len(s.allSegments()) == 0 {
		return nil, errors.New("writes that were synced are missing")
	}
	s.synced.Store(s.end)
	for _, log := range s.allLogs() {
		if err := log.index(l.found[log]); err != nil {
			return nil, err
		}
	}
	return l.last, nil
}

func (l *loader) loadSegment(number uint64, bounds bounds) error {
	f, err := l.folder.Open(segmentName(number))
	if err != nil {
		return err
	}
	var g *segment
	if l.buffer, err = readAll(f, l.buffer); err == nil {
		g, err = openSegment(l.options.keys(), l.buffer, f)
	}
	if err != nil {
		return errors.Join(err, f.Close())
	}
	foreign := g.Number != number || number > bounds.oldest && g.Previous != l.active().Salt ||
		number == bounds.newest && g.Salt != bounds.salt
	g.start = l.end
	l.segments.Store(new(append(l.allSegments(), g)))
	if foreign {
		return errors.New("it, or the one before it, belongs elsewhere")
	}
	for err == nil {
		err = l.loadCommit(g)
	}
	if errors.Is(err, errUnreadable) && !l.commitFollows(g) {
		return nil // the end, torn or not; if it was more, the next segment or the manifest shows that
	}
	return fmt.Errorf("at byte %d: %w", g.offset(l.end), err)
}

// loadCommit replays the commit at the end of what is loaded, if all of it is there.
func (l *loader) loadCommit(g *segment) error {
	offset := g.offset(l.end)
	body, size, err := g.open(l.buffer[offset:], offset)
	if err != nil {
		return err
	}
	commit, ok := decodeCommit(body)
	if !ok || commit.position != l.end || commit.bytes < size {
		return errors.New("writes that were synced are missing before it")
	}
	if commit.bytes > int64(len(l.buffer))-offset {
		return errUnreadable
	}
	l.records = l.records[:0]
	for done := size; done < commit.bytes; done += size {
		if body, size, err = g.open(l.buffer[offset+done:offset+commit.bytes], offset+done); err != nil {
			return err
		}
		l.records = append(l.records, loadedRecord{body, extent{l.end + done, size}})
	}
	for _, record := range l.records {
		if err := l.replay(record); err != nil {
			return err
		}
	}
	l.last, l.end = append(l.last[:0], l.buffer[offset:offset+commit.bytes]...), l.end+commit.bytes
	return nil
}

// commitFollows looks past an unreadable commit for the start of another, which shows that it was synced.
func (l *loader) commitFollows(g *segment) bool {
	length := binary.LittleEndian.AppendUint32(nil, uint32(l.commitRecordBytes()-recordHeaderBytes))
	for offset := g.offset(l.end) + 1; offset < int64(len(l.buffer)); offset++ {
		skipped := bytes.Index(l.buffer[offset:], length)
		if skipped < 0 {
			break
		}
		offset += int64(skipped)
		body, _, _ := g.open(l.buffer[offset:], offset) // nil if it is no record
		if _, ok := decodeCommit(body); ok {
			return true
		}
	}
	return false
}

func (l *loader) replay(record loadedRecord) error {
	r := wire.NewReader(record.body)
	kind, group := r.Byte(), r.Uint()
	if group > math.MaxUint16 {
		return wire.ErrMalformed
	}
	switch log := l.Log(uint16(group)); kind {
	case kindState:
		log.state = decodeState(r)
	case kindAppend, kindMove:
		index := decodeEntry(r).Index
		l.found[log] = append(l.found[log], foundEntry{index, record.at})
		if kind == kindAppend {
			log.state.extend(index)
		}
	default:
		r.Fail()
	}
	return r.Close()
}

// index places each entry that the state covers at its newest copy.
func (l *Log) index(found []foundEntry) error {
	first, last := l.state.first, l.state.last
	if first == 0 && last == 0 {
		return nil
	}
	if first == 0 || first > last || last-first >= uint64(len(found)) {
		return fmt.Errorf("some of the entries %d to %d of group %d are missing", first, last, l.group)
	}
	newest := make([]extent, last-first+1)
	for _, entry := range found {
		if l.state.covers(entry.index) {
			newest[entry.index-first] = entry.at
		}
	}
	l.places = make([]place, 0, len(newest))
	for i, at := range newest {
		if at.bytes == 0 {
			return l.entryError(first+uint64(i), errMissing)
		}
		l.place(at)
	}
	return nil
}
