package format1

import (
	"io/fs"
	"log/slog"
	"math"
	"path/filepath"

	"github.com/dgraph-io/badger/v4"
	"github.com/dgraph-io/badger/v4/options"

	"github.com/paygrid/paygrid/internal/base/badgerdir"
)

// ErrWrongKey reports a database that was written with another key, or with none.
var ErrWrongKey = badger.ErrEncryptionKeyMismatch

// openBadger opens for writing, since badger cannot otherwise read what a crash left. The folder
// stays one that the release which wrote it can open.
func openBadger(dir string, key []byte, logger *slog.Logger) (*badger.DB, error) {
	settings := badger.DefaultOptions(dir).
		WithBypassLockGuard(true). // the caller holds the same lock
		WithMemTableSize(8 << 20).
		WithNumCompactors(0).
		WithNumLevelZeroTablesStall(math.MaxInt).
		WithValueThreshold(2 * partBytes).
		WithValueLogFileSize(1 << 20).
		WithCompression(options.None).
		WithBlockCacheSize(0)
	if len(key) > 0 {
		settings = settings.WithBlockCacheSize(4 << 20).WithIndexCacheSize(4 << 20)
	}
	// No value was large enough for these files.
	if err := badgerdir.Remove(dir, func(file fs.FileInfo) bool { return filepath.Ext(file.Name()) == ".vlog" }); err != nil {
		return nil, err
	}
	return badgerdir.Open(settings, key, "paygrid log", logger)
}
