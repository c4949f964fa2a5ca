package node

import (
	"context"

	"github.com/paygrid/paygrid/config"
	"github.com/paygrid/paygrid/internal/ops/audit"
	"github.com/paygrid/paygrid/internal/telemetry/metric"
	"github.com/paygrid/paygrid/plugin"
)

// openAudit reads the records that still wait in the data folder.
func (n *Node) openAudit() (err error) {
	n.audit, err = audit.New(audit.Options{
		Cluster: n.cluster, Schema: n.schema, Router: n.router,
		Dir: n.config.Node.DataDir, Keep: n.config.Audit.Keep, Now: n.bed.Clock.Wall, Logger: n.logger,
	})
	if err == nil {
		n.metrics.MustRegister(metric.Reader(n.audit.Report))
	}
	return err
}

func (n *Node) reloadAudit(_ context.Context, next *config.Config) (plugin.Change, error) {
	return applying(func() { n.audit.SetKeep(next.Audit.Keep) }), nil
}
