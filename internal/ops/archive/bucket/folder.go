package bucket

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"time"

	"github.com/paygrid/paygrid/internal/base/durable"
)

const (
	// partialDir holds the files that are being written. Apart from the objects, they are found without a walk.
	partialDir = ".partial"
	// abandonedAfter without a write, a partial file is taken for a crash's. Other nodes share the folder, so
	// nothing else tells. A writer that was only slow gets an error.
	abandonedAfter = time.Hour
	// syncEvery keeps a large object from piling up dirty pages, which the raft log's next sync would wait for.
	syncEvery = 16 << 20
	// maxDurable bounds the directories that are remembered.
	maxDurable = 1024
)

// A folder keeps each object as a file. It writes one under another name, syncs it, and then links it: unlike
// a rename, a link fails if the name is taken, on NFS too.
type folder struct {
	root string

	mu      sync.Mutex
	swept   time.Time
	durable map[string]bool // directories whose way from the root has been synced
}

func newFolder(root string) *folder {
	return &folder{root: filepath.Clean(root), durable: map[string]bool{}}
}

func (f *folder) Create(ctx context.Context, name string, body io.Reader) error {
	if err := checkName(name); err != nil {
		return err
	}
	return failed(f.create(ctx, filepath.Join(f.root, name), body), "create", f.root, name)
}

func (f *folder) create(ctx context.Context, path string, body io.Reader) error {
	partial := filepath.Join(f.root, partialDir)
	if err := cmp.Or(durable.MakeDir(partial), f.sweep(partial)); err != nil {
		return err
	}
	file, err := os.CreateTemp(partial, "")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name()) // or else a sweep does
	if err := errors.Join(fill(file, contextReader{ctx, body}), file.Close()); err != nil {
		return err
	}
	linked := f.link(file.Name(), path)
	if linked != nil && !errors.Is(linked, ErrExists) {
		return linked
	}
	// Who is told that an object exists relies on it too, and its creator may not have come this far.
	return cmp.Or(f.syncWay(filepath.Dir(path)), linked)
}

func fill(file *os.File, body io.Reader) error {
	for {
		n, err := io.Copy(file, io.LimitReader(body, syncEvery))
		if err != nil {
			return err
		}
		if err := file.Sync(); err != nil || n < syncEvery {
			return err
		}
	}
}

func (f *folder) link(from, to string) error {
	err := os.Link(from, to)
	for tries := 0; errors.Is(err, fs.ErrNotExist) && tries < 10; tries++ { // a Delete may remove the directory again
		if err = durable.MakeDir(filepath.Dir(to)); err == nil {
			err = os.Link(from, to)
		}
	}
	switch {
	case errors.Is(err, fs.ErrExist) && isDir(to):
		return errors.New("a directory has that name")
	case errors.Is(err, fs.ErrExist):
		return ErrExists
	case errors.Is(err, errors.ErrUnsupported) || errors.Is(err, syscall.EPERM):
		return fmt.Errorf("%w; the archive needs a file system with hard links, or S3", err)
	}
	return err
}

// syncWay syncs a directory, and the first time those above it, since whoever made them may not have yet.
func (f *folder) syncWay(dir string) error {
	f.mu.Lock()
	known := f.durable[dir]
	f.mu.Unlock()
	if err := durable.SyncPath(dir); err != nil || known || dir == f.root {
		return err
	}
	if err := f.syncWay(filepath.Dir(dir)); err != nil {
		return err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if len(f.durable) >= maxDurable {
		clear(f.durable)
	}
	f.durable[dir] = true
	return nil
}

// sweep removes, now and then, what crashes have left.
func (f *folder) sweep(partial string) error {
	f.mu.Lock()
	due := time.Since(f.swept) >= abandonedAfter
	if due {
		f.swept = time.Now()
	}
	f.mu.Unlock()
	if !due {
		return nil
	}
	entries, err := os.ReadDir(partial)
	for _, entry := range entries {
		if info, gone := entry.Info(); gone == nil && time.Since(info.ModTime()) >= abandonedAfter {
			err = errors.Join(err, os.RemoveAll(filepath.Join(partial, entry.Name())))
		}
	}
	return err
}

func (f *folder) Read(ctx context.Context, name string) (io.ReadCloser, error) {
	if err := cmp.Or(checkName(name), ctx.Err()); err != nil {
		return nil, err
	}
	path := filepath.Join(f.root, name)
	file, err := os.Open(path)
	if isMissing(err) {
		err = ErrNotFound
	} else if err == nil && isDir(path) {
		err = errors.Join(ErrNotFound, file.Close())
	}
	if err != nil {
		return nil, failed(err, "read", f.root, name)
	}
	return struct {
		io.Reader
		io.Closer
	}{contextReader{ctx, file}, file}, nil
}

func (f *folder) Delete(ctx context.Context, name string) error {
	if err := cmp.Or(checkName(name), ctx.Err()); err != nil {
		return err
	}
	path := filepath.Join(f.root, name)
	if err := syscall.Unlink(path); err != nil && !isMissing(err) && !isDir(path) {
		return failed(err, "delete", f.root, name)
	}
	// Empty directories would slow every listing. Rmdir leaves any other.
	for dir := filepath.Dir(path); dir != f.root && syscall.Rmdir(dir) == nil; {
		dir = filepath.Dir(dir)
	}
	return nil
}

func isMissing(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)
}

func isDir(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}
