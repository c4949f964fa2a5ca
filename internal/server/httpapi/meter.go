package httpapi

import (
	"bytes"
	"context"
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"sync/atomic"

	"github.com/paygrid/paygrid/internal/server/auth"
	"github.com/paygrid/paygrid/internal/transport/inflight"
)

const (
	smallHead = 4 << 10
	// Short headers, and short elements of a JSON list, decode to many times their size.
	headWeight    = 16 // of a byte
	elementWeight = 32 // of a comma
)

// Meter puts the connections of a listener under a budget. It goes beneath TLS, which net/http must see.
func Meter(listener net.Listener, budget *inflight.Budget) net.Listener {
	return meteredListener{listener, budget}
}

type meteredListener struct {
	net.Listener
	budget *inflight.Budget
}

func (l meteredListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	account := l.budget.Open(conn, "http", conn.RemoteAddr().String())
	c := &meteredConn{Conn: conn, account: account, permit: account.Permit()}
	c.seat.HangUp = auth.HangUp(c)
	return c, nil
}

// A meteredConn counts a request's head, which net/http reads before any handler runs.
type meteredConn struct {
	net.Conn
	account *inflight.Account
	seat    auth.Seat // with the token of its last request

	permit   *inflight.Permit // of the current request
	head     int
	pastHead atomic.Bool
}

func (c *meteredConn) Read(buffer []byte) (n int, err error) {
	switch {
	case c.pastHead.Load():
		return c.Conn.Read(buffer)
	case c.head < smallHead:
		n, err = c.Conn.Read(buffer)
		c.head += n
		return n, err
	}
	if n, err = c.account.Receive(c.Conn, buffer); err == nil {
		err = c.permit.Take(context.Background(), headWeight*n)
	}
	if err != nil { // net/http would take any other error for the caller's mistake
		return 0, &net.OpError{Op: "read", Net: "tcp", Err: err}
	}
	return n, nil
}

func (c *meteredConn) Close() error {
	c.seat.Leave()
	c.account.Fail()
	return c.Conn.Close()
}

// metered returns nil for a connection of a listener without a Meter.
func metered(conn net.Conn) *meteredConn {
	if secure, ok := conn.(*tls.Conn); ok {
		conn = secure.NetConn()
	}
	c, _ := conn.(*meteredConn)
	return c
}

type connKey struct{}

func withConn(ctx context.Context, conn net.Conn) context.Context {
	return context.WithValue(ctx, connKey{}, metered(conn))
}

func (c *call) seat() *auth.Seat {
	if conn, _ := c.ctx.Value(connKey{}).(*meteredConn); conn != nil {
		return &conn.seat
	}
	return &auth.Seat{HangUp: func() {}}
}

func followConn(conn net.Conn, state http.ConnState) {
	switch c := metered(conn); {
	case c == nil:
	case state == http.StateActive:
		c.pastHead.Store(true)
	case state == http.StateIdle:
		c.permit.End()
		c.permit, c.head = c.account.Permit(), 0
		c.pastHead.Store(false)
	case state == http.StateHijacked:
		c.account.Close()
	case state == http.StateClosed:
		c.seat.Leave() // a request may have taken it after the close
		c.account.Close()
	}
}

// meter charges a request's body, its calls on the grid and its answer to its connection.
func meter(next http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, request *http.Request) {
		if conn, _ := request.Context().Value(connKey{}).(*meteredConn); conn != nil {
			defer conn.permit.End()
			w, request = meteredWriter{w, conn.account}, request.WithContext(inflight.With(request.Context(), conn.permit))
			if request.Body != http.NoBody {
				request.Body = meteredBody{request.Body, request.Context()}
			}
		}
		next(w, request)
	}
}

type meteredBody struct {
	io.ReadCloser
	ctx context.Context
}

func (b meteredBody) Read(buffer []byte) (int, error) {
	permit := inflight.From(b.ctx)
	n, err := permit.Read(b.ctx, b.ReadCloser, buffer)
	if refusal := permit.Take(b.ctx, elementWeight*bytes.Count(buffer[:n], []byte{','})); refusal != nil {
		return 0, refusal
	}
	return n, err
}

type meteredWriter struct {
	http.ResponseWriter
	account *inflight.Account
}

func (w meteredWriter) Write(data []byte) (int, error) {
	w.account.Queue(len(data))
	return w.account.Send(w.ResponseWriter, data)
}

// FlushError waits for the caller as a write does, so it counts as one of a byte.
func (w meteredWriter) FlushError() error {
	w.account.Queue(1)
	_, err := w.account.Send(flusher{w.ResponseWriter}, []byte{0})
	return err
}

type flusher struct{ http.ResponseWriter }

func (f flusher) Write(data []byte) (int, error) {
	return len(data), http.NewResponseController(f.ResponseWriter).Flush()
}

// Unwrap serves http.ResponseController.
func (w meteredWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }
