package autosplit

import (
	"fmt"
	"runtime"
	"testing"
	"time"

	"github.com/paygrid/paygrid/internal/fsm/command"
)

func TestTwoHeavySlotsArePartedWhereverTheyLie(t *testing.T) {
	weights := &[command.Slots]int64{3: 500, 4: 400, 9: 1}
	give, heaviest := halve([]int{2, 3, 4, 5, 7, 9}, weights)
	if fmt.Sprint(give, heaviest) != "[4 9 2] 3" {
		t.Errorf("it gives %v, and keeps %d", give, heaviest)
	}
}

func TestTheCoresToSpareAreAtMostThoseThatThereAre(t *testing.T) {
	var meter coreMeter
	meter.spare()
	for began := time.Now(); time.Since(began) < 50*time.Millisecond; {
	}
	if spare := meter.spare(); !(spare < float64(runtime.GOMAXPROCS(0))) {
		t.Errorf("%v cores are spare", spare)
	}
}
