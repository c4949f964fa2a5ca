package command

import (
	"strings"

	"github.com/cespare/xxhash/v2"
)

const (
	slotBits = 12

	// Slots is the number of slots that keys hash to.
	Slots = 1 << slotBits
)

// Slot returns the slot of a key. If the key has a part in {braces}, only that part counts.
func Slot(key string) int {
	return int(xxhash.Sum64String(hashed(key)) >> (64 - slotBits))
}

// Order returns a key's place among a map's entries: its slot, then its own hash. Sorting by it
// keeps each slot together, and makes one integer a cursor that holds on every shard.
func Order(key string) uint64 {
	whole := xxhash.Sum64String(key)
	part := hashed(key)
	if len(part) == len(key) {
		return whole
	}
	return uint64(Slot(key))<<(64-slotBits) | whole>>slotBits
}

func hashed(key string) string {
	if _, rest, ok := strings.Cut(key, "{"); ok {
		if part, _, ok := strings.Cut(rest, "}"); ok && part != "" {
			return part
		}
	}
	return key
}
