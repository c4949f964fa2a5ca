package wal

import (
	"errors"
	"slices"

	"github.com/hashicorp/raft"

	"github.com/paygrid/paygrid/internal/base/wire"
)

// A segment of which no more than one part in so many is needed is worth emptying at once.
const sparseRatio = 16

// collect removes segments from the old end. Entries that are still needed are copied forward if
// they are few, or if the log takes more than twice the room that it needs. So no group, however
// idle, holds on to what the others have written since.
func (s *Store) collect() error {
	segments := s.allSegments()
	needed := make([]int64, len(segments))
	excess := -2 * s.options.segmentBytes
	for _, log := range s.allLogs() {
		for _, at := range log.extents() {
			needed[segmentAt(segments, at.position)] += at.bytes
			excess -= 2 * at.bytes
		}
	}
	room := func(i int) int64 { return max(segments[i].Size, segments[i+1].start-segments[i].start) }
	for i := range len(segments) - 1 {
		excess += room(i)
	}
	count := 0
	for copied := int64(0); count < len(segments)-1 && (excess > 0 || needed[count] <= room(count)/sparseRatio); count++ {
		if copied >= s.options.segmentBytes { // the copies may need a spare by now
			s.collectDue.Store(true)
			break
		}
		copied += needed[count]
		excess -= room(count) - needed[count]
	}
	if count == 0 {
		return nil
	}
	return s.collectBefore(segments[count], segments[:count])
}

// collectBefore removes the segments before oldest, once what is needed of them is on disk again.
func (s *Store) collectBefore(oldest *segment, old []*segment) error {
	for _, log := range s.allLogs() {
		if err := log.moveBefore(oldest.start); err != nil {
			return err
		}
	}
	if err := s.flush(); err != nil {
		return err
	}
	return s.writeFailed(s.removeBefore(oldest, old))
}

// removeBefore tells the manifest first, after which it does not matter which files a crash leaves.
func (s *Store) removeBefore(oldest *segment, old []*segment) error {
	err := s.manifest.save(func(b *bounds) { b.oldest, b.start = oldest.Number, oldest.start })
	if err != nil {
		return err
	}
	s.changeSegments(func(segments []*segment) []*segment { return slices.Delete(segments, 0, len(old)) })
	for _, g := range old {
		err = errors.Join(err, g.file.Close(), s.folder.Remove(segmentName(g.Number)))
	}
	return err
}

// moveBefore writes again all that the log needs of what lies before a position.
func (l *Log) moveBefore(position int64) error {
	var unsynced int64
	for index, at := range l.extents() {
		if at.position >= position {
			continue
		}
		select {
		case <-l.store.stop:
			return ErrClosed
		default:
		}
		if err := l.move(index, at); err != nil {
			return err
		}
		if unsynced += at.bytes; unsynced >= stepBytes {
			if err := l.store.flush(); err != nil {
				return err
			}
			unsynced = 0
		}
	}
	return l.update(func() (bool, error) { return l.state.last > 0 || len(l.state.values) > 0, nil })
}

func (l *Log) move(index uint64, from extent) error {
	var entry raft.Log
	if err := l.read(index, from, &entry); err != nil {
		return l.readFailed(index, err)
	}
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if l.extent(index) != from {
		return nil // deleted meanwhile
	}
	return l.store.enqueue(func(w *Write) {
		to := w.add(kindMove, l.group, func(body *wire.Writer) { encodeEntry(body, &entry) })
		l.places[index-l.state.first].position = to.position
	})
}
