package group

import (
	"archive/zip"
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/paygrid/paygrid/internal/raft/wal"
	"github.com/paygrid/paygrid/internal/testutil/must"
)

// A format1Folder is the encrypted fixture of the end-to-end tests, which check what it holds.
type format1Folder struct {
	HostOptions
	original fs.FS  // shard 0's snapshots
	old      string // where those belong
}

func newFormat1Folder(t *testing.T) format1Folder {
	archive := must.Get(zip.OpenReader("../../../test/e2e/testdata/format-1/encrypted.zip"))
	t.Cleanup(func() { must.OK(t, archive.Close()) })
	dir := t.TempDir()
	must.OK(t, os.CopyFS(dir, must.Get(fs.Sub(archive, "raft"))))
	return format1Folder{
		HostOptions{Dir: dir, NodeID: "a", EncryptionKey: []byte("fixtures-only-protects-nothing!!")},
		must.Get(fs.Sub(archive, "raft/snapshots/1/snapshots")), filepath.Join(dir, "snapshots", "1", format1Dir),
	}
}

func (f format1Folder) state(t *testing.T) []byte {
	host := must.Get(OpenHost(f.HostOptions))
	snapshots := must.Get(openSnapshots(host, 1))
	_, source, err := snapshots.Open("2-86")
	must.OK(t, err)
	state := must.Get(io.ReadAll(source))
	must.OK(t, source.Close(), host.Close())
	if left := must.Get(os.ReadDir(snapshots.dir)); len(left) != 1 {
		t.Errorf("the folder has %v", left)
	}
	return state
}

func (f format1Folder) file(name string) string {
	return must.Get(filepath.Glob(filepath.Join(f.old, "*", name)))[0]
}

func TestASnapshotOfFormat1ConvertsThoughKilledAtAnyStep(t *testing.T) {
	t.Parallel()
	f := newFormat1Folder(t)
	want := f.state(t)
	converted := filepath.Join(filepath.Dir(f.old), snapshotFile)
	for name, undo := range map[string]func(){
		"while it is written":       func() { must.OK(t, os.Rename(converted, converted+unfinishedMark)) },
		"once it is named":          func() {},
		"while the old one goes":    func() { must.OK(t, os.Remove(f.file("meta.json"))) },
		"when the old one has gone": func() { must.OK(t, os.RemoveAll(f.old)) },
	} {
		store := must.Get(wal.Open(wal.Options{Dir: filepath.Join(f.Dir, "log"), EncryptionKey: f.EncryptionKey}))
		must.OK(t, store.Log(1).SetAll(map[string][]byte{wal.ValueConverted: wal.EncodeNumber(1), valueSnapshot: nil}))
		must.OK(t, store.Close(), os.CopyFS(f.old, f.original))
		if undo(); len(want) == 0 || !bytes.Equal(f.state(t), want) {
			t.Errorf("killed %s, it has another state", name)
		}
	}

	// From now on, that format would only be a way around authentication.
	must.OK(t, os.Remove(converted), os.CopyFS(f.old, f.original))
	host := must.Get(OpenHost(f.HostOptions))
	if _, err := openSnapshots(host, 1); !errors.Is(err, wal.ErrDamaged) {
		t.Errorf("with the old snapshot put back: %v", err)
	}
	must.OK(t, host.Close())
}

func TestADamagedSnapshotOfFormat1IsNotConverted(t *testing.T) {
	t.Parallel()
	for _, damage := range []struct {
		file   string
		change func([]byte) []byte
	}{
		{"state.bin", func(data []byte) []byte { data[len(data)-1]++; return data }},
		{"meta.json", func(data []byte) []byte { return bytes.Replace(data, []byte(`"Index":`), []byte(`"Index":1`), 1) }},
		{"meta.json", func(data []byte) []byte { return data[1:] }},
	} {
		f := newFormat1Folder(t)
		must.OK(t, os.WriteFile(f.file(damage.file), damage.change(must.Get(os.ReadFile(f.file(damage.file)))), 0o600))
		if _, err := OpenHost(f.HostOptions); !errors.Is(err, wal.ErrDamaged) {
			t.Errorf("%s: got %v", damage.file, err)
		}
	}
}
