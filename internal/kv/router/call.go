package router

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/paygrid/paygrid/internal/base/wire"
	"github.com/paygrid/paygrid/internal/fsm/command"
	"github.com/paygrid/paygrid/internal/kv/api"
	"github.com/paygrid/paygrid/internal/kv/shard"
	"github.com/paygrid/paygrid/internal/transport/inflight"
	"github.com/paygrid/paygrid/internal/transport/mux"
)

// An Endpoint is a call that a shard's leader answers, wherever it is.
type Endpoint[Req, Res any] struct {
	router  *Router
	method  mux.Method
	request codec[Req]
	answer  codec[Res]
	serve   func(context.Context, *shard.Replica, Req) (Res, error)
	// age finds the command.Request.Age of a request that changes state. It is nil for the others.
	age func(*Req) *time.Duration
}

// Call calls a shard's leader, through changes of leader, until it has an answer or time runs out.
func (e *Endpoint[Req, Res]) Call(ctx context.Context, id int, request Req) (Res, error) {
	version, _ := e.router.cluster.Catalog()
	return e.call(ctx, id, version, &request)
}

// call waits for room outside the time that the shard is given. It leaves the request's age current.
func (e *Endpoint[Req, Res]) call(ctx context.Context, id int, version uint64, request *Req) (Res, error) {
	return inflight.Fit(ctx, func() (Res, error) { return e.callLeader(ctx, id, version, request) })
}

func (e *Endpoint[Req, Res]) callLeader(ctx context.Context, id int, version uint64, request *Req) (Res, error) {
	ctx, cancel := api.Bounded(ctx)
	defer cancel()
	search := e.router.search(id)
	// Once a try's outcome is unknown, here or at the caller, each further one says how long ago that began.
	var doubt, retry bool
	var since time.Duration
	if e.age != nil && *e.age(request) > 0 {
		retry, since = true, e.router.clock.Monotonic()-*e.age(request)
	}
	for ctx.Err() == nil {
		began := e.router.clock.Monotonic()
		if retry {
			*e.age(request) = max(began-since, 1)
		}
		answer, hint, err := e.try(ctx, search.node, id, version, request)
		switch {
		case err == nil:
			if search.found(); retry {
				*e.age(request) = max(e.router.clock.Monotonic()-since, 1)
			}
			return answer, nil
		case errors.Is(err, errOldCatalog):
			e.router.define(ctx, id)
		case errors.Is(err, shard.ErrNotLeader):
			search.next(ctx, hint)
		case errors.Is(err, api.ErrUnknown) || doubt:
			if doubt = e.age != nil; doubt && !retry {
				retry, since = true, began
			}
			search.next(ctx, hint)
		case ctx.Err() == nil:
			return answer, err
		}
	}
	var none Res
	if doubt {
		return none, fmt.Errorf("%w: shard %d did not answer in time, and the write may have been applied: %w", api.ErrUnknown, id, ctx.Err())
	}
	return none, fmt.Errorf("%w: shard %d gave no answer in time; paygrid status shows whether it has a leader: %w", api.ErrUnavailable, id, ctx.Err())
}

// try calls one node once. If that is not the leader, hint may say who is.
func (e *Endpoint[Req, Res]) try(ctx context.Context, node string, id int, version uint64, request *Req) (answer Res, hint string, err error) {
	if node == e.router.cluster.NodeID() {
		replica, err := e.router.leading(id, version)
		if err == nil {
			if answer, err = e.serve(ctx, replica, *request); err == nil {
				youngest, _ := replica.Youngest()
				e.router.cluster.NoteShard(youngest)
				return answer, "", nil
			}
		}
		return answer, leaderOf(replica), err
	}
	w := wire.Writer{Buffer: make([]byte, 0, 384)}
	w.Count(id)
	w.Uint(version)
	e.request.encode(request, &w)
	reply, err := e.router.cluster.Mux().Call(ctx, node, e.method, w.Buffer)
	if errors.Is(err, mux.ErrNotSent) {
		return answer, "", shard.ErrNotLeader
	} else if err != nil {
		return answer, "", api.ErrUnknown
	}
	if e.age == nil { // a read can be dropped, and made again when there is room
		if err := inflight.From(ctx).Claim(inflight.Answer(len(reply))); err != nil {
			return answer, "", err
		}
	}
	switch r := wire.NewReader(reply); r.Byte() {
	case replySplitAnswer:
		e.router.cluster.NoteShard(int(r.Byte()))
		fallthrough
	case replyAnswer:
		if answer = e.answer.decode(r); r.Close() != nil {
			return answer, "", api.ErrUnknown
		}
		return answer, "", nil
	case replyNotLeader:
		return answer, r.Text(), shard.ErrNotLeader
	case replyOldCatalog:
		return answer, "", errOldCatalog
	default:
		return answer, "", api.DecodeError(r.Bytes())
	}
}

// define hands a shard this node's definitions, so that it need not hear from the meta group.
func (r *Router) define(ctx context.Context, id int) {
	version, data := r.cluster.Catalog()
	_, _ = r.commands.call(ctx, id, 0, &command.Command{Kind: command.Define, Number: version, Data: data}) // the next try shows
}
