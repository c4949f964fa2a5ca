package badgerdir

import (
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"testing"

	"github.com/dgraph-io/badger/v4"

	"github.com/paygrid/paygrid/internal/testutil/must"
)

func TestANewKeyOpensTheOldDataAndBringsAKeyForTheNew(t *testing.T) {
	dir, old, key := t.TempDir(), []byte("old"), []byte("new")
	open := func(key []byte) (*badger.DB, error) {
		settings := badger.DefaultOptions(dir).WithMemTableSize(1 << 20).WithValueThreshold(1 << 10).WithValueLogFileSize(1 << 20).
			WithBlockCacheSize(1 << 20).WithIndexCacheSize(1 << 20)
		return Open(settings, key, "test", slog.New(slog.DiscardHandler))
	}
	db := must.Get(open(old))
	write := db.NewTransactionAt(1, true)
	must.OK(t, write.Set([]byte("k"), []byte("v")), write.CommitAt(1, nil), db.Close())

	if err := Rekey(dir, key, [][]byte{[]byte("unrelated")}, "test"); !errors.Is(err, badger.ErrEncryptionKeyMismatch) {
		t.Fatalf("without the old key: %v", err)
	}
	// A crash leaves a draft, or the work done.
	must.OK(t, os.Mkdir(filepath.Join(dir, "rekey"), 0o700), os.WriteFile(filepath.Join(dir, "rekey", badger.KeyRegistryFileName), []byte("half"), 0o600))
	for range 2 {
		must.OK(t, Rekey(dir, key, [][]byte{[]byte("unrelated"), old}, "test"))
	}
	must.Get(must.Get(readRegistry(dir, key, "test")).DataKey(2))
	if _, err := open(old); !errors.Is(err, badger.ErrEncryptionKeyMismatch) {
		t.Fatalf("the old key gave %v", err)
	}
	db = must.Get(open(key))
	defer db.Close()
	read := db.NewTransactionAt(1, false)
	defer read.Discard()
	if value := must.Get(must.Get(read.Get([]byte("k"))).ValueCopy(nil)); string(value) != "v" {
		t.Errorf("got %q", value)
	}
}
