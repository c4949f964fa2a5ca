package table

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/paygrid/paygrid/internal/fsm/command"
)

func slotsUnder(end int) *command.SlotSet {
	slots := new(command.SlotSet)
	for slot := range end {
		slots.Add(slot)
	}
	return slots
}

func TestOnePassFindsEveryStrayWhileTheTableChanges(t *testing.T) {
	const keys = 6 * pageSize
	for _, budget := range []int{1, 7, pageSize, 512} {
		random, table, held := rand.New(rand.NewPCG(1, uint64(budget))), New(), map[string]bool{}
		put := func(key string) { table.Put(NewEntry(key, "", Extra{})); held[key] = true }
		remove := func(key string) { table.Delete(key); delete(held, key) }
		for i := range keys {
			put(fmt.Sprint(i))
		}
		for i := pageSize; i < 3*pageSize+100; i++ { // two whole pages, and so new entries come before old ones
			remove(fmt.Sprint(i))
		}
		slots, copied := slotsUnder(command.Slots/2), table.Copy()
		table.Restrict(slots)
		copied.Restrict(slots)
		if steps := purgeSteps(t, copied, budget); steps > (len(held)+6)/budget+1 {
			t.Fatalf("%d entries took %d steps of %d", len(held), steps, budget)
		}

		for step := 0; table.Strays() > 0; step++ {
			if step > 2*keys {
				t.Fatalf("a budget of %d does not end", budget)
			}
			if step == 2 { // a replica that lags can meet a second split
				slots = slotsUnder(command.Slots / 4)
				table.Restrict(slots)
			}
			if key := fmt.Sprint(random.IntN(keys)); slots.Has(command.Slot(key)) {
				put(key)
			} else if step%8 == 0 {
				remove(key) // as expiry does
			}
			for _, stray := range table.NextStrays(budget) {
				remove(stray.Key())
			}
			for ref := Ref(1); ref <= table.purged && step%16 == 0; ref++ {
				if page, _ := ref.split(); table.slab.pages[page] != nil && table.At(ref) != nil && table.IsStray(table.Key(ref)) {
					t.Fatalf("a budget of %d has passed over %s", budget, table.Key(ref))
				}
			}
		}
		for i := range keys {
			if key := fmt.Sprint(i); held[key] && !slots.Has(command.Slot(key)) || (table.Get(key) != nil) != held[key] {
				t.Fatalf("a budget of %d is wrong about %s", budget, key)
			}
		}
		if table.Len() != len(held) || table.slab.live != len(held) || len(held) == 0 {
			t.Fatalf("%d entries in %d places, want %d", table.Len(), table.slab.live, len(held))
		}
	}
}

func TestAnEmptyPageCostsAPurgeAsMuchAsAnEntry(t *testing.T) {
	for _, survivor := range []int{9 * pageSize, 10*pageSize - 1} {
		table := New()
		for i := range 10 * pageSize {
			table.Put(NewEntry(fmt.Sprint(i), "", Extra{}))
		}
		for i := range 10 * pageSize {
			if i != survivor {
				table.Delete(fmt.Sprint(i))
			}
		}
		table.Restrict(slotsUnder(0))
		if under, enough := purgeSteps(t, table.Copy(), 9), purgeSteps(t, table.Copy(), 10); under != 2 || enough != 1 {
			t.Errorf("entry %d took %d steps of 9, and %d of 10", survivor, under, enough)
		}
		if table.purged = Ref(survivor + 1); purgeSteps(t, table, 11) != 1 {
			t.Errorf("entry %d is not found again from behind it", survivor)
		}
	}
}

func purgeSteps(t *testing.T, table *Table, budget int) (steps int) {
	for most := 2 * table.slab.live * len(table.slab.pages); table.Strays() > 0; steps++ {
		strays := table.NextStrays(budget)
		if len(strays) > budget || steps > most {
			t.Fatalf("step %d found %d strays on a budget of %d", steps, len(strays), budget)
		}
		for _, stray := range strays {
			table.Delete(stray.Key())
		}
	}
	return steps
}
