// Package singlelink owns the acquirers that allow one link for the whole cluster. One node holds a
// lease and the link, and the others forward their requests to it.
package singlelink

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/paygrid/paygrid/grid"
	"github.com/paygrid/paygrid/internal/base/wait"
	"github.com/paygrid/paygrid/plugin"
	"github.com/paygrid/paygrid/plugins/cardpay/acquirer"
	"github.com/paygrid/paygrid/plugins/cardpay/internal/anchor"
)

const (
	lease = 6 * time.Second
	// A holder that cannot renew hangs up after this long, before the grid gives the lease away.
	tenure     = 5 * time.Second
	checkEvery = 500 * time.Millisecond
)

// An Adapter runs another on one node at a time.
type Adapter struct {
	host    plugin.Host
	self    string
	holders *grid.Map[string, string] // from acquirer to member ID
	name    string
	inner   acquirer.Adapter
	holder  atomic.Pointer[string] // as last seen
}

// New wraps the adapter of the named acquirer. Call it once for each name.
func New(host plugin.Host, holders *grid.Map[string, string], name string, inner acquirer.Adapter) *Adapter {
	a := &Adapter{host: host, self: host.Self().ID, holders: holders, name: name, inner: inner}
	a.holder.Store(new(""))
	host.Answer("link/"+name, a.answer)
	return a
}

// Run competes for the lease until ctx ends, and runs the inner adapter while it has it.
func (a *Adapter) Run(ctx context.Context) {
	for {
		if until, held := a.claim(ctx); held {
			a.hold(ctx, until)
		}
		if !wait.For(ctx, checkEvery) {
			break
		}
	}
	// Another node can take over at once. If this fails, the lease runs out.
	leaving, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	_, _ = a.holders.CompareAndRemove(leaving, a.name, a.self)
}

// hold returns, with the link closed, when ctx ends or the lease could not be renewed in time.
func (a *Adapter) hold(ctx context.Context, until time.Time) {
	var link sync.WaitGroup
	defer link.Wait()
	holding, hangUp := context.WithCancel(ctx)
	defer hangUp()
	timer := time.AfterFunc(time.Until(until), hangUp)
	defer timer.Stop()
	link.Go(func() { a.inner.Run(holding) })
	for wait.For(holding, checkEvery) {
		if until, held := a.claim(holding); held {
			timer.Reset(time.Until(until))
		} else if *a.holder.Load() != a.self {
			return
		}
	}
}

// claim takes or renews the lease unless another node has it.
func (a *Adapter) claim(ctx context.Context) (until time.Time, held bool) {
	until = time.Now().Add(tenure)
	holder, taken, err := a.holders.Get(ctx, a.name)
	switch {
	case err != nil:
		return until, false
	case !taken:
		held = anchor.Put(ctx, a.host.Grid().Txn(), a.holders, a.name, a.self, grid.IfAbsent(), grid.TTL(lease)) == nil // the next check tries again
	case holder == a.self:
		held, _ = a.holders.CompareAndSwap(ctx, a.name, a.self, a.self, grid.TTL(lease))
	}
	if held {
		holder = a.self
	}
	a.holder.Store(&holder)
	return until, held && time.Now().Before(until)
}
