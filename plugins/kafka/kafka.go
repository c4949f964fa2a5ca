// Package kafka owns feeding Kafka topics into queues.
//
// Every node is a member of each feed's consumer group, and only copies: it marks an offset for
// commit once that record and all before it in its partition are durable tasks. Handlers run later,
// on the queue, so Kafka never waits for one.
package kafka

import (
	"context"
	"errors"
	"sync"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/paygrid/paygrid/config"
	"github.com/paygrid/paygrid/grid"
	"github.com/paygrid/paygrid/plugin"
	"github.com/paygrid/paygrid/plugins/internal/live"
)

// New returns the plugin. It does nothing unless grid.yaml has a section plugins.kafka.
func New() plugin.Plugin { return &kafkaPlugin{feeds: map[string]*feed{}} }

type kafkaPlugin struct {
	settings settings // as at the start
	host     plugin.Host

	mu      sync.Mutex // is held while feeds start and stop
	wanted  plan
	feeds   map[string]*feed       // those that run, by name
	records *prometheus.CounterVec // nil until a feed is first wanted
	refused *grid.Queue[refusal]
	stopped bool
}

func (*kafkaPlugin) Name() string { return "kafka" }

func (*kafkaPlugin) PerNode() []string { return []string{"tls.ca", "tls.cert", "tls.key"} }

func (p *kafkaPlugin) Configure(section config.Section) error {
	if !section.Present() {
		return nil
	}
	return section.Decode(&p.settings)
}

// Start waits for no broker, so one that is down keeps no node from starting.
func (p *kafkaPlugin) Start(ctx context.Context, host plugin.Host) error {
	p.host = host
	first, err := p.settings.plan()
	if err == nil {
		err = p.apply(ctx, &first)
	}
	if err != nil {
		return errors.Join(err, p.Stop(ctx))
	}
	live.OnRole(host, func() error { return p.apply(context.Background(), nil) })
	return nil
}

// prepare does once what all feeds need.
func (p *kafkaPlugin) prepare(ctx context.Context) error {
	if p.records != nil {
		return nil
	}
	if err := p.host.DeclareQueue(ctx, refusedQueue, config.Queue{}); err != nil {
		return err
	}
	p.refused = grid.NewQueue[refusal](p.host.Grid(), refusedQueue)
	p.records = prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "paygrid_kafka_records_total", Help: "Records that this node made tasks of, or that could not be one.",
	}, []string{"topic", "queue", "outcome"})
	return errors.Join(p.host.Metrics().Register(p.records), p.refused.Handle(deadLetter))
}

func (p *kafkaPlugin) Stop(ctx context.Context) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.stopped = true
	p.stopFeeds(ctx, plan{})
	return nil
}
