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
	"cmp"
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
		return host.Config().Errorf("%w", errNeedsCardKey)
	}
	s := &service{host: host, logger: host.Logger(), recent: newRecent(), screen: screen{client: newCheckClient()}}
	s.current.Store(new(setup))
	s.background, s.stopBackground = context.WithCancel(context.WithoutCancel(ctx))
	if err := s.start(ctx, p.settings); err != nil {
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
	current      atomic.Pointer[setup]
	changing     sync.Mutex  // held while one setup, or role, follows another
	halfDeclared bool        // the last reload failed; under changing
	wasStandby   atomic.Bool // when the node last took its role
	host         plugin.Host
	logger       *slog.Logger
	metrics      metrics
	watch        watch
	screen       screen

	payments    *grid.Map[string, record]
	encoded     *grid.Map[string, json.RawMessage] // the same map, for what record.encode has written
	unsettled   *grid.Map[string, record]          // copies, so that the watch for marks needs no index on the history
	summaries   *grid.Map[string, json.RawMessage] // the same map, for what record.summary has written
	cards       *grid.Map[string, sealedCard]
	recent      *recent
	inFlight    *grid.Map[string, flight]
	jointTxn    func(id string) *grid.Txn    // on a payment and its permit; nil unless one shard holds both
	wary        atomic.Int64                 // while positive, the payments that are yet to take their permits first
	released    *grid.Map[string, time.Time] // the rewind after which a payment, or all, take transfers again
	sweeps      *grid.Map[string, sweep]
	linkHolders *grid.Map[string, string]
	keys        *keyring.Ring
	traces      *traces.Source
	clearing    *grid.Queue[clearingEntry]
	migration   *migration // nil unless configured
	notifier    notifier

	late           errgroup.Group // approvals on their way into the grid
	background     context.Context
	stopBackground context.CancelFunc
	workers        sync.WaitGroup
}

func (s *service) start(ctx context.Context, first settings) (err error) {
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
	// These are declared when a setup needs them.
	s.inFlight, s.sweeps, s.linkHolders = mapOf[flight](s.host, "inflight"), mapOf[sweep](s.host, "sweeps"), mapOf[string](s.host, "links")
	s.clearing = grid.NewQueue[clearingEntry](s.host.Grid(), clearingQueue)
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

	if err := cmp.Or(s.startKeys(ctx), s.startScreening(), s.startWatch(), s.startMigration(ctx, first.Migration)); err != nil {
		return err
	}
	s.startNotify()
	next, err := s.plan(s.setup(), first)
	if err != nil {
		return err
	}
	s.wasStandby.Store(s.host.Standby())
	if err := s.install(ctx, s.setup(), next); err != nil {
		return err
	}
	s.workers.Go(func() { s.keys.Run(s.background) })
	s.startUpkeep()
	s.answerPeers()
	s.followRole()
	return errors.Join(grid.HandleTasks(s.host.Grid(), notifyQueue, s.sendNotice), s.serveHTTP(), s.serveOperators())
}

func (s *service) startKeys(ctx context.Context) error {
	entries, err := declare[keyring.Entry](ctx, s.host, "keys", config.Map{Bookkeeping: true})
	if err != nil {
		return err
	}
	s.keys = keyring.New(s.host, entries, s.hasKey)
	s.host.ReadyWhen(s.keys.Check)
	return nil
}

func (s *service) stop() {
	s.stopBackground()
	s.changing.Lock() // a reload that is under way may yet start workers
	defer s.changing.Unlock()
	s.workers.Wait()
	s.screen.client.CloseIdleConnections()
	_ = s.late.Wait() // each has logged its own failure
	if s.migration != nil {
		s.migration.table.Close()
	}
}

// now is the time for a record. It is never compared with a deadline.
func (s *service) now() time.Time { return s.host.Now().UTC().Truncate(time.Millisecond) }

func declare[V any](ctx context.Context, host plugin.Host, name string, definition config.Map) (*grid.Map[string, V], error) {
	m := mapOf[V](host, name)
	if err := host.DeclareMap(ctx, m.Name(), definition); err != nil {
		return nil, fmt.Errorf("declare map %s: %w", m.Name(), err)
	}
	return m, nil
}

func mapOf[V any](host plugin.Host, name string) *grid.Map[string, V] {
	return grid.NewMap[string, V](host.Grid(), mapPrefix+name)
}
