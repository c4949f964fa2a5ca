package rpc

import (
	"context"
	"fmt"
	"maps"
	"net"
	"slices"
	"sync"
)

// A Client makes calls over one connection. Once that fails, so does every call: make a new Client.
type Client struct {
	*framer
	stopDial context.CancelFunc
	done     chan struct{}

	// Guarded by the framer's mutex, so that IDs rise in the order that frames leave.
	lastID  uint64
	pending map[uint64]func([]byte, error)
}

// NewClient returns at once and dials in the background. Calls made meanwhile wait in order.
func NewClient(dial func(context.Context) (net.Conn, error)) *Client {
	ctx, cancel := context.WithCancel(context.Background())
	c := &Client{
		framer: newFramer(), stopDial: cancel, done: make(chan struct{}),
		pending: map[uint64]func([]byte, error){},
	}
	go func() {
		defer close(c.done)
		defer cancel()
		conn, err := dial(ctx)
		if err == nil {
			err = c.run(conn, MaxPayload, whole(c.receive))
		}
		c.fail(err)
		c.failPending()
	}()
	return c
}

// Go sends a call without waiting, after those sent before it, and does not keep request. done
// runs once and must not block; for a call refused on the spot it runs before Go returns.
func (c *Client) Go(method Method, request []byte, done func([]byte, error)) {
	c.start(method, request, done)
}

type answer struct {
	reply []byte
	err   error
}

type waiter struct {
	answers chan answer
	done    func([]byte, error)
}

var waiters = sync.Pool{New: func() any {
	answers := make(chan answer, 1)
	return &waiter{answers, func(reply []byte, err error) { answers <- answer{reply, err} }}
}}

// Call sends a call and waits for its answer. Every error is a *RemoteError or matches ErrNotSent
// or ErrLost; if ctx ended, it also matches ctx's error.
func (c *Client) Call(ctx context.Context, method Method, request []byte) ([]byte, error) {
	if err := ctx.Err(); err != nil {
		return nil, fmt.Errorf("%w: %w", ErrNotSent, err)
	}
	w := waiters.Get().(*waiter)
	defer waiters.Put(w)
	id := c.start(method, request, w.done)
	select {
	case a := <-w.answers:
		return a.reply, a.err
	case <-ctx.Done():
	}
	if c.take(id) == nil {
		a := <-w.answers
		return a.reply, a.err
	}
	_ = c.send(frame{kind: kindCancel, id: id}) // a failed connection ends the handler's context too
	return nil, fmt.Errorf("%w: %w", ErrLost, ctx.Err())
}

// Failed returns a channel that closes when the client can take no more calls.
func (c *Client) Failed() <-chan struct{} { return c.failed }

// Idle reports whether no call waits for its answer.
func (c *Client) Idle() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.pending) == 0
}

// Wait returns once the client has failed and every call has had its answer.
func (c *Client) Wait() { <-c.done }

// Close fails the calls that are waiting and closes the connection.
func (c *Client) Close() {
	c.fail(errClosed)
	c.stopDial()
	c.Wait()
}

func (c *Client) start(method Method, request []byte, done func([]byte, error)) uint64 {
	c.mu.Lock()
	c.lastID++
	id, err := c.lastID, errBacklog
	if len(c.pending) < maxCalls {
		err = c.sendLocked(frame{kind: kindRequest, method: method, id: id, payload: request})
	}
	if err == nil {
		c.pending[id] = done
	}
	c.mu.Unlock()
	if err != nil {
		done(nil, fmt.Errorf("%w: %w", ErrNotSent, err))
	}
	return id
}

// take gives the right to answer a call to the first that asks.
func (c *Client) take(id uint64) func([]byte, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	done := c.pending[id]
	delete(c.pending, id)
	return done
}

func (c *Client) receive(in frame) error {
	var result answer
	switch in.kind {
	case kindReply:
		result.reply = in.payload
	case kindError:
		result.err = &RemoteError{string(in.payload)}
	case kindRefused:
		result.err = fmt.Errorf("%w: %s", ErrNotSent, in.payload)
	default:
		return errProtocol
	}
	if done := c.take(in.id); done != nil {
		done(result.reply, result.err)
	}
	return nil
}

func (c *Client) failPending() {
	c.mu.Lock()
	pending, taken, cause := c.pending, c.takenID, c.err
	c.pending = nil
	c.mu.Unlock()
	for _, id := range slices.Sorted(maps.Keys(pending)) {
		outcome := ErrLost
		if id > taken {
			outcome = ErrNotSent
		}
		pending[id](nil, fmt.Errorf("%w: %w", outcome, cause))
	}
}
