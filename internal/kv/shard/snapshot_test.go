package shard_test

import (
	"bytes"
	"errors"
	"io"
	"log/slog"
	"runtime"
	"strconv"
	"testing"
	"testing/iotest"

	"github.com/hashicorp/raft"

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

// The old state is gone by then, and what is left must not pass for the shard's.
func TestAReplicaWhoseInstallFailedAppliesAndStoresNothing(t *testing.T) {
	var data bytes.Buffer
	must.OK(t, fsm.New(0).Snapshot().Encode(&data))
	entry := &raft.Log{Index: 1, Data: (&command.Batch{Commands: []command.Command{write(command.Op{Kind: command.Put, Key: "k"})}}).Encode()}
	for name, from := range map[string]io.Reader{
		"cut short":    bytes.NewReader(data.Bytes()[:data.Len()-1]),
		"bad checksum": io.MultiReader(bytes.NewReader(data.Bytes()), iotest.ErrReader(errors.New("damaged"))),
	} {
		replica := shard.NewSet(shard.Options{Logger: slog.Default()}).NewReplica(0)
		if err, failed := replica.Apply(entry).(error); failed {
			t.Fatal(err)
		}
		cause := replica.Restore(io.NopCloser(from))
		applyErr, _ := replica.Apply(entry).(error)
		if _, snapshotErr := replica.Snapshot(); cause == nil || !errors.Is(applyErr, cause) || !errors.Is(snapshotErr, cause) {
			t.Errorf("%s: the install gave %v, the next entry %v, and a snapshot %v", name, cause, applyErr, snapshotErr)
		}
	}
}
