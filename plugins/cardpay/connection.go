package cardpay

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/paygrid/paygrid/internal/base/wait"
	"github.com/paygrid/paygrid/plugins/cardpay/acquirer"
	"github.com/paygrid/paygrid/plugins/cardpay/internal/line"
	"github.com/paygrid/paygrid/plugins/cardpay/internal/singlelink"
)

// A connection is this node's way to one acquirer, through all reloads. It is open unless the cluster
// is a standby. Once its acquirer has been removed, it is open only while something needs it.
type connection struct {
	adapter acquirer.Adapter // the line, or the single link around it
	line    *line.Line

	removed atomic.Bool
	users   atomic.Int64
	changed chan struct{}
	warned  sync.Once // that it is needed after its removal
}

// connect gives each route its connection, with the route's own adapter on the line.
func (s *service) connect(running, next *setup) {
	for name, r := range next.routes {
		if old := running.routes[name]; old == nil {
			r.connection = s.newConnection(r)
		} else if old.source != r.source {
			r.line.Replace(r.built, r.Timeout)
		}
	}
}

func (s *service) newConnection(r *route) *connection {
	c := &connection{changed: make(chan struct{}, 1)}
	c.line = line.New(r.built, r.Timeout, line.Options{
		Now: s.host.Now, Horizon: func() time.Duration { return s.setup().ReversalHorizon }, Exclusive: r.SingleLink,
	})
	if c.adapter = c.line; r.SingleLink {
		c.adapter = singlelink.New(s.host, s.linkHolders, r.Name, c.line)
	}
	s.workers.Go(func() { s.keep(c) })
	return c
}

// keep opens and closes a connection until the plugin stops.
func (s *service) keep(c *connection) {
	wanted := func() bool {
		return !s.host.Standby() && (!c.removed.Load() || c.users.Load() > 0 || !c.line.Quiet())
	}
	for s.background.Err() == nil {
		if !wanted() {
			wait.Until(s.background, time.Minute, c.changed)
			continue
		}
		var running sync.WaitGroup
		open, hangUp := context.WithCancel(s.background)
		running.Go(func() { c.adapter.Run(open) })
		for wait.Until(open, c.pause(), c.changed) && wanted() {
		}
		hangUp()
		running.Wait()
	}
}

// pause is how long an open connection goes without a look: nothing tells of a line that falls quiet.
func (c *connection) pause() time.Duration {
	if c.removed.Load() {
		return line.CheckEvery
	}
	return time.Minute
}

func (c *connection) setRemoved(removed bool) {
	if c.removed.Swap(removed) != removed {
		wait.Signal(c.changed)
	}
}

// use keeps the connection open until done, even if its acquirer is removed.
func (c *connection) use() {
	if c.users.Add(1); c.removed.Load() {
		wait.Signal(c.changed)
	}
}

func (c *connection) done() { c.users.Add(-1) }
