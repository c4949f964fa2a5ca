package listeners

import (
	"context"
	"fmt"
	"runtime/debug"
	"sync"

	"golang.org/x/time/rate"

	"github.com/paygrid/paygrid/internal/kv/api"
)

// guests are the calls that this node runs for leaders that lack the handler. Those leaders' pools bound them.
type guests struct {
	ctx     context.Context // ends once the node no longer waits for them
	abandon context.CancelFunc

	mu       sync.Mutex
	refusing bool
	running  sync.WaitGroup
	panicLog rate.Sometimes
}

func (g *guests) closed() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.refusing || g.ctx.Err() != nil
}

// start runs f on a goroutine of its own, unless guests are refused.
func (g *guests) start(f func()) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.refusing || g.ctx.Err() != nil {
		return false
	}
	g.running.Go(f)
	return true
}

func (g *guests) refuse() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.refusing = true
}

// FinishRelayed takes no more deliveries from other nodes, and waits for the running ones until ctx ends.
func (e *Engine) FinishRelayed(ctx context.Context) {
	e.guests.refuse()
	defer e.guests.abandon()
	returned := make(chan struct{})
	e.spawn(func() {
		e.guests.running.Wait()
		close(returned)
	})
	select {
	case <-returned:
	case <-ctx.Done():
	}
}

// answerRelay runs a handler for another node. An empty answer says that it did not, or that it was
// interrupted. ctx ends when that node stops leading the shard, or is cut off.
func (e *Engine) answerRelay(ctx context.Context, _ string, request []byte) ([]byte, error) {
	call, err := decodeRelayed(request)
	if err != nil {
		return nil, err
	}
	handler, reply := e.registered(call.names), make(chan []byte, 1)
	// The port does not close while an answer is under way, and a handler may ignore its context.
	if handler == nil || !e.guests.start(func() { e.runGuest(ctx, handler, call, reply) }) {
		return nil, nil
	}
	select {
	case answer := <-reply:
		return answer, nil
	case <-ctx.Done():
		return nil, nil
	}
}

func (e *Engine) runGuest(caller context.Context, handler api.Handler, call relayed, reply chan<- []byte) {
	ctx, cancel := context.WithCancel(e.guests.ctx) // with none of the connection's values, such as its room
	defer cancel()
	defer context.AfterFunc(caller, cancel)()
	if call.timeout > 0 {
		var stop context.CancelFunc
		ctx, stop = context.WithTimeout(ctx, call.timeout)
		defer stop()
	}
	var answer []byte
	defer func() {
		if cause := recover(); cause != nil {
			failure := fmt.Errorf("panic: %v", cause)
			e.guests.panicLog.Do(func() {
				e.options.Logger.Error("a handler panicked", "handler", call.names[0], "panic", clip(failure), "stack", string(debug.Stack()))
			})
			answer = encodeOutcomes(failure, len(call.batch))
		} else if answer == nil {
			answer = encodeOutcomes(errExited, len(call.batch))
		}
		reply <- answer
	}()
	if err := handler(ctx, call.batch); err != nil && e.guests.ctx.Err() != nil {
		answer = []byte{} // this node's end is no failed attempt
	} else {
		answer = encodeOutcomes(err, len(call.batch))
	}
}
