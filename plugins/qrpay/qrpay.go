// Package qrpay owns QR payments: a shop shows a printed code, and the customer scans it and types
// the amount.
//
// A scan opens a session. Paying takes two transactions, with the call to the payment service
// between them. The first removes the session and stores the payment as pending; the second stores
// the result and queues the notices. Package idempotency runs both, and settles whatever a crash
// leaves between them. All that belongs to one customer lies on one slot, and is found only through
// that customer's token.
package qrpay

import (
	"context"
	"fmt"
	"sync"

	"github.com/paygrid/paygrid/config"
	"github.com/paygrid/paygrid/grid"
	"github.com/paygrid/paygrid/idempotency"
	"github.com/paygrid/paygrid/plugin"
	"github.com/paygrid/paygrid/plugins/internal/live"
)

// New returns the plugin. It does nothing unless grid.yaml has a section plugins.qrpay.
func New() plugin.Plugin { return &qrPlugin{settings: defaultSettings()} }

type qrPlugin struct {
	settings settings // as at the start
	running  *service
}

func (*qrPlugin) Name() string { return "qrpay" }

func (p *qrPlugin) Configure(section config.Section) error {
	if !section.Present() {
		return nil
	}
	return section.Decode(&p.settings)
}

func (p *qrPlugin) SharedQueues() []string {
	return []string{p.settings.Notices.Shop, p.settings.Notices.Customer}
}

func (p *qrPlugin) Start(ctx context.Context, host plugin.Host) error {
	if !host.Config().Present() {
		return nil
	}
	s := &service{
		host:            host,
		shopNotices:     grid.NewQueue[payment](host.Grid(), p.settings.Notices.Shop),
		customerNotices: grid.NewQueue[payment](host.Grid(), p.settings.Notices.Customer),
	}
	if err := s.start(ctx, &p.settings); err != nil {
		s.stop()
		return err
	}
	p.running = s
	return nil
}

func (p *qrPlugin) Stop(context.Context) error {
	if p.running != nil {
		p.running.stop()
	}
	return nil
}

// A service is the plugin on one running node.
type service struct {
	host  plugin.Host
	setup live.Value[setup]

	swapping sync.Mutex // by a reload, a change of the cluster's role, or the end
	stopped  bool

	merchants *grid.Map[string, merchant]
	sessions  *grid.Map[string, session] // by sessionKey
	payments  *grid.Map[string, payment] // likewise
	debits    *idempotency.Store[order]

	shopNotices, customerNotices *grid.Queue[payment]
}

func (s *service) start(ctx context.Context, settings *settings) (err error) {
	first := s.newSetup(settings, &setup{})
	s.setup.Swap(first, nil)
	if s.merchants, err = declare[merchant](ctx, s.host, "merchants", config.Map{}); err != nil {
		return err
	}
	if s.sessions, err = declare[session](ctx, s.host, "sessions", config.Map{}); err != nil {
		return err
	}
	if s.payments, err = declare[payment](ctx, s.host, "payments", paymentsMap); err != nil {
		return err
	}
	if !s.host.Standby() {
		if _, err := first.keys.open(); err != nil {
			return err
		}
	}
	// Repairs run from here on, so what they use comes first.
	if s.debits, err = idempotency.New(ctx, s.host, s.debitOptions(first)); err != nil {
		return err
	}
	live.OnRole(s.host, s.followRole)
	return s.serveHTTP()
}

func (s *service) stop() {
	s.swapping.Lock()
	defer s.swapping.Unlock()
	s.stopped = true
	s.setup.Load().closeFor(&setup{})
}

func declare[V any](ctx context.Context, host plugin.Host, name string, definition config.Map) (*grid.Map[string, V], error) {
	name = "qrpay." + name
	if err := host.DeclareMap(ctx, name, definition); err != nil {
		return nil, fmt.Errorf("declare map %s: %w", name, err)
	}
	return grid.NewMap[string, V](host.Grid(), name), nil
}
