package badgerdir

import (
	"crypto/hkdf"
	"crypto/sha256"
	"errors"
	"os"
	"path/filepath"

	"github.com/dgraph-io/badger/v4"
)

func derive(key []byte, purpose string) ([]byte, error) {
	return hkdf.Key(sha256.New, key, nil, purpose, 32)
}

// Rekey makes a closed database open with key, if it opened with that or one of old. Badger encrypts the
// data with keys of its own, and only their registry with ours, so one rename does it. The caller syncs dir.
func Rekey(dir string, key []byte, old [][]byte, purpose string) error {
	draft := filepath.Join(dir, "rekey")
	if err := os.RemoveAll(draft); err != nil {
		return err
	}
	_, err := readRegistry(dir, key, purpose)
	for _, candidate := range old {
		if !errors.Is(err, badger.ErrEncryptionKeyMismatch) {
			break
		}
		var registry *badger.KeyRegistry
		if registry, err = readRegistry(dir, candidate, purpose); err != nil {
			continue
		}
		if err := writeRegistry(draft, registry, key, purpose); err != nil {
			return err
		}
		if err := os.Rename(filepath.Join(draft, badger.KeyRegistryFileName), filepath.Join(dir, badger.KeyRegistryFileName)); err != nil {
			return err
		}
		return os.Remove(draft)
	}
	return err
}

func readRegistry(dir string, key []byte, purpose string) (*badger.KeyRegistry, error) {
	derived, err := derive(key, purpose)
	if err != nil {
		return nil, err
	}
	return badger.OpenKeyRegistry(badger.KeyRegistryOptions{Dir: dir, ReadOnly: true, EncryptionKey: derived})
}

// writeRegistry also adds a key for the data, so that new files have none that the old registry held.
// Badger syncs each of these writes.
func writeRegistry(dir string, registry *badger.KeyRegistry, key []byte, purpose string) error {
	derived, err := derive(key, purpose)
	if err != nil {
		return err
	}
	if err := os.Mkdir(dir, 0o700); err != nil {
		return err
	}
	settings := badger.KeyRegistryOptions{Dir: dir, EncryptionKey: derived} // with no duration, every key is due for a change
	if err := badger.WriteKeyRegistry(registry, settings); err != nil {
		return err
	}
	if registry, err = badger.OpenKeyRegistry(settings); err != nil {
		return err
	}
	_, err = registry.LatestDataKey()
	return errors.Join(err, registry.Close())
}
