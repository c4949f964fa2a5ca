// Package hazelcast owns Hazelcast's client protocol: its connections, the translation of IMap's calls
// into calls on an api.Backend, and the delivery of durable listeners to its clients.
//
// A node poses as a member, and any node serves any key. Clients insist on a partition table, which
// here only spreads their calls and decides which node reports a key's live events.
package hazelcast

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"maps"
	"net"
	"runtime/debug"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/paygrid/paygrid/cluster"
	"github.com/paygrid/paygrid/internal/fsm/catalog"
	"github.com/paygrid/paygrid/internal/kv/api"
	"github.com/paygrid/paygrid/internal/server/auth"
	"github.com/paygrid/paygrid/internal/transport/inflight"
	"github.com/paygrid/paygrid/internal/transport/mux"
)

// Name is the handler that a durable listener names, and the owner of the maps that this package keeps.
const Name = "hazelcast"

// Cluster is this node's view of the others. A *cluster.Cluster is one.
type Cluster interface {
	ID() string
	NodeID() string
	Members() []cluster.Member
	Changed() <-chan struct{}
	Mux() *mux.Mux
}

// Definitions are the cluster's maps and listeners. A *router.Router has them.
type Definitions interface {
	Catalog() (*catalog.Catalog, error)
	Edit(ctx context.Context, edit func(*catalog.Catalog) error) error
}

// Options is what a Server works with. Only the auditor and the timeouts may be left out.
type Options struct {
	Backend     api.Backend // for clients
	Own         api.Backend // with the rights of the owner Name
	Definitions Definitions
	Cluster     Cluster
	ClusterName string
	Started     func() bool
	Guard       *auth.Guard
	Now         func() time.Time // on the clock that deadlines are set by
	Audit       api.Auditor
	Budget      *inflight.Budget
	Logger      *slog.Logger

	IdleTimeout time.Duration // between messages; clients ping every few seconds
	SlowTimeout time.Duration // to authenticate, or to take a batch of responses
}

// closeGrace is how long Close lets calls that have begun finish and be answered.
const closeGrace = 3 * time.Second

// A Server is one node's part. A node whose port is closed has one too, since it may lead a shard
// with events for the clients of other nodes.
type Server struct {
	Options
	meta    *meta
	offered offered
	objects objects
	view    atomic.Pointer[view]

	listener net.Listener
	running  sync.WaitGroup
	mu       sync.Mutex
	sessions map[*session]bool // those that have authenticated

	reading, working         context.Context
	stopReading, stopWorking context.CancelFunc
}

// New returns a server that answers the other nodes.
func New(options Options) *Server {
	options.Audit = cmp.Or(options.Audit, api.NoAudit)
	options.IdleTimeout = cmp.Or(options.IdleTimeout, 5*time.Minute)
	options.SlowTimeout = cmp.Or(options.SlowTimeout, 30*time.Second)
	s := &Server{Options: options, meta: &meta{backend: options.Own, definitions: options.Definitions}, sessions: map[*session]bool{}}
	s.reading, s.stopReading = context.WithCancel(context.Background())
	s.working, s.stopWorking = context.WithCancel(context.Background())
	s.objects.exists = map[string]bool{}
	s.Cluster.Mux().Handle(methodOffer, s.answerOffer)
	s.Cluster.Mux().Handle(methodAnnounce, s.answerAnnouncement)
	return s
}

// Serve takes over the listener and serves it until Close. TLS and the bound on connections are the
// listener's.
func (s *Server) Serve(listener net.Listener) {
	s.listener = listener
	s.running.Go(s.accept)
	s.running.Go(s.followCluster)
	s.running.Go(s.renewLocks)
}

// Close stops taking calls, answers those that have begun, and waits for every connection to end.
func (s *Server) Close() (err error) {
	s.stopReading()
	if s.listener != nil {
		err = s.listener.Close()
	}
	defer time.AfterFunc(closeGrace, s.stopWorking).Stop()
	s.running.Wait()
	s.stopWorking()
	return err
}

func (s *Server) accept() {
	for {
		conn, err := s.listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil {
			s.Logger.Warn("the Hazelcast port cannot accept a connection; check the limit on open files", "error", err)
			time.Sleep(100 * time.Millisecond)
			continue
		}
		s.running.Go(newSession(s, conn).run)
	}
}

func (s *Server) connected() []*session {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Keys(s.sessions))
}

// contain, when deferred, keeps a bug to the connection that met it.
func (s *session) contain() {
	if cause := recover(); cause != nil {
		s.Logger.Error("a Hazelcast connection was closed by a bug; please report it", "panic", cause, "stack", string(debug.Stack()))
		s.drop()
	}
}
