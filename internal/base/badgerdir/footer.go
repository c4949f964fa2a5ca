package badgerdir

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/dgraph-io/badger/v4"
	"github.com/dgraph-io/badger/v4/table"
)

// Badger follows the lengths at the end of a table, and of a block, before it has checked any
// checksum, and panics if they are wrong. These functions turn that into an error.

// checkFooters looks at the tables before badger does, as it opens them on goroutines of its own.
func checkFooters(settings badger.Options) error {
	file, err := os.Open(filepath.Join(settings.Dir, badger.ManifestFilename))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer file.Close()
	manifest, _, err := badger.ReplayManifestFile(file, settings.ExternalMagicVersion, settings)
	if err != nil {
		return err
	}
	for id := range manifest.Tables {
		if err := checkFooter(table.NewFilename(id, settings.Dir)); err != nil {
			return err
		}
	}
	return nil
}

// A table ends with an index and a checksum, each followed by its length.
func checkFooter(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	end := info.Size()
	for range 2 {
		var length [4]byte
		if _, err := file.ReadAt(length[:], end-4); err != nil && end >= 4 {
			return err
		}
		if end -= 4 + int64(binary.BigEndian.Uint32(length[:])); end < 0 {
			return fmt.Errorf("the end of %s is unreadable", filepath.Base(path))
		}
	}
	return nil
}

// CatchBadBlock is deferred around reads of badger.
func CatchBadBlock(err *error) {
	if cause := recover(); cause != nil {
		*err = fmt.Errorf("unreadable block: %v", cause)
	}
}
