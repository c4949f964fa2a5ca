package router

import (
	"math/rand/v2"
	"slices"

	"github.com/paygrid/paygrid/internal/fsm/catalog"
	"github.com/paygrid/paygrid/internal/fsm/command"
	"github.com/paygrid/paygrid/internal/kv/api"
)

// slotOf returns an op's slot. A task without a key has none of its own.
func slotOf(c *catalog.Catalog, op *command.Op) (int, bool) {
	if op.Kind == command.Enqueue {
		return command.Slot(op.Key), op.Key != ""
	}
	slot, _ := c.Slot(op.Target, op.Key)
	return slot, true
}

// freeSlot places the i'th op of a request if it has no slot. A repeat must reach the shard that
// remembers the first try, so the choice comes from the request's identity.
func freeSlot(request *command.Request, i int) int {
	id := request.Key
	if id.IsZero() {
		id = request.ID
	}
	return int(rand.NewPCG(uint64(id[0])<<8|uint64(id[1]), uint64(i)).Uint64() % command.Slots)
}

func (r *Router) sharedSlot(c *catalog.Catalog, request *command.Request) (int, error) {
	shared, first := 0, -1
	for i := range request.Ops {
		slot, has := slotOf(c, &request.Ops[i])
		if has && first < 0 {
			shared, first = slot, i
		} else if has && slot != shared && (!request.AcrossSlots || r.ShardOf(slot) != r.ShardOf(shared)) {
			a, b := &request.Ops[first], &request.Ops[i]
			return 0, api.ErrInvalid.With("operations: key %q of %s and key %q of %s lie on different slots; a transaction needs "+
				"one key, or the same part in {braces}, and a map with limits shares none with other maps", a.Key, a.Target, b.Key, b.Target)
		}
	}
	if first < 0 {
		return freeSlot(request, 0), nil
	}
	return shared, nil
}

// nowhere stands for every map that does not exist. No name can be this, so it stays empty.
const nowhere = "#"

func withoutUnknownMaps(c *catalog.Catalog, ops []command.Op) []command.Op {
	unknown := func(op command.Op) bool {
		_, known := c.Maps[api.BaseMap(op.Target)]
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
