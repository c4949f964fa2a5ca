package group

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"

	"github.com/paygrid/paygrid/internal/testutil/must"
)

func TestASnapshotKeepsItsStateThroughChangesOfKey(t *testing.T) {
	t.Parallel()
	want := newFormat1Folder(t).state(t)
	f := newFormat1Folder(t)
	change := func(key string, old ...[]byte) {
		t.Helper()
		f.EncryptionKey = []byte(key)
		for _, f.OldKeys = range [][][]byte{old, old, nil} { // the second is a start after a crash
			if !bytes.Equal(f.state(t), want) {
				t.Fatalf("under the key %q the state differs", key)
			}
		}
	}
	change("together with the conversion", f.EncryptionKey)
	must.OK(t, os.WriteFile(filepath.Join(filepath.Dir(f.old), "1"+unfinishedMark), []byte("half a copy"), 0o600))
	change("a third", []byte("unrelated"), f.EncryptionKey)
}
