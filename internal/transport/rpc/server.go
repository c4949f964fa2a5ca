package rpc

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/paygrid/paygrid/internal/transport/inflight"
)

// A Server answers calls. The zero value is ready, and methods may be added while it serves.
type Server struct {
	// MaxRequest lowers the size of the largest request. A larger one ends its connection.
	MaxRequest int
	// Budget, if set, bounds the requests and answers of all connections. Port names them in its log.
	Budget *inflight.Budget
	Port   string
	// Peers says that the callers are nodes, which have bounded their requests themselves. Those are
	// read at once, since a heartbeat may come behind any of them, and only large answers wait for room.
	Peers bool
	// Timeout, if set, finds in a request how long its Handler may take, or zero for no limit.
	Timeout func(request []byte) time.Duration

	routes [256]atomic.Pointer[route]
}

type route struct {
	handler Handler
	inline  InlineHandler
}

// Handle serves method with h.
func (s *Server) Handle(method Method, h Handler) { s.routes[method].Store(&route{handler: h}) }

// HandleInline serves method with h.
func (s *Server) HandleInline(method Method, h InlineHandler) {
	s.routes[method].Store(&route{inline: h})
}

// Serve answers the calls on conn until it fails or ctx ends, closes it, waits for the handlers,
// and returns the cause. Handlers are given from, and contexts that carry the values of ctx.
func (s *Server) Serve(ctx context.Context, conn net.Conn, from string) error {
	c := &session{
		framer: newFramer(), server: s, from: from,
		values: context.WithoutCancel(ctx), running: map[uint64]context.CancelFunc{}, jobs: make(chan job),
	}
	c.account = s.Budget.Open(conn, s.Port, conn.RemoteAddr().String())
	defer c.account.Close()
	defer context.AfterFunc(ctx, func() { c.fail(errClosed) })()
	receive := c.admit
	if s.Peers {
		receive = whole(c.receive)
	}
	err := c.run(conn, cmp.Or(s.MaxRequest, MaxPayload), receive)
	close(c.jobs)
	c.mu.Lock()
	for _, cancel := range c.running {
		cancel()
	}
	c.mu.Unlock()
	c.handlers.Wait()
	return err
}

// Call runs a handler of this server, with the outcomes that a remote caller would see.
func (s *Server) Call(ctx context.Context, from string, method Method, request []byte) ([]byte, error) {
	r := s.routes[method].Load()
	if r == nil {
		return nil, fmt.Errorf("%w: %w", ErrNotSent, errNoHandler)
	}
	var result answer
	if r.inline == nil {
		result.reply, result.err = r.handler(ctx, from, bytes.Clone(request))
	} else {
		answers := make(chan answer, 1)
		r.inline(from, bytes.Clone(request), func(reply []byte, err error) { answers <- answer{bytes.Clone(reply), err} })
		select {
		case result = <-answers:
		case <-ctx.Done():
			result.err = ctx.Err()
		}
	}
	switch {
	case result.err == nil:
		return result.reply, nil
	case ctx.Err() != nil:
		return nil, fmt.Errorf("%w: %w", ErrLost, ctx.Err())
	default:
		return nil, &RemoteError{result.err.Error()}
	}
}

// A session is the server's side of one connection.
type session struct {
	*framer
	server   *Server
	from     string
	values   context.Context
	handlers sync.WaitGroup
	running  map[uint64]context.CancelFunc // guarded by the framer's mutex
	jobs     chan job                      // to the workers that are idle
	idle     atomic.Int32
}

// maxIdle bounds the workers that one connection keeps between calls.
const maxIdle = 128

// A job is a call that has a Handler.
type job struct {
	ctx     context.Context
	cancel  context.CancelFunc
	handler Handler
	frame
}

// admit reads a request as there is room for it.
func (c *session) admit(in frame, payload *io.LimitedReader) (err error) {
	if in.kind != kindRequest {
		return c.receive(in)
	}
	if in.permit, err = c.account.Begin(c.values); err == nil {
		in.payload, err = in.permit.Append(c.values, nil, payload, int(payload.N))
	}
	switch err {
	case nil:
		return c.receive(in)
	case inflight.ErrBusy: //nolint:errorlint // Is would match every error of its kind
		return c.refuse(in, err)
	default:
		return err
	}
}

func (c *session) receive(in frame) error {
	switch in.kind {
	case kindRequest:
		return c.dispatch(in)
	case kindCancel:
		c.release(in.id)
		return nil
	default:
		return errProtocol
	}
}

func (c *session) dispatch(in frame) error {
	id, r := in.id, c.server.routes[in.method].Load()
	if r == nil {
		return c.refuse(in, errNoHandler)
	}
	if r.inline != nil {
		r.inline(c.from, in.payload, func(reply []byte, err error) { c.answer(id, reply, err) })
		in.permit.End()
		return nil
	}
	if c.server.Peers {
		in.permit = c.account.Forwarded()
	}
	ctx, cancel := c.context(in.payload)
	c.mu.Lock()
	_, repeated := c.running[id]
	room := !repeated && len(c.running) < maxCalls
	if room {
		c.running[id] = cancel
	}
	c.mu.Unlock()
	if !room {
		cancel()
		return c.refuse(in, errBacklog)
	}
	j := job{inflight.With(ctx, in.permit), cancel, r.handler, in}
	select {
	case c.jobs <- j:
	default:
		c.startWorker(j)
	}
	return nil
}

func (c *session) context(request []byte) (context.Context, context.CancelFunc) {
	if c.server.Timeout != nil {
		if timeout := c.server.Timeout(request); timeout > 0 {
			return context.WithTimeout(c.values, timeout)
		}
	}
	return context.WithCancel(c.values)
}

// startWorker runs a job, and then stays for more: a new goroutine would have to grow its stack
// again, which costs as much as a short call does.
func (c *session) startWorker(j job) {
	c.handlers.Go(func() {
		for more := true; more; c.idle.Add(-1) {
			reply, err := j.handler(j.ctx, c.from, j.payload)
			c.answer(j.id, reply, err)
			j.permit.End()
			c.mu.Lock()
			delete(c.running, j.id)
			c.mu.Unlock()
			j.cancel()
			j = job{} // an idle worker must not keep the request
			if more = c.idle.Add(1) <= maxIdle; more {
				j, more = <-c.jobs
			}
		}
	})
}

// release ends a handler's context. The handler counts against the bound until it returns.
func (c *session) release(id uint64) {
	c.mu.Lock()
	cancel := c.running[id]
	c.mu.Unlock()
	if cancel != nil {
		cancel()
	}
}

func (c *session) refuse(in frame, reason error) error {
	in.permit.End()
	return c.send(frame{kind: kindRefused, id: in.id, payload: []byte(reason.Error())})
}

func (c *session) answer(id uint64, reply []byte, err error) {
	if err == nil && len(reply) > MaxPayload {
		err = errTooLarge
	}
	out := frame{kind: kindReply, id: id, payload: reply}
	if err != nil {
		out.kind, out.payload = kindError, []byte(err.Error())
	}
	// A dropped answer would leave its caller waiting for ever.
	if err := c.send(out); err != nil {
		c.fail(err)
	}
}
