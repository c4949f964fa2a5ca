package wal

import (
	"runtime"
	"time"

	"github.com/paygrid/paygrid/internal/base/wait"
	"github.com/paygrid/paygrid/internal/base/wire"
)

const (
	// An append waits while this much is waiting for the disk already.
	backlogBytes = 4 << 20
	// A larger buffer is not kept for the next commit.
	keptBufferBytes = 1 << 20
	spaceInterval   = 100 * time.Millisecond
)

// A Write is one commit: records of any groups that reach the disk together or not at all, after
// those of all earlier Writes.
type Write struct {
	store    *Store
	position int64
	records  wire.Writer
	done     chan struct{}
	err      error
}

// Wait returns once the write is on disk or has failed. A nil Write is on disk. If the disk is idle,
// the caller does the work itself, which saves two switches of goroutine.
func (w *Write) Wait() error {
	if w == nil {
		return nil
	}
	select {
	case <-w.done:
	default:
		w.store.tryCommit(w)
		<-w.done
	}
	return w.err
}

// add encodes a record straight into the buffer that goes to the disk.
func (w *Write) add(kind byte, group uint16, encode func(*wire.Writer)) extent {
	from := len(w.records.Buffer)
	w.reserve(recordHeaderBytes)
	w.records.Byte(kind)
	w.records.Uint(uint64(group))
	encode(&w.records)
	w.reserve(w.store.tagRoom)
	frame(w.records.Buffer[from:])
	return extent{w.position + int64(from), int64(len(w.records.Buffer) - from)}
}

func (w *Write) reserve(bytes int) {
	w.records.Buffer = append(w.records.Buffer, make([]byte, bytes)...)
}

func (s *Store) commitRecordBytes() int { return recordHeaderBytes + commitBodyBytes + s.tagRoom }

// enqueue lets fill add records to the next commit. The caller must wait for it, or call hurry.
func (s *Store) enqueue(fill func(*Write)) error {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.closed {
		return ErrClosed
	}
	if s.filling == nil {
		s.filling = &Write{store: s, position: s.end, done: make(chan struct{})}
		if n := len(s.buffers); n > 0 {
			s.filling.records.Buffer, s.buffers = s.buffers[n-1], s.buffers[:n-1]
		}
		s.filling.reserve(s.commitRecordBytes())
	}
	fill(s.filling)
	if len(s.filling.records.Buffer) >= backlogBytes {
		s.backlog.Store(s.filling)
	}
	return nil
}

// hurry starts the next commit with nobody waiting for it. One that is running does so as it ends.
func (s *Store) hurry() {
	s.mutex.Lock()
	due := s.filling != nil && s.committing == nil
	s.mutex.Unlock()
	if due {
		wait.Signal(s.commitDue)
	}
}

// latest returns the last Write that is not yet on disk, or nil.
func (s *Store) latest() *Write {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.filling != nil {
		return s.filling
	}
	return s.committing
}

// flush returns once all that was enqueued is on disk.
func (s *Store) flush() error {
	_ = s.latest().Wait() // a failure has stopped the store
	return s.Err()
}

// tryCommit commits w if it is next and no commit is running.
func (s *Store) tryCommit(w *Write) {
	s.mutex.Lock()
	if w == nil || w != s.filling || s.committing != nil {
		s.mutex.Unlock()
		return
	}
	s.committing = w
	if s.logCount.Load() > 2 { // more than the meta group and one shard
		// One read from a peer wakes several groups. Yielding lets the rest join this sync.
		s.mutex.Unlock()
		runtime.Gosched()
		s.mutex.Lock()
	}
	records := w.records.Buffer
	s.filling, w.records.Buffer = nil, nil
	s.end += int64(len(records))
	s.mutex.Unlock()

	w.err = s.commit(w.position, records)

	s.mutex.Lock()
	s.committing = nil
	if cap(records) <= keptBufferBytes {
		s.buffers = append(s.buffers, records[:0])
	}
	more := s.filling != nil
	s.mutex.Unlock()
	close(w.done)
	if more {
		wait.Signal(s.commitDue)
	}
}

func (s *Store) commit(position int64, records []byte) error {
	if err := s.Err(); err != nil {
		return err
	}
	began := time.Now()
	if began.Sub(s.spaceChecked) >= spaceInterval {
		if err := s.CheckSpace(); err != nil {
			return s.Fail(err)
		}
		s.spaceChecked = began
	}
	end := position + int64(len(records))
	active, err := s.segmentFor(position, end)
	if err != nil {
		return err
	}
	encodeCommit(records[recordHeaderBytes:], extent{position, end - position})
	frame(records[:s.commitRecordBytes()])
	active.seal(records, active.offset(position))
	_, err = active.file.WriteAt(records, active.offset(position))
	if err == nil {
		err = active.file.Sync()
	}
	if err == nil {
		err = s.manifest.write(func(b *bounds) { b.synced = end })
	}
	if err != nil {
		return s.writeFailed(err)
	}
	s.synced.Store(end)
	s.commits.Add(1)
	s.syncs.Observe(time.Since(began).Seconds())
	if s.spareIsDue() {
		wait.Signal(s.upkeepDue)
	}
	return nil
}

// segmentFor moves on to the spare if a commit does not fit the active segment. While there is no
// spare the file grows, since slower syncs are better than a stall. That has a limit, as Open reads
// a segment whole.
func (s *Store) segmentFor(position, end int64) (*segment, error) {
	active := s.active()
	if active.offset(end) <= active.Size || position == active.start {
		return active, nil
	}
	if active.offset(position) > 2*s.options.segmentBytes {
		if err := s.prepare(s.nextSegmentBytes()); err != nil {
			return nil, err
		}
	}
	if s.spare.Load() != nil {
		s.advance(position)
		wait.Signal(s.upkeepDue)
	}
	return s.active(), nil
}
