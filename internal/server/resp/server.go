// Package resp owns the Redis protocol: its connections, and the translation of its commands into
// calls on an api.Backend.
package resp

import (
	"cmp"
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	"runtime"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"

	"github.com/paygrid/paygrid/internal/fsm/catalog"
	"github.com/paygrid/paygrid/internal/kv/api"
	"github.com/paygrid/paygrid/internal/server/auth"
	"github.com/paygrid/paygrid/internal/transport/inflight"
)

// Options is what a Server works with. Only the auditor, the budget and the timeouts may be left out.
type Options struct {
	Backend      api.Backend
	DeclaredMaps func() []string   // those that a key's prefix can name
	Declared     func(string) bool // whether DeclaredMaps has this one; called for every key
	Guard        *auth.Guard
	Now          func() time.Time // on the clock that deadlines are set by
	Definitions  func() (*catalog.Catalog, error)
	// Track returns a test of whether a key has had an event since the call.
	Track  func(ctx context.Context, slot int, mapName, key string) (changed func(context.Context) (bool, error), err error)
	Audit  api.Auditor
	Budget *inflight.Budget
	Logger *slog.Logger

	IdleTimeout time.Duration // between requests
	SlowTimeout time.Duration // to authenticate, to send one request, or to take a batch of replies
	ScriptLimit time.Duration // that one run of a script may compute
}

// shared is what all of a port's connections have in common.
type shared struct {
	Options
	queues      queues
	scripts     compiled
	longScripts chan struct{}
	flags       atomic.Pointer[eventFlags]
}

// closeGrace is how long Close lets commands that have begun finish and be answered.
const closeGrace = 3 * time.Second

// A Server serves one port.
type Server struct {
	shared   shared
	listener net.Listener
	running  sync.WaitGroup

	reading, working         context.Context
	stopReading, stopWorking context.CancelFunc
}

// Serve takes over the listener and serves it until Close. TLS and the bound on connections are the
// listener's.
func Serve(listener net.Listener, options Options) *Server {
	options.Audit = cmp.Or(options.Audit, api.NoAudit)
	options.IdleTimeout = cmp.Or(options.IdleTimeout, 30*time.Minute)
	options.SlowTimeout = cmp.Or(options.SlowTimeout, 30*time.Second)
	options.ScriptLimit = cmp.Or(options.ScriptLimit, 2*time.Second)
	s := &Server{listener: listener, shared: shared{
		Options: options, queues: queues{byKey: map[location]*queue{}}, longScripts: make(chan struct{}, max(runtime.GOMAXPROCS(0)/2, 1)),
	}}
	s.shared.scripts.clear()
	s.shared.flags.Store(&eventFlags{flags: defaultFlags})
	s.reading, s.stopReading = context.WithCancel(context.Background())
	s.working, s.stopWorking = context.WithCancel(context.Background())
	s.running.Go(s.accept)
	return s
}

// Close stops taking commands, answers those that have begun, and waits for every connection to end.
func (s *Server) Close() error {
	s.stopReading()
	err := s.listener.Close()
	defer time.AfterFunc(closeGrace, s.stopWorking).Stop()
	s.running.Wait()
	s.stopWorking()
	return err
}

func (s *Server) accept() {
	for id := int64(1); ; id++ {
		conn, err := s.listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil {
			s.shared.Logger.Warn("the Redis port cannot accept a connection; check the limit on open files", "error", err)
			time.Sleep(100 * time.Millisecond)
			continue
		}
		s.running.Go(func() { s.serve(conn, id) })
	}
}

func (s *Server) serve(conn net.Conn, id int64) {
	defer conn.Close() // every reply has been written or given up
	defer context.AfterFunc(s.reading, func() { _ = conn.SetReadDeadline(time.Now()) })()
	defer context.AfterFunc(s.working, func() { _ = conn.Close() })()
	defer func() {
		if cause := recover(); cause != nil {
			s.shared.Logger.Error("a Redis connection was closed by a bug; please report it", "panic", cause, "stack", string(debug.Stack()))
		}
	}()
	if broken := newSession(s, conn, id).run(); broken {
		// Closing on unread input resets the connection, which could discard the error just sent.
		_ = conn.SetReadDeadline(time.Now().Add(time.Second))
		_, _ = io.Copy(io.Discard, conn)
	}
}
