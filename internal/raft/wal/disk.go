package wal

import (
	"cmp"
	"errors"
	"fmt"
	"syscall"
)

// The store stops while the disk has this much left, so that the node can still end in good order,
// and whatever shares the disk keeps working.
const reserveBytes = 256 << 20

// CheckSpace returns an ErrDiskFull if the disk has less free than the store's reserve.
func (s *Store) CheckSpace() error {
	// A disk that cannot answer fails the next sync, with the true cause.
	if free, size := s.Disk(); size == 0 || free >= reserveBytes {
		return nil
	}
	return fmt.Errorf("%w: %s needs %d MiB free; make room or enlarge the volume, then start the node again",
		ErrDiskFull, s.options.Dir, reserveBytes>>20)
}

// Disk returns the free space and the size of the store's disk, or zeros if it does not answer.
func (s *Store) Disk() (free, size int64) { return s.folder.Space() }

func (s *Store) writeFailed(err error) error { return s.WriteFailed(s.options.Dir, err) }

// WriteFailed stops the store because of a write to a folder, unless err is nil.
func (s *Store) WriteFailed(dir string, err error) error {
	if err == nil {
		return nil
	}
	if full := s.CheckSpace(); full != nil {
		return s.Fail(full)
	}
	advice := cmp.Or(systemAdvice(dir, err), "check the disk")
	if errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) { // a quota, or no inodes
		err = fmt.Errorf("%w (%w)", ErrDiskFull, err)
	}
	return s.Fail(fmt.Errorf("cannot write to %s: %w; %s, then start the node again", dir, err, advice))
}
