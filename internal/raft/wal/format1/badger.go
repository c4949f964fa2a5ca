package format1

import (
	"cmp"
	"context"
	"crypto/hkdf"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"log/slog"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/dgraph-io/badger/v4"
	"github.com/dgraph-io/badger/v4/options"
)

// ErrWrongKey reports a database that was written with another key, or with none.
var ErrWrongKey = badger.ErrEncryptionKeyMismatch

// openBadger opens for writing, since badger cannot otherwise read what a crash left. The folder
// stays one that the release which wrote it can open.
func openBadger(dir string, key []byte, logger *slog.Logger) (*badger.DB, error) {
	settings := badger.DefaultOptions(dir).
		WithLogger(badgerLogger{logger}).
		WithMetricsEnabled(false).
		WithBypassLockGuard(true). // the caller holds the same lock
		WithMemTableSize(8 << 20).
		WithNumCompactors(0).
		WithNumLevelZeroTablesStall(math.MaxInt).
		WithValueThreshold(2 * partBytes).
		WithValueLogFileSize(1 << 20).
		WithCompression(options.None).
		WithBlockCacheSize(0).
		WithChecksumVerificationMode(options.OnBlockRead)
	if len(key) > 0 {
		derived, err := hkdf.Key(sha256.New, key, nil, "paygrid log", 32)
		if err != nil {
			return nil, err
		}
		settings = settings.WithEncryptionKey(derived).WithBlockCacheSize(4 << 20).WithIndexCacheSize(4 << 20)
	}
	if err := removeLeftovers(dir); err != nil {
		return nil, err
	}
	// A failed Open leaks two of badger's goroutines, so the key is tried first.
	if _, err := badger.OpenKeyRegistry(badger.KeyRegistryOptions{Dir: dir, ReadOnly: true, EncryptionKey: settings.EncryptionKey}); err != nil {
		return nil, err
	}
	if err := checkFooters(settings); err != nil {
		return nil, err
	}
	return badger.OpenManaged(settings)
}

// wasUsed reports whether a store ever started in dir, and then insists on the two files that badger
// writes first. Badger must never make them anew. With a new manifest it deletes every table, and
// with a new registry of keys it takes a plain database, which anyone can write, for an encrypted one.
func wasUsed(dir string) (bool, error) {
	files, err := os.ReadDir(dir)
	used := slices.ContainsFunc(files, func(file fs.DirEntry) bool {
		kind := filepath.Ext(file.Name())
		return kind == ".sst" || kind == ".mem" || file.Name() == markName
	})
	if err != nil || !used {
		return false, cmp.Or(err, checkFooters(badger.DefaultOptions(dir))) // a manifest that names tables shows a loss
	}
	_, manifestErr := os.Stat(filepath.Join(dir, badger.ManifestFilename))
	_, registryErr := os.Stat(filepath.Join(dir, badger.KeyRegistryFileName))
	return true, cmp.Or(manifestErr, registryErr)
}

// removeLeftovers deletes files that hold nothing. Badger creates and deletes its files in two
// steps, and refuses to open a folder in which a crash between them left one of length zero.
func removeLeftovers(dir string) error {
	files, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	for _, file := range files {
		kind := filepath.Ext(file.Name())
		if kind != ".vlog" && kind != ".mem" {
			continue
		}
		info, err := file.Info()
		if err == nil && (kind == ".vlog" || info.Size() == 0) {
			err = os.Remove(filepath.Join(dir, file.Name()))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// badgerLogger passes badger's log to slog. What badger calls information is routine.
type badgerLogger struct{ logger *slog.Logger }

func (b badgerLogger) Errorf(format string, args ...any)   { b.log(slog.LevelError, format, args) }
func (b badgerLogger) Warningf(format string, args ...any) { b.log(slog.LevelWarn, format, args) }
func (b badgerLogger) Infof(format string, args ...any)    { b.log(slog.LevelDebug, format, args) }

// Debugf drops its lines, which trace single requests.
func (badgerLogger) Debugf(string, ...any) {}

func (b badgerLogger) log(level slog.Level, format string, args []any) {
	if ctx := context.Background(); b.logger.Enabled(ctx, level) {
		b.logger.Log(ctx, level, strings.TrimSpace(fmt.Sprintf(format, args...)), "library", "badger")
	}
}
