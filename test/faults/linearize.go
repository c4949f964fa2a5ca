package faults

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/anishathalye/porcupine"
)

// An operation is one call on a key. Each write has a value of its own, and 0 stands for no entry.
type operation struct {
	Kind             string        // get, put, add (if absent), swap or remove
	Value            int           // that was written, or read
	Old              int           // that a swap expects
	Done             bool          // the answer of an add, a swap or a remove
	TTL              time.Duration `json:"-"` // of a put, outside the histories of keys
	Unknown          bool
	Called, Returned time.Time
}

var registerModel = porcupine.Model{
	Init: func() any { return 0 },
	Step: func(state, input, _ any) (bool, any) {
		held, op := state.(int), input.(operation)
		switch op.Kind {
		case "get":
			return op.Value == held, held
		case "put":
			return true, op.Value
		case "add":
			return op.Unknown || op.Done == (held == 0), cmp.Or(held, op.Value)
		case "remove":
			return op.Unknown || op.Done == (held != 0), 0
		}
		if held == 0 || held != op.Old {
			return op.Unknown || !op.Done, held
		}
		return op.Unknown || op.Done, op.Value
	},
	DescribeOperation: func(input, _ any) string {
		op := input.(operation)
		answer := fmt.Sprint(op.Done)
		if op.Unknown {
			answer = "unknown"
		}
		return map[string]string{
			"get":    fmt.Sprintf("get: %d", op.Value),
			"put":    fmt.Sprintf("put %d", op.Value),
			"add":    fmt.Sprintf("add %d: %s", op.Value, answer),
			"swap":   fmt.Sprintf("swap %d for %d: %s", op.Old, op.Value, answer),
			"remove": "remove: " + answer,
		}[op.Kind]
	},
}

// thin leaves out each read that overlaps two quicker ones with the same answer. Dozens wait through
// an election together, and the search would try every subset of them. Leaving out a read cannot make
// a legal history illegal.
func thin(history []operation) (kept []operation) {
	for _, op := range slices.SortedFunc(slices.Values(history), func(a, b operation) int {
		return cmp.Compare(a.Returned.Sub(a.Called), b.Returned.Sub(b.Called))
	}) {
		alike := 0
		for _, other := range kept {
			if other.Kind == "get" && other.Value == op.Value && other.Called.Before(op.Returned) && op.Called.Before(other.Returned) {
				alike++
			}
		}
		if op.Kind != "get" || alike < 2 {
			kept = append(kept, op)
		}
	}
	return kept
}

// linearize lets a write with an unknown outcome take effect at any later time. After the end of the
// history, that is the same as never.
func linearize(history []operation) (porcupine.CheckResult, porcupine.LinearizationInfo) {
	history = thin(history)
	origin, operations := time.Now(), make([]porcupine.Operation, len(history))
	for i, op := range history {
		operations[i] = porcupine.Operation{ClientId: i, Input: op, Call: int64(op.Called.Sub(origin)), Return: int64(op.Returned.Sub(origin))}
		if op.Unknown {
			operations[i].Return = 0
		}
	}
	return porcupine.CheckOperationsVerbose(registerModel, operations, 30*time.Second)
}
