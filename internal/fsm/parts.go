package fsm

import (
	"bytes"

	"github.com/cespare/xxhash/v2"

	"github.com/paygrid/paygrid/internal/base/format"
	"github.com/paygrid/paygrid/internal/base/wire"
	"github.com/paygrid/paygrid/internal/fsm/command"
)

// A router cuts an Independent request into one part for each shard. If the shard splits before a retry,
// the retry comes as two smaller parts, and each must get its own ops' share of the first answer. So
// behind the remembered result stands each op's slot and, under an idempotency key, its fingerprint.

func (s *State) appendSlots(w *wire.Writer, request *command.Request, keyed bool) {
	if !request.Independent || len(request.Ops) < 2 || s.catalog.Format < format.V2 {
		return
	}
	for i := range request.Ops {
		slot, has := s.catalog.SlotOf(&request.Ops[i])
		if !has {
			slot = command.Slots
		}
		if w.Count(slot); keyed {
			w.Uint(s.fingerprint(request.Ops[i : i+1]))
		}
	}
}

// recall returns the first answer to a request, or a refusal if that was to other ops.
func (s *State) recall(first *remembered, request *command.Request, keyed bool) command.Result {
	other := command.Forgotten
	if keyed {
		other = command.Reused
	}
	r := wire.NewReader(bytes.Clone(first.result))
	whole := command.DecodeResult(r)
	switch {
	case keyed && first.fingerprint == s.fingerprint(request.Ops):
		return whole
	case !keyed && (!request.Independent || len(whole) == len(request.Ops) || s.catalog.Format < format.V2):
		return whole
	case request.Independent && s.slots != nil && !r.More() && len(whole) > len(request.Ops): // from format 1
		return refuse(request, command.Forgotten)
	case !request.Independent || s.slots == nil || !r.More():
		return refuse(request, other)
	}
	var part command.Result
	for _, result := range whole {
		slot, fingerprint := int(r.Uint()), uint64(0)
		if keyed {
			fingerprint = r.Uint()
		}
		if slot >= command.Slots || !s.slots.Has(slot) {
			continue
		}
		if i := len(part); i == len(request.Ops) || keyed && fingerprint != s.fingerprint(request.Ops[i:i+1]) {
			return refuse(request, other)
		}
		part = append(part, result)
	}
	if len(part) != len(request.Ops) {
		return refuse(request, other)
	}
	return part
}

// fingerprint leaves out the slot of a task without a key, which a try before an upgrade did not state.
func (s *State) fingerprint(ops []command.Op) uint64 {
	var w wire.Writer
	for _, op := range ops {
		if op.Free() && s.catalog.Format >= format.V2 {
			op.Version = 0
		}
		op.Encode(&w)
	}
	return xxhash.Sum64(w.Buffer)
}
