package fsm

import (
	"bytes"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/paygrid/paygrid/internal/fsm/command"
	"github.com/paygrid/paygrid/internal/kv/api"
)

func heap() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func (r *rig) transact(ops ...command.Op) command.Result {
	return r.apply(command.Command{Kind: command.Write, Request: command.Request{Ops: ops}})
}

func TestMemoryFollowsTheLiveEntries(t *testing.T) {
	r := newRig(t)
	r.define(`maps: {m: {ttl: 1h, indexes: [merchant], limits: [{by: merchant, max: 1000}]}}`)
	start := heap()
	var afterFirstRound int64
	for i := range 100_000 {
		r.now += time.Microsecond
		op := command.Op{Kind: command.Put, Target: "m", Key: strconv.Itoa(i % 1000), Value: []byte(value(i))}
		r.apply(command.Command{Kind: command.Write, Request: command.Request{Ops: []command.Op{op}}})
		if i == 1000 {
			afterFirstRound = heap() - start
		}
	}
	if grown := heap() - start; grown > 2*afterFirstRound {
		t.Errorf("1,000 entries took %d bytes, and after 100,000 rewrites %d", afterFirstRound, grown)
	}
	r.now += time.Hour
	r.apply(command.Command{Kind: command.Expire, Number: 1000})
	if left := heap() - start; left > afterFirstRound/2 || r.state.Bytes() != 0 {
		t.Errorf("with no entries, %d of %d bytes are left, and the state counts %d", left, afterFirstRound, r.state.Bytes())
	}
}

// A transaction keeps each step's entry until it commits, and the request for these takes a few bytes a step.
func TestNewDeadlinesDoNotCopyALargeValue(t *testing.T) {
	r := newRig(t)
	r.transact(command.Op{Kind: command.Put, Target: "m", Key: "k", Value: bytes.Repeat([]byte("v"), api.MaxValue), Tag: strings.Repeat("t", api.MaxValue)})
	ops := slices.Repeat([]command.Op{{Kind: command.SetTTL, Target: "m", Key: "k", TTLMode: command.TTLAfter, TTL: int64(time.Second)}}, 100)
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	result := r.transact(ops...)
	runtime.ReadMemStats(&after)
	if taken := after.TotalAlloc - before.TotalAlloc; taken > api.MaxValue || result[len(ops)-1].Deadline != epoch+int64(time.Second) {
		t.Errorf("%d steps took %d bytes, and the last gave %+v", len(ops), taken, result[len(ops)-1])
	}
}

func TestAnEmptiedMapKeepsNothingOfWhatItHeld(t *testing.T) {
	large := func(key string, merchant int) command.Op {
		return command.Op{Kind: command.Put, Target: "m", Key: key, Value: []byte(value(merchant) + strings.Repeat(" ", api.MaxValue/2))}
	}
	for name, use := range map[string]func(r *rig){
		"a counted value": func(r *rig) { r.transact(large("k", 1)) },
		"a refused value": func(r *rig) { r.transact(large("k", 0)) },
		"a result": func(r *rig) {
			r.transact(large("k", 1))
			r.step("get m k id=1")
			r.transact(command.Op{Kind: command.Put, Target: "m", Key: "k"})
		},
		"many counts": func(r *rig) {
			for i := range 20_000 {
				r.transact(command.Op{Kind: command.Put, Target: "m", Key: strconv.Itoa(i), Value: []byte(value(i))})
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.define(`maps: {m: {ttl: 1h, limits: [{by: merchant, max: 1, overrides: {"0": 0}}]}}`)
			start := heap()
			use(r)
			r.now += time.Hour
			r.apply(command.Command{Kind: command.Expire, Number: 100_000})
			if left := heap() - start; left > api.MaxValue/4 || r.state.Bytes() != 0 {
				t.Errorf("%d bytes are left, and the state counts %d", left, r.state.Bytes())
			}
		})
	}
}
