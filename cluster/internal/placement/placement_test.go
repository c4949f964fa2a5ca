package placement

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"
)

// forEachCase runs a property on seeded cases. A failure names its seed.
func forEachCase(t *testing.T, property func(random *rand.Rand) error) {
	t.Helper()
	for seed := range uint64(300) {
		if err := property(rand.New(rand.NewPCG(seed, 0))); err != nil {
			t.Fatalf("seed %d: %v", seed, err)
		}
	}
}

func makeNodes(random *rand.Rand, count, zones int) []Node {
	nodes := make([]Node, count)
	for i := range nodes {
		nodes[i] = Node{ID: fmt.Sprint(i), Name: fmt.Sprint(random.Uint32())}
		if zones > 0 {
			nodes[i].Zone = fmt.Sprint(i % zones)
		}
	}
	return nodes
}

func loads(ids []string, nodes []Node) []int {
	load := make([]int, len(nodes))
	for _, id := range ids {
		load[slices.IndexFunc(nodes, func(n Node) bool { return n.ID == id })]++
	}
	return load
}

func uneven(ids []string, nodes []Node) bool {
	load := loads(ids, nodes)
	return slices.Max(load)-slices.Min(load) > 1
}

func copied(before, after [][]string) (count int) {
	for shard, ids := range after {
		for _, id := range ids {
			if !slices.Contains(before[shard], id) {
				count++
			}
		}
	}
	return count
}

func TestEveryChangeOfNodesEndsEvenStableAndWithFewMoves(t *testing.T) {
	forEachCase(t, func(random *rand.Rand) error {
		pool, replicas := makeNodes(random, 9, 0), 1+random.IntN(5)
		placed := make([][]string, 1+random.IntN(64))
		leaders, nodes := make([]string, len(placed)), []Node(nil)
		for range 10 {
			least := 0
			if i := random.IntN(len(pool)); !slices.Contains(nodes, pool[i]) {
				nodes = append(nodes, pool[i])
				least = len(placed) * min(replicas, len(nodes)) / len(nodes)
			} else if at := slices.Index(nodes, pool[i]); len(nodes) > 1 {
				least = loads(slices.Concat(placed...), nodes)[at]
				nodes = slices.Delete(nodes, at, at+1)
			}
			next := Replicas(placed, nodes, replicas)
			leaders = Leaders(leaders, next, nodes)
			for shard, ids := range next {
				if len(slices.Compact(slices.Clone(ids))) != min(replicas, len(nodes)) || !slices.Contains(ids, leaders[shard]) {
					return fmt.Errorf("shard %d is on %v, led by %q", shard, ids, leaders[shard])
				}
			}
			switch moves := copied(placed, next); {
			case uneven(slices.Concat(next...), nodes):
				return fmt.Errorf("replicas are uneven: %v", next)
			case uneven(leaders, nodes):
				return fmt.Errorf("leaders are uneven: %v of %v", leaders, next)
			case moves > least+least/4+1:
				return fmt.Errorf("%d replicas were copied where %d were needed", moves, least)
			case !reflect.DeepEqual(Replicas(next, nodes, replicas), next) || !slices.Equal(Leaders(leaders, next, nodes), leaders):
				return fmt.Errorf("a second run changed %v", next)
			}
			placed = next
		}
		return nil
	})
}

func TestZonesComeBeforeEvenness(t *testing.T) {
	forEachCase(t, func(random *rand.Rand) error {
		zones, replicas := 1+random.IntN(4), 1+random.IntN(4)
		nodes := makeNodes(random, zones+random.IntN(9), zones)
		unzoned := slices.Clone(nodes[:1+random.IntN(len(nodes))])
		for i := range unzoned {
			unzoned[i].Zone = ""
		}
		placed := Replicas(Replicas(make([][]string, 1+random.IntN(32)), unzoned, replicas), nodes, replicas)
		for shard, ids := range placed {
			used := map[string]bool{}
			for i, count := range loads(ids, nodes) {
				if count > 0 {
					used[nodes[i].Zone] = true
				}
			}
			if len(used) != min(zones, replicas) {
				return fmt.Errorf("shard %d is in %d of %d zones", shard, len(used), zones)
			}
		}
		if len(nodes)%zones == 0 && uneven(slices.Concat(placed...), nodes) {
			return fmt.Errorf("equal zones have uneven loads: %v", loads(slices.Concat(placed...), nodes))
		}
		if !reflect.DeepEqual(Replicas(placed, nodes, replicas), placed) {
			return fmt.Errorf("a second run changed %v", placed)
		}
		return nil
	})
}

func TestFrozenNodesStayAsTheyAreAndSheddingOnesKeepOnlyWhatTheyMust(t *testing.T) {
	forEachCase(t, func(random *rand.Rand) error {
		nodes := makeNodes(random, 3+random.IntN(5), random.IntN(4))
		before := Replicas(make([][]string, 1+random.IntN(32)), nodes[1:], 3)
		for i := range nodes {
			nodes[i].Stance = Stance(random.IntN(4))
		}
		after := Replicas(before, nodes, 3)
		for shard, ids := range after {
			shedding, room := false, false
			for _, node := range nodes {
				had, has := slices.Contains(before[shard], node.ID), slices.Contains(ids, node.ID)
				if node.Stance == Frozen && had != has || node.Stance == Shedding && has && !had {
					return fmt.Errorf("%+v: shard %d went from %v to %v", node, shard, before[shard], ids)
				}
				if node.Stance == Reserve && !has && len(ids) < 3 {
					return fmt.Errorf("%+v stands by while shard %d is on %v", node, shard, ids)
				}
				shedding, room = shedding || node.Stance >= Shedding && has, room || node.Stance == Open && !has
			}
			if shedding && room || len(ids) < len(before[shard]) {
				return fmt.Errorf("shard %d went from %v to %v among %+v", shard, before[shard], ids, nodes)
			}
		}
		if !reflect.DeepEqual(Replicas(after, nodes, 3), after) {
			return fmt.Errorf("a second run changed %v", after)
		}
		return nil
	})
}

func TestFewerReplicasEndEvenStableAndWithLittleCopying(t *testing.T) {
	forEachCase(t, func(random *rand.Rand) error {
		nodes := makeNodes(random, 3+random.IntN(7), 0)
		many := 2 + random.IntN(min(len(nodes), 7)-1)
		few := 1 + random.IntN(many-1)
		before := Replicas(make([][]string, 1+random.IntN(64)), nodes, many)
		switch after := Replicas(before, nodes, few); {
		case slices.ContainsFunc(after, func(ids []string) bool { return len(slices.Compact(slices.Clone(ids))) != few }):
			return fmt.Errorf("not %d each: %v", few, after)
		case uneven(slices.Concat(after...), nodes):
			return fmt.Errorf("replicas are uneven: %v", after)
		case copied(before, after) > 1+len(before)/10:
			return fmt.Errorf("%d replicas were copied from %v to %v", copied(before, after), before, after)
		case !reflect.DeepEqual(Replicas(after, nodes, few), after):
			return fmt.Errorf("a second run changed %v", after)
		}
		return nil
	})
}

func TestEveryShardHasAFavoredReplicaThatLeadsIt(t *testing.T) {
	forEachCase(t, func(random *rand.Rand) error {
		zones, replicas := 2+random.IntN(4), 1+random.IntN(5)
		nodes := makeNodes(random, zones+random.IntN(9), zones)
		placed := Replicas(make([][]string, 1+random.IntN(32)), nodes, replicas)
		leaders := Leaders(make([]string, len(placed)), placed, nodes)
		favored, count := map[string]bool{}, 1+random.IntN(2)
		for i := range nodes {
			nodes[i].Favored = i%zones < count
			favored[nodes[i].ID] = nodes[i].Favored
		}
		placed = Replicas(placed, nodes, replicas)
		leaders = Leaders(leaders, placed, nodes)
		for shard, ids := range placed {
			used := map[string]bool{}
			for _, node := range nodes {
				if slices.Contains(ids, node.ID) {
					used[node.Zone] = true
				}
			}
			if !favored[leaders[shard]] || len(used) != min(zones, replicas) {
				return fmt.Errorf("shard %d is on %v and led by %s, among %+v", shard, ids, leaders[shard], nodes)
			}
		}
		if !reflect.DeepEqual(Replicas(placed, nodes, replicas), placed) || !slices.Equal(Leaders(leaders, placed, nodes), leaders) {
			return fmt.Errorf("a second run changed %v, led by %v", placed, leaders)
		}
		return nil
	})
}
