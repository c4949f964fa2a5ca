package command

import (
	"strconv"
	"strings"

	"github.com/cespare/xxhash/v2"
)

const (
	slotBits = 12

	// Slots is the number of slots that keys hash to.
	Slots = 1 << slotBits

	// ShardBits is the room that an event's ID has for its shard, so it is part of the format.
	ShardBits = 8
	// ShardBitsV1 is the same in format 1. An ID of format 2 is four times as high, and so never repeats one.
	ShardBitsV1 = 6
	// MaxShards is the most shards that a cluster can have.
	MaxShards = 1 << ShardBits
	// MaxReplicas is the most copies that a shard can have.
	MaxReplicas = 7
)

// Slot returns the slot of a key. If the key has a part in {braces}, only that part counts.
func Slot(key string) int { return SlotAt(xxhash.Sum64String(HashTag(key))) }

// SlotAt returns the slot of an Order.
func SlotAt(order uint64) int { return int(order >> (64 - slotBits)) }

// FirstOrder returns the lowest Order of a slot.
func FirstOrder(slot int) uint64 { return uint64(slot) << (64 - slotBits) }

// SlotTable gives each slot its first shard by jump consistent hashing (Lamping and Veach), under which
// one more shard would take slots only from the others, in equal parts.
func SlotTable(shards int) []uint8 {
	table := make([]uint8, Slots)
	for slot := range table {
		key := xxhash.Sum64String(strconv.Itoa(slot))
		for next := 0; next < shards; {
			table[slot] = uint8(next)
			key = key*2862933555777941757 + 1
			next = int(float64(next+1) * (float64(1<<31) / float64(key>>33+1)))
		}
	}
	return table
}

// Order returns a key's place among a map's entries: its slot, then its own hash. Sorting by it
// keeps each slot together, and makes one integer a cursor that holds on every shard.
func Order(key string) uint64 {
	whole := xxhash.Sum64String(key)
	part := HashTag(key)
	if len(part) == len(key) {
		return whole
	}
	return FirstOrder(Slot(key)) | whole>>slotBits
}

// HashTag returns the part of a key that decides its slot: that in {braces}, or else all of it.
func HashTag(key string) string {
	if _, rest, ok := strings.Cut(key, "{"); ok {
		if part, _, ok := strings.Cut(rest, "}"); ok && part != "" {
			return part
		}
	}
	return key
}
