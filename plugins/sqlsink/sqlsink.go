// Package sqlsink owns writing behind to SQL tables: a map's changes, a queue's tasks, and messages
// that are too large for one value.
//
// The grid delivers at least once, and the table makes that exactly once: every row has a key, in a
// column with a unique index, and is inserted or else updated. The same key finds the ID that the
// database generated, whichever try inserted the row.
package sqlsink

import (
	"cmp"
	"context"
	"errors"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/paygrid/paygrid/config"
	"github.com/paygrid/paygrid/plugin"
	"github.com/paygrid/paygrid/plugins/internal/live"
)

// New returns the plugin. It does nothing unless grid.yaml has a section plugins.sqlsink.
func New() plugin.Plugin { return &sinkPlugin{settings: defaultSettings(), loading: map[string]bool{}} }

type sinkPlugin struct {
	settings settings // as at the start
	host     plugin.Host
	store    *store
	rows     *prometheus.CounterVec
	setup    live.Value[setup] // nil unless started
	loading  map[string]bool   // the sources whose map has got its loader
}

func (*sinkPlugin) Name() string { return "sqlsink" }

func (*sinkPlugin) PerNode() []string { return []string{"databases.*.connections"} }

func (p *sinkPlugin) Configure(section config.Section) error {
	if !section.Present() {
		return nil
	}
	return section.Decode(&p.settings)
}

func (p *sinkPlugin) Start(ctx context.Context, host plugin.Host) error {
	if !host.Config().Present() {
		return nil
	}
	if err := p.start(ctx, host); err != nil {
		return errors.Join(err, p.Stop(ctx))
	}
	return nil
}

func (p *sinkPlugin) start(ctx context.Context, host plugin.Host) (err error) {
	p.host, p.rows = host, prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "paygrid_sqlsink_rows_total", Help: "Rows that this node wrote or deleted, or that were refused.",
	}, []string{"sink", "outcome"})
	if err := host.Metrics().Register(p.rows); err != nil {
		return err
	}
	if p.store, err = openStore(ctx, host); err != nil {
		return err
	}
	first, err := p.newSetup(&p.settings, &setup{})
	if err != nil {
		return err
	}
	p.setup.Swap(first, nil)
	if err := p.serve(ctx, first, &setup{}); err != nil {
		return err
	}
	return cmp.Or(p.serveLoads(first), p.serveHTTP(host))
}

// Stop closes the pools. The node has let the handlers finish by now.
func (p *sinkPlugin) Stop(context.Context) error {
	if current := p.setup.Load(); current != nil {
		return current.closeFor(&setup{})
	}
	return nil
}
