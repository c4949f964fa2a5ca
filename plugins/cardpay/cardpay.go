// Package cardpay owns card payments: it authorizes them with an acquirer, and reverses each one
// that its caller does not confirm in time.
//
// A payment is a record and a deadline, under one key in two maps. Three rules keep the promise:
//
//  1. Both are committed before the authorization is sent, so whatever crashes afterwards, the
//     deadline expires and its listener reverses the payment.
//  2. An approval, a decline or a confirm is one transaction that needs the deadline to be there
//     and the record to be unchanged. Expiry removes the deadline through the same log, so exactly
//     one of the two wins. No clock is compared, and a listener that runs late changes nothing.
//  3. A deadline is put back only together with the status "reversing", which leads nowhere but
//     to "reversed", or to release what a hold has not captured. hold.go has the rules of those.
//
// While an old system's table decides instead, migration.go takes the place of the second rule.
//
// It does not build on package idempotency, whose calls are final once authorized and whose repair
// asks before it cancels: a payment waits for a confirm, is reversed unasked, and has records of its own.
package cardpay

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/paygrid/paygrid/config"
	"github.com/paygrid/paygrid/grid"
	"github.com/paygrid/paygrid/plugin"
	"github.com/paygrid/paygrid/plugins/cardpay/acquirer"
	"github.com/paygrid/paygrid/plugins/cardpay/internal/keyring"
	"github.com/paygrid/paygrid/plugins/cardpay/internal/traces"
)

const mapPrefix = "cardpay."

// An Option adjusts the plugin.
type Option func(*cardPlugin)

// WithProtocol lets acquirers in grid.yaml say "protocol: name", and be served by an adapter of
// your own.
func WithProtocol(name string, factory acquirer.Factory) Option {
	return func(p *cardPlugin) { p.settings.protocols[name] = factory }
}

// New returns the plugin. It does nothing unless grid.yaml has a section plugins.cardpay.
func New(options ...Option) plugin.Plugin {
	p := &cardPlugin{settings: defaultSettings()}
	for _, option := range options {
		option(p)
	}
	return p
}

type cardPlugin struct {
	settings settings
	running  *service
}

func (*cardPlugin) Name() string { return "cardpay" }

func (p *cardPlugin) Configure(section config.Section) error {
	if !section.Present() {
		return nil
	}
	return section.Decode(&p.settings)
}

func (p *cardPlugin) Start(ctx context.Context, host plugin.Host) error {
	if !host.Config().Present() {
		return nil
	}
	if p.settings.CardKey == "" && !host.Loopback() {
		return host.Config().Errorf("card_key is needed on a node that listens beyond loopback; make one with `openssl rand -base64 32` and give it to every node")
	}
	s := &service{settings: p.settings, host: host, logger: host.Logger(), routes: map[string]*route{}, recent: newRecent()}
	s.background, s.stopBackground = context.WithCancel(context.WithoutCancel(ctx))
	if err := s.start(ctx); err != nil {
		s.stop()
		return err
	}
	p.running = s
	return nil
}

func (p *cardPlugin) Stop(context.Context) error {
	if p.running != nil {
		p.running.stop()
	}
	return nil
}

// A service is the plugin on one running node.
type service struct {
	settings settings
	host     plugin.Host
	logger   *slog.Logger
	metrics  metrics
	watch    watch
	screen   screen

	payments  *grid.Map[string, record]
	encoded   *grid.Map[string, json.RawMessage] // the same map, for what record.encode has written
	unsettled *grid.Map[string, record]          // copies, so that the watch for marks needs no index on the history
	summaries *grid.Map[string, json.RawMessage] // the same map, for what record.summary has written
	cards     *grid.Map[string, sealedCard]
	recent    *recent
	inFlight  *grid.Map[string, flight]
	jointTxn  func(id string) *grid.Txn    // on a payment and its permit; nil unless one shard holds both
	wary      atomic.Int64                 // while positive, the payments that are yet to take their permits first
	released  *grid.Map[string, time.Time] // the rewind after which a payment, or all, take transfers again
	sweeps    *grid.Map[string, sweep]     // nil without card_retention
	routes    map[string]*route            // by acquirer
	keys      *keyring.Ring
	traces    *traces.Source
	clearing  *grid.Queue[clearingEntry] // nil unless configured
	migration *migration                 // likewise
	notifier  notifier

	late           errgroup.Group // approvals on their way into the grid
	background     context.Context
	stopBackground context.CancelFunc
	workers        sync.WaitGroup
}

func (s *service) start(ctx context.Context) (err error) {
	if s.metrics, err = registerMetrics(s.host.Metrics()); err != nil {
		return err
	}
	if s.payments, err = declare[record](ctx, s.host, "payments", paymentsMap); err != nil {
		return err
	}
	s.encoded = grid.NewMap[string, json.RawMessage](s.host.Grid(), s.payments.Name())
	if s.unsettled, err = declare[record](ctx, s.host, "unsettled", unsettledMap); err != nil {
		return err
	}
	s.summaries = grid.NewMap[string, json.RawMessage](s.host.Grid(), s.unsettled.Name())
	if s.cards, err = declare[sealedCard](ctx, s.host, "cards", cardsMap); err != nil {
		return err
	}
	if s.inFlight, err = declare[flight](ctx, s.host, "inflight", s.settings.Limits.definition()); err != nil {
		return err
	}
	s.jointTxn = func(id string) *grid.Txn { return s.host.Grid().TxnAcross(id, s.inFlight.Name(), s.payments.Name()) }
	if s.released, err = declare[time.Time](ctx, s.host, "released", config.Map{Bookkeeping: true}); err != nil {
		return err
	}
	register, err := declare[traces.Register](ctx, s.host, "traces", config.Map{Bookkeeping: true})
	if err != nil {
		return err
	}
	s.traces = traces.New(register, s.host)
	s.late.SetLimit(maxLateApprovals)

	// Handlers run from the moment that they are attached, so what they use comes first.
	for _, step := range []func(context.Context) error{s.startKeys, s.startScreening, s.startWatch, s.startClearing, s.startNotify, s.startMigration, s.startRoutes, s.startUpkeep} {
		if err := step(ctx); err != nil {
			return err
		}
	}
	return errors.Join(s.serveHTTP(), s.serveOperators())
}

func (s *service) startKeys(ctx context.Context) error {
	entries, err := declare[keyring.Entry](ctx, s.host, "keys", config.Map{Bookkeeping: true})
	if err != nil {
		return err
	}
	s.keys, err = keyring.New(s.host.Grid(), entries, s.settings.CardKey, s.settings.OtherCardKeys, s.hasKey)
	if err != nil {
		return err
	}
	s.keys.Refresh(ctx)
	s.host.ReadyWhen(s.keys.Check)
	s.workers.Go(func() { s.keys.Run(s.background) })
	return nil
}

func (s *service) stop() {
	s.stopBackground()
	s.workers.Wait()
	_ = s.late.Wait() // each has logged its own failure
	if s.migration != nil {
		s.migration.table.Close()
	}
}

// now is the time for a record. It is never compared with a deadline.
func (s *service) now() time.Time { return s.host.Now().UTC().Truncate(time.Millisecond) }

func declare[V any](ctx context.Context, host plugin.Host, name string, definition config.Map) (*grid.Map[string, V], error) {
	name = mapPrefix + name
	if err := host.DeclareMap(ctx, name, definition); err != nil {
		return nil, fmt.Errorf("declare map %s: %w", name, err)
	}
	return grid.NewMap[string, V](host.Grid(), name), nil
}
