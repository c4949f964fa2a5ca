package shard_test

import (
	"errors"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/paygrid/paygrid/internal/fsm/command"
	"github.com/paygrid/paygrid/internal/kv/api"
	"github.com/paygrid/paygrid/internal/testutil/shardtest"
)

// startFar returns a leader that has measured its followers as far, and so keeps several batches in flight.
func startFar(t *testing.T) (*shardtest.Grid, *shardtest.Node) {
	g, leader, others := start(t)
	for _, other := range others {
		g.Faults.Delay(other.Cluster.Name(), leader.Cluster.Name(), 50*time.Millisecond)
	}
	for range 16 { // each takes long enough for a probe
		propose(t, leader, write(count))
	}
	return g, leader
}

func TestBatchesInFlightGiveEachCallerItsOwnResult(t *testing.T) {
	_, leader := startFar(t)
	replica := leader.Shards.Replica(0)
	var callers sync.WaitGroup
	for caller := range 50 {
		callers.Go(func() {
			op := command.Op{Kind: command.Increment, Key: strconv.Itoa(caller), Delta: int64(1000 + caller)}
			for round := range int64(10) {
				want := strconv.FormatInt((round+1)*op.Delta, 10)
				if result, err := replica.Propose(t.Context(), write(op)); err != nil || string(result[0].Value) != want {
					t.Errorf("the write of %s gave %+v, %v", want, result, err)
					return
				}
				if entry, err := replica.Get(t.Context(), "m", op.Key); err != nil || entry == nil || string(entry.Value) != want {
					t.Errorf("the read of %s gave %+v, %v", want, entry, err)
					return
				}
			}
		})
	}
	callers.Wait()
}

// A batch in flight no longer counts against the bound of the queues.
func TestLargeWritesStayQueuedWhileOneIsInFlight(t *testing.T) {
	g, leader := startFar(t)
	g.Isolate(leader)
	large := write(command.Op{Kind: command.Put, Key: "k", Value: make([]byte, api.MaxValue)})
	var answered sync.WaitGroup
	var sent atomic.Int32
	for range 10 {
		answered.Add(1)
		leader.Shards.Replica(0).Submit(large, func(_ command.Result, err error) {
			if errors.Is(err, api.ErrUnknown) {
				sent.Add(1)
			}
			answered.Done()
		})
	}
	if answered.Wait(); sent.Load() > 1 {
		t.Errorf("%d writes of the largest value were in flight at once", sent.Load())
	}
}
