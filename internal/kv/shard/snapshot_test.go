package shard_test

import (
	"bytes"
	"io"
	"log/slog"
	"runtime"
	"strconv"
	"testing"

	"github.com/paygrid/paygrid/internal/fsm"
	"github.com/paygrid/paygrid/internal/fsm/command"
	"github.com/paygrid/paygrid/internal/kv/shard"
	"github.com/paygrid/paygrid/internal/testutil/must"
)

// heapGauge is an empty reader that notes the size of the heap, garbage included.
type heapGauge struct{ bytes uint64 }

func (g *heapGauge) Read([]byte) (int, error) {
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	g.bytes = stats.HeapAlloc
	return 0, io.EOF
}

func TestAnInstallReusesTheMemoryOfTheStateThatItReplaces(t *testing.T) {
	const size, entries = 32 << 20, 1024
	state, batch, value := fsm.New(0), command.Batch{}, make([]byte, size/entries)
	for i := range entries {
		batch.Commands = append(batch.Commands, write(command.Op{Kind: command.Put, Key: strconv.Itoa(i), Value: value}))
	}
	must.Get(state.Apply(&batch))
	var data bytes.Buffer
	must.OK(t, state.Snapshot().Encode(&data))

	replica := shard.NewSet(shard.Options{Logger: slog.Default()}).NewReplica(0)
	var loaded [2]heapGauge
	for i := range loaded {
		runtime.GC()
		must.OK(t, replica.Restore(io.NopCloser(io.MultiReader(bytes.NewReader(data.Bytes()), &loaded[i]))))
	}
	if loaded[1].bytes > loaded[0].bytes+size/2 {
		t.Errorf("the heap had %d bytes with the first state, and %d with the second", loaded[0].bytes, loaded[1].bytes)
	}
	runtime.KeepAlive(&data)
}
