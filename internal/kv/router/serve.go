package router

import (
	"context"
	"errors"
	"time"

	"github.com/paygrid/paygrid/internal/base/wire"
	"github.com/paygrid/paygrid/internal/fsm/command"
	"github.com/paygrid/paygrid/internal/kv/api"
	"github.com/paygrid/paygrid/internal/kv/shard"
	"github.com/paygrid/paygrid/internal/transport/inflight"
	"github.com/paygrid/paygrid/internal/transport/mux"
)

// This file is the leader's end of a call.

func (r *Router) serveCommands() *Endpoint[command.Command, command.Result] {
	e := &Endpoint[command.Command, command.Result]{
		router: r, method: MethodCommand,
		request: codec[command.Command]{(*command.Command).Encode, command.Decode},
		answer:  codec[command.Result]{(*command.Result).Encode, command.DecodeResult},
		serve: func(ctx context.Context, replica *shard.Replica, c command.Command) (command.Result, error) {
			return replica.Propose(ctx, c)
		},
		age: func(c *command.Command) *time.Duration { return &c.Request.Age },
	}
	// A forwarded write is the hottest call, and needs no goroutine to wait for its batch.
	r.cluster.Mux().HandleInline(e.method, func(_ string, message []byte, reply func([]byte, error)) {
		replica, c, err := e.receive(message)
		if err != nil {
			reply(e.reply(replica, nil, err), nil)
			return
		}
		replica.Submit(c, func(result command.Result, err error) { reply(e.reply(replica, &result, err), nil) })
	})
	return e
}

// ServeJSON adds an endpoint that changes nothing and is too rare to need a compact encoding.
func ServeJSON[Req, Res any](r *Router, method mux.Method, serve func(context.Context, *shard.Replica, Req) (Res, error)) *Endpoint[Req, Res] {
	return (&Endpoint[Req, Res]{router: r, method: method, request: jsonCodec[Req](), answer: jsonCodec[Res](), serve: serve}).listen()
}

func (e *Endpoint[Req, Res]) listen() *Endpoint[Req, Res] {
	e.router.cluster.Mux().Handle(e.method, func(ctx context.Context, _ string, message []byte) ([]byte, error) {
		replica, request, err := e.receive(message)
		var answer Res
		if err == nil {
			answer, err = inflight.Fit(ctx, func() (Res, error) { return e.serve(ctx, replica, request) })
		}
		return e.reply(replica, &answer, err), nil
	})
	return e
}

func (e *Endpoint[Req, Res]) receive(message []byte) (*shard.Replica, Req, error) {
	r := wire.NewReader(message)
	id, version, request := int(r.Uint()), r.Uint(), e.request.decode(r)
	if err := r.Close(); err != nil {
		return nil, request, api.ErrUnavailable.With("a node could not read the request; do the nodes run the same release? %v", err)
	}
	replica, err := e.router.leading(id, version)
	return replica, request, err
}

func (e *Endpoint[Req, Res]) reply(replica *shard.Replica, answer *Res, err error) []byte {
	w := wire.Writer{Buffer: make([]byte, 0, 64)}
	switch {
	case err == nil:
		if youngest, _ := replica.Youngest(); youngest > 0 {
			w.Buffer = append(w.Buffer, replySplitAnswer, byte(youngest))
		} else {
			w.Byte(replyAnswer)
		}
		e.answer.encode(answer, &w)
	case errors.Is(err, shard.ErrNotLeader):
		w.Byte(replyNotLeader)
		w.Text(leaderOf(replica))
	case errors.Is(err, errOldCatalog):
		w.Byte(replyOldCatalog)
	default:
		w.Byte(replyError)
		w.Bytes(api.EncodeError(err))
	}
	return w.Buffer
}

// leading returns this node's replica, if any, and whether it can answer a router that has this
// version of the definitions.
func (r *Router) leading(id int, version uint64) (*shard.Replica, error) {
	replica := r.shards.Replica(id)
	if replica == nil {
		return nil, shard.ErrNotLeader
	}
	if leads, applied := replica.Serving(); !leads {
		return replica, shard.ErrNotLeader
	} else if applied < version {
		return replica, errOldCatalog
	}
	return replica, nil
}

func leaderOf(replica *shard.Replica) string {
	if replica == nil {
		return ""
	}
	return replica.Leader()
}
