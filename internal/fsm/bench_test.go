package fsm

import (
	"bytes"
	"flag"
	"fmt"
	"io"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/paygrid/paygrid/internal/fsm/command"
	"github.com/paygrid/paygrid/internal/testutil/must"
)

var (
	benchEntries = flag.Int("entries", 1_000_000, "how many entries the benchmarks' shard holds")
	benchTies    = flag.Int("ties", 32, "how many of them share a deadline, as thousands do after a bulk load")
)

// A bench applies requests of one op in batches of 32, with the payments of the load generator.
type bench struct {
	*rig
	batch  command.Batch
	ops    [32]command.Op
	values [1000][]byte
}

func newBench(b *testing.B) *bench {
	r := &bench{rig: newRig(b), batch: command.Batch{Now: epoch}}
	r.catalog.Format = 2
	r.define(`maps: {pending: {}, inflight: {limits: [{by: merchant, max: 100}, {by: acquirer, max: 2000}, {by: system, max: 3000}]}}`)
	for i := range r.values {
		start := fmt.Sprintf(`{"merchant":"M%d","acquirer":"A%d","system":"S%d","note":"`, i, i%5, i%3)
		r.values[i] = []byte(start + strings.Repeat("x", 198-len(start)) + `"}`)
	}
	for i := range *benchEntries {
		r.batch.Now = epoch + int64(i / *benchTies)*int64(time.Millisecond/2)
		r.add(command.Put, "pending", i)
	}
	runtime.GC()
	b.ReportAllocs()
	return r
}

func (r *bench) add(kind command.OpKind, target string, number int) {
	key := []byte("pay-0000000000000000")
	for at, rest := len(key)-1, number; rest > 0; at, rest = at-1, rest/10 {
		key[at] += byte(rest % 10)
	}
	at := len(r.batch.Commands)
	r.ops[at] = command.Op{Kind: kind, Target: target, Key: string(key), Value: r.values[number%len(r.values)], TTLMode: command.TTLAfter, TTL: int64(time.Hour)}
	request := command.Request{ID: command.NewRequestID(time.Time{}), Ops: r.ops[at : at+1]}
	if r.batch.Commands = append(r.batch.Commands, command.Command{Kind: command.Write, Request: request}); at+1 == len(r.ops) {
		_, err := r.state.Apply(&r.batch)
		must.OK(r.t, err)
		r.batch.Now, r.batch.Commands = r.batch.Now+int64(time.Millisecond/2), r.batch.Commands[:0]
	}
}

func BenchmarkState(b *testing.B) {
	r, next := newBench(b), *benchEntries
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	run := func(name string, step func(i int)) {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for i := 0; b.Loop(); i++ {
				step(i)
			}
			b.ReportMetric(float64(memory.HeapAlloc)/float64(*benchEntries), "heap-B/entry")
		})
	}
	run("overwrite", func(i int) { r.add(command.Put, "pending", i%*benchEntries) })
	run("cycle", func(int) {
		next++
		r.add(command.Put, "inflight", next)
		r.add(command.Put, "pending", next)
		r.add(command.Remove, "inflight", next-16)
		r.add(command.Remove, "pending", next-16)
	})
	run("collect", func(int) { runtime.GC() })
	run("snapshot", func(int) { must.OK(b, r.state.Snapshot().Encode(io.Discard)) })
	b.Run("restore", func(b *testing.B) {
		data := r.encode()
		for b.Loop() {
			_, err := Restore(0, bytes.NewReader(data), nil)
			must.OK(b, err)
		}
	})
	run("insert", func(i int) { r.add(command.Put, "pending", next+1+i) })
}

// BenchmarkPurge splits a shard, and removes the strays of both halves.
func BenchmarkPurge(b *testing.B) {
	d := command.Division{Child: 1}
	for slot := range command.Slots / 2 {
		d.Keep.Add(slot)
		d.Give.Add(command.Slots/2 + slot)
	}
	for _, restarted := range []bool{false, true} {
		b.Run(fmt.Sprint("restarted=", restarted), func(b *testing.B) {
			for b.Loop() {
				b.StopTimer()
				r := newBench(b)
				if restarted {
					r.restore()
				}
				b.StartTimer()
				must.Get(r.state.Apply(&command.Batch{Now: r.batch.Now, Commands: []command.Command{d.Command()}}))
				for _, s := range []*State{r.state, r.state.TakeChildren()[0].State} {
					for !s.Backfill(512) {
					}
				}
			}
		})
	}
}
