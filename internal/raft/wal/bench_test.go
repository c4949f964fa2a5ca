package wal

import (
	"slices"
	"testing"
	"time"

	"github.com/hashicorp/raft"

	"github.com/paygrid/paygrid/internal/testutil/must"
)

// The log is cut as it goes, so that the tail of the times has segments being made and removed.
func BenchmarkSyncedAppend(b *testing.B) {
	for name, key := range testKeys {
		b.Run(name, func(b *testing.B) {
			log := open(b, Options{Dir: b.TempDir(), EncryptionKey: key}).Log(1)
			entries := []*raft.Log{{Term: 1, Data: make([]byte, 4000)}}
			var times []time.Duration
			b.ReportAllocs()
			for b.Loop() {
				entries[0].Index++
				began := time.Now()
				must.OK(b, log.StoreLogs(entries))
				if times = append(times, time.Since(began)); len(times)%4000 == 0 {
					must.OK(b, log.DeleteRange(0, entries[0].Index-1000))
				}
			}
			slices.Sort(times)
			for unit, share := range map[string]int{"p50-µs": 500, "p99-µs": 990, "p999-µs": 999} {
				b.ReportMetric(float64(times[len(times)*share/1000].Microseconds()), unit)
			}
		})
	}
}

func BenchmarkOpen(b *testing.B) {
	const entries, entryBytes = 500_000, 1000
	for name, key := range testKeys {
		b.Run(name, func(b *testing.B) {
			options := Options{Dir: b.TempDir(), EncryptionKey: key}
			store, data := open(b, options), make([]byte, entryBytes)
			for index := range uint64(entries) {
				must.OK(b, store.Log(1).Append([]*raft.Log{{Index: index + 1, Term: 1, Data: data}}))
			}
			must.OK(b, store.Close())
			b.SetBytes(entries * entryBytes)
			b.ReportAllocs()
			for b.Loop() {
				must.OK(b, must.Get(Open(options)).Close())
			}
		})
	}
}
