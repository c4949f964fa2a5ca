package wal

import (
	"archive/zip"
	"bytes"
	"errors"
	"io"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"

	"github.com/hashicorp/raft"

	"github.com/paygrid/paygrid/internal/raft/wal/format1"
	"github.com/paygrid/paygrid/internal/testutil/must"
)

// format1Folder unpacks what the store of 78a6ef7 left when it was killed: a table, and a
// write-ahead file without most of the zeros at its end.
func format1Folder(t *testing.T, name string) Options {
	archive, dir := must.Get(zip.OpenReader("testdata/format-1-"+name+".zip")), t.TempDir()
	must.OK(t, os.CopyFS(dir, archive), archive.Close())
	return Options{Dir: dir, EncryptionKey: testKeys[name], segmentBytes: 64 << 10, stepped: true}
}

func expectConverted(t *testing.T, options Options) {
	t.Helper()
	store := open(t, options)
	var entries []*raft.Log
	for index := uint64(11); index <= 40; index++ {
		entries = append(entries, newEntry(index, 1, 200))
	}
	expectLog(t, store.Log(1), entries)
	if options.EncryptionKey == nil {
		expectLog(t, store.Log(3), []*raft.Log{{Index: 1, Term: 1, Data: bytes.Repeat([]byte("x"), 300_000)}})
	}
	if a, b := store.Log(1).Number("vote"), store.Log(2).Number("vote"); a != 7 || b != 9 || store.Fresh() || store.Log(2).Number(ValueConverted) == 0 {
		t.Errorf("the votes are %d and %d", a, b)
	}
	if names := must.Get(store.folder.List()); slices.ContainsFunc(names, format1.Owns) {
		t.Errorf("the folder still has %v", names)
	}
	must.OK(t, store.Close())
}

// A watchedFolder calls back before each change.
type watchedFolder struct {
	folder
	before func()
}

type watchedFile struct {
	file
	before func()
}

func (f watchedFolder) Create(name string) (file, error) {
	f.before()
	created, err := f.folder.Create(name)
	return watchedFile{created, f.before}, err
}

func (f watchedFolder) Rename(from, to string) error { f.before(); return f.folder.Rename(from, to) }
func (f watchedFolder) Remove(name string) error     { f.before(); return f.folder.Remove(name) }

func (f watchedFile) WriteAt(p []byte, offset int64) (int, error) {
	f.before()
	return f.file.WriteAt(p, offset)
}

// copyFolder tries until it has the folder as of one moment, since badger moves files by itself.
func copyFolder(t *testing.T, from string) string {
	files := readFolder(from)
	for again := readFolder(from); !maps.EqualFunc(files, again, bytes.Equal); again = readFolder(from) {
		files = again
	}
	to := t.TempDir()
	for name, data := range files {
		must.OK(t, os.WriteFile(filepath.Join(to, name), data, 0o600))
	}
	return to
}

// readFolder leaves out the zeros that end badger's open files, which are many.
func readFolder(dir string) map[string][]byte {
	files := map[string][]byte{}
	for _, entry := range must.Get(os.ReadDir(dir)) {
		if file, err := os.Open(filepath.Join(dir, entry.Name())); err == nil {
			files[entry.Name()] = must.Get(io.ReadAll(io.LimitReader(file, 400_000)))
			_ = file.Close() // only read
		}
	}
	return files
}

func TestFormat1ConvertsThoughKilledAtAnyPoint(t *testing.T) {
	for name := range testKeys {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			options := format1Folder(t, name)
			var killed []string
			watched := options
			watched.folder = watchedFolder{must.Get(lockFolder(options.Dir)), func() { killed = append(killed, copyFolder(t, options.Dir)) }}
			expectConverted(t, watched)
			t.Logf("%d points", len(killed))
			for _, options.Dir = range append(killed, options.Dir) {
				expectConverted(t, options)
			}
		})
	}
}

// Badger reads the real folder, and the store sees the same names on a simulated disk.
func TestFormat1ConvertsThoughThePowerOrTheRoomGoesAtAnyCall(t *testing.T) {
	t.Parallel()
	options, random := format1Folder(t, "encrypted"), rand.New(rand.NewPCG(1, 0))
	old := readFolder(options.Dir)
	for room := 0; ; room++ {
		disk, calls := newSimDisk(old), 0
		disk.before = func() error {
			if calls++; calls > room {
				return syscall.ENOSPC
			}
			return nil
		}
		options.folder = disk
		if _, err := Open(options); err == nil {
			return
		} else if !errors.Is(err, ErrDiskFull) {
			t.Fatalf("with room for %d calls: %v", room, err)
		}
		disk.before = func() error { return nil }
		for _, left := range []*simDisk{disk.afterPowerLoss(random), disk} {
			files := left.files()
			for name, data := range old {
				if bytes.Equal(files[manifestName], old[manifestName]) && !bytes.Equal(files[name], data) {
					t.Fatalf("after %d calls, %s has gone too early", room, name)
				}
			}
			options.folder = left
			expectConverted(t, options)
		}
	}
}

func TestFormat1NeedsItsKey(t *testing.T) {
	for name := range testKeys {
		options := format1Folder(t, name)
		expectRefusal(t, Options{Dir: options.Dir, EncryptionKey: []byte("wrong")}, ErrWrongKey)
		expectConverted(t, options)
	}
	expectRefusal(t, Options{Dir: format1Folder(t, "encrypted").Dir}, ErrWrongKey)
}

func TestDamageToFormat1IsNotConverted(t *testing.T) {
	t.Parallel()
	expectDamage := func(damage func(dir string)) {
		t.Helper()
		options := format1Folder(t, "plain")
		damage(options.Dir)
		expectRefusal(t, options, ErrDamaged)
		expectRefusal(t, options, ErrDamaged) // badger has cut its file by now
	}
	for pattern, offsets := range map[string][]int{"*.mem": {30, 3000}, "*.sst": {0, 3000, 150_000, -100, -60, -16, -12, -8, -4, -1}, manifestName: {0}} {
		for _, offset := range offsets {
			expectDamage(func(dir string) { flip(t, onlyFile(t, dir, pattern), offset) })
		}
	}
	for _, patterns := range [][]string{{"*.sst"}, {"*.mem"}, {manifestName}, {"SYNCED"}, {"*.mem", "SYNCED"}, {"*.sst", "*.mem", "SYNCED"}} {
		expectDamage(func(dir string) {
			for _, pattern := range patterns {
				must.OK(t, os.Remove(onlyFile(t, dir, pattern)))
			}
		})
	}
}

// Badger would make a new registry of keys, and then read what is in the clear as if it were under one.
func TestUnderAKeyAPlainLogOfFormat1CannotBeSlippedIn(t *testing.T) {
	options := format1Folder(t, "plain")
	options.EncryptionKey = testKeys["encrypted"]
	must.OK(t, os.Remove(filepath.Join(options.Dir, "KEYREGISTRY")))
	expectRefusal(t, options, ErrDamaged)
}

func TestAStartThatIsRefusedMakesNoRegistryOfKeysForAPlainLog(t *testing.T) {
	options := format1Folder(t, "plain")
	plain := readFolder(options.Dir)
	options.Dir, options.EncryptionKey = t.TempDir(), testKeys["encrypted"]
	delete(plain, "KEYREGISTRY")
	for _, files := range []map[string][]byte{{"SYNCED": plain["SYNCED"]}, plain} {
		for name, data := range files {
			must.OK(t, os.WriteFile(filepath.Join(options.Dir, name), data, 0o600))
		}
		expectRefusal(t, options, ErrDamaged)
	}
}

func TestFormat1KeepsItsTablesWhileItsManifestIsAway(t *testing.T) {
	options := format1Folder(t, "plain")
	path, away := filepath.Join(options.Dir, manifestName), filepath.Join(t.TempDir(), manifestName)
	must.OK(t, os.Rename(path, away))
	expectRefusal(t, options, ErrDamaged)
	must.OK(t, os.Rename(away, path))
	expectConverted(t, options)
}

func TestFormat1ThatWasKilledInItsFirstStartIsEmpty(t *testing.T) {
	manifest := readFolder(format1Folder(t, "plain").Dir)[manifestName][:16] // before its first table
	for name, data := range map[string][]byte{"MANIFEST-REWRITE": nil, manifestName: manifest} {
		options := Options{Dir: t.TempDir(), EncryptionKey: testKeys["encrypted"]}
		must.OK(t, os.WriteFile(filepath.Join(options.Dir, name), data, 0o600))
		if !open(t, options).Fresh() {
			t.Errorf("with only %s, it holds something", name)
		}
	}
}
