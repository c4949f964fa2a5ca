package tracing_test

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/paygrid/paygrid/config"
	"github.com/paygrid/paygrid/grid"
	"github.com/paygrid/paygrid/gridtest"
	"github.com/paygrid/paygrid/internal/base/wire"
	"github.com/paygrid/paygrid/internal/fsm/command"
	"github.com/paygrid/paygrid/internal/kv/api"
	"github.com/paygrid/paygrid/internal/telemetry/metric"
	"github.com/paygrid/paygrid/internal/telemetry/tracing"
)

// BenchmarkWrite gives each case's time as a percentage of a write's on three nodes with tracing off.
//
// What tracing leaves on the path when it is off is far below the noise between two runs of a
// cluster, so the cases named "only" run those steps by themselves.
func BenchmarkWrite(b *testing.B) {
	sink := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { _, _ = io.Copy(io.Discard, r.Body) }))
	defer sink.Close()
	var off float64
	measure := func(name string, prepare func(*testing.B) func(ctx context.Context, i int)) {
		b.Run(name, func(b *testing.B) {
			step := prepare(b)
			var callers atomic.Int64
			b.SetParallelism(128)
			b.ResetTimer()
			b.RunParallel(func(pb *testing.PB) {
				for first, i := int(callers.Add(1))<<8, 0; pb.Next(); i++ {
					step(b.Context(), first+i%256)
				}
			})
			each := float64(b.Elapsed()) / float64(b.N)
			if name == "off" {
				off = each
			}
			b.ReportMetric(100*each/off, "%-of-off")
		})
	}
	writes := func(endpoint string, ratio float64) func(*testing.B) func(context.Context, int) {
		return func(b *testing.B) func(context.Context, int) {
			cluster := gridtest.Start(b, gridtest.Options{Config: "maps: {m: {}}", Configure: func(c *config.Config) {
				c.Node.TraceEndpoint, c.Node.TraceRatio = endpoint, ratio
			}})
			m := grid.NewMap[string, int](cluster.Grid(), "m")
			return func(ctx context.Context, i int) {
				if err := m.Put(ctx, strconv.Itoa(i), i, grid.TTL(time.Hour)); err != nil {
					b.Error(err)
				}
			}
		}
	}
	measure("off", writes("", 0))
	measure("only-tracing-off", func(*testing.B) func(context.Context, int) { return tracingOff })
	measure("only-metrics", func(*testing.B) func(context.Context, int) {
		backend := metric.NewRequests(prometheus.NewRegistry()).Measure("go", instant{result: make(command.Result, 1)})
		request := command.Request{Ops: make([]command.Op, 1)}
		return func(ctx context.Context, _ int) { _, _ = backend.Write(ctx, request) }
	})
	measure("one-in-a-hundred", writes(sink.URL, 0.01))
	measure("all", writes(sink.URL, 1))
}

// tracingOff is what an untraced write does for tracing on its longest way: from the Go client
// through a node that forwards it to three replicas.
func tracingOff(ctx context.Context, _ int) {
	var scratch [8]byte
	w := wire.Writer{Buffer: scratch[:0]}
	stored := tracing.Stored(ctx)
	tracing.Resume(ctx, stored)
	for range 5 {
		w.Text(stored)
		_ = wire.NewReader(w.Buffer).Text()
	}
}

type instant struct {
	api.Backend
	result command.Result
}

func (i instant) Write(context.Context, command.Request) (command.Result, error) {
	return i.result, nil
}
