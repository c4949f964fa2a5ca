package listeners

import (
	"context"
	"encoding/json"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/paygrid/paygrid/internal/base/wait"
)

const (
	// lookEvery is how often a node asks the others for their handlers, while items wait for one that it lacks.
	lookEvery   = time.Second
	lookTimeout = 2 * time.Second
)

// A directory says which handlers the other nodes have. It is a hint, and is kept only while it is needed.
type directory struct {
	byNode sync.Map // to the sorted names
	wanted chan struct{}
}

// nodesWith returns the nodes that have a handler with one of the names.
func (d *directory) nodesWith(names []string) (nodes []string) {
	for node, handlers := range d.byNode.Range {
		if slices.ContainsFunc(names, func(name string) bool { return slices.Contains(handlers.([]string), name) }) {
			nodes = append(nodes, node.(string))
		}
	}
	return nodes
}

// Handlers returns the names of this node's handlers, in order. It is never nil.
func (e *Engine) Handlers() []string {
	names := []string{}
	for name := range e.handlers.Range {
		names = append(names, name.(string))
	}
	slices.Sort(names)
	return names
}

func (e *Engine) answerHandlers(context.Context, string, []byte) ([]byte, error) {
	if e.guests.closed() {
		return json.Marshal([]string{})
	}
	return json.Marshal(e.Handlers())
}

// keepDirectory asks the other nodes whenever a pool wants it to.
func (e *Engine) keepDirectory() {
	for wait.Until(e.ctx, math.MaxInt64, e.directory.wanted) {
		others := e.options.Others()
		for node := range e.directory.byNode.Range {
			if !slices.Contains(others, node.(string)) {
				e.directory.byNode.Delete(node)
			}
		}
		var calls sync.WaitGroup
		for _, node := range others {
			calls.Go(func() { e.lookAt(node) })
		}
		calls.Wait()
		wait.For(e.ctx, lookEvery)
	}
}

func (e *Engine) lookAt(node string) {
	names, err := callPeer[[]string](e.ctx, e, node, methodHandlers, lookTimeout, nil)
	if err != nil {
		e.directory.byNode.Delete(node)
	} else if old, known := e.directory.byNode.Swap(node, *names); !known || !slices.Equal(old.([]string), *names) {
		for _, p := range e.allPools() {
			p.wake()
		}
	}
}

// findHandler gives the pool this node's handler, or else a relay to the nodes that have one. It
// returns how soon to look again.
func (p *pool) findHandler() time.Duration {
	if p.handler != nil && !p.relaying {
		return math.MaxInt64
	}
	e := p.engine
	if p.handler, p.relaying = e.handlerFor(p.subscription), false; p.handler != nil {
		return math.MaxInt64
	}
	if !slices.ContainsFunc(p.schedules, func(s *schedule) bool { return s.size > 0 }) {
		return math.MaxInt64
	}
	wait.Signal(e.directory.wanted)
	if names := p.subscription.HandlerNames(); e.directory.nodesWith(names) != nil {
		p.handler, p.relaying = (&relay{engine: e, names: names}).deliver, true
		p.relayLog.Do(func() { p.logger.Info("this node lacks the handler, and passes the deliveries to those that have it") })
	}
	return lookEvery
}
