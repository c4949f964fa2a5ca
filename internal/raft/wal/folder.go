package wal

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/paygrid/paygrid/internal/base/durable"
)

// A folder is all that the store asks of a disk, so that a test can put a worse one in its place.
type folder interface {
	List() ([]string, error)
	Open(name string) (file, error)
	Create(name string) (file, error) // empties a file that exists
	Rename(from, to string) error
	Remove(name string) error
	Sync() error // makes the names survive a power loss
	Space() (free, size int64)
	Close() error
}

type file interface {
	io.ReaderAt
	io.WriterAt
	io.Closer
	Size() (int64, error)
	Sync() error // makes the contents and the size survive a power loss
}

// readAll reuses buffer if it is large enough.
func readAll(f file, buffer []byte) ([]byte, error) {
	size, err := f.Size()
	if err != nil {
		return nil, err
	}
	buffer = slices.Grow(buffer[:0], int(size))[:size]
	_, err = f.ReadAt(buffer, 0)
	return buffer, err
}

// A lockedFolder is a folder of the system's, which no other store can open until it is closed.
type lockedFolder struct{ *os.File }

func lockFolder(dir string) (folder, error) {
	if err := durable.MakeDir(dir); err != nil {
		return nil, err
	}
	opened, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	err = syscall.Flock(int(opened.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
	if errors.Is(err, syscall.EWOULDBLOCK) {
		err = fmt.Errorf("%s: %w; stop that process, or give this node a folder of its own", dir, ErrLocked)
	}
	if err != nil {
		return nil, errors.Join(err, opened.Close())
	}
	return lockedFolder{opened}, nil
}

func (f lockedFolder) path(name string) string { return filepath.Join(f.Name(), name) }

func (f lockedFolder) List() ([]string, error) {
	if _, err := f.Seek(0, io.SeekStart); err != nil {
		return nil, err
	}
	return f.Readdirnames(0)
}

func (f lockedFolder) Open(name string) (file, error) { return f.open(name, 0) }

func (f lockedFolder) Create(name string) (file, error) { return f.open(name, os.O_CREATE|os.O_TRUNC) }

func (f lockedFolder) open(name string, flags int) (file, error) {
	opened, err := os.OpenFile(f.path(name), os.O_RDWR|flags, 0o600)
	if err != nil {
		return nil, err
	}
	return systemFile{opened}, nil
}

func (f lockedFolder) Rename(from, to string) error { return os.Rename(f.path(from), f.path(to)) }

func (f lockedFolder) Remove(name string) error { return os.Remove(f.path(name)) }

// Space returns zeros if the disk does not answer.
func (f lockedFolder) Space() (free, size int64) {
	var disk syscall.Statfs_t
	if err := syscall.Statfs(f.Name(), &disk); err != nil {
		return 0, 0
	}
	return int64(disk.Bavail * uint64(disk.Bsize)), int64(disk.Blocks * uint64(disk.Bsize))
}

type systemFile struct{ *os.File }

func (f systemFile) Size() (int64, error) { return f.Seek(0, io.SeekEnd) }

func (f systemFile) Sync() error { return syncData(f.File) }
