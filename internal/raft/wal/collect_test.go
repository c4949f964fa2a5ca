package wal

import (
	"sync"
	"testing"

	"github.com/hashicorp/raft"

	"github.com/paygrid/paygrid/internal/testutil/must"
)

// An interruptedFile lets something happen just after each read.
type interruptedFile struct {
	file
	after func()
}

func (f interruptedFile) ReadAt(p []byte, offset int64) (int, error) {
	defer f.after()
	return f.file.ReadAt(p, offset)
}

func TestCopyingForwardBringsBackNoEntryThatWentMeanwhile(t *testing.T) {
	for name, replacements := range map[string][]*raft.Log{"deleted": nil, "replaced": {newEntry(1, 2, 9)}} {
		t.Run(name, func(t *testing.T) {
			disk := newSimDisk(nil)
			must.OK(t, must.Get(openSim(disk, nil)).Log(1).StoreLogs([]*raft.Log{newEntry(1, 1, 0), newEntry(2, 1, 0)}))
			store := must.Get(openSim(disk, nil))
			log, oldest := store.Log(1), store.allSegments()[0]
			oldest.Size *= 8 * sparseRatio // so that it is worth emptying
			oldest.file = interruptedFile{oldest.file, sync.OnceFunc(func() {
				must.OK(t, log.DeleteRange(1, 2), log.StoreLogs(replacements))
			})}
			if must.OK(t, store.upkeep()); disk.names[segmentName(oldest.Number)] != nil {
				t.Fatal("the segment is still there")
			}
			expectLog(t, log, replacements)
			expectLog(t, must.Get(openSim(disk, nil)).Log(1), replacements)
		})
	}
}
