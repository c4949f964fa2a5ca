package router

import (
	"math/rand/v2"
	"slices"

	"github.com/paygrid/paygrid/cluster"
	"github.com/paygrid/paygrid/internal/fsm/catalog"
	"github.com/paygrid/paygrid/internal/fsm/command"
	"github.com/paygrid/paygrid/internal/kv/api"
)

// freeSlot places the i'th op of a request if it has no slot. A repeat must reach the shard that
// remembers the first try, so the choice comes from the request's identity.
func freeSlot(request *command.Request, i int) int {
	id := request.Key
	if id.IsZero() {
		id = request.ID
	}
	return int(rand.NewPCG(uint64(id[0])<<8|uint64(id[1]), uint64(i)).Uint64() % command.Slots)
}

// slotsOf returns the slot of each op. A task without a key takes that of its transaction, or else a free one.
func slotsOf(c *catalog.Catalog, request *command.Request, slots []int) []int {
	shared := -1
	if i := slices.IndexFunc(request.Ops, func(op command.Op) bool { return !op.Free() }); i >= 0 && !request.Independent {
		shared, _ = c.SlotOf(&request.Ops[i])
	}
	for i := range request.Ops {
		slot, _ := c.SlotOf(&request.Ops[i])
		switch {
		case !request.Ops[i].Free():
		case request.Independent:
			slot = freeSlot(request, i)
		case shared < 0:
			slot = freeSlot(request, 0)
		default:
			slot = shared
		}
		slots = append(slots, slot)
	}
	return slots
}

// withFreeSlots tells the shard where the tasks without a key belong, so that only one can ever take them.
func withFreeSlots(ops []command.Op, slots []int) []command.Op {
	if !slices.ContainsFunc(ops, command.Op.Free) {
		return ops
	}
	ops = slices.Clone(ops)
	for i := range ops {
		if ops[i].Free() {
			ops[i].Version = uint64(slots[i]) + 1
		}
	}
	return ops
}

// checkTogether refuses a transaction that one shard cannot decide.
func checkTogether(layout *cluster.Layout, request *command.Request, slots []int) error {
	for i, slot := range slots {
		if slot != slots[0] && (!request.AcrossSlots || layout.Slots[slot] != layout.Slots[slots[0]]) {
			a, b := &request.Ops[slices.IndexFunc(request.Ops, func(op command.Op) bool { return !op.Free() })], &request.Ops[i]
			return api.ErrInvalid.With("operations: key %q of %s and key %q of %s lie on different slots; a transaction needs "+
				"one key, or the same part in {braces}, and a map with limits shares none with other maps", a.Key, a.Target, b.Key, b.Target)
		}
	}
	return nil
}

// nowhere stands for every map that does not exist. No name can be this, so it stays empty.
const nowhere = "#"

func withoutUnknownMaps(c *catalog.Catalog, ops []command.Op) []command.Op {
	unknown := func(op command.Op) bool {
		_, known := c.Stored(api.BaseMap(op.Target))
		return !known && op.Kind != command.Enqueue
	}
	if !slices.ContainsFunc(ops, unknown) {
		return ops
	}
	ops = slices.Clone(ops)
	for i := range ops {
		if unknown(ops[i]) {
			ops[i].Target = nowhere
		}
	}
	return ops
}
