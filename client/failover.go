package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/paygrid/paygrid/internal/base/wait"
	"github.com/paygrid/paygrid/internal/base/wire"
	"github.com/paygrid/paygrid/internal/kv/api"
	"github.com/paygrid/paygrid/internal/transport/rpc"
)

// firstTurn is how long a node gets before the next is tried. One that is cut off from its peers
// answers the Client well, and would otherwise use up the whole call. Each further turn is twice as
// long, so that slow work still gets done.
const firstTurn = 2 * time.Second

// A backend is an api.Backend over whichever server answers.
type backend struct {
	servers     []*server
	current     atomic.Uint32 // index into servers
	connections *connections
	dialing     sync.Mutex

	connected time.Time
	leadsDue  atomic.Int64 // when to ask again, counted from connected
}

// connection returns the server's shared connection, or a new one if that has failed.
func (b *backend) connection(s *server) *rpc.Client {
	if connection := s.connection.Load(); connection != nil && !isDone(connection.Failed()) {
		return connection
	}
	b.dialing.Lock()
	defer b.dialing.Unlock()
	if old := s.connection.Load(); old == nil || isDone(old.Failed()) {
		s.connection.Store(b.connections.dial(s))
		b.connections.drop(old)
	}
	return s.connection.Load()
}

// An attempt is one try of a call on one server, which may take as long as turn.
type attempt struct {
	server *server
	start  time.Time
	turn   time.Duration
}

// request starts the bytes of a call.
func (a attempt) request(size int) wire.Writer {
	w := wire.Writer{Buffer: make([]byte, 0, 16+size)}
	w.Int(int64(a.turn))
	return w
}

// call sends a request on a connection, and returns its answer to decode or an error that has a kind.
func (a attempt) call(ctx context.Context, connection *rpc.Client, method rpc.Method, request []byte) (*wire.Reader, error) {
	reply, err := connection.Call(ctx, method, request)
	if err != nil {
		return nil, classify(a.server, err)
	}
	return wire.NewReader(reply), nil
}

// failOver calls try on one server after another, for as long as it fails with ErrUnavailable or
// ErrUnknown and there is time, and returns its last error. It begins with first, unless that is nil.
func (b *backend) failOver(ctx context.Context, first *server, try func(attempt) error) error {
	start := time.Now()
	deadline, bounded := ctx.Deadline()
	if !bounded {
		deadline = start.Add(api.Timeout)
	}
	turn, pauses := firstTurn, wait.Jittered(4*time.Millisecond, 190*time.Millisecond)
	pause := pauses.NextBackOff()
	for tries := 1; ; tries, start = tries+1, time.Now() {
		index := b.current.Load()
		// The node gives up a little before the caller does, so that it can still say "not applied".
		a := attempt{cmp.Or(first, b.servers[index]), start, max(deadline.Sub(start)*9/10, time.Millisecond)}
		if len(b.servers) > 1 {
			a.turn = min(a.turn, turn)
		}
		err := try(a)
		if !errors.Is(err, api.ErrUnavailable) && !errors.Is(err, api.ErrUnknown) || ctx.Err() != nil {
			return err
		}
		if time.Since(start) >= turn {
			turn *= 2
		}
		a.server.leads.Store(nil)
		if first = nil; a.server == b.servers[index] {
			b.current.CompareAndSwap(index, (index+1)%uint32(len(b.servers)))
		}
		// A try that the deadline cuts short would turn "not applied" into "unknown".
		if left := time.Until(deadline); left < 2*pause || left < time.Since(start)/4 || isDone(b.connections.closed) {
			return err
		}
		if tries%len(b.servers) == 0 {
			if !wait.For(ctx, pause) {
				return err
			}
			pause = pauses.NextBackOff()
		}
	}
}

// outcome returns the error that a call ends with. uncertain says that a try may have changed something.
func outcome(ctx context.Context, err error, uncertain bool) error {
	switch {
	case err == nil:
		return nil
	case uncertain && !errors.Is(err, api.ErrUnknown):
		err = api.ErrUnknown.With("outcome unknown: one try got no answer, and the last failed with: %v", err)
	case !uncertain && errors.Is(err, api.ErrUnknown):
		err = api.ErrUnavailable.With("%v", err)
	}
	if ctx.Err() != nil {
		return fmt.Errorf("%w (%w)", err, ctx.Err())
	}
	return err
}
