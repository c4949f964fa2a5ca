package hazelcast

import (
	"context"
	"errors"

	"github.com/paygrid/paygrid/internal/kv/api"
	"github.com/paygrid/paygrid/internal/server/auth"
	"github.com/paygrid/paygrid/internal/server/hazelcast/protocol"
	"github.com/paygrid/paygrid/internal/server/hazelcast/serial"
	"github.com/paygrid/paygrid/internal/transport/inflight"
)

// A call is one request. Its method reads the parameters from in, checks in.Err before it changes
// anything, and writes the response's to out.
type call struct {
	*session
	location
	ctx       context.Context
	method    method
	in        *protocol.Message
	out       *protocol.Builder
	partition int32
	thread    int64 // for a keyed method that has one
	refusal   error
	action    string // in the audit trail, if it has one
	recorded  bool
	answered  func() // if set, follows a response that is no exception

	inLine bool
	next   *call  // in line for the key
	unpark func() // set once it waits for a lock
}

func newCall(s *session, in *protocol.Message) *call {
	c := &call{session: s, ctx: s.working, in: in, partition: in.Int()}
	var known bool
	if c.method, known = methods[in.Type]; !known {
		c.refusal = unsupported(in.Type)
		return c
	}
	if in.Type>>16 == mapService && in.Type != typeFetchMetadata {
		c.mapName = in.Text()
		if api.BaseMap(c.mapName) != c.mapName {
			c.refusal = checkMapName(c.mapName)
		}
	}
	if c.method.keyed {
		var err error
		c.key, err = serial.Key(in.Bytes())
		c.refusal = errors.Join(c.refusal, err)
	}
	if c.method.threaded {
		c.thread = in.Long()
	}
	return c
}

func (c *call) weight() int64 { return int64(max(c.in.Size, minWeight)) }

func (c *call) run() {
	defer c.release()
	c.out = protocol.Response(c.in.Type+1, c.in.ID)
	err := c.refusal
	if err == nil {
		err = c.method.run(c)
	}
	c.noteRefusal(err)
	c.leaveLine()
	c.session.out.expected.Add(-1)
	if malformed := c.in.Err(); malformed != nil {
		c.refuse(malformed)
	} else if err != nil {
		c.session.out.send(exception(c.in.ID, err))
	} else {
		c.session.out.send(c.out.Finish())
		if c.answered != nil {
			c.answered()
		}
	}
}

func (c *call) release() {
	if c.unpark != nil {
		c.unpark()
		c.waiting.Release(c.weight())
	} else {
		c.active.Release(c.weight())
	}
}

// getInLine reports whether an earlier call on the key has yet to finish. That one will start this one.
func (c *call) getInLine() bool {
	c.state.Lock()
	defer c.state.Unlock()
	last := c.turns[c.location]
	if c.turns[c.location], c.inLine = c, true; last != nil {
		last.next = c
	}
	return last != nil
}

func (c *call) leaveLine() {
	if !c.inLine {
		return
	}
	c.state.Lock()
	defer c.state.Unlock()
	if c.inLine = false; c.next == nil {
		delete(c.turns, c.location)
	} else {
		c.tasks.Go(func() { c.serve(c.next) })
	}
}

// parkedWeight is about what a waiting call keeps beside its request.
const parkedWeight = 8 << 10

// park takes a call that must wait for a lock out of the way of the others, one of which may be the
// unlock that it waits for.
func (c *call) park() error {
	permit := inflight.From(c.ctx)
	if c.unpark != nil {
		permit.Keep(0) // or each look at the lock would add to it
		return nil
	}
	if !c.waiting.TryAcquire(c.weight()) {
		return api.ErrFull.With("too many calls of this client are waiting for locks; the limit is 1,024 for each node")
	}
	// It may wait for ever, so it must not keep room that the node's other callers wait for.
	release, err := permit.Account().Stand(inflight.Request(c.in.Size) + parkedWeight)
	if err != nil {
		c.waiting.Release(c.weight())
		return err
	}
	permit.End()
	c.ctx, c.unpark = inflight.With(c.ctx, permit.Account().Permit()), release
	c.active.Release(c.weight())
	c.leaveLine()
	return nil
}

func (c *call) allow(role auth.Role) error {
	return c.caller.Allow(role, auth.Resource{Map: c.mapName})
}

func (c *call) schema(id int64) (*serial.Schema, error) { return c.meta.schema(c.ctx, id) }
