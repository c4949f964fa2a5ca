package auth

import (
	"cmp"
	"context"
	"crypto/tls"
	"math"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/paygrid/paygrid/config"
	"github.com/paygrid/paygrid/internal/base/wait"
	"github.com/paygrid/paygrid/internal/kv/api"
)

// A token is what all callers with one secret share on this node, through every reload.
type token struct {
	latest           atomic.Pointer[Caller]
	revoked          atomic.Bool
	rate             atomic.Pointer[rate.Limiter] // nil for no bound
	tooFast, tooMany atomic.Uint64

	mu             sync.Mutex
	maxConnections int
	seats          map[*Seat]bool
}

var errRevoked = api.ErrUnauthenticated.With("the token was removed")

func (t *token) configure(settings *config.Token, caller *Caller) {
	t.latest.Store(caller)
	limit, burst := rate.Limit(settings.Rate), cmp.Or(settings.Burst, int(math.Ceil(settings.Rate)))
	if old := t.rate.Load(); limit == 0 {
		t.rate.Store(nil)
	} else if old == nil || old.Limit() != limit || old.Burst() != burst {
		t.rate.Store(rate.NewLimiter(limit, burst))
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.maxConnections = settings.MaxConnections
}

func (t *token) revoke() {
	t.mu.Lock()
	t.revoked.Store(true)
	seats := t.seats
	t.seats = nil
	t.mu.Unlock()
	for seat := range seats {
		seat.HangUp()
	}
}

// A Seat is one connection, as it counts for a token.
type Seat struct {
	// HangUp ends the connection when its token is removed. It must not block.
	HangUp func()
	token  atomic.Pointer[token]
}

// HangUp returns a Seat's HangUp for a connection. It cuts beneath TLS, whose own close waits to say goodbye.
func HangUp(conn net.Conn) func() {
	if secure, ok := conn.(*tls.Conn); ok {
		conn = secure.NetConn()
	}
	return func() { _ = conn.Close() } // it may be closed already
}

// Take makes the connection the caller's. If that is refused, it stays whose it was.
func (s *Seat) Take(c *Caller) error {
	if s.token.Load() == c.token {
		return nil
	}
	if err := c.token.seat(s); err != nil {
		return err
	}
	s.token.Swap(c.token).unseat(s)
	return nil
}

// Leave makes the connection nobody's.
func (s *Seat) Leave() { s.token.Swap(nil).unseat(s) }

func (t *token) seat(s *Seat) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	switch {
	case t.revoked.Load():
		return errRevoked
	case t.maxConnections > 0 && len(t.seats) >= t.maxConnections:
		t.tooMany.Add(1)
		return api.ErrShare.With("token %s has all of its %d connections to this node: use those, or raise its max_connections", t.latest.Load().Name, t.maxConnections)
	case t.seats == nil:
		t.seats = map[*Seat]bool{}
	}
	t.seats[s] = true
	return nil
}

func (t *token) unseat(s *Seat) {
	if t != nil {
		t.mu.Lock()
		defer t.mu.Unlock()
		delete(t.seats, s)
	}
}

// Admit counts one call, or refuses it and says when the next may come.
func (c *Caller) Admit() (retryAfter time.Duration, err error) {
	limiter := c.token.rate.Load()
	if limiter == nil || limiter.Allow() {
		return 0, nil
	}
	return time.Duration((1 - limiter.Tokens()) / float64(limiter.Limit()) * float64(time.Second)), c.tooFast(limiter)
}

// longestWait keeps a call that waits for its turn within the timeouts of clients.
const longestWait = 2 * time.Second

// Pace counts work that reaches no backend as one call, and waits for its turn.
func (c *Caller) Pace(ctx context.Context) error {
	if limiter := c.token.rate.Load(); limiter != nil {
		return c.pace(ctx, limiter, 1)
	}
	return nil
}

// pace waits for the turn of a call that counts as several. It then goes at once, and the calls after it wait
// for the rest, so that a batch may be larger than the burst.
func (c *Caller) pace(ctx context.Context, limiter *rate.Limiter, calls int) error {
	turn := limiter.Reserve()
	if delay := turn.Delay(); delay > longestWait || delay > 0 && !wait.For(ctx, delay) {
		turn.Cancel()
		return c.tooFast(limiter)
	}
	owe(limiter, calls-1)
	return nil
}

func owe(limiter *rate.Limiter, calls int) {
	for now := time.Now(); calls > 0; calls -= limiter.Burst() {
		limiter.ReserveN(now, min(calls, limiter.Burst()))
	}
}

func (c *Caller) tooFast(limiter *rate.Limiter) error {
	c.token.tooFast.Add(1)
	return api.ErrShare.With("token %s is past its rate of %g calls a second on this node; nothing was applied", c.Name, limiter.Limit())
}
