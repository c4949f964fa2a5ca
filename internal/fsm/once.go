package fsm

import (
	"slices"
	"time"

	"github.com/paygrid/paygrid/internal/base/format"
	"github.com/paygrid/paygrid/internal/fsm/command"
)

// bounds say how many results are kept. They decide results, so they are part of the format.
type bounds struct {
	count, bytes int
	age          time.Duration
}

var keyBounds = bounds{count: 1 << 16, bytes: 32 << 20, age: 24 * time.Hour}

// callBounds must span an election at the rate at which a shard can write, and the more of the slots
// it has, the higher that is.
func (s *State) callBounds() bounds {
	b := bounds{count: 1 << 15, bytes: 32 << 20, age: time.Minute}
	if s.catalog.Format >= format.V2 {
		b.count = max(b.count, s.share(1<<18))
	}
	return b
}

// ResultBytes is about what the remembered results add to a snapshot.
func (s *State) ResultBytes() (total int64) {
	for _, r := range []*results{&s.calls, &s.retried, &s.keyed} {
		total += int64(r.bytes + 32*r.count)
	}
	return total
}

// ageMargin covers the time that a retry spends on the network.
const ageMargin = 250 * time.Millisecond

// writeOnce applies a request unless it was applied before, and then gives the first answer.
//
// A try that its sender gave up on can arrive long after the retry, from the socket of a node that
// was frozen, and nothing in it shows its age. So a request that was retried is remembered far longer
// than a busy shard could remember all.
func (s *State) writeOnce(request *command.Request) command.Result {
	// A transaction that was applied before a split is answered by either half, even if neither could apply it now.
	if request.Independent && !s.owns(request.Ops) {
		return refuse(request, command.Moved)
	}
	if s.catalog.Refuses(request.Ops) {
		return refuse(request, command.Standby)
	}
	if request.ID.IsZero() {
		return s.writeKeyed(request)
	}
	first, found := s.retried.find(request.ID)
	if !found {
		if first, found = s.calls.find(request.ID); found && request.Age > 0 {
			s.retried.add(remembered{id: request.ID, at: s.now, result: first.result})
		}
	}
	if found {
		return s.recall(&first, request, false)
	}
	if request.Age > 0 && s.calls.forgotten != 0 && s.now-int64(request.Age+ageMargin) <= s.calls.forgotten {
		return refuse(request, command.Forgotten)
	}
	result := s.writeKeyed(request)
	if result[0].Status == command.Moved {
		return result
	}
	record := remembered{id: request.ID, at: s.now, result: s.encode(result, request, false)}
	if s.calls.add(record); request.Age > 0 {
		s.retried.add(record)
	}
	return result
}

func (s *State) writeKeyed(request *command.Request) command.Result {
	if request.Key.IsZero() {
		return s.write(request)
	}
	if first, found := s.keyed.find(request.Key); found {
		return s.recall(&first, request, true)
	}
	result := s.write(request)
	applied := result[len(result)-1].Status == command.OK
	if request.Independent {
		applied = slices.ContainsFunc(result, func(op command.OpResult) bool { return op.Status == command.OK })
	}
	if applied {
		s.keyed.add(remembered{id: request.Key, at: s.now, fingerprint: s.fingerprint(request.Ops), result: s.encode(result, request, true)})
		s.journal.key(&s.keyed, request.Key)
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
func (s *State) encode(result command.Result, request *command.Request, keyed bool) []byte {
	s.encoded.Buffer = s.encoded.Buffer[:0]
	result.Encode(&s.encoded)
	s.appendSlots(&s.encoded, request, keyed)
	encoded := s.encoded.Buffer
	if cap(encoded) > blockSize {
		s.encoded.Buffer = nil // a large result is rare
	}
	return encoded
}
