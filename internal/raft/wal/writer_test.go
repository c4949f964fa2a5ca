package wal

import (
	"fmt"
	"os"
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
		folder = carelessFolder{folder}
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

// A carelessFolder leaves out the syncs of segments.
type carelessFolder struct{ folder }

func (f carelessFolder) Create(name string) (file, error) {
	created, err := f.folder.Create(name)
	if name == unreadyName {
		created = carelessFile{created}
	}
	return created, err
}

type carelessFile struct{ file }

func (carelessFile) Sync() error { return nil }
