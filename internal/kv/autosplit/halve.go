package autosplit

import (
	"cmp"
	"slices"

	"github.com/paygrid/paygrid/internal/fsm/command"
)

// A split must take at least one part in so many of the weight off the shard.
const leastRelief = 5

// halve returns half of the slots, with as nearly half of their weight as dealing them out gives, or nil if
// that is too far from it. The heaviest slot stays.
func halve(slots []int, weights *[command.Slots]int64) (give []int, heaviest int) {
	slots = slices.Clone(slots)
	slices.SortStableFunc(slots, func(a, b int) int { return cmp.Compare(weights[b], weights[a]) })
	var kept, given int64
	half := len(slots) / 2
	for i, slot := range slots {
		if missing := half - len(give); missing > 0 && (given < kept || missing == len(slots)-i) {
			give, given = append(give, slot), given+weights[slot]
		} else {
			kept += weights[slot]
		}
	}
	if given == 0 || leastRelief*min(kept, given) < kept+given {
		return nil, slots[0]
	}
	return give, slots[0]
}
