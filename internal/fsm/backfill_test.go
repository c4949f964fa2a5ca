package fsm

import (
	"bytes"
	"fmt"
	"math"
	"math/rand/v2"
	"reflect"
	"strconv"
	"testing"

	"github.com/paygrid/paygrid/internal/fsm/command"
)

// One replica backfills at once, and the other by a few entries between writes.
func TestResultsDoNotDependOnHowFarABackfillHasCome(t *testing.T) {
	const entries = 2 * firstStep
	const limit = "limits: [{by: merchant, max: 150, where: merchant > 0}]"
	for name, c := range map[string]struct {
		definition string
		listed     bool // in the middle of the backfill
	}{
		"limit":        {limit, false},
		"listed limit": {limit, true},
		"size cap":     {fmt.Sprintf("max_entries: %d, when_full: evict", entries), true},
	} {
		t.Run(name, func(t *testing.T) {
			random := rand.New(rand.NewPCG(1, 1))
			quick, slow := newRig(t), newRig(t)
			write := func(ops ...command.Op) {
				c := command.Command{Kind: command.Write, Request: command.Request{Ops: ops}}
				if got, want := slow.apply(c), quick.apply(c); !reflect.DeepEqual(got, want) {
					t.Fatalf("%+v gave %+v, and %+v after the backfill", ops, got, want)
				}
			}
			op := func(kind command.OpKind, key, merchant int) command.Op {
				return command.Op{Kind: kind, Target: "m", Key: strconv.Itoa(key), Value: []byte(value(merchant))}
			}
			define := func(settings string) {
				for _, r := range []*rig{quick, slow} {
					r.define("maps: {m: {single_slot: true, listeners: [{name: l, on: [evicted], handler: h}], " + settings + "}}")
				}
			}
			define("")
			for key := range entries {
				write(op(command.Put, key, key%10))
			}
			define(c.definition)
			quick.state.Backfill(math.MaxInt)

			// None of these needs a count or the oldest entry, and some are undone.
			for range 100 {
				key := random.IntN(entries)
				kept := op(command.Put, key, key%10*random.IntN(2))
				kept.If, kept.Expected = command.IfValue, []byte(value(key%10))
				write(op(command.Remove, random.IntN(entries), 0), kept)
				if slow.state.Backfill(5) {
					t.Fatal("the backfill was done in a few steps")
				}
			}
			if c.listed {
				if got, want := slow.state.Limits("m", 10), quick.state.Limits("m", 10); !reflect.DeepEqual(got, want) {
					t.Fatalf("meanwhile the limits show %+v, and not %+v", got, want)
				}
				if c.definition == limit && !slow.state.Backfill(0) {
					t.Fatal("the next listing would count again")
				}
			}
			for key := range 300 {
				write(op(command.Put, entries+key, key%2))
			}
			if !slow.state.Backfill(0) || !bytes.Equal(slow.encode(), quick.encode()) ||
				!reflect.DeepEqual(slow.state.Limits("m", 10), quick.state.Limits("m", 10)) {
				t.Fatal("the replicas differ")
			}
		})
	}
}
