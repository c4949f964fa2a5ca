package resp

import (
	"bufio"
	"context"
	"errors"
	"net"
	"time"

	"github.com/paygrid/paygrid/internal/kv/api"
	"github.com/paygrid/paygrid/internal/server/auth"
	"github.com/paygrid/paygrid/internal/transport/inflight"
)

// A session is one connection. One goroutine reads and runs its commands; its sender has the other.
type session struct {
	*shared
	ctx     context.Context // of calls on the backend
	reading context.Context
	conn    net.Conn
	id      int64
	name    string
	opened  time.Time

	caller  *auth.Caller // nil until the client has authenticated
	backend api.Backend  // as the caller may use it
	seat    auth.Seat

	midRequest bool
	requestDue time.Time // zero until the request has had to be waited for
	ended      bool

	permit  *inflight.Permit // for the pipeline and the current request
	current int              // the part of it that is for the request being read or run

	pipeline pipeline
	window   int // the reads that may run side by side, beside the first
	out      replies
	sender   *sender

	multi      multi
	subscriber *subscriber // nil without subscriptions
	view       *view       // set if this is no connection, and runs the commands of a transaction
	scripting  scripting
}

func newSession(server *Server, conn net.Conn, id int64) *session {
	s := &session{shared: &server.shared, ctx: server.working, reading: server.reading, conn: conn, id: id, opened: time.Now()}
	s.permit = s.Budget.Open(conn, "resp", conn.RemoteAddr().String()).Permit()
	s.ctx = inflight.With(s.ctx, s.permit)
	s.seat.HangUp = auth.HangUp(conn)
	if s.Guard.Open() {
		_ = s.authenticate("") // an open guard admits everybody
	}
	return s
}

// run serves the connection to its end, and reports whether that was in the middle of a request,
// which was refused.
func (s *session) run() (broken bool) {
	defer s.permit.Account().Close()
	defer s.seat.Leave()
	s.sender = startSender(s.conn, s.permit.Account(), s.SlowTimeout)
	defer s.sender.stop()
	defer s.stopSubscriber()
	defer s.multi.reset()
	input := bufio.NewReaderSize(s, readBuffer)
	for !s.ended && s.reading.Err() == nil && s.sender.alive.Err() == nil {
		s.midRequest, s.requestDue, s.current = false, time.Time{}, 0
		if _, err := input.Peek(1); err != nil {
			break
		}
		s.midRequest = true
		limit := api.MaxRequest
		if s.caller == nil {
			limit = maxInline
		}
		args, err := readRequest(input, limit)
		if err != nil {
			_, malformed := errors.AsType[replyError](err)
			if broken = malformed || errors.Is(err, api.ErrUnavailable); broken {
				s.refuse(err)
			}
			break
		}
		if err := s.admit(args); err != nil {
			s.multi.refused = s.multi.open
			s.refuse(err)
		} else if len(args) > 0 {
			s.dispatch(args)
		}
	}
	s.current = 0
	s.flush()
	return broken
}

// argumentWeight is what an argument may become: an op, its result and its place in the pipeline.
const argumentWeight = 256

// admit takes room for a command, beyond what reading it has taken.
func (s *session) admit(args []string) error {
	weight := 0
	for _, arg := range args {
		weight += argumentWeight + inflight.Request(len(arg))
	}
	more := max(weight-s.current, 0)
	if s.permit.Claim(more) != nil {
		s.flush()
		if err := s.permit.Take(s.ctx, more); err != nil {
			return err
		}
	}
	s.current += more
	return nil
}

// Read feeds the request parser. It is called only when all that has arrived is used up, which is
// the moment to run the pipeline and answer.
func (s *session) Read(buffer []byte) (int, error) {
	s.flush()
	due := time.Now().Add(s.IdleTimeout)
	switch {
	case s.caller == nil:
		due = s.opened.Add(s.SlowTimeout)
	case s.midRequest:
		if s.requestDue.IsZero() {
			s.requestDue = time.Now().Add(s.SlowTimeout)
		}
		due = s.requestDue
	case s.subscriber != nil:
		due = time.Time{}
	}
	// Checked after the deadline is set, so that this never undoes the deadline that Close sets.
	if err := errors.Join(s.conn.SetReadDeadline(due), s.reading.Err()); err != nil {
		return 0, err
	}
	if !s.midRequest {
		if !s.multi.open {
			s.multi.unguarded = false
		}
		return s.conn.Read(buffer)
	}
	n, err := s.permit.Read(s.reading, s.conn, buffer)
	s.current += inflight.Request(n)
	return n, err
}

// flush answers every command read so far.
func (s *session) flush() {
	s.runPipeline()
	s.send()
}

func (s *session) send() {
	if len(s.out.buffer) > 0 && s.view == nil {
		s.ended = !s.sender.send(s.out.buffer) || s.ended
		s.out.buffer = nil
	}
}
