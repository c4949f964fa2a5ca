package node

import (
	"context"
	"errors"

	"github.com/paygrid/paygrid/config"
	"github.com/paygrid/paygrid/internal/base/format"
	"github.com/paygrid/paygrid/internal/fsm/catalog"
)

// A declaration is the last that a plugin on this node said of a map, queue or listener. The node keeps
// it, and makes it again when what stood against it is gone: a newer version, or the cluster's format.
type declaration struct {
	plugin, what string
	apply        func(catalog.Declarer) error
	due          func(catalog.Declarer) bool
}

// DeclareMap keeps a map that is meant for the disk in memory, and without its indexes, until all nodes are upgraded.
func (h *host) DeclareMap(ctx context.Context, name string, definition config.Map) error {
	interim, deferred := definition, ""
	if definition.Storage == "disk" {
		interim.Storage, interim.Indexes = "", nil
		deferred = catalog.Fingerprint(interim)
	}
	return h.backend.declare(ctx, &declaration{
		what: "map " + name,
		apply: func(d catalog.Declarer) error {
			if d.Format < format.V2 {
				return d.Map(name, interim)
			}
			return d.Map(name, definition)
		},
		due: func(d catalog.Declarer) bool {
			m := d.Maps[name]
			return d.Replaces(m.Author()) || d.Format >= format.V2 && deferred != "" && m.Fingerprint == deferred && m.OwnerVersion == 0
		},
	})
}

func (h *host) DeclareQueue(ctx context.Context, name string, definition config.Queue) error {
	return h.backend.declare(ctx, &declaration{
		what:  "queue " + name,
		apply: func(d catalog.Declarer) error { return d.Queue(name, definition) },
		due:   func(d catalog.Declarer) bool { return d.Replaces(d.Queues[name].Author()) },
	})
}

func (b backend) Attach(_ context.Context, mapName string, listener config.Listener) error {
	return b.declare(b.start, &declaration{
		what:  "listener " + catalog.SubscriptionName(mapName, listener.Name),
		apply: func(d catalog.Declarer) error { return d.Listener(mapName, listener) },
		due: func(d catalog.Declarer) bool {
			last, attached := d.Maps[mapName].Attacher(listener.Name)
			return attached && d.Replaces(last) // one that an operator has removed stays so until a restart
		},
	})
}

func (b backend) declare(ctx context.Context, d *declaration) error {
	n := b.node
	d.plugin = b.plugin
	err := b.define(ctx, d.what, func(c *catalog.Catalog) error {
		err := d.apply(n.declarer(c, d.plugin))
		if errors.Is(err, catalog.ErrSuperseded) {
			n.logger.Warn("not applied while a member has a newer version of the plugin: this node's declaration", "plugin", d.plugin, "of", d.what)
			return nil
		}
		return err
	})
	if err != nil {
		return err
	}
	n.standing.Store(d.what, d)
	return nil
}

func (n *Node) declarer(c *catalog.Catalog, plugin string) catalog.Declarer {
	return catalog.Declarer{Catalog: c, Author: catalog.Author{Plugin: plugin, Version: n.versions[plugin]}, Highest: n.cluster.HighestVersion(plugin)}
}

// redeclare makes the declarations that have come due.
func (n *Node) redeclare() {
	n.standing.Range(func(_, stored any) bool {
		d := stored.(*declaration)
		due := func(c *catalog.Catalog) bool {
			return c.Restoring == "" && !c.Standby() && d.due(n.declarer(c, d.plugin))
		}
		if c, err := n.schema.Catalog(); err != nil || !due(c) {
			return true
		}
		err := n.untilQuorum(n.ctx, func(ctx context.Context) error {
			return n.schema.Edit(ctx, func(c *catalog.Catalog) error {
				if due(c) {
					return d.apply(n.declarer(c, d.plugin))
				}
				return nil
			})
		})
		if err != nil && n.ctx.Err() == nil {
			n.logger.Error("a plugin's declaration could not be applied, and is tried again", "plugin", d.plugin, "of", d.what, "error", err)
		}
		return n.ctx.Err() == nil
	})
}
