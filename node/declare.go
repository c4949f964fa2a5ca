package node

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/paygrid/paygrid/config"
	"github.com/paygrid/paygrid/internal/base/format"
	"github.com/paygrid/paygrid/internal/fsm/catalog"
)

// A declaration is the last that a plugin on this node said of a map, queue or listener. The node keeps
// it, and makes it again when what stood against it is gone: a newer version, the cluster's format,
// or its being a standby, which has its source's definitions.
type declaration struct {
	plugin, what string
	apply        func(catalog.Declarer) error
	// last returns who declared what stands, and false if nothing does.
	last func(*catalog.Catalog) (catalog.Author, bool)
	// deferred, unless nil, reports whether what stands waited for the format that the cluster now has.
	deferred func(*catalog.Catalog) bool
}

// declarations are those of this process, in the order in which they were first made.
type declarations struct {
	mu   sync.Mutex
	list []*declaration
}

// swap keeps the declaration of something, or with nil forgets it, and returns the one before.
func (ds *declarations) swap(what string, d *declaration) (before *declaration) {
	ds.mu.Lock()
	defer ds.mu.Unlock()
	if i := slices.IndexFunc(ds.list, func(other *declaration) bool { return other.what == what }); i >= 0 {
		before, ds.list[i] = ds.list[i], d
	} else {
		ds.list = append(ds.list, d)
	}
	ds.list = slices.DeleteFunc(ds.list, func(other *declaration) bool { return other == nil })
	return before
}

func (ds *declarations) all() []*declaration {
	ds.mu.Lock()
	defer ds.mu.Unlock()
	return slices.Clone(ds.list)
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

// declare waits for a quorum as long as ctx lasts while the node starts.
func (b backend) declare(ctx context.Context, d *declaration) (err error) {
	n := b.node
	d.plugin = b.plugin
	before := n.declared.swap(d.what, d) // first, so that no promotion meanwhile can miss it
	edit := func(ctx context.Context) error {
		return n.schema.Edit(ctx, func(c *catalog.Catalog) error {
			if c.Standby() {
				return nil
			}
			return n.applyDeclaration(c, d)
		})
	}
	if n.started.Load() {
		err = edit(context.WithoutCancel(ctx))
	} else {
		err = n.untilQuorum(ctx, edit)
	}
	if err != nil {
		n.declared.swap(d.what, before)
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
	for _, d := range n.declared.all() {
		if c, err := n.schema.Catalog(); err != nil || !n.due(c, d) {
			continue
		}
		err := n.untilQuorum(n.ctx, func(ctx context.Context) error {
			return n.schema.Edit(ctx, func(c *catalog.Catalog) error {
				if !n.due(c, d) {
					return nil
				}
				return n.applyDeclaration(c, d)
			})
		})
		if n.ctx.Err() != nil {
			return
		} else if err != nil {
			n.logger.Error("a plugin's declaration could not be applied, and is tried again", "plugin", d.plugin, "of", d.what, "error", err)
		}
	}
}

// declareAgain does after a promotion what a restart would.
func (n *Node) declareAgain() {
	var refused error
	err := n.untilQuorum(n.ctx, func(ctx context.Context) error {
		return n.schema.Edit(ctx, func(c *catalog.Catalog) error {
			refused = nil
			for _, d := range n.declared.all() {
				refused = errors.Join(refused, n.applyDeclaration(c, d))
			}
			return nil
		})
	})
	if err = errors.Join(err, refused); err != nil && n.ctx.Err() == nil {
		n.logger.Error("this node's plugins declare what the promoted cluster cannot take; run the plugins that the old primary ran", "error", err)
	}
}
