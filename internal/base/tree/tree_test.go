package tree

import (
	"cmp"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
)

type entry struct{ key string }

func (e *entry) Key() string { return e.key }

type item = Item[int, *entry]

func compareItems(a, b item) int {
	return cmp.Or(a.Place-b.Place, cmp.Compare(a.Entry.key, b.Entry.key))
}

// check tests the invariants, and returns the number of leaves.
func check(t *testing.T, n *node[int, *entry]) (leaves int) {
	if len(n.items) >= full || n.children == nil && n.size != len(n.items) || n.children != nil && n.size != total(n.children) {
		t.Fatalf("a node of %d items has the size %d", len(n.items), n.size)
	}
	for i := range n.children {
		if leaves += check(t, &n.children[i]); n.items[i] != n.children[i].items[0] {
			t.Fatalf("an inner node has %v for a child that begins with %v", n.items[i], n.children[i].items[0])
		}
	}
	return max(leaves, 1)
}

// Some places have a few keys, as colliding hashes would, and one has many leaves of them, as a
// deadline can. The tree grows to three levels and shrinks to nothing.
func TestATreeAndItsCopiesAgreeWithASortedList(t *testing.T) {
	type state struct {
		tree  Tree[int, *entry]
		model map[string]item
	}
	random := rand.New(rand.NewPCG(1, 1))
	now, o := state{Tree[int, *entry]{Key: (*entry).Key}, map[string]item{}}, new(Owner)
	var states []state
	for step := range 120_000 {
		n := random.IntN(8000)
		if step >= 110_000 {
			n = step % 8000
		}
		key, place := strconv.Itoa(n), max(n%3000, 200)
		want := now.model[key].Entry
		if got := now.tree.Get(place, key); got != want {
			t.Fatalf("step %d: get %s gave %v", step, key, got)
		}
		var old *entry
		if random.IntN(110_000) > step {
			now.model[key] = item{place, &entry{key}}
			old = now.tree.Put(o, now.model[key])
		} else {
			delete(now.model, key)
			old = now.tree.Delete(o, place, key)
		}
		if old != want {
			t.Fatalf("step %d: writing %s returned %v", step, key, old)
		}
		if step%5000 == 0 {
			states, o = append(states, state{now.tree, maps.Clone(now.model)}), new(Owner)
		}
	}
	for i, s := range append(states, now) {
		check(t, &s.tree.root)
		want := slices.SortedFunc(maps.Values(s.model), compareItems)
		if !slices.Equal(slices.Collect(s.tree.Between(0, s.tree.Len())), want) {
			t.Fatalf("copy %d differs", i)
		}
		if first, ok := s.tree.First(); ok != (len(want) > 0) || ok && first != want[0] {
			t.Fatalf("copy %d begins with %v", i, first)
		}
		for place := range 3001 {
			rank, _ := slices.BinarySearchFunc(want, item{place, new(entry)}, compareItems)
			if got := s.tree.Rank(place); got != rank {
				t.Fatalf("copy %d: rank of %d is %d, not %d", i, place, got, rank)
			}
		}
	}
}

func TestItemsThatArePutTogetherAreSortedAndPacked(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	items := make([]item, 20_000)
	for i := range items {
		items[i] = item{random.IntN(500), &entry{strconv.Itoa(i)}}
	}
	want := slices.SortedFunc(slices.Values(items), compareItems)
	tree := Tree[int, *entry]{Key: (*entry).Key}
	tree.PutAll(new(Owner), items)
	if !slices.Equal(slices.Collect(tree.Between(0, tree.Len())), want) {
		t.Error("the tree differs from the sorted list")
	}
	if leaves := check(t, &tree.root); leaves > len(items)/packed+2 {
		t.Errorf("%d items take %d leaves", len(items), leaves)
	}
}
