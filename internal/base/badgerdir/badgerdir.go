// Package badgerdir owns the opening of a badger folder that a crash or a bad disk may have touched.
package badgerdir

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/dgraph-io/badger/v4"
	"github.com/dgraph-io/badger/v4/options"
)

// Open opens a database in managed mode. Its key is derived from key, if any, and purpose. settings must
// have both caches if there is a key.
func Open(settings badger.Options, key []byte, purpose string, logger *slog.Logger) (*badger.DB, error) {
	settings = settings.WithLogger(badgerLogger{logger}).WithMetricsEnabled(false).WithChecksumVerificationMode(options.OnBlockRead)
	if len(key) > 0 {
		derived, err := derive(key, purpose)
		if err != nil {
			return nil, err
		}
		settings = settings.WithEncryptionKey(derived)
	}
	// Badger creates and deletes these in two steps, and refuses to open a folder in which a crash between them left one empty.
	err := Remove(settings.Dir, func(file fs.FileInfo) bool {
		kind := filepath.Ext(file.Name())
		return file.Size() == 0 && (kind == ".vlog" || kind == ".mem")
	})
	if err != nil {
		return nil, err
	}
	// A failed Open leaks two of badger's goroutines, so the key is tried first.
	if _, err := badger.OpenKeyRegistry(badger.KeyRegistryOptions{Dir: settings.Dir, ReadOnly: true, EncryptionKey: settings.EncryptionKey}); err != nil {
		return nil, err
	}
	if err := checkFooters(settings); err != nil {
		return nil, err
	}
	return badger.OpenManaged(settings)
}

// WasUsed reports whether dir has data, or a file named mark, and then insists on the two files that badger
// writes first. Badger must never make them anew. With a new manifest it deletes every table, and
// with a new registry of keys it takes a plain database, which anyone can write, for an encrypted one.
func WasUsed(dir, mark string) (bool, error) {
	files, err := os.ReadDir(dir)
	used := slices.ContainsFunc(files, func(file fs.DirEntry) bool {
		kind := filepath.Ext(file.Name())
		return kind == ".sst" || kind == ".mem" || file.Name() == mark
	})
	if err != nil || !used {
		return false, cmp.Or(err, checkFooters(badger.DefaultOptions(dir))) // a manifest that names tables shows a loss
	}
	_, manifestErr := os.Stat(filepath.Join(dir, badger.ManifestFilename))
	_, registryErr := os.Stat(filepath.Join(dir, badger.KeyRegistryFileName))
	return true, cmp.Or(manifestErr, registryErr)
}

// Remove deletes some of a folder's files.
func Remove(dir string, goes func(fs.FileInfo) bool) error {
	files, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	for _, file := range files {
		info, err := file.Info()
		if err == nil && goes(info) {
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

func (b badgerLogger) Errorf(format string, args ...any) { b.log(slog.LevelError, format, args) }
func (b badgerLogger) Infof(format string, args ...any)  { b.log(slog.LevelDebug, format, args) }

// Warningf takes the advice to enlarge a cache for routine too: each compaction sets it off, and no setting follows it.
func (b badgerLogger) Warningf(format string, args ...any) {
	if strings.Contains(format, "might be too small") || strings.HasPrefix(format, "Cache life expectancy") {
		b.Infof(format, args...)
	} else {
		b.log(slog.LevelWarn, format, args)
	}
}

// Debugf drops its lines, which trace single requests.
func (badgerLogger) Debugf(string, ...any) {}

func (b badgerLogger) log(level slog.Level, format string, args []any) {
	if ctx := context.Background(); b.logger.Enabled(ctx, level) {
		b.logger.Log(ctx, level, strings.TrimSpace(fmt.Sprintf(format, args...)), "library", "badger")
	}
}
