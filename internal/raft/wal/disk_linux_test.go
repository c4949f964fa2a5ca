package wal

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/hashicorp/raft"

	"github.com/paygrid/paygrid/internal/testutil/must"
	"github.com/paygrid/paygrid/internal/testutil/testdisk"
)

// losePower runs a writer until it has had so many acknowledgements, cuts the power, and returns
// what is then wrong with the store.
func losePower(t *testing.T, disk *testdisk.Disk, acknowledgements int, args ...string) error {
	t.Helper()
	dir := filepath.Join(disk.Dir, "node", "log")
	writer := exec.Command(os.Args[0], args...)
	writer.Env, writer.Stderr = append(os.Environ(), writerVariable+"="+dir), os.Stderr
	output, err := writer.StdoutPipe()
	must.OK(t, err)
	must.OK(t, writer.Start())
	var acknowledged [writerGroups]uint64
	count := 0
	for {
		var group, index uint64
		if _, err := fmt.Fscan(output, &group, &index); err != nil {
			break
		}
		acknowledged[group] = index
		if count++; count == acknowledgements {
			must.OK(t, writer.Process.Kill())
		}
	}
	if err := writer.Wait(); count < acknowledgements {
		t.Fatalf("the writer ended early: %v", err)
	}
	disk.CutPower(t)

	store, err := Open(Options{Dir: dir})
	if err != nil {
		return err
	}
	defer func() { must.OK(t, store.Close()) }()
	for group, want := range acknowledged {
		log := store.Log(uint16(group))
		first, last := log.Range()
		if vote := log.Number("vote"); last < want || vote < want {
			return fmt.Errorf("group %d acknowledged %d, but has entry %d and vote %d", group, want, last, vote)
		}
		for index := max(first, 1); index <= last; index++ {
			expectEntry(t, log, newEntry(index, 1, writerSize(index)))
		}
	}
	return nil
}

func TestAcknowledgedWritesSurviveAPowerLoss(t *testing.T) {
	disk := testdisk.New(t, 1024)
	// A segment fills about every 50 acknowledgements.
	for _, acknowledgements := range []int{3, 48, 56, 130} {
		must.OK(t, losePower(t, disk, acknowledgements))
	}
}

func TestThePowerLossTestFailsWithoutTheSync(t *testing.T) {
	err := losePower(t, testdisk.New(t, 1024), 20, "skip the sync")
	if err == nil {
		t.Fatal("nothing was lost, so the power was not really cut")
	}
	t.Log(err)
}

func TestAFullDiskStopsTheStoreAndLosesNothing(t *testing.T) {
	disk := testdisk.New(t, reserveBytes>>20+100)
	ballast := filepath.Join(disk.Dir, "ballast")
	must.OK(t, os.WriteFile(ballast, make([]byte, 32<<20), 0o600))
	failures := make(chan error, 1)
	options := Options{Dir: filepath.Join(disk.Dir, "log"), Fatal: func(err error) { failures <- err }}
	store := open(t, options)
	stored := uint64(0)
	for store.Log(1).StoreLog(newEntry(stored+1, 1, 200_000)) == nil {
		stored++
	}
	if err := <-failures; !errors.Is(err, ErrDiskFull) || stored == 0 {
		t.Fatalf("after %d entries Fatal got %v", stored, err)
	}
	must.OK(t, store.Close())

	must.OK(t, os.WriteFile(ballast, make([]byte, 64<<20), 0o600))
	expectRefusal(t, options, ErrDiskFull)
	must.OK(t, os.Remove(ballast))
	expectEntry(t, open(t, options).Log(1), newEntry(stored, 1, 200_000))
}

// A boastfulFolder hides how little room it has, as a quota or a neighbour's burst does.
type boastfulFolder struct{ folder }

func (boastfulFolder) Space() (free, size int64) { return 1 << 40, 1 << 40 }

func TestADiskThatFillsWithoutWarningStopsTheStoreAndLosesNothing(t *testing.T) {
	disk := testdisk.New(t, 16)
	ballast := filepath.Join(disk.Dir, "ballast")
	must.OK(t, os.WriteFile(ballast, make([]byte, 4<<20), 0o600))
	start := func() *Store {
		return open(t, Options{Dir: disk.Dir, folder: boastfulFolder{must.Get(lockFolder(disk.Dir))}})
	}
	store := start()
	var stored []*raft.Log
	for entry := newEntry(1, 1, 50_000); store.Log(1).StoreLog(entry) == nil; entry = newEntry(entry.Index+1, 1, 50_000) {
		stored = append(stored, entry)
	}
	if err := store.Err(); !errors.Is(err, ErrDiskFull) || len(stored) == 0 {
		t.Fatalf("after %d entries: %v", len(stored), err)
	}
	must.OK(t, store.Close(), os.Remove(ballast))
	store = start()
	for _, entry := range stored {
		expectEntry(t, store.Log(1), entry)
	}
	must.OK(t, store.Log(2).StoreLog(stored[0]))
}
