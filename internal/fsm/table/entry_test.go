package table

import (
	"math"
	"runtime"
	"strings"
	"testing"
)

// The lengths lie on both sides of each width of a varint, and end entries at every byte of a word.
// Under -race, the runtime also checks that no read leaves the allocation.
func TestAnEntryGivesBackWhatItWasMadeOf(t *testing.T) {
	lengths := []int{0, 1, 2, 3, 4, 5, 6, 7, 8, 13, 127, 128, 16383, 16384}
	extras := []Extra{{}, {Tag: "tag"}, {Trace: "trace"}, {MaxIdle: math.MaxInt64, HardDeadline: math.MinInt64, Tag: strings.Repeat("t", 300), Trace: "s"}}
	type made struct {
		entry      *Entry
		key, value string
		extra      Extra
	}
	all := []made{{entry: new(Entry)}}
	for _, keyLength := range lengths {
		for _, valueLength := range lengths {
			for _, extra := range extras {
				key, value := strings.Repeat("k", keyLength), strings.Repeat("\xff", valueLength)
				all = append(all, made{NewEntry(key, []byte(value), extra), key, value, extra})
				once := NewEntry(key, value, extra).Retimed(1, 2)
				all = append(all, made{once, key, value, Extra{1, 2, extra.Tag, extra.Trace}},
					made{once.Retimed(0, 0), key, value, Extra{0, 0, extra.Tag, extra.Trace}})
			}
		}
	}
	runtime.GC()
	for _, m := range all {
		e := m.entry
		e.Version, e.Deadline = math.MaxUint64, -1
		if e.Key() != m.key || e.Value() != m.value || e.Extra() != m.extra || e.Size() != len(m.key)+len(m.value)+len(m.extra.Tag) {
			t.Fatalf("a key of %d bytes and a value of %d with %+v came back otherwise", len(m.key), len(m.value), m.extra)
		}
	}
}

func TestARetimedEntryDoesNotKeepThoseBeforeIt(t *testing.T) {
	first := NewEntry("key", make([]byte, worthBorrowing), Extra{})
	if first.Retimed(1, 2).Retimed(3, 4).text() != first {
		t.Error("its text is not the first entry's")
	}
}

func TestAnEntryIsOneAllocation(t *testing.T) {
	value := make([]byte, 200)
	if got := testing.AllocsPerRun(10, func() { NewEntry("key", value, Extra{Tag: "tag"}) }); got != 1 {
		t.Errorf("it took %v", got)
	}
}
