package wal

import (
	"slices"
	"sort"
)

func (s *Store) allSegments() []*segment { return *s.segments.Load() }

func (s *Store) active() *segment {
	segments := s.allSegments()
	return segments[len(segments)-1]
}

// changeSegments gives change a copy, so that readers need no lock.
func (s *Store) changeSegments(change func([]*segment) []*segment) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.segments.Store(new(change(slices.Clone(s.allSegments()))))
}

// advance makes the spare the active segment.
func (s *Store) advance(position int64) {
	spare := s.spare.Load()
	spare.start = position
	s.changeSegments(func(segments []*segment) []*segment { return append(segments, spare) })
	s.spare.Store(nil)
}

// segmentAt returns the index of the segment that holds a position, or -1.
func segmentAt(segments []*segment, position int64) int {
	return sort.Search(len(segments), func(i int) bool { return segments[i].start > position }) - 1
}

func (s *Store) spareIsDue() bool {
	if s.spare.Load() != nil {
		return false
	}
	active := s.active()
	return active.offset(s.synced.Load()) > active.Size/2
}

func (s *Store) nextSegmentBytes() int64 { return min(2*s.active().Size, s.options.segmentBytes) }

// upkeep does what commits should not wait for: it prepares the next segment, and removes old ones.
// A failure has stopped the store.
func (s *Store) upkeep() error {
	for {
		if err := s.Err(); err != nil {
			return err
		}
		if s.spareIsDue() {
			if err := s.prepare(s.nextSegmentBytes()); err != nil {
				return err
			}
		}
		if !s.collectDue.Swap(false) && s.collectedAt == s.active() {
			return nil
		}
		s.collectedAt = s.active()
		if err := s.collect(); err != nil {
			return err
		}
	}
}
