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
	"github.com/paygrid/paygrid/internal/base/durable"
	"github.com/paygrid/paygrid/internal/base/format"
	"github.com/paygrid/paygrid/internal/fsm/catalog"
	"github.com/paygrid/paygrid/internal/kv/api"
	"github.com/paygrid/paygrid/internal/ops/backup"
	"github.com/paygrid/paygrid/internal/ops/settings"
	"github.com/paygrid/paygrid/plugin"
)

// firstCatalog returns the definitions of a cluster that this node helps to bootstrap.
func firstCatalog(c *config.Config) ([]byte, error) {
	first := catalog.New(max(c.Cluster.Shards, 1))
	first.Format = format.Newest // the cluster states its own as it is bootstrapped
	err := first.Apply(c.Definitions)
	if c.Node.Standby {
		if c.Archive.URL == "" {
			return nil, errors.New("--standby needs archive.url, which is the primary's archive that it follows")
		}
		backup.Enlist(first, c.Archive.URL)
	}
	return first.Encode(), err
}

func (n *Node) applyFileAtStart(ctx context.Context) error {
	n.warnOfFixedSettings()
	return n.applyFile(ctx, n.config.Definitions)
}

// reloadDefinitions does what a restart would.
func (n *Node) reloadDefinitions(ctx context.Context, next *config.Config) (plugin.Change, error) {
	earlier, edited, err := n.lastFile(next.Definitions)
	if err == nil && edited {
		err = n.admin.CheckEdits(ctx, next.Definitions, earlier)
	}
	if len(next.Maps)+len(next.Queues) == 0 && len(n.appliedDefinitions()) > 0 {
		return applying(func() {
			n.logger.Warn("not applied: the file no longer has any map or queue, so the cluster keeps its own; paygrid config apply replaces those")
		}), err
	} else if err != nil || !edited {
		return plugin.Change{}, err
	}
	return plugin.Change{Apply: func(ctx context.Context) error { return n.applyFile(ctx, next.Definitions) }}, nil
}

// The files in which a node remembers its file's definitions.
const sumFile, summaryFile = "definitions.sum", "definitions.json"

func (n *Node) inDataDir(name string) string { return filepath.Join(n.config.Node.DataDir, name) }

// lastFile reports whether the definitions have changed since this node last applied its file, and sums up
// that version. None at all are more likely a start in the wrong folder than a wish to drop them.
func (n *Node) lastFile(definitions config.Definitions) (earlier catalog.Summary, edited bool, err error) {
	last, err := os.ReadFile(n.inDataDir(sumFile))
	if err != nil || len(definitions.Maps)+len(definitions.Queues) == 0 || string(last) == catalog.Fingerprint(definitions) {
		return earlier, false, err
	}
	data, err := os.ReadFile(n.inDataDir(summaryFile))
	if err == nil {
		err = json.Unmarshal(data, &earlier)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) { // the first release kept only the sum
		return earlier, false, fmt.Errorf("%s: %w; remove it, and the whole file is applied", n.inDataDir(summaryFile), err)
	}
	return earlier, true, nil
}

// appliedDefinitions returns a digest of each map and queue in the file that this node last applied.
func (n *Node) appliedDefinitions() settings.Digests {
	var summary catalog.Summary
	data, _ := os.ReadFile(n.inDataDir(summaryFile)) // lastFile reports a fault, where that matters
	_ = json.Unmarshal(data, &summary)
	digests := settings.Digests{}
	for section, names := range map[string]map[string]string{"maps.": summary.Maps, "queues.": summary.Queues} {
		for name, fingerprint := range names {
			digests[section+name] = fingerprint
		}
	}
	return digests
}

// applyFile applies only what the file has changed in its maps and queues, so that it undoes nothing that was
// changed live. A node's first start applies nothing: it either bootstrapped the cluster with them, or joined
// one that has its own.
func (n *Node) applyFile(ctx context.Context, definitions config.Definitions) error {
	earlier, edited, err := n.lastFile(definitions)
	switch empty := len(definitions.Maps)+len(definitions.Queues) == 0; {
	case errors.Is(err, fs.ErrNotExist):
		if !empty && !n.clusterHasFile() {
			n.logger.Warn("not applied: the file's maps and queues, since the cluster has others; paygrid config apply replaces those")
		}
	case err != nil || empty:
		return err
	case edited:
		record := api.AuditRecord{Action: "config.apply", Target: "cluster", Details: map[string]string{"definitions": "the node's file"}}
		if err := n.audit.Do(ctx, record, func(ctx context.Context) error { return n.applyEdits(ctx, definitions, earlier) }); errors.Is(err, api.ErrStandby) {
			n.logger.Warn("not applied: the file's maps and queues, since a standby has its primary's; after a promotion, paygrid config reload applies them")
			return nil
		} else if err != nil {
			return fmt.Errorf("applying the changed definitions: %w", err)
		}
	}
	summary, _ := json.Marshal(catalog.Summarize(definitions)) // plain data always encodes
	if err := durable.ReplaceFile(n.inDataDir(summaryFile), summary); err != nil {
		return err
	}
	return durable.ReplaceFile(n.inDataDir(sumFile), []byte(catalog.Fingerprint(definitions)))
}

func (n *Node) applyEdits(ctx context.Context, definitions config.Definitions, earlier catalog.Summary) error {
	n.logger.Info("applying the file's maps and queues, which have changed")
	return n.untilQuorum(ctx, func(ctx context.Context) error {
		notes, err := n.admin.ApplyEdits(ctx, definitions, earlier)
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
