package wal

import (
	"fmt"
	"os"
	"sync/atomic"
)

const writerGroups = 3

// Sizes vary so that a short run crosses several segments, and some entries outgrow theirs.
func writerSize(index uint64) int { return []int{100, 3000, 40_000, 600_000}[index%4] }

// writeUntilKilled is the child process of the power-loss test. It appends, votes and truncates,
// and prints each index once that entry and that vote are acknowledged.
func writeUntilKilled(dir string, skipSync bool) {
	check := func(err error) {
		if err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
	}
	folder, err := lockFolder(dir)
	check(err)
	if skipSync {
		folder = carelessFolder{folder, new(atomic.Pointer[file])}
	}
	store, err := Open(Options{Dir: dir, folder: folder, segmentBytes: 4 << 20})
	check(err)
	for group := range uint16(writerGroups) {
		go func() {
			log := store.Log(group)
			_, last := log.Range()
			for index := last + 1; ; index++ {
				check(log.StoreLog(newEntry(index, 1, writerSize(index))))
				check(log.SetUint64([]byte("vote"), index))
				fmt.Println(group, index)
				if index%16 == 0 {
					check(log.DeleteRange(0, index-8))
				}
			}
		}()
	}
	select {}
}

// A carelessFolder leaves out the syncs of commits, which are those of a segment that has its name.
type carelessFolder struct {
	folder
	unready *atomic.Pointer[file]
}

type carelessFile struct {
	file
	unready *atomic.Pointer[file]
}

func (f carelessFolder) Create(name string) (file, error) {
	created, err := f.folder.Create(name)
	if name != unreadyName {
		return created, err
	}
	f.unready.Store(&created)
	return carelessFile{created, f.unready}, err
}

func (f carelessFolder) Rename(from, to string) error {
	f.unready.Store(new(file))
	return f.folder.Rename(from, to)
}

func (f carelessFile) Sync() error {
	if *f.unready.Load() != f.file {
		return nil
	}
	return f.file.Sync()
}
