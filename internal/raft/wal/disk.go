package wal

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/google/renameio/v2"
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

// MakeDir creates a private folder and its parents, so that they survive a power loss.
func MakeDir(dir string) error {
	if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	parent := filepath.Dir(dir)
	if err := MakeDir(parent); err != nil {
		return err
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	return SyncPath(parent)
}

// ReplaceFile writes a private file, so that a power loss leaves either the old contents or the new,
// and after it returns, the new.
func ReplaceFile(path string, data []byte) error {
	dir := filepath.Dir(path)
	file, err := renameio.TempFile(dir, path) // WriteFile would keep the old file's mode
	if err != nil {
		return err
	}
	if _, err = file.Write(data); err == nil {
		err = file.CloseAtomicallyReplace()
	}
	if err != nil {
		return errors.Join(err, file.Cleanup())
	}
	return SyncPath(dir)
}

// SyncPath makes a file's contents, or a folder's list of names, survive a power loss.
func SyncPath(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}
