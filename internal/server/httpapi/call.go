package httpapi

import (
	"cmp"
	"context"
	"io"
	"net/http"
	"net/url"
	"runtime/debug"
	"strconv"
	"time"

	"github.com/paygrid/paygrid/internal/base/pan"
	"github.com/paygrid/paygrid/internal/kv/api"
	"github.com/paygrid/paygrid/internal/server/auth"
	"github.com/paygrid/paygrid/internal/transport/inflight"
)

// A call is one request on its way through a route. It is also the writer of the answer, so that
// it sees the status and gives each part of the answer its own time.
type call struct {
	http.ResponseWriter
	request *http.Request
	ctx     context.Context

	mapName, key string
	query        url.Values
	caller       *auth.Caller // nil on a public route
	backend      api.Backend  // as the caller may use it
	change       []any        // what the log says of an admin's change, beside its address
	endAction    func(error)  // nil unless the audit trail has its record
	code         string       // of a refusal

	timeout time.Duration
	renewed time.Time // when the write deadline was last set
	status  int
}

func (s *Server) serve(r *route, w http.ResponseWriter, request *http.Request, mapName, key string) {
	start := time.Now()
	c := &call{
		ResponseWriter: w, request: request, ctx: request.Context(),
		mapName: mapName, key: key, timeout: s.options.Timeout, renewed: start,
	}
	// Probes, scrapes and the console's polls would drown the rest, so a read begins no trace.
	if s.options.Tracer != nil && (!onlyReads(request.Method) || request.Header["Traceparent"] != nil) {
		var end func(int)
		c.ctx, end = s.options.Tracer.Request(request, r.pattern)
		c.request = request.WithContext(c.ctx)
		defer func() { end(cmp.Or(c.status, http.StatusOK)) }()
	}
	body := request.Body
	w.Header().Set("X-Content-Type-Options", "nosniff")
	err := s.run(r, c)
	request.Body = body // net/http looks at it to decide whether the connection can be kept
	begun := c.status != 0
	if err != nil && !begun {
		c.refuse(err)
	}
	c.renew()
	s.finishAction(r, c, err)
	s.record(r, c, err, time.Since(start))
	if err != nil && begun {
		panic(http.ErrAbortHandler) // so that a part of an answer does not pass for the whole
	}
}

// catchPanic must be deferred.
func (s *Server) catchPanic(r *route, err *error) {
	if cause := recover(); cause != nil {
		s.options.Logger.Error("HTTP handler panicked", "route", r.pattern, "panic", cause, "stack", string(debug.Stack()))
		*err = api.ErrInternal.With("internal error; the node's log has the cause")
	}
}

func (s *Server) run(r *route, c *call) (err error) {
	defer s.catchPanic(r, &err)
	if err := s.admit(r, c); err != nil {
		return err
	}
	if !r.lenient {
		if err := c.refuseUnused(r); err != nil {
			return err
		}
	}
	switch {
	case c.request.Body == http.NoBody:
	case r.streamed:
		c.request.Body = &streamedBody{ReadCloser: c.request.Body, call: c}
	case c.request.ContentLength > api.MaxRequest:
		return errRequestSize
	default:
		c.request.Body = http.MaxBytesReader(c.ResponseWriter, c.request.Body, api.MaxRequest)
	}
	if err := s.beginAction(r, c); err != nil {
		return err
	}
	return r.handle(c)
}

func (s *Server) record(r *route, c *call, err error, took time.Duration) {
	status := cmp.Or(c.status, http.StatusOK)
	s.requests.WithLabelValues(r.pattern, strconv.Itoa(status)).Inc()
	s.durations.WithLabelValues(r.pattern).Observe(took.Seconds())
	if status == http.StatusInternalServerError && err != nil {
		s.options.Logger.Error("HTTP request failed", "route", r.pattern, "error", pan.Mask(err.Error()))
	}
	if r.role == auth.Admin && c.caller != nil && !onlyReads(c.request.Method) {
		query, _ := url.QueryUnescape(c.query.Encode()) // just encoded
		s.options.Logger.Info("admin change", append([]any{
			"token", c.caller.Name, "from", c.request.RemoteAddr, "method", c.request.Method,
			"path", pan.Mask(c.request.URL.Path), "query", pan.Mask(query), "status", status,
		}, c.change...)...)
	}
}

func (c *call) WriteHeader(status int) {
	if c.status == 0 {
		c.status = status
	}
	c.ResponseWriter.WriteHeader(status)
}

func (c *call) Write(data []byte) (int, error) {
	if c.status == 0 {
		c.status = http.StatusOK
	} else if c.status >= http.StatusBadRequest {
		c.noteCode(data)
	}
	c.renew()
	return c.ResponseWriter.Write(data)
}

// Flush lets a plugin stream its answer.
func (c *call) Flush() { _ = c.FlushError() } // the next write fails too

// FlushError is what http.ResponseController calls.
func (c *call) FlushError() error {
	c.renew()
	return c.control().Flush()
}

// Unwrap serves http.ResponseController.
func (c *call) Unwrap() http.ResponseWriter { return c.ResponseWriter }

func (c *call) control() *http.ResponseController {
	return http.NewResponseController(c.ResponseWriter)
}

// renew moves the write deadline, so that it bounds a slow reader and not slow work.
func (c *call) renew() {
	if now := time.Now(); now.Sub(c.renewed) > c.timeout/10 {
		c.renewed = now
		_ = c.control().SetWriteDeadline(now.Add(c.timeout)) // fails only on a closed connection
	}
}

// A streamedBody may take any time as a whole, for as long as it keeps coming.
type streamedBody struct {
	io.ReadCloser
	call *call
	err  error
}

func (b *streamedBody) Read(p []byte) (n int, err error) {
	inflight.From(b.call.ctx).Keep(api.MaxRequest) // a stream is worked off as it comes
	// Past the end, net/http waits on the connection itself, and a deadline would end the request.
	if b.err == nil {
		_ = b.call.control().SetReadDeadline(time.Now().Add(b.call.timeout)) // the read fails too
		n, b.err = b.ReadCloser.Read(p)
	}
	return n, b.err
}
