package node

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/paygrid/paygrid/config"
	"github.com/paygrid/paygrid/internal/base/format"
	"github.com/paygrid/paygrid/internal/fsm/catalog"
	"github.com/paygrid/paygrid/internal/raft/wal"
)

// firstCatalog returns the definitions of a cluster that this node helps to bootstrap.
func firstCatalog(c *config.Config) ([]byte, error) {
	first := catalog.New(max(c.Cluster.Shards, 1))
	first.Format = format.Newest // the cluster states its own as it is bootstrapped
	err := first.Apply(c.Definitions)
	return first.Encode(), err
}

// applyFile applies what the file changed in its maps and queues since this node last started, so that
// a restart undoes nothing that was changed live. A node's first start applies nothing: it either
// bootstrapped the cluster with them, or joined one that has its own. Nor does a start with no
// definitions at all, which is more likely a start in the wrong folder than a wish to drop them.
func (n *Node) applyFile(ctx context.Context) error {
	n.warnOfFixedSettings()
	sumPath := filepath.Join(n.config.Node.DataDir, "definitions.sum")
	summaryPath := filepath.Join(n.config.Node.DataDir, "definitions.json")
	current := catalog.Fingerprint(n.config.Definitions)
	last, err := os.ReadFile(sumPath)
	switch empty := len(n.config.Maps)+len(n.config.Queues) == 0; {
	case errors.Is(err, fs.ErrNotExist):
		if !empty && !n.clusterHasFile() {
			n.logger.Warn("not applied: the file's maps and queues, since the cluster has others; paygrid config apply replaces those")
		}
	case err != nil:
		return err
	case empty:
		return nil
	case string(last) != current:
		if err := n.applyEdits(ctx, summaryPath); err != nil {
			return fmt.Errorf("applying the changed definitions: %w", err)
		}
	}
	summary, _ := json.Marshal(catalog.Summarize(n.config.Definitions)) // plain data always encodes
	if err := wal.ReplaceFile(summaryPath, summary); err != nil {
		return err
	}
	return wal.ReplaceFile(sumPath, []byte(current))
}

func (n *Node) applyEdits(ctx context.Context, summaryPath string) error {
	var earlier catalog.Summary
	data, err := os.ReadFile(summaryPath)
	if err == nil {
		err = json.Unmarshal(data, &earlier)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) { // the first release kept only the sum
		return fmt.Errorf("%s: %w; remove it, and the whole file is applied", summaryPath, err)
	}
	n.logger.Info("applying the file's maps and queues, which changed since the last start")
	return n.untilQuorum(ctx, func(ctx context.Context) error {
		notes, err := n.admin.ApplyEdits(ctx, n.config.Definitions, earlier)
		if err == nil && len(notes) > 0 {
			n.logger.Warn("the definitions are not all as the file has them; paygrid config apply --reset makes them so", "notes", strings.Join(notes, "; "))
		}
		return err
	})
}

// clusterHasFile reports whether applying the file would change nothing.
func (n *Node) clusterHasFile() bool {
	version, data := n.cluster.Catalog()
	c, err := catalog.Decode(version, data)
	return err == nil && c.Apply(n.config.Definitions) == nil && bytes.Equal(c.Encode(), data)
}

func (n *Node) warnOfFixedSettings() {
	layout, wanted := n.cluster.Layout(), n.config.Cluster
	if wanted.Shards != config.AutoShards && len(layout.Shards) != wanted.Shards {
		n.logger.Warn("not applied: cluster.shards, whose number counts only at bootstrap; paygrid cluster resize raises it",
			"configured", wanted.Shards, "cluster_has", len(layout.Shards))
	}
	if layout.Replicas != wanted.Replicas {
		n.logger.Warn("not applied: cluster.replicas, which counts only at bootstrap; paygrid cluster resize changes it",
			"configured", wanted.Replicas, "cluster_has", layout.Replicas)
	}
	if wanted.LeaderZones != nil && n.cluster.Format() < format.V2 {
		n.logger.Warn("not applied yet: cluster.leader_zones, which waits until every node is upgraded")
	}
}
