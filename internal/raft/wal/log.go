package wal

import (
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"sort"
	"sync"

	"github.com/hashicorp/raft"

	"github.com/paygrid/paygrid/internal/base/wire"
)

// A Log is one group's entries and votes. It implements raft's LogStore, MonotonicLogStore and
// StableStore. Entries share their bytes with the cache, so nobody may change them.
type Log struct {
	store *Store
	group uint16

	mutex sync.RWMutex // guards the rest, and is taken before the store's
	state state
	// places has one element for each entry. A truncation makes a new slice, and only upkeep changes
	// an element, so upkeep can go through them without the lock.
	places  []place
	tail    tail
	pending *Write
}

// entryOverhead is about what an entry costs in memory and in time, beside its bytes.
const entryOverhead = 128

// A place is where an entry's record lies.
type place struct {
	position int64
	bytes    uint32
	before   int64 // the bytes of this log's earlier records, from any origin
}

func (p place) extent() extent { return extent{p.position, int64(p.bytes)} }

func (p place) after() int64 { return p.before + int64(p.bytes) }

func (l *Log) place(at extent) {
	var before int64
	if n := len(l.places); n > 0 {
		before = l.places[n-1].after()
	}
	l.places = append(l.places, place{at.position, uint32(at.bytes), before})
}

// extent returns zeros for an entry that the log does not hold. The caller holds the lock.
func (l *Log) extent(index uint64) extent {
	if !l.state.covers(index) {
		return extent{}
	}
	return l.places[index-l.state.first].extent()
}

// extents lists the entries as they are when it begins. It is for upkeep alone.
func (l *Log) extents() iter.Seq2[uint64, extent] {
	return func(yield func(uint64, extent) bool) {
		l.mutex.RLock()
		first, places := l.state.first, l.places
		l.mutex.RUnlock()
		for i, p := range places {
			if !yield(first+uint64(i), p.extent()) {
				return
			}
		}
	}
}

// IsMonotonic tells raft that the log can have no gaps, so that it clears it after a snapshot arrives.
func (*Log) IsMonotonic() bool { return true }

// Range returns the first and last index, or zeros if the log is empty.
func (l *Log) Range() (first, last uint64) {
	l.mutex.RLock()
	defer l.mutex.RUnlock()
	return l.state.first, l.state.last
}

// FirstIndex implements raft.LogStore.
func (l *Log) FirstIndex() (uint64, error) {
	first, _ := l.Range()
	return first, nil
}

// LastIndex implements raft.LogStore.
func (l *Log) LastIndex() (uint64, error) {
	_, last := l.Range()
	return last, nil
}

// BytesAfter returns about how much room the entries above index take.
func (l *Log) BytesAfter(index uint64) int64 {
	l.mutex.RLock()
	defer l.mutex.RUnlock()
	if index >= l.state.last {
		return 0
	}
	return l.lastBytes(int(l.state.last - max(index, l.state.first-1)))
}

// CountWithin returns how many of the newest entries fit in so many bytes.
func (l *Log) CountWithin(bytes int64) uint64 {
	l.mutex.RLock()
	defer l.mutex.RUnlock()
	return uint64(sort.Search(len(l.places), func(n int) bool { return l.lastBytes(n+1) > bytes }))
}

func (l *Log) lastBytes(count int) int64 {
	n := len(l.places)
	return l.places[n-1].after() - l.places[n-count].before + int64(count)*entryOverhead
}

// GetLog implements raft.LogStore. An entry that is not as it was written stops the store.
func (l *Log) GetLog(index uint64, entry *raft.Log) error {
	var failedAt extent
	var failure error
	for {
		l.mutex.RLock()
		at, cached := l.extent(index), l.tail.get(index, entry)
		l.mutex.RUnlock()
		switch {
		case cached:
			return nil
		case at == extent{}:
			return raft.ErrLogNotFound
		case at == failedAt: // so its segment was not removed meanwhile
			return l.readFailed(index, failure)
		case at.position >= l.store.synced.Load():
			if err := l.store.flush(); err != nil {
				return err
			}
		}
		if failedAt, failure = at, l.read(index, at, entry); failure == nil {
			return nil
		}
	}
}

func (l *Log) read(index uint64, at extent, entry *raft.Log) error {
	segments := l.store.allSegments()
	i := segmentAt(segments, at.position)
	if i < 0 {
		return errMissing
	}
	data, offset := make([]byte, at.bytes), segments[i].offset(at.position)
	if _, err := segments[i].file.ReadAt(data, offset); err != nil {
		return err
	}
	body, _, err := segments[i].open(data, offset)
	if err != nil {
		return err
	}
	r := wire.NewReader(body)
	_, group := r.Byte(), r.Uint()
	if *entry = decodeEntry(r); group != uint64(l.group) || entry.Index != index {
		r.Fail()
	}
	return r.Close()
}

func (l *Log) readFailed(index uint64, err error) error {
	if errors.Is(err, fs.ErrClosed) {
		return ErrClosed
	}
	return l.store.Fail(Damaged(l.store.options.Dir, l.entryError(index, err)))
}

func (l *Log) entryError(index uint64, err error) error {
	return fmt.Errorf("entry %d of group %d: %w", index, l.group, err)
}
