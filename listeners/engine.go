// Package listeners owns the delivery of a node's events and tasks: which outbox item runs next,
// on which handler or webhook, and what becomes of it afterwards.
//
// Each shard that the node leads has a dispatcher, which commits acks. Each listener or queue,
// a subscription, has a pool, which runs its handler. Where a dispatcher and a pool meet there is a
// schedule: one subscription's items on one shard. Subscriptions share no lock and no worker, so one cannot delay
// another, and no handler runs on a goroutine that the log waits for.
//
// A listener's concurrency is its node's own affair, so that a reversal waits for no other node. A
// queue's holds for the cluster: its pool works within a quota that one coordinator leases to it.
// A queue with groups has neither: each of its receivers has workers and a breaker of its own.
//
// A leader that lacks a handler relays the calls to the nodes that have it, and keeps all the rest.
//
// Nothing here is durable. A new leader builds its schedules from the replicated outbox, and so
// repeats whatever has no committed ack.
//
// Only a node can build an Engine. Programs attach their handlers through package grid.
package listeners

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"sync"

	"github.com/paygrid/paygrid/internal/fsm/catalog"
	"github.com/paygrid/paygrid/internal/kv/api"
	"github.com/paygrid/paygrid/internal/wiring"
)

// An Engine delivers the items of the shards that one node leads.
type Engine struct {
	options wiring.Listeners
	metrics *metrics
	client  *http.Client

	ctx    context.Context
	cancel context.CancelFunc
	group  sync.WaitGroup

	handlers  sync.Map // name to api.Handler
	directory directory
	guests    guests

	mu          sync.Mutex
	closed      bool
	pools       map[string]*pool
	dispatchers map[int]*dispatcher // by shard
}

// New returns an engine that leads no shard yet.
func New(options wiring.Listeners) *Engine {
	e := &Engine{options: options, client: newWebhookClient(), pools: map[string]*pool{}, dispatchers: map[int]*dispatcher{}}
	e.ctx, e.cancel = context.WithCancel(context.Background())
	e.guests.ctx, e.guests.abandon = context.WithCancel(cmp.Or(options.Alive, e.ctx))
	e.metrics = newMetrics(e)
	e.directory.wanted, e.guests.panicLog.Interval = make(chan struct{}, 1), logEvery
	e.servePeers()
	e.group.Go(e.keepDirectory)
	return e
}

// Handle registers a handler on this node. Subscriptions that have been waiting for it start at once.
func (e *Engine) Handle(name string, handler api.Handler) error {
	if _, taken := e.handlers.LoadOrStore(name, handler); taken {
		return api.ErrConflict.With("handler %s is already registered on this node: give each handler its own name", name)
	}
	for _, p := range e.allPools() {
		p.wake()
	}
	return nil
}

// Unhandle takes a handler back. Its calls that have begun finish.
func (e *Engine) Unhandle(name string) {
	e.handlers.Delete(name)
	for _, p := range e.allPools() {
		p.mu.Lock()
		p.handler = nil // each pool looks its own up again
		p.mu.Unlock()
		p.wake()
	}
}

// Close ends the contexts of running handlers, and waits for them until ctx ends.
func (e *Engine) Close(ctx context.Context) error {
	e.mu.Lock()
	e.closed = true
	e.mu.Unlock()
	e.guests.refuse()
	e.guests.abandon()
	e.cancel()
	defer e.client.CloseIdleConnections()

	returned := make(chan struct{})
	go func() {
		e.group.Wait()
		e.guests.running.Wait()
		close(returned)
	}()
	select {
	case <-returned:
		return nil
	case <-ctx.Done():
		return fmt.Errorf("a handler is still running although its context has ended: %w", ctx.Err())
	}
}

// handlerFor returns what serves a subscription on this node, or nil.
func (e *Engine) handlerFor(subscription *catalog.Subscription) api.Handler {
	if subscription.Webhook != "" {
		return (&webhook{client: e.client, clock: e.options.Clock, subscription: subscription}).deliver
	}
	return e.registered(subscription.HandlerNames())
}

// registered returns this node's handler with the first of the names that has one, or nil.
func (e *Engine) registered(names []string) api.Handler {
	for _, name := range names {
		if handler, ok := e.handlers.Load(name); ok {
			return handler.(api.Handler)
		}
	}
	return nil
}

// poolFor returns a subscription's pool. A pool outlives terms of leadership, because a handler that ignores
// its context does too, and still takes up a worker.
func (e *Engine) poolFor(subscription *catalog.Subscription) *pool {
	e.mu.Lock()
	defer e.mu.Unlock()
	if p := e.pools[subscription.Name]; p != nil {
		return p
	}
	p := newPool(e, subscription)
	e.pools[subscription.Name] = p
	if !e.closed {
		e.group.Go(p.run)
		if p.quota != nil {
			e.group.Go(p.renewQuota)
		}
	}
	return p
}

// queuePool returns a queue's pool, or nil if this node has never led a shard that knew the queue.
func (e *Engine) queuePool(name string) *pool {
	e.mu.Lock()
	defer e.mu.Unlock()
	if p := e.pools[name]; p != nil && p.quota != nil {
		return p
	}
	return nil
}

// dispatcherOf returns nil unless this node leads the shard.
func (e *Engine) dispatcherOf(shard int) *dispatcher {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.dispatchers[shard]
}

func (e *Engine) allPools() []*pool {
	e.mu.Lock()
	defer e.mu.Unlock()
	return slices.Collect(maps.Values(e.pools))
}

// spawn runs f on a goroutine that Close waits for, unless Close has begun.
func (e *Engine) spawn(f func()) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if !e.closed {
		e.group.Go(f)
	}
}
