package node

import (
	"context"
	"fmt"

	"github.com/paygrid/paygrid/config"
	"github.com/paygrid/paygrid/internal/fsm/catalog"
	"github.com/paygrid/paygrid/internal/ops/archive"
	"github.com/paygrid/paygrid/internal/telemetry/metric"
	"github.com/paygrid/paygrid/plugin"
)

// assembleArchive must precede the first replica, whose replay of its log is what a restart goes on from.
func (n *Node) assembleArchive() error {
	key := decodeKey(n.config.Security.EncryptionKey)
	n.archive = archive.NewWriter(archive.Options{
		Cluster: n.cluster, Clock: n.bed.Clock, Logger: n.logger,
		Keys:    func() [][]byte { return append([][]byte{key}, n.oldEncryptionKeys()...) },
		Catalog: func(ctx context.Context) (*catalog.Catalog, error) { return n.schema.CurrentCatalog(ctx) },
	})
	n.metrics.MustRegister(metric.Reader(n.archive.Report))
	change, err := n.reloadArchive(n.ctx, &n.config)
	if err != nil {
		return err
	}
	return change.Apply(n.ctx)
}

func (n *Node) reloadArchive(_ context.Context, next *config.Config) (plugin.Change, error) {
	apply, err := n.archive.Configure(next.Archive)
	if err != nil {
		return plugin.Change{}, fmt.Errorf("archive: %w", err)
	}
	return applying(apply), nil
}
