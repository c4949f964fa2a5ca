package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/time/rate"

	"github.com/paygrid/paygrid/config"
	"github.com/paygrid/paygrid/grid"
	"github.com/paygrid/paygrid/plugin"
	"github.com/paygrid/paygrid/plugins/internal/live"
)

// A plan is the feeds that should run. Without a section it is empty.
type plan struct {
	connection connection
	feeds      []feedSettings
}

func (s *settings) plan() (plan, error) {
	connection, err := s.connection()
	return plan{connection, s.Feeds}, err
}

func (p *plan) keeps(f *feed) bool {
	return f.connection.digest == p.connection.digest && slices.Contains(p.feeds, f.settings)
}

// Reload takes every key, and a section that comes or goes. What a feed leaves unread waits in Kafka.
func (p *kafkaPlugin) Reload(ctx context.Context, section config.Section) (plugin.Change, error) {
	var s settings
	if section.Present() {
		if err := section.Decode(&s); err != nil {
			return plugin.Change{}, err
		}
	}
	next, err := s.plan()
	p.mu.Lock()
	old, running := p.wanted, len(p.feeds)
	p.mu.Unlock()
	sameConnection := next.connection.digest == old.connection.digest
	if err == nil && !sameConnection && running > 0 && len(next.feeds) > 0 && !p.host.Standby() {
		err = next.connection.try(ctx)
	}
	if err != nil {
		return plugin.Change{}, section.Errorf("%w", err)
	} else if sameConnection && slices.Equal(next.feeds, old.feeds) && running == len(next.feeds) {
		return plugin.Change{}, nil
	}
	// A feed that stops must get to commit, however soon the operator gives up. It has a limit of its own.
	return plugin.Change{Apply: func(ctx context.Context) error { return p.apply(context.WithoutCancel(ctx), &next) }}, nil
}

// try signs in to a broker, and joins no group.
func (c *connection) try(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, live.TrialTimeout)
	defer cancel()
	client, err := kgo.NewClient(append(slices.Clip(c.options), kgo.WithContext(ctx))...)
	if err == nil {
		defer client.Close()
		err = client.Ping(ctx)
	}
	if err != nil {
		return fmt.Errorf("no broker can be reached with the new brokers, tls and sasl, so the feeds would stop: %w", err)
	}
	return nil
}

// apply makes the feeds that run those of a plan, or with nil of the last one. A feed that is the same in
// it is not touched. A standby runs none, or it would take the primary's partitions.
func (p *kafkaPlugin) apply(ctx context.Context, wanted *plan) (err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	next := *cmp.Or(wanted, &p.wanted)
	if p.stopped {
		return nil
	} else if len(next.feeds) > 0 {
		if err := p.prepare(ctx); err != nil {
			return err
		}
	}
	if p.wanted = next; p.host.Standby() {
		next = plan{}
	}
	earlier := p.stopFeeds(ctx, next)
	for _, settings := range next.feeds {
		if p.feeds[settings.name()] != nil {
			continue
		}
		if cause := p.startFeed(settings, next.connection, earlier[settings.name()]); cause != nil {
			err = errors.Join(err, fmt.Errorf("topic %s: %w", settings.Topic, cause))
		}
	}
	return err
}

// stopFeeds stops and returns the feeds that a plan does not keep.
func (p *kafkaPlugin) stopFeeds(ctx context.Context, next plan) map[string]*feed {
	var stopping sync.WaitGroup
	stopped := map[string]*feed{}
	for name, f := range p.feeds {
		if !next.keeps(f) {
			stopping.Go(func() { f.stop(ctx) })
			p.host.Metrics().Unregister(f.failing)
			stopped[name] = f
			delete(p.feeds, name)
		}
	}
	stopping.Wait()
	return stopped
}

// startFeed goes on from earlier, which is the stopped feed of that name, or nil.
func (p *kafkaPlugin) startFeed(settings feedSettings, connection connection, earlier *feed) error {
	logger := p.host.Logger().With("topic", settings.Topic, "queue", settings.Queue)
	f := &feed{
		settings: settings, connection: connection, logger: logger,
		health: &health{logger: logger, now: p.host.Now}, fullLog: rate.Sometimes{Interval: logEvery},
		queue: grid.NewQueue[[]byte](p.host.Grid(), settings.Queue), refused: p.refused,
		records: p.records.MustCurryWith(prometheus.Labels{"topic": settings.Topic, "queue": settings.Queue}),
	}
	if earlier != nil {
		f.origin.Store(earlier.origin.Load()) // or latest would skip what a partition without a commit got meanwhile
		f.gaps.waiting = earlier.gaps.waiting
	}
	f.failing = prometheus.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "paygrid_kafka_failing_seconds", Help: "For how long a feed has been failing on this node, or 0.",
		ConstLabels: prometheus.Labels{"feed": settings.name()},
	}, f.health.failingSeconds)
	if err := f.start(); err != nil {
		return err
	}
	p.feeds[settings.name()] = f
	return p.host.Metrics().Register(f.failing)
}
