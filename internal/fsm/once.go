package fsm

import (
	"bytes"
	"slices"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/paygrid/paygrid/internal/base/format"
	"github.com/paygrid/paygrid/internal/base/wire"
	"github.com/paygrid/paygrid/internal/fsm/command"
)

// bounds say how many results are kept. They decide results, so they are part of the format.
type bounds struct {
	count, bytes int
	age          time.Duration
}

var keyBounds = bounds{count: 1 << 16, bytes: 32 << 20, age: 24 * time.Hour}

// callBounds must span an election at the rate at which a shard can write, and the fewer shards share
// the nodes, the higher that is.
func (s *State) callBounds() bounds {
	b := bounds{count: 1 << 15, bytes: 32 << 20, age: time.Minute}
	if s.catalog.Format >= format.V2 {
		b.count = max(b.count, 1<<18/max(s.catalog.Shards, 1))
	}
	return b
}

// ageMargin covers the time that a retry spends on the network.
const ageMargin = 250 * time.Millisecond

// writeOnce applies a request unless it was applied before, and then gives the first answer.
//
// A try that its sender gave up on can arrive long after the retry, from the socket of a node that
// was frozen, and nothing in it shows its age. So a request that was retried is remembered far longer
// than a busy shard could remember all.
func (s *State) writeOnce(request *command.Request) command.Result {
	if request.ID.IsZero() {
		return s.writeKeyed(request)
	}
	if first, found := s.retried.find(request.ID); found {
		return first.decode()
	}
	if first, found := s.calls.find(request.ID); found {
		if request.Age > 0 {
			s.retried.add(remembered{id: request.ID, at: s.now, result: first.result})
		}
		return first.decode()
	}
	if request.Age > 0 && s.calls.forgotten != 0 && s.now-int64(request.Age+ageMargin) <= s.calls.forgotten {
		return refuse(request, command.Forgotten)
	}
	result := s.writeKeyed(request)
	record := remembered{id: request.ID, at: s.now, result: s.encode(result)}
	if s.calls.add(record); request.Age > 0 {
		s.retried.add(record)
	}
	return result
}

func (s *State) writeKeyed(request *command.Request) command.Result {
	if request.Key.IsZero() {
		return s.write(request)
	}
	var ops wire.Writer
	for i := range request.Ops {
		request.Ops[i].Encode(&ops)
	}
	fingerprint := xxhash.Sum64(ops.Buffer)
	if first, found := s.keyed.find(request.Key); found {
		if first.fingerprint != fingerprint {
			return refuse(request, command.Reused)
		}
		return first.decode()
	}
	result := s.write(request)
	applied := result[len(result)-1].Status == command.OK
	if request.Independent {
		applied = slices.ContainsFunc(result, func(op command.OpResult) bool { return op.Status == command.OK })
	}
	if applied {
		s.keyed.add(remembered{id: request.Key, at: s.now, fingerprint: fingerprint, result: s.encode(result)})
	}
	return result
}

func refuse(request *command.Request, status command.Status) command.Result {
	if request.Independent {
		return slices.Repeat(command.Result{{Status: status}}, len(request.Ops))
	}
	return command.Result{{Status: status}}
}

// encode returns bytes that are good until its next call.
func (s *State) encode(result command.Result) []byte {
	s.encoded.Buffer = s.encoded.Buffer[:0]
	result.Encode(&s.encoded)
	encoded := s.encoded.Buffer
	if cap(encoded) > blockSize {
		s.encoded.Buffer = nil // a large result is rare
	}
	return encoded
}

func (r *remembered) decode() command.Result {
	return command.DecodeResult(wire.NewReader(bytes.Clone(r.result)))
}
