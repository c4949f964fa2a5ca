package hazelcast

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/paygrid/paygrid/internal/kv/api"
	"github.com/paygrid/paygrid/internal/server/auth"
	"github.com/paygrid/paygrid/internal/server/hazelcast/protocol"
	"github.com/paygrid/paygrid/internal/transport/inflight"
)

// The bounds of one connection.
const (
	readBuffer  = 16 << 10
	maxGreeting = 64 << 10 // of a message before authentication

	// Calls in progress share maxHeld bytes, and each counts as at least minWeight. When they are used
	// up, the connection is not read. Calls that wait for a lock have as much again.
	maxHeld   = 2 * api.MaxRequest
	minWeight = maxHeld / 1024

	maxIdleWorkers = 64
)

// A session is one connection, which all of a client's threads share. One goroutine reads it, and
// calls run side by side, except that those on one key take turns in the order sent.
type session struct {
	*Server
	conn    net.Conn
	account *inflight.Account
	out     *output
	// open ends when no more will be read. That ends streams and waits, while other calls finish.
	open context.Context
	end  context.CancelFunc

	client  protocol.UUID
	caller  *auth.Caller // nil until the client has authenticated
	seat    auth.Seat
	backend api.Backend // as the caller may use it

	firstSequence int64 // of its near caches

	tasks           sync.WaitGroup
	work            chan *call
	idleWorkers     atomic.Int32
	active, waiting *semaphore.Weighted

	state           sync.Mutex
	turns           map[location]*call // the last call in line for each key
	listeners       map[protocol.UUID]*registration
	nearCaches      map[string]*nearCache // by map
	objectListeners map[protocol.UUID]objectListener
	transactions    map[protocol.UUID]*transaction
	viewCall        *int64 // the correlation ID under which the client hears of the cluster
}

type location struct{ mapName, key string }

func newSession(server *Server, conn net.Conn) *session {
	account := server.Budget.Open(conn, Name, conn.RemoteAddr().String())
	s := &session{
		Server: server, conn: conn, account: account, out: &output{conn: conn, account: account, timeout: server.SlowTimeout}, work: make(chan *call),
		active: semaphore.NewWeighted(maxHeld), waiting: semaphore.NewWeighted(maxHeld),
		turns: map[location]*call{}, listeners: map[protocol.UUID]*registration{}, nearCaches: map[string]*nearCache{},
		objectListeners: map[protocol.UUID]objectListener{}, transactions: map[protocol.UUID]*transaction{},
		firstSequence: server.Now().UnixMicro(),
	}
	s.open, s.end = context.WithCancel(inflight.With(server.reading, account.Permit())) // for its listeners
	return s
}

func (s *session) run() {
	defer s.account.Close()
	defer s.drop()
	defer context.AfterFunc(s.open, func() { _ = s.conn.SetReadDeadline(time.Now()) })()
	defer context.AfterFunc(s.working, s.drop)()
	defer s.dropTransactions(s.Now().Add(forever))
	defer s.tasks.Wait()
	defer close(s.work)
	defer s.leave()
	defer s.contain()
	if err := s.read(); errors.Is(err, protocol.ErrMalformed) {
		s.refuse(err)
	}
}

func (s *session) leave() {
	s.seat.Leave()
	s.end()
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.sessions, s)
}

// drop ends the connection at once.
func (s *session) drop() {
	s.end()
	s.account.Fail()
	_ = s.conn.Close() // it may be closed already
}

func (s *session) refuse(err error) {
	s.Logger.Warn("a Hazelcast connection was closed", "client", s.conn.RemoteAddr(), "cause", err)
	s.drop()
}

func (s *session) read() error {
	if err := s.conn.SetDeadline(time.Now().Add(s.SlowTimeout)); err != nil || s.open.Err() != nil {
		return err
	}
	input := bufio.NewReaderSize(s.conn, readBuffer)
	var preamble [len(protocol.Preamble)]byte
	if _, err := io.ReadFull(input, preamble[:]); err != nil {
		return err
	} else if string(preamble[:]) != protocol.Preamble {
		return errPreamble
	}
	greeting, err := protocol.Read(input, maxGreeting)
	if err != nil {
		return err
	}
	if err := s.authenticate(greeting); err != nil {
		return err
	}
	for renewed := (time.Time{}); ; {
		if now := time.Now(); now.Sub(renewed) > s.IdleTimeout/100 {
			renewed = now
			_ = s.conn.SetReadDeadline(now.Add(s.IdleTimeout)) // if this fails, so does the read
		}
		// Checked after the deadline is set, so that this never undoes the deadline that ends the session.
		if err := s.open.Err(); err != nil {
			return err
		}
		if err := s.dispatch(input); err != nil {
			return err
		}
	}
}

// dispatch reads the next call, as there is room for it, and starts it.
func (s *session) dispatch(input *bufio.Reader) error {
	if _, err := input.Peek(1); err != nil {
		return err
	}
	permit, err := s.account.Begin(s.open)
	if err != nil {
		return err
	}
	message, err := protocol.ReadUnder(s.open, permit, input, api.MaxRequest)
	if err != nil {
		permit.End()
		return err
	}
	c := newCall(s, message)
	c.ctx = inflight.With(c.ctx, permit)
	if err := message.Err(); err != nil {
		return err
	}
	if err := s.active.Acquire(s.open, c.weight()); err != nil {
		return err
	}
	s.out.expected.Add(1)
	if c.method.keyed && c.getInLine() {
		return nil
	}
	// A worker that is kept has a grown stack, which a new goroutine would pay for at each call.
	select {
	case s.work <- c:
	default:
		s.tasks.Go(func() { s.serve(c) })
	}
	return nil
}

func (s *session) serve(c *call) {
	defer s.contain()
	for more := true; more; {
		c.run()
		inflight.From(c.ctx).End()
		c = nil // an idle worker must not keep the request and the response
		if s.idleWorkers.Add(1) > maxIdleWorkers {
			more = false
		} else {
			c, more = <-s.work
		}
		s.idleWorkers.Add(-1)
	}
}
