package table

import (
	"maps"
	"math/rand/v2"
	"testing"

	"github.com/paygrid/paygrid/internal/base/tree"
)

// The slab grows, is churned at one size, and is emptied, twice over.
func TestASlabAndItsCopiesAgreeWithAMap(t *testing.T) {
	const most = 4000
	type state struct {
		slab  slab
		model map[Ref]*Entry
	}
	random := rand.New(rand.NewPCG(1, 1))
	now, o := state{model: map[Ref]*Entry{}}, new(tree.Owner)
	var states []state
	var taken []Ref
	for step := range 60_000 {
		if emptying := step%30_000 > 25_000; len(taken) == most || emptying && len(taken) > 0 {
			at := random.IntN(len(taken))
			number := taken[at]
			if now.slab.take(o, number) != now.model[number] {
				t.Fatalf("step %d: slot %d held another entry", step, number)
			}
			delete(now.model, number)
			taken[at], taken = taken[len(taken)-1], taken[:len(taken)-1]
		} else {
			entry := new(Entry)
			number := now.slab.add(o, entry)
			if number == 0 || now.model[number] != nil {
				t.Fatalf("step %d: slot %d is not free", step, number)
			}
			now.model[number], taken = entry, append(taken, number)
		}
		if step%1500 == 0 {
			states, o = append(states, state{now.slab, maps.Clone(now.model)}), new(tree.Owner)
		}
	}
	for i, s := range append(states, now) {
		for number, want := range s.model {
			if s.slab.get(number) != want {
				t.Fatalf("copy %d has another entry in slot %d", i, number)
			}
		}
		for number, p := range s.slab.pages {
			if p != nil && p.live == 0 && number != s.slab.next.page {
				t.Fatalf("copy %d keeps the empty page %d", i, number)
			}
		}
		if slots := len(s.slab.pages) * pageSize; slots > most*4/3+pageSize {
			t.Fatalf("copy %d has %d slots for at most %d entries", i, slots, most)
		}
	}
}
