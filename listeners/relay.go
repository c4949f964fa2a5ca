package listeners

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/paygrid/paygrid/internal/base/wait"
	"github.com/paygrid/paygrid/internal/kv/api"
	"github.com/paygrid/paygrid/internal/transport/mux"
	"github.com/paygrid/paygrid/internal/transport/rpc"
)

// These follow the calls in peers.go, and the first release answers neither.
const (
	methodHandlers mux.Method = 220 + iota
	methodRelay
)

const (
	// maxRelayBytes is about the most that one call to another node carries, unless one delivery is larger.
	maxRelayBytes = 4 << 20
	// relayPause is how long a delivery waits after no node took it.
	relayPause = 250 * time.Millisecond
)

// These end a call with no ack, so it is made again and is no failed attempt.
var (
	errNotTaken  = errors.New("no node took the call")
	errRelayLost = errors.New("the node that ran the call was lost")
)

// A relay is the handler of a leader that lacks the real one, as during an upgrade. Only the call moves
// to another node: the schedule, the workers and the acks stay, and with them the order of each key.
type relay struct {
	engine *Engine
	names  []string
}

func (r *relay) deliver(ctx context.Context, batch []api.Delivery) error {
	failures := api.BatchError{}
	for done := 0; done < len(batch); {
		request, n := encodeRelayed(ctx, r.names, batch[done:])
		outcomes, err := r.call(ctx, request, n)
		if errors.Is(err, errNotTaken) || errors.Is(err, errRelayLost) {
			return err
		}
		for i := range n {
			if err != nil {
				failures[done+i] = err
			} else if outcomes[i] != nil {
				failures[done+i] = outcomes[i]
			}
		}
		done += n
	}
	if len(failures) == 0 {
		return nil
	}
	return failures
}

// call tries the nodes until one takes the request.
func (r *relay) call(ctx context.Context, request []byte, deliveries int) ([]*outcome, error) {
	e := r.engine
	if len(request) > rpc.MaxPayload {
		return nil, errors.New("the merged tasks are too large to pass to a node that has their handler: run its plugin on every node")
	}
	// The other node ends the handler's context at the deadline. Its keys stay taken until it has returned.
	calling, cancel := context.WithCancel(e.ctx)
	defer cancel()
	defer context.AfterFunc(ctx, func() {
		if errors.Is(ctx.Err(), context.Canceled) {
			cancel()
		}
	})()
	nodes := e.directory.nodesWith(r.names)
	for _, i := range rand.Perm(len(nodes)) {
		if ctx.Err() != nil {
			break
		}
		reply, err := e.options.Cluster.Mux().Call(calling, nodes[i], methodRelay, request)
		if err == nil && len(reply) > 0 {
			return decodeOutcomes(reply, deliveries)
		} else if _, refused := errors.AsType[*mux.RemoteError](err); refused {
			return nil, err
		} else if calling.Err() != nil {
			break
		}
		e.directory.byNode.Delete(nodes[i])
		if errors.Is(err, mux.ErrLost) { // it may still run there, until that node notices too
			wait.For(calling, lookEvery)
			return nil, errRelayLost
		}
	}
	wait.For(calling, relayPause)
	return nil, errNotTaken
}

// suspectJobs has the next tries of the call's items counted, as those of items that a lost leader left.
func (c *call) suspectJobs() {
	s := c.schedule
	s.pool.mu.Lock()
	defer s.pool.mu.Unlock()
	for _, j := range c.jobs {
		s.lastInherited, s.taken = max(s.lastInherited, j.newest().ID), 0
	}
}

// noteUnspent keeps an item from being given up for tries that never began. It needs the pool's lock.
func (c *call) noteUnspent() {
	for _, j := range c.jobs {
		if !c.untaken {
			delete(c.schedule.unspent, j[0].ID)
		} else if c.suspect {
			c.schedule.unspent[j[0].ID] = true
		}
	}
}
