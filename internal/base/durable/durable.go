// Package durable owns the changes to files and folders that survive a power loss.
package durable

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"
)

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
