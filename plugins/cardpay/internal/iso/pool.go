package iso

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/paygrid/paygrid/internal/base/wait"
)

const (
	firstRedial = 50 * time.Millisecond
	lastRedial  = time.Second
)

// pool holds the links that are signed on.
type pool struct {
	mu      sync.Mutex
	links   []*link
	turn    int
	changed chan struct{}
	retired chan struct{} // closed once no link is to be dialled any more
}

func (p *pool) add(l *link) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !slices.Contains(p.links, l) {
		p.links = append(p.links, l)
	}
	close(p.changed)
	p.changed = make(chan struct{})
}

// next returns the links in turn, and waits for one if there is none.
func (p *pool) next(ctx context.Context) (*link, error) {
	for {
		p.mu.Lock()
		p.links = slices.DeleteFunc(p.links, func(l *link) bool { return !l.usable() })
		if len(p.links) > 0 {
			p.turn = (p.turn + 1) % len(p.links)
			l := p.links[p.turn]
			p.mu.Unlock()
			return l, nil
		}
		changed := p.changed
		p.mu.Unlock()
		select {
		case <-changed:
		case <-p.retired:
			return nil, notSent(errors.New("the links to the acquirer have been replaced"))
		case <-ctx.Done():
			return nil, notSent(errors.New("no link to the acquirer is up"))
		}
	}
}

// Run keeps the configured number of links up until ctx ends.
func (c *Client) Run(ctx context.Context) {
	var keepers sync.WaitGroup
	for range c.settings.Links {
		keepers.Go(func() { c.keep(ctx) })
	}
	keepers.Wait()
}

// Retire leaves the links that are up, and dials no other. A host may hang up on a terminal's older link
// at each sign-on, and a client and its successor would then cut each other off in turn. Call it once.
func (c *Client) Retire() { close(c.pool.retired) }

func (p *pool) isRetired() bool {
	select {
	case <-p.retired:
		return true
	default:
		return false
	}
}

// Ready waits until a link is signed on.
func (c *Client) Ready(ctx context.Context) error {
	_, err := c.pool.next(ctx)
	return err
}

// keep redials until the client retires. It warns once for each outage.
func (c *Client) keep(ctx context.Context) {
	pauses, warned := wait.Doubling(firstRedial, lastRedial), false
	pauses.RandomizationFactor = 0.25 // so that the nodes do not all dial at once
	for !c.pool.isRetired() {
		started := time.Now()
		wasUp, err := c.serve(ctx)
		if ctx.Err() != nil || c.pool.isRetired() {
			return
		}
		if wasUp || !warned {
			c.environment.Unexpected("link_down", "the link to the acquirer is down; redialling until it returns", "error", err)
			warned = true
		}
		if wasUp && time.Since(started) > lastRedial {
			pauses.Reset()
		}
		if !wait.For(ctx, pauses.NextBackOff()) {
			return
		}
	}
}

// serve runs one link from its dial to its end.
func (c *Client) serve(ctx context.Context) (wasUp bool, err error) {
	dialing, cancel := context.WithTimeout(ctx, c.environment.Timeout)
	conn, err := c.dial(dialing)
	cancel()
	if err != nil {
		return false, err
	}
	l := &link{client: c, conn: conn, writing: make(chan struct{}, 1)}
	l.alive, l.fail = context.WithCancelCause(ctx)
	var running sync.WaitGroup
	defer running.Wait()
	defer func() { l.fail(err) }()
	running.Go(func() { l.fail(l.read()) })
	running.Go(func() {
		<-l.alive.Done()
		_ = conn.Close() // wakes the reader and a blocked writer
	})

	if !c.settings.SkipSignOn {
		if err := l.manage(signOnCode); err != nil {
			return false, err
		}
	}
	c.pool.add(l)
	c.environment.Logger.Info("the link to the acquirer is up")
	for wait.For(l.alive, c.settings.EchoEvery) {
		if err := l.keepAlive(); err != nil && !errors.Is(err, errNoTrace) {
			return true, err
		}
	}
	return true, context.Cause(l.alive)
}
