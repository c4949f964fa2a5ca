// Package placement owns the arithmetic of where things go: slots to shards, shards to nodes, and
// leaders to replicas. It is pure, and the same input always gives the same answer.
package placement

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/cespare/xxhash/v2"
)

const pointsPerNode = 64

// Slots gives each slot a shard by jump consistent hashing (Lamping and Veach), under which one
// more shard would take slots only from the others, in equal parts.
func Slots(slots, shards int) []uint8 {
	table := make([]uint8, slots)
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

type point struct {
	hash uint64
	node int
}

// preferences returns, for each shard, all nodes in the order that a walk of the ring meets them.
// Names are hashed, not IDs, so a node that replaces another stands in the same places.
func preferences(shards int, nodes []Node) [][]int {
	var ring []point
	for node := range nodes {
		for i := range pointsPerNode {
			ring = append(ring, point{xxhash.Sum64String(nodes[node].Name + "#" + strconv.Itoa(i)), node})
		}
	}
	byHash := func(a, b point) int { return cmp.Compare(a.hash, b.hash) }
	slices.SortStableFunc(ring, byHash)

	orders := make([][]int, shards)
	for shard := range orders {
		start, _ := slices.BinarySearchFunc(ring, point{hash: xxhash.Sum64String("shard " + strconv.Itoa(shard))}, byHash)
		for i := start; len(orders[shard]) < len(nodes); i++ {
			if node := ring[i%len(ring)].node; !slices.Contains(orders[shard], node) {
				orders[shard] = append(orders[shard], node)
			}
		}
	}
	return orders
}
