package main

import (
	"context"
	"errors"
	"net/http"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/paygrid/paygrid/grid"
	"github.com/paygrid/paygrid/plugin"
)

const (
	taskTime     = 20 * time.Millisecond
	busyWorkers  = 80
	emptyWorkers = 2000 // as in River's own benchmark
)

// A task is the payload, for both systems.
type task struct {
	Number int   `json:"number"`
	Sent   int64 `json:"sent,omitempty"` // when a probe's Enqueue began
}

// A tally is what one node's handlers did since it was last asked.
type tally struct {
	Runs  int
	Waits []time.Duration // of probes
}

// A worker is the plugin that serves the queues "busy" and "empty".
type worker struct {
	runs  atomic.Int64
	mu    sync.Mutex
	waits []time.Duration
}

func (*worker) Name() string               { return "worker" }
func (*worker) Stop(context.Context) error { return nil }

func (w *worker) Start(_ context.Context, host plugin.Host) error {
	return errors.Join(
		grid.NewQueue[task](host.Grid(), "busy").Handle(w.work),
		grid.NewQueue[task](host.Grid(), "empty").Handle(func(context.Context, grid.Job[task]) error {
			w.runs.Add(1)
			return nil
		}),
		host.Route(plugin.Route{Pattern: "GET /bench/tally", Handler: w.serveTally}),
		host.Route(plugin.Route{Pattern: "GET /bench/heap", Handler: serveHeap}),
	)
}

func (w *worker) work(_ context.Context, job grid.Job[task]) error {
	w.runs.Add(1)
	if job.Value.Sent != 0 {
		w.mu.Lock()
		w.waits = append(w.waits, time.Since(time.Unix(0, job.Value.Sent)))
		w.mu.Unlock()
	}
	time.Sleep(taskTime)
	return nil
}

func (w *worker) serveTally(out http.ResponseWriter, _ *http.Request) {
	w.mu.Lock()
	defer w.mu.Unlock()
	plugin.WriteJSON(out, http.StatusOK, tally{int(w.runs.Swap(0)), w.waits})
	w.waits = nil
}

func serveHeap(out http.ResponseWriter, _ *http.Request) {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC() // the second empties the pools
	runtime.ReadMemStats(&stats)
	plugin.WriteJSON(out, http.StatusOK, stats.HeapAlloc)
}
