package router

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/paygrid/paygrid/internal/base/wire"
	"github.com/paygrid/paygrid/internal/kv/api"
	"github.com/paygrid/paygrid/internal/kv/predicate"
	"github.com/paygrid/paygrid/internal/kv/shard"
	"github.com/paygrid/paygrid/internal/transport/inflight"
)

type pollRequest struct {
	Map, Where string
	Begin      bool
	After      uint64
}

type pollAnswer struct {
	events []api.Event
	next   uint64
}

func (r *Router) servePolls() *Endpoint[pollRequest, pollAnswer] {
	return (&Endpoint[pollRequest, pollAnswer]{
		router: r, method: MethodPoll,
		request: jsonCodec[pollRequest](),
		answer: codec[pollAnswer]{
			encode: func(a *pollAnswer, w *wire.Writer) {
				w.Count(len(a.events))
				for i := range a.events {
					a.events[i].Encode(w)
				}
				w.Uint(a.next)
			},
			decode: func(r *wire.Reader) pollAnswer { return pollAnswer{wire.List(r, api.DecodeEvent), r.Uint()} },
		},
		serve: func(ctx context.Context, replica *shard.Replica, q pollRequest) (a pollAnswer, err error) {
			if q.Begin {
				a.next, err = replica.BeginWatch(ctx, q.Map)
				return a, err
			}
			filter, err := predicate.Parse(q.Where)
			if err == nil {
				a.events, a.next, err = replica.Poll(ctx, q.Map, filter, q.After)
			}
			return a, err
		},
	}).listen()
}

// Watch starts a stream of a map's events. It ends with an error if a shard stays without a leader.
func (r *Router) Watch(ctx context.Context, mapName, filter string) (api.Stream, error) {
	account := inflight.From(ctx).Account()
	release, err := account.Stand(r.Shards() * (pollerWeight + inflight.Request(len(filter))))
	if err != nil {
		return nil, err
	}
	// The caller's permit may last as long as its connection, over any number of watches.
	var pollers []poller
	err = r.polls.callEach(inflight.With(ctx, nil), pollRequest{Map: mapName, Begin: true}, func(id, shards int, place pollAnswer) {
		pollers = append(pollers, poller{id, shards, pollRequest{Map: mapName, Where: filter, After: place.next}})
	})
	if err != nil {
		release()
		return nil, err
	}
	s := &stream{router: r, account: account, release: release, batches: make(chan batch)}
	s.ctx, s.end = context.WithCancelCause(context.Background())
	for _, p := range pollers {
		s.start(p)
	}
	return s, nil
}

const (
	pollerWeight = 8 << 10
	// batchTimeout is how long events wait for a watcher. Then they are dropped, and polled again when it returns.
	batchTimeout = time.Second
)

type stream struct {
	router  *Router
	account *inflight.Account
	release func()
	batches chan batch
	given   atomic.Pointer[func()] // ends the permit of the last batch that Next returned
	ctx     context.Context
	end     context.CancelCauseFunc
	pollers sync.WaitGroup
}

// A batch is events and their room.
type batch struct {
	events []api.Event
	permit *inflight.Permit
}

// A poller is a watch's place on one shard.
type poller struct {
	id      int
	shards  int // those of this shard's children that have a lower number have their own pollers
	request pollRequest
}

func (s *stream) start(p poller) { s.pollers.Go(func() { s.end(s.follow(&p)) }) }

// follow polls a shard until that fails. When it has split, the child's events follow all that the parent had
// by then, and so each key's stay in order.
func (s *stream) follow(p *poller) error {
	for {
		if err := s.poll(p); err != nil {
			return err
		}
		layout := s.router.cluster.Layout()
		children := layout.Children(p.id, p.shards)
		if p.shards = len(layout.Shards); len(children) == 0 {
			continue
		}
		end, err := s.router.polls.Call(s.ctx, p.id, pollRequest{Map: p.request.Map, Begin: true})
		for err == nil && p.request.After < end.next {
			err = s.poll(p)
		}
		if err != nil {
			return err
		}
		for _, child := range children {
			s.start(poller{child, child, pollRequest{Map: p.request.Map, Where: p.request.Where}})
		}
	}
}

func (s *stream) poll(p *poller) error {
	permit := s.account.Permit()
	answer, err := s.router.polls.Call(inflight.With(s.ctx, permit), p.id, p.request)
	if err != nil {
		permit.End()
		return err
	}
	if len(answer.events) == 0 {
		permit.End()
	} else if !s.offer(batch{answer.events, permit}, s.timeout()) {
		permit.End()
		s.offer(batch{}, nil)
		return nil
	}
	p.request.After = answer.next
	return nil
}

// timeout is nil for a watch in this process, which holds no room.
func (s *stream) timeout() <-chan time.Time {
	if s.account == nil {
		return nil
	}
	return time.After(batchTimeout)
}

func (s *stream) offer(b batch, timeout <-chan time.Time) (taken bool) {
	select {
	case s.batches <- b:
		return true
	case <-timeout:
	case <-s.ctx.Done():
	}
	return false
}

// Next returns events that keep their room until it is called again, or ctx ends.
func (s *stream) Next(ctx context.Context) ([]api.Event, error) {
	s.giveBack()
	for {
		select {
		case b := <-s.batches:
			if len(b.events) == 0 {
				continue
			}
			unwatch := context.AfterFunc(ctx, b.permit.End)
			s.given.Store(new(func() { unwatch(); b.permit.End() }))
			return b.events, nil
		case <-s.ctx.Done():
			return nil, context.Cause(s.ctx)
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

func (s *stream) giveBack() {
	if end := s.given.Swap(nil); end != nil {
		(*end)()
	}
}

func (s *stream) Close() {
	s.end(errors.New("the watch is closed"))
	s.pollers.Wait()
	s.giveBack()
	s.release()
}
