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
	// last returns who declared what stands, and false if nothing does.
	last func(*catalog.Catalog) (catalog.Author, bool)
	// deferred, unless nil, reports whether what stands waited for the format that the cluster now has.
	deferred func(*catalog.Catalog) bool
}

// DeclareMap keeps a map that is meant for the disk in memory, and without its indexes, until all nodes are upgraded.
func (h *host) DeclareMap(ctx context.Context, name string, definition config.Map) error {
	interim := definition
	if definition.Storage == "disk" {
		interim.Storage, interim.Indexes = "", nil
	}
	return h.backend.declare(ctx, &declaration{
		what: "map " + name,
		apply: func(d catalog.Declarer) error {
			if d.Format < format.V2 {
				return d.Map(name, interim)
			}
			return d.Map(name, definition)
		},
		last: func(c *catalog.Catalog) (catalog.Author, bool) { return c.Maps[name].Author(), true },
		deferred: func(c *catalog.Catalog) bool {
			m := c.Maps[name]
			return c.Format >= format.V2 && definition.Storage == "disk" && m.OwnerVersion == 0 && m.Fingerprint == catalog.Fingerprint(interim)
		},
	})
}

func (h *host) DeclareQueue(ctx context.Context, name string, definition config.Queue) error {
	return h.backend.declare(ctx, &declaration{
		what:  "queue " + name,
		apply: func(d catalog.Declarer) error { return d.Queue(name, definition) },
		last:  func(c *catalog.Catalog) (catalog.Author, bool) { return c.Queues[name].Author(), true },
	})
}

func (b backend) Attach(_ context.Context, mapName string, listener config.Listener) error {
	return b.declare(b.start, &declaration{
		what:  "listener " + catalog.SubscriptionName(mapName, listener.Name),
		apply: func(d catalog.Declarer) error { return d.Listener(mapName, listener) },
		last:  func(c *catalog.Catalog) (catalog.Author, bool) { return c.Maps[mapName].Attacher(listener.Name) },
	})
}

func (b backend) declare(ctx context.Context, d *declaration) error {
	d.plugin = b.plugin
	err := b.define(ctx, d.what, func(c *catalog.Catalog) error { return b.node.applyDeclaration(c, d) })
	if err == nil {
		b.node.standing.Store(d.what, d)
	}
	return err
}

func (n *Node) declarer(c *catalog.Catalog, plugin string) catalog.Declarer {
	return catalog.Declarer{Catalog: c, Author: catalog.Author{Plugin: plugin, Version: n.versions[plugin]}, Highest: n.cluster.HighestVersion(plugin)}
}

func (n *Node) applyDeclaration(c *catalog.Catalog, d *declaration) error {
	last, _ := d.last(c)
	err := d.apply(n.declarer(c, d.plugin))
	switch about := []any{"plugin", d.plugin, "of", d.what, "version", n.versions[d.plugin], "newer", last.Version}; {
	case errors.Is(err, catalog.ErrSuperseded):
		n.logger.Warn("not applied while a member has a newer version of the plugin: this node's declaration", about...)
		return nil
	case err == nil && last.Plugin == d.plugin && last.Version > n.versions[d.plugin]:
		n.logger.Warn("no member has a newer version of the plugin any more, so this node's declaration replaces that one's", about...)
	}
	return err
}

// due reports whether to declare again. A listener that an operator has removed stays so until a restart.
func (n *Node) due(c *catalog.Catalog, d *declaration) bool {
	last, stands := d.last(c)
	return stands && c.Restoring == "" && !c.Standby() && (n.declarer(c, d.plugin).Replaces(last) || d.deferred != nil && d.deferred(c))
}

// redeclare makes the declarations that have come due.
func (n *Node) redeclare() {
	n.standing.Range(func(_, stored any) bool {
		d := stored.(*declaration)
		if c, err := n.schema.Catalog(); err != nil || !n.due(c, d) {
			return true
		}
		err := n.untilQuorum(n.ctx, func(ctx context.Context) error {
			return n.schema.Edit(ctx, func(c *catalog.Catalog) error {
				if !n.due(c, d) {
					return nil
				}
				return n.applyDeclaration(c, d)
			})
		})
		if err != nil && n.ctx.Err() == nil {
			n.logger.Error("a plugin's declaration could not be applied, and is tried again", "plugin", d.plugin, "of", d.what, "error", err)
		}
		return n.ctx.Err() == nil
	})
}
