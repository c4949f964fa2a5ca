package placement

import "slices"

// A step moves one replica to the node under which the step is filed.
type step struct{ shard, from int }

// level shifts one unit of load to a node that has at least two fewer, and reports whether it
// could. Each shift lowers the sum of the squared loads, so a loop over level ends.
func (b *board) level() bool {
	var sources []int
	for node := range b.nodes {
		if b.nodes[node].Stance == Open {
			sources = append(sources, node)
		}
	}
	slices.SortStableFunc(sources, func(x, y int) int { return b.load[y] - b.load[x] })
	for _, source := range sources {
		if b.load[source]-b.load[sources[len(sources)-1]] < 2 {
			break
		}
		if b.shift(source) {
			return true
		}
	}
	return false
}

// shift searches breadth first, because zones can forbid every direct move while a chain of moves
// through other nodes is still possible.
func (b *board) shift(source int) bool {
	reached := map[int]step{source: {}}
	for frontier := []int{source}; len(frontier) > 0; {
		var next []int
		for _, from := range frontier {
			for to := range b.nodes {
				if _, seen := reached[to]; seen {
					continue
				}
				if shard := b.cheapest(from, to); shard >= 0 {
					reached[to] = step{shard, from}
					next = append(next, to)
				}
			}
		}
		if len(next) == 0 {
			break
		}
		if end := slices.MinFunc(next, func(x, y int) int { return b.load[x] - b.load[y] }); b.load[source]-b.load[end] >= 2 {
			for to := end; to != source; to = reached[to].from {
				b.move(reached[to].shard, reached[to].from, to)
			}
			return true
		}
		frontier = next
	}
	return false
}

// cheapest returns the shard best moved between two nodes, or -1. Changing a choice that was made
// a moment ago copies no data; after that, the ring decides.
func (b *board) cheapest(from, to int) int {
	best, bestCost := -1, 0
	for shard, holders := range b.holders {
		if !slices.Contains(holders, from) || !b.canTake(shard, to) || b.crowd(shard, to, from) > b.crowd(shard, from, from) {
			continue
		}
		cost := slices.Index(b.ring[shard], to) + len(b.nodes)*(b.copying(shard, to)-b.copying(shard, from))
		if best < 0 || cost < bestCost {
			best, bestCost = shard, cost
		}
	}
	return best
}
