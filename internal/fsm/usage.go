package fsm

import (
	"maps"
	"math"
	"math/bits"
	"strings"
)

// A usage is what each value takes of a limit. It has no zeros, so memory follows the live entries.
type usage struct {
	totals map[string]*total
	peak   int // of len(totals)
}

// A total has 128 bits, because the entries that were there before a limit can add up to anything.
type total struct{ high, low uint64 }

// capped passes for the whole total, as no maximum is higher.
func (t *total) capped() int {
	switch {
	case t == nil:
		return 0
	case t.high > 0:
		return math.MaxInt
	default:
		return int(min(t.low, math.MaxInt))
	}
}

func (u *usage) add(value string, weight uint64) {
	t := u.totals[value]
	if t == nil {
		t = new(total)
		u.totals[strings.Clone(value)] = t // the value is a part of the entry, and would keep it alive
		u.peak = max(u.peak, len(u.totals))
	}
	low, carry := bits.Add64(t.low, weight, 0)
	t.high, t.low = t.high+carry, low
}

func (u *usage) subtract(value string, weight uint64) {
	t := u.totals[value]
	low, borrow := bits.Sub64(t.low, weight, 0)
	if t.high, t.low = t.high-borrow, low; *t != (total{}) {
		return
	}
	delete(u.totals, value)
	if u.peak > 1024 && len(u.totals) < u.peak/16 { // a Go map never shrinks, and nor does its clone
		u.totals, u.peak = maps.Collect(maps.All(u.totals)), len(u.totals)
	}
}
