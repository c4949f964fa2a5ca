package wal

import (
	"errors"
	"math/rand/v2"
	"testing"

	"github.com/paygrid/paygrid/internal/testutil/must"
)

func TestAChangeOfKeyLosesNothingToACrashAtAnyCall(t *testing.T) {
	t.Parallel()
	oldKey, newKey := []byte("old"), []byte("new")
	open := func(disk *simDisk, key []byte, old ...[]byte) (*Store, error) {
		return Open(Options{Dir: "sim", EncryptionKey: key, OldKeys: old, folder: disk, segmentBytes: 8 << 10, stepped: true})
	}
	random := rand.New(rand.NewPCG(1, 0))
	run := crashRun{random: random, allowed: []model{{}}}
	original := newSimDisk(nil)
	store := must.Get(open(original, oldKey))
	for range 60 {
		must.OK(t, run.step(store))
	}
	must.OK(t, store.flush())
	want := must.Get(readModel(store))
	if len(store.allSegments()) < 3 {
		t.Fatalf("the log has only %d segments", len(store.allSegments()))
	}

	finish := func(disk *simDisk, key, old []byte) {
		t.Helper()
		must.Get(open(disk, key, []byte("unrelated"), old))
		disk = disk.afterPowerLoss(random)
		for name, data := range disk.files() {
			if _, err := decodeSegmentHeader(key, data); isSegment(name) && err != nil {
				t.Fatalf("%s is left: %v", name, err)
			}
		}
		if _, err := open(disk, old); !errors.Is(err, ErrWrongKey) {
			t.Fatalf("the old key gave %v", err)
		}
		if !must.Get(readModel(must.Get(open(disk, key)))).equal(want) {
			t.Fatal("the log has changed")
		}
	}
	for room, done := 0, false; !done; room++ {
		disk, calls := newSimDisk(original.files()), 0
		disk.before = func() error {
			if calls++; calls > room {
				return errDied
			}
			return nil
		}
		_, err := open(disk, newKey, oldKey)
		if done = err == nil; !done && !errors.Is(err, errDied) {
			t.Fatalf("after %d calls: %v", room, err)
		}
		disk.before = func() error { return nil }
		finish(disk.afterPowerLoss(random), newKey, oldKey)
		finish(disk.afterPowerLoss(random), oldKey, newKey) // the way back
		finish(disk, newKey, oldKey)
	}
}
