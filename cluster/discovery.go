package cluster

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/paygrid/paygrid/internal/base/wait"
)

const discoveryInterval = time.Second

// enter returns once this node is a member, by whichever way is open to it.
func (c *Cluster) enter(ctx context.Context) error {
	resumed := c.state.Load() != nil
	if !resumed {
		if err := c.findCluster(ctx); err != nil {
			return err
		}
		c.mux.SetClusterID(c.state.Load().network())
	}
	// An initial member spreads the news this way. A node with data tells its address, and makes sure that
	// it is not a copy before it opens its port to raft.
	if resumed || c.folder.record.State != nil {
		if err := c.hear(c.survey(ctx, c.knownAddresses())); err != nil && resumed {
			return err
		}
		c.mux.SetClusterID(c.state.Load().network())
	}
	if c.state.Load().member(c.NodeID()) != nil {
		return ctx.Err()
	}
	if resumed {
		return ErrRemoved
	}
	return c.join(ctx)
}

func (c *Cluster) join(ctx context.Context) error {
	for {
		attempt, cancel := context.WithTimeout(ctx, 5*time.Second)
		err := c.callMeta(attempt, request{Kind: requestJoin, Member: c.asMember(), Contact: c.self, Downgrade: c.options.Downgrade})
		cancel()
		if err == nil {
			c.log.Info("joined a cluster", "id", c.ID())
			return nil
		}
		if ctx.Err() != nil || errors.Is(err, ErrRefused) {
			return fmt.Errorf("cannot join the cluster: %w", err)
		}
		c.log.Info("waiting to join the cluster", "reason", err)
		if err := c.hear(c.survey(ctx, c.knownAddresses())); err != nil {
			return err
		}
	}
}

// knownAddresses includes this node's own last address, where the original of a copy would be.
func (c *Cluster) knownAddresses() (addresses []string) {
	for _, p := range c.peers.all() {
		addresses = append(addresses, p.Addr)
	}
	return addresses
}

// hear takes in what a survey found, and returns a reason why this node must not start, if any.
func (c *Cluster) hear(encounters []encounter) error {
	var misdirected error
	atHome := false
	for _, e := range encounters {
		ours := c.greeting()
		switch {
		case errors.Is(e.err, errWrongKey) && e.listed:
			misdirected = fmt.Errorf("cannot join the node at %s: %w", e.address, e.err)
		case e.err != nil:
		case e.foreignTo(ours):
			if e.listed {
				misdirected = c.foreignError(ours, e)
			}
		case e.Twin != "":
			return c.twinError(e.Twin)
		case e.From.ID == c.NodeID():
			return c.twinError(e.address)
		default:
			atHome = atHome || e.Network != ""
			c.bootstrap.meet(e.greeting, ours.Network == "")
			c.peers.learn(e.From, true)
			for _, known := range e.Known {
				c.peers.learn(known, false)
			}
			c.adopt(e.State)
		}
	}
	if atHome {
		return nil
	}
	return misdirected
}

func (c *Cluster) foreignError(ours greeting, e encounter) error {
	switch {
	case ours.Network == "":
		return fmt.Errorf("the node at %s belongs to another cluster (%s, not %s): check --join", e.address, e.ClusterID, ours.ClusterID)
	case ours.ClusterID == e.ClusterID:
		return fmt.Errorf("the data folder %s belongs to another cluster than the node at %s: one of them was recovered, "+
			"or bootstrapped again, without the other. Empty the folder of the node that was left out", c.folder.dir, e.address)
	default:
		return fmt.Errorf("the data folder %s belongs to another cluster than the node at %s (%s, not %s): check --join and --data-dir",
			c.folder.dir, e.address, ours.ClusterID, e.ClusterID)
	}
}

// keepDiscovering looks for the members that do not answer, which may be at new addresses.
func (c *Cluster) keepDiscovering() {
	dead := map[string]bool{}
	for interval := heartbeatInterval; wait.For(c.ctx, interval); interval = discoveryInterval {
		missing, nowDead := false, map[string]bool{}
		for _, m := range c.Members() {
			missing = missing || m.State == "suspect" || m.State == "dead"
			nowDead[m.ID] = m.State == "dead"
			if nowDead[m.ID] && !dead[m.ID] {
				c.log.Warn("a node is not answering", "peer", m.Name, "address", m.Addr)
			} else if dead[m.ID] && !nowDead[m.ID] {
				c.log.Info("a node is back", "peer", m.Name, "address", m.Addr)
			}
		}
		dead = nowDead
		if missing {
			c.search()
		}
		c.gossip.rejoin()
		c.peers.forgetStrangers()
		if m := c.state.Load().member(c.NodeID()); m != nil && m.Zone != c.options.Zone {
			ctx, cancel := context.WithTimeout(c.ctx, discoveryInterval)
			_ = c.callMeta(ctx, request{Kind: requestZone, Member: c.asMember()}) // the next round asks again
			cancel()
		}
	}
}

func (c *Cluster) search() {
	ctx, cancel := context.WithTimeout(c.ctx, 3*time.Second)
	defer cancel()
	encounters := c.survey(ctx, c.knownAddresses())
	for i, e := range encounters {
		if e.Twin != "" {
			c.fail(c.twinError(e.Twin))
		}
		// A running node gives way to a twin only if the others have chosen that one, and never
		// stops for a stranger at a listed address.
		_ = c.hear(encounters[i : i+1])
	}
}
