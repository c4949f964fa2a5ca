// Package push owns campaigns of push notifications: it queues them, sends them over FCM, and
// counts what became of each.
//
// A notification may be sent twice, but is counted once. It is queued in one transaction with an
// entry that marks it as waiting, and its outcome is counted in another that needs to remove that
// entry. A transaction covers one slot, so a campaign is dealt out over stripes, each of which has
// a slot and counters of its own.
package push

import (
	"cmp"
	"context"

	"github.com/paygrid/paygrid/config"
	"github.com/paygrid/paygrid/grid"
	"github.com/paygrid/paygrid/plugin"
)

const queueName = "push"

// New returns the plugin. It does nothing unless grid.yaml has a section plugins.push.
func New() plugin.Plugin { return &pushPlugin{settings: defaultSettings()} }

type pushPlugin struct {
	settings settings // as at the start
	host     plugin.Host
	sender   *sender // nil unless started
}

func (*pushPlugin) Name() string { return "push" }

func (p *pushPlugin) Configure(section config.Section) error {
	if !section.Present() {
		return nil
	}
	return section.Decode(&p.settings)
}

func (p *pushPlugin) Start(ctx context.Context, host plugin.Host) error {
	if !host.Config().Present() {
		return nil
	}
	s, g := &p.settings, host.Grid()
	st := &store{
		grid: g, now: host.Now,
		campaigns: grid.NewMap[string, campaign](g, "push.campaigns"), parts: grid.NewMap[string, part](g, "push.parts"),
		waiting: grid.NewMap[string, string](g, "push.waiting"), counts: grid.NewMap[string, int](g, "push.counts"),
		failures: grid.NewMap[string, failureRecord](g, "push.failures"), queue: grid.NewQueue[notification](g, queueName),
		reasons: grid.NewMap[string, string](g, "push.reasons"),
	}
	if err := cmp.Or(st.declare(ctx, host, s), st.serveHTTP(host)); err != nil {
		return err
	}
	p.host, p.sender = host, newSender(st, host)
	p.sender.setup.Swap(&setup{s, s.newClient(s.Timeout, host.Now)}, nil)
	return cmp.Or(host.Metrics().Register(p.sender.heldGauge()), st.queue.Handle(p.sender.send))
}

func (s *store) declare(ctx context.Context, host plugin.Host, settings *settings) error {
	kept := config.Map{TTL: settings.Retention}
	return cmp.Or(
		host.DeclareMap(ctx, s.campaigns.Name(), kept),
		host.DeclareMap(ctx, s.parts.Name(), kept),
		host.DeclareMap(ctx, s.counts.Name(), kept),
		host.DeclareMap(ctx, s.failures.Name(), config.Map{TTL: settings.Retention, Indexes: []config.Index{{Fields: []string{"run"}}}}),
		host.DeclareMap(ctx, s.waiting.Name(), config.Map{}),
		host.DeclareMap(ctx, s.reasons.Name(), config.Map{Bookkeeping: true}),
		host.DeclareQueue(ctx, queueName, settings.queue()),
	)
}

func (p *pushPlugin) Stop(context.Context) error {
	if p.sender != nil {
		p.sender.setup.Load().client.Close()
	}
	return nil
}
