// Package httpapi owns the HTTP port: its routes, who may call them, the JSON that they speak and
// the OpenAPI document that describes them.
package httpapi

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/paygrid/paygrid/internal/kv/api"
	"github.com/paygrid/paygrid/internal/server/auth"
	"github.com/paygrid/paygrid/internal/server/console"
	"github.com/paygrid/paygrid/internal/telemetry/tracing"
)

// Options are what a Server serves. Audit, Guard, Metrics, Logger and Tracer may be nil.
type Options struct {
	Backend api.Backend
	Admin   api.Admin
	Leases  api.Leases
	Audit   api.Auditor
	Leads   func() *api.Leads
	Console *console.Source
	Guard   *auth.Guard
	Metrics *prometheus.Registry
	Logger  *slog.Logger
	Tracer  *tracing.Tracer
	Examine func(context.Context, api.Ask) (api.Diagnosis, error)
	Archive func(context.Context) api.ArchiveStatus
	// Loopback says that the port is bound to loopback.
	Loopback bool
	Version  string
	// Timeout is how long a caller may take to send a body, or a part of a streamed one, or to take
	// a part of an answer. Headers get a third of it, and an idle connection four times as much.
	// The default is 30 seconds.
	Timeout time.Duration
}

// A Server answers HTTP/1.1 requests.
type Server struct {
	options Options
	http    *http.Server
	mux     *http.ServeMux
	keyed   map[keyedName]*route
	started atomic.Bool // the node has been ready, so every plugin has mounted its routes

	requests  *prometheus.CounterVec
	durations *prometheus.HistogramVec

	// stopping ends the calls that never end by themselves.
	stopping context.Context
	stop     context.CancelFunc
	// abandon ends the contexts of all requests.
	abandon context.CancelFunc

	mu      sync.RWMutex
	routes  []*route
	closed  bool
	running sync.WaitGroup
}

// New returns a server with the grid's own routes.
func New(options Options) *Server {
	options.Guard = cmp.Or(options.Guard, auth.NewGuard(nil, nil))
	options.Audit = cmp.Or(options.Audit, api.NoAudit)
	options.Metrics = cmp.Or(options.Metrics, prometheus.NewRegistry())
	options.Logger = cmp.Or(options.Logger, slog.New(slog.DiscardHandler))
	options.Timeout = cmp.Or(options.Timeout, 30*time.Second)
	s := &Server{options: options, mux: http.NewServeMux(), keyed: map[keyedName]*route{}}

	metrics := promauto.With(options.Metrics)
	s.requests = metrics.NewCounterVec(prometheus.CounterOpts{
		Name: "paygrid_http_requests_total", Help: "HTTP requests answered.",
	}, []string{"route", "status"})
	s.durations = metrics.NewHistogramVec(prometheus.HistogramOpts{
		Name: "paygrid_http_request_duration_seconds", Help: "Time taken to answer HTTP requests.",
		Buckets: prometheus.ExponentialBuckets(0.0005, 2, 15),
	}, []string{"route"})

	base, abandon := context.WithCancel(context.Background())
	s.abandon = abandon
	s.stopping, s.stop = context.WithCancel(base)
	s.http = &http.Server{
		Handler:           meter(s.dispatch),
		ConnContext:       withConn,
		ConnState:         followConn,
		BaseContext:       func(net.Listener) context.Context { return base },
		ReadHeaderTimeout: options.Timeout / 3,
		ReadTimeout:       options.Timeout,
		WriteTimeout:      options.Timeout,
		IdleTimeout:       options.Timeout * 4,
		ErrorLog:          slog.NewLogLogger(options.Logger.Handler(), slog.LevelDebug),
		Protocols:         new(http.Protocols),
	}
	s.http.Protocols.SetHTTP1(true) // the Go client's link takes a connection over, which HTTP/2 cannot do
	s.addOwnRoutes()
	return s
}

// Serve answers on listener, and returns nil after Shutdown or Close.
func (s *Server) Serve(listener net.Listener) error {
	if err := s.http.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

// Shutdown takes no more requests, ends watches and client links, and waits for running requests.
// If ctx ends first, it abandons them as Close does and returns ctx's error.
func (s *Server) Shutdown(ctx context.Context) error {
	s.stop()
	err := s.http.Shutdown(ctx)
	s.Close()
	return err
}

// Close drops every connection, ends the contexts of running requests and waits for their handlers.
func (s *Server) Close() {
	s.mu.Lock()
	s.closed = true
	s.mu.Unlock()
	_ = s.http.Close() // only closing a listener can fail, and it is then of no further use
	s.abandon()
	s.running.Wait()
}

// enter counts a request as running, unless Close has begun to wait.
func (s *Server) enter() bool {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if !s.closed {
		s.running.Add(1)
	}
	return !s.closed
}

// untilStopping returns a context that also ends when the server begins to stop.
func (s *Server) untilStopping(parent context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(parent)
	release := context.AfterFunc(s.stopping, cancel)
	return ctx, func() {
		release()
		cancel()
	}
}
