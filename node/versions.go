package node

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/paygrid/paygrid/cluster"
	"github.com/paygrid/paygrid/config"
	"github.com/paygrid/paygrid/internal/base/wait"
	"github.com/paygrid/paygrid/internal/kv/api"
	"github.com/paygrid/paygrid/plugin"
)

func (h *host) LowestVersion() int { return h.node().cluster.LowestVersion(h.name()) }

func versionsOf(all []plugin.Plugin) map[string]int {
	versions := make(map[string]int, len(all))
	for _, p := range all {
		versions[p.Name()] = 0
		if versioned, ok := p.(plugin.Versioned); ok {
			versions[p.Name()] = versioned.Version()
		}
	}
	return versions
}

// checkVersions holds each entry of node.downgrade to the version that this binary has, so that one
// which was forgotten in a file cannot allow the next step back.
func checkVersions(versions map[string]int, downgrade []string) error {
	for name, version := range versions {
		if version < 0 {
			return fmt.Errorf("plugin %s: its version must be 0 or more, not %d", name, version)
		}
	}
	for i, name := range downgraded(downgrade) {
		if version, has := versions[name]; !has {
			return fmt.Errorf("node.downgrade: this binary has no plugin %q; give a plugin and its version here, as in NAME=1", name)
		} else if want := fmt.Sprintf("%s=%d", name, version); downgrade[i] != want {
			return fmt.Errorf("node.downgrade: this binary has version %d of plugin %s, so remove %q, or write %s to go back to it", version, name, downgrade[i], want)
		}
	}
	return nil
}

// reloadDowngrade only checks: the key counts at a start, and to remove it afterwards must take no other.
func (n *Node) reloadDowngrade(_ context.Context, next *config.Config) (plugin.Change, error) {
	return plugin.Change{}, checkVersions(n.versions, next.Node.Downgrade)
}

// downgraded returns the plugins that node.downgrade names.
func downgraded(entries []string) (names []string) {
	for _, entry := range entries {
		name, _, _ := strings.Cut(entry, "=")
		names = append(names, name)
	}
	return names
}

// recordVersions must come before any plugin starts: until then the others may believe that this node
// runs newer ones.
func (n *Node) recordVersions(ctx context.Context) error {
	return n.untilQuorum(ctx, func(ctx context.Context) error {
		err := n.cluster.RecordPlugins(ctx)
		if err != nil && !errors.Is(err, cluster.ErrRefused) {
			return fmt.Errorf("%w: %w", api.ErrUnavailable, err)
		}
		return err
	})
}

func (n *Node) warnOfDowngrades() {
	for _, name := range downgraded(n.config.Node.Downgrade) {
		n.logger.Warn("node.downgrade lets this version of a plugin run on a newer one's data, and erase what it does not know of that; "+
			"remove the setting once the node is back", "plugin", name, "version", n.versions[name])
	}
}

// followVersions keeps this node's versions in the members' record, which can hold them only from
// format 2, and its declarations in force whenever no member is newer.
func (n *Node) followVersions() {
	for {
		changed := n.cluster.Changed()
		if !n.cluster.PluginsRecorded() {
			if err := n.recordVersions(n.ctx); err != nil && n.ctx.Err() == nil {
				n.fail(err)
			}
		}
		n.redeclare()
		if !wait.Until(n.ctx, time.Minute, changed) {
			return
		}
	}
}
