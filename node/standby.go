package node

import (
	"context"
	"errors"
	"time"

	"github.com/paygrid/paygrid/internal/fsm/catalog"
	"github.com/paygrid/paygrid/internal/kv/api"
	"github.com/paygrid/paygrid/plugin"
)

func (n *Node) standby() bool {
	c, err := n.schema.Catalog()
	return err == nil && c.Standby()
}

// checkRole starts no plugin on a node that is meant for a standby, in a cluster that is none. One that has been
// promoted must start whatever its flags say, since it owes reversals.
func (n *Node) checkRole() error {
	c, err := n.schema.Catalog()
	if err != nil || !n.config.Node.Standby || c.Standby() {
		return err
	} else if c.VersionFloor == 0 {
		return errors.New("--standby counts only at bootstrap, and this cluster began as a primary: " +
			"for a standby, start every node with --standby on an empty data folder; for a primary, leave the flag out")
	}
	n.logger.Warn("not applied: --standby, since this cluster has been promoted or restored, and is a primary")
	return nil
}

// leases are the queues' workers' way in, which a standby shuts as it does every write.
type leases struct {
	api.Leases
	node *Node
}

func (l leases) Claim(ctx context.Context, queue string, most int, lease, wait time.Duration) ([]api.LeasedTask, error) {
	if l.node.standby() {
		return nil, api.ErrStandby
	}
	return l.Leases.Claim(ctx, queue, most, lease, wait)
}

func (l leases) Ack(ctx context.Context, queue string, receipts []string, report api.Report) ([]string, error) {
	if l.node.standby() {
		return nil, api.ErrStandby
	}
	return l.Leases.Ack(ctx, queue, receipts, report)
}

// announceRole tells the plugins each time that the cluster becomes a standby, or stops being one.
func (n *Node) announceRole(standby bool) {
	for n.ctx.Err() == nil {
		changed := n.cluster.Changed()
		if now := n.standby(); now && !standby {
			standby = true
			n.announce(plugin.BecameStandby, n.self())
		} else if !now && standby {
			standby = false
			n.declareAgain()
			n.announce(plugin.Promoted, n.self())
		}
		select {
		case <-changed:
		case <-n.ctx.Done():
		}
	}
}

// setStandby is for tests: it makes the cluster a standby of no archive, with the data that it has, or promotes it.
func (n *Node) setStandby(ctx context.Context, standby bool) error {
	return n.schema.Edit(ctx, func(c *catalog.Catalog) error {
		if standby {
			c.Source, c.Held = &catalog.Source{Follow: true}, true
		} else {
			now, _ := n.cluster.Now()
			c.LeaveSource(now)
		}
		return nil
	})
}
