package node_test

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/paygrid/paygrid/config"
	"github.com/paygrid/paygrid/grid"
	"github.com/paygrid/paygrid/gridtest"
	"github.com/paygrid/paygrid/internal/testutil/must"
	"github.com/paygrid/paygrid/internal/testutil/testdisk"
)

func TestAPowerLossDoesNotMakeAnOldFileLookChanged(t *testing.T) {
	disk, maximum := testdisk.New(t, 512), map[string]int{"n1": 1, "n2": 1, "n3": 1}
	c := gridtest.Start(t, gridtest.Options{Configure: func(c *config.Config) {
		c.Maps = map[string]config.Map{"m": {Limits: []config.Limit{{Max: maximum[c.Node.Name]}}}}
		if c.Node.Name == "n3" {
			c.Node.DataDir = filepath.Join(disk.Dir, "data")
		}
	}})
	maximum["n2"] = 2
	c.Node(1).Restart()
	c.Node(2).Kill()
	disk.CutPower(t)
	c.Node(2).Restart()
	if err := grid.NewMap[int, int](c.Node(2).Grid(), "m").PutMany(t.Context(), map[int]int{1: 1, 2: 2}); err != nil {
		t.Fatalf("the limit went back to that of n3's file: %v", err)
	}
}

func TestNearTheEndOfItsDiskANodeRefusesWhatIsNewAndFinishesTheRest(t *testing.T) {
	t.Parallel()
	disk := testdisk.New(t, 1100)
	c := gridtest.Start(t, gridtest.Options{Nodes: 1, Config: onDisk, Configure: func(c *config.Config) { c.Node.DataDir = filepath.Join(disk.Dir, "data") }})
	fill(t, c.Grid(), 100)
	awaitDisk(t, c)
	filler := must.Get(os.Create(filepath.Join(disk.Dir, "filler")))
	defer filler.Close()
	must.OK(t, unix.Fallocate(int(filler.Fd()), 0, 0, 400<<20))
	still, next := grid.NewMap[int, int](c.Grid(), "still"), 100
	gridtest.Eventually(t, "new entries are refused", func() bool { next++; return errors.Is(still.Put(t.Context(), next, 0), grid.ErrFull) })
	must.OK(t, still.Put(t.Context(), 1, 2))
	if removed, err := still.Remove(t.Context(), 2); !removed || statusOf(t, c.Node(0)).Nodes[0].DiskUsed == 0 {
		t.Errorf("a remove gave %v, %v", removed, err)
	}
	must.OK(t, filler.Truncate(0))
	gridtest.Eventually(t, "they are taken again", func() bool { return still.Put(t.Context(), next, 0) == nil })
}
