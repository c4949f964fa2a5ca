package wal

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/hashicorp/raft"

	"github.com/paygrid/paygrid/internal/testutil/must"
)

var secret = []byte("4111111111111111")

// filled returns a running store that holds a vote and 100 entries.
func filled(t *testing.T, options Options) *Store {
	t.Helper()
	store := open(t, options)
	must.OK(t, store.Log(1).SetUint64([]byte("vote"), 7))
	var entries []*raft.Log
	for index := range uint64(100) {
		entries = append(entries, &raft.Log{Index: index + 1, Term: 1, Data: bytes.Repeat(secret, 100)})
	}
	must.OK(t, store.Log(1).StoreLogs(entries))
	return store
}

func onlyFile(t *testing.T, dir, pattern string) string {
	t.Helper()
	files, _ := filepath.Glob(filepath.Join(dir, pattern))
	if len(files) != 1 {
		t.Fatalf("%s matches %v", pattern, files)
	}
	return files[0]
}

// flip changes one byte, counting from the end if offset is negative.
func flip(t *testing.T, path string, offset int) {
	t.Helper()
	data, err := os.ReadFile(path)
	must.OK(t, err)
	offset = (offset + len(data)) % len(data)
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	must.OK(t, err)
	_, err = file.WriteAt([]byte{data[offset] ^ 0x40}, int64(offset))
	must.OK(t, errors.Join(err, file.Close()))
}

func expectRefusal(t *testing.T, options Options, want error) {
	t.Helper()
	store, err := Open(options)
	if err == nil {
		must.OK(t, store.Close())
	}
	if !errors.Is(err, want) {
		t.Fatalf("got %v, want %v", err, want)
	}
}

func TestAFolderInUseIsRefused(t *testing.T) {
	options := Options{Dir: t.TempDir()}
	store := filled(t, options)
	expectRefusal(t, options, ErrLocked)
	must.OK(t, store.Log(2).StoreLog(newEntry(1, 1, 1)))
}

func TestEncryptedDataNeedsItsKey(t *testing.T) {
	options := Options{Dir: t.TempDir(), EncryptionKey: []byte("right")}
	store := filled(t, options)
	must.OK(t, store.Close())
	for _, path := range must.Get(filepath.Glob(filepath.Join(options.Dir, "*"))) {
		data, err := os.ReadFile(path)
		must.OK(t, err)
		if bytes.Contains(data, secret) {
			t.Errorf("%s holds an entry in the clear", path)
		}
	}
	expectRefusal(t, Options{Dir: options.Dir, EncryptionKey: []byte("wrong")}, ErrWrongKey)
	expectRefusal(t, Options{Dir: options.Dir}, ErrWrongKey)
	if vote := open(t, options).Log(1).Number("vote"); vote != 7 {
		t.Errorf("after the wrong keys the vote is %d", vote)
	}
}

func TestARefusalOfTheSystemIsNoDamage(t *testing.T) {
	for _, errno := range []syscall.Errno{syscall.EACCES, syscall.EFBIG, syscall.EMFILE, syscall.ENOMEM, syscall.ENOSPC, syscall.EROFS, syscall.EIO} {
		err := Damaged("data", errors.New("while opening memtable err: "+errno.Error()))
		if errors.Is(err, ErrDamaged) || strings.Contains(err.Error(), "empty") || !strings.Contains(err.Error(), errno.Error()) {
			t.Errorf("got %v", err)
		}
	}
}

func TestDamageWhileRunningStopsTheStore(t *testing.T) {
	failures := make(chan error, 1)
	options := Options{Dir: t.TempDir(), Fatal: func(err error) { failures <- err }}
	must.OK(t, filled(t, options).Close())
	log := open(t, options).Log(1)
	flip(t, filepath.Join(options.Dir, segmentName(1)), 1000)
	if err := log.GetLog(1, new(raft.Log)); !errors.Is(err, ErrDamaged) {
		t.Fatalf("reading gave %v", err)
	}
	if err := <-failures; !errors.Is(err, ErrDamaged) {
		t.Errorf("Fatal got %v", err)
	}
	if err := log.StoreLog(newEntry(101, 1, 1)); !errors.Is(err, ErrDamaged) {
		t.Errorf("writing gave %v", err)
	}
}
