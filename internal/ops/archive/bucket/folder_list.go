package bucket

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"iter"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

func (f *folder) List(ctx context.Context, prefix, after string) iter.Seq2[Object, error] {
	return func(yield func(Object, error) bool) {
		dir, _ := path.Split(prefix)
		if !isFolderName(dir) {
			return
		}
		w := walk{f.root, prefix, after, yield}
		if err := w.visit(ctx, dir); err != nil && !errors.Is(err, errStopped) {
			yield(Object{}, failed(err, "list", f.root, prefix))
		}
	}
}

var errStopped = errors.New("the caller has left its loop")

// A walk is one listing. It names a directory with a slash at its end, which sorts it as its objects sort.
type walk struct {
	root, prefix, after string
	yield               func(Object, error) bool
}

func (w walk) visit(ctx context.Context, dir string) error {
	names, err := w.matches(ctx, dir)
	if err != nil {
		return err
	}
	slices.Sort(names)
	for _, name := range names {
		if strings.HasSuffix(name, "/") {
			err = w.visit(ctx, name)
		} else {
			err = w.emit(ctx, name)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (w walk) emit(ctx context.Context, name string) error {
	info, err := os.Stat(filepath.Join(w.root, name))
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case isMissing(err): // deleted meanwhile
		return nil
	case err == nil && !w.yield(Object{name, info.Size()}, nil):
		return errStopped
	}
	return err
}

// matches returns what in a directory is wanted, or can hold what is. It keeps no other name.
func (w walk) matches(ctx context.Context, dir string) (names []string, err error) {
	file, err := os.Open(filepath.Join(w.root, dir))
	if err == nil {
		defer file.Close()
	}
	for err == nil && ctx.Err() == nil {
		var entries []fs.DirEntry
		entries, err = file.ReadDir(1024)
		for _, entry := range entries {
			if name := dir + entry.Name(); w.wants(name, entry) {
				names = append(names, name)
			} else if w.enters(name+"/", entry) {
				names = append(names, name+"/")
			}
		}
	}
	if err == nil || errors.Is(err, io.EOF) || isMissing(err) {
		return names, ctx.Err()
	}
	return nil, err
}

func (w walk) wants(name string, entry fs.DirEntry) bool {
	return name > w.after && strings.HasPrefix(name, w.prefix) && checkName(name) == nil && !w.isDir(name, entry)
}

func (w walk) enters(dir string, entry fs.DirEntry) bool {
	return (dir > w.after || strings.HasPrefix(w.after, dir)) && strings.HasPrefix(dir, w.prefix) &&
		checkName(entry.Name()) == nil && dir != "lost+found/" && w.isDir(dir, entry) // only root can read lost+found
}

// isDir follows a symbolic link, as Read does.
func (w walk) isDir(name string, entry fs.DirEntry) bool {
	return entry.IsDir() || entry.Type() == fs.ModeSymlink && isDir(filepath.Join(w.root, name))
}
