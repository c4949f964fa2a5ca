package admin

import (
	"context"
	"maps"
	"slices"

	"github.com/dustin/go-humanize"

	"github.com/paygrid/paygrid/config"
	"github.com/paygrid/paygrid/internal/fsm"
	"github.com/paygrid/paygrid/internal/fsm/catalog"
	"github.com/paygrid/paygrid/internal/kv/api"
	"github.com/paygrid/paygrid/internal/ops/settings"
)

// masked stands for a secret in what is shown. Applied again, it keeps the secret that is stored.
const masked = "(hidden)"

// Declared reports whether grid.yaml or a plugin declares a map.
func (a *Admin) Declared(mapName string) bool {
	c, err := a.schema.Catalog()
	return err == nil && c.Maps[mapName].Declared
}

// DeclaredMaps returns the maps for which Declared holds.
func (a *Admin) DeclaredMaps() (names []string) {
	if c, err := a.schema.Catalog(); err == nil {
		for name, m := range c.Maps {
			if m.Declared {
				names = append(names, name)
			}
		}
	}
	return names
}

// Definitions returns what grid.yaml defines now, with secrets masked.
func (a *Admin) Definitions(ctx context.Context) (config.Definitions, error) {
	c, err := a.schema.CurrentCatalog(ctx)
	if err != nil {
		return config.Definitions{}, err
	}
	return withDeliveries(c.Definitions(), func(_ string, delivery *config.Delivery) {
		if delivery.Secret != "" {
			delivery.Secret = masked
		}
		delivery.Webhook = maskWebhook(delivery.Webhook)
	}), nil
}

// withDeliveries returns a copy of definitions in which edit has seen each listener and queue.
func withDeliveries(definitions config.Definitions, edit func(subscription string, delivery *config.Delivery)) config.Definitions {
	edited := config.Definitions{Maps: map[string]config.Map{}, Queues: map[string]config.Queue{}}
	for name, m := range definitions.Maps {
		m.Listeners = slices.Clone(m.Listeners)
		for i := range m.Listeners {
			edit(catalog.SubscriptionName(name, m.Listeners[i].Name), &m.Listeners[i].Delivery)
		}
		edited.Maps[name] = m
	}
	for name, queue := range definitions.Queues {
		edit(name, &queue.Delivery)
		edited.Queues[name] = queue
	}
	return edited
}

func maskWebhook(webhook string) string {
	if plain := withoutSecrets(webhook); plain != webhook {
		return plain + "?" + masked
	}
	return webhook
}

// ApplyDefinitions makes definitions the whole of what grid.yaml defines.
func (a *Admin) ApplyDefinitions(ctx context.Context, definitions config.Definitions, force, reset bool) ([]string, error) {
	return a.merge(ctx, definitions, catalog.Summary{}, force, reset, a.schema.Edit)
}

// ApplyEdits applies what a file has changed since the version that earlier sums up.
func (a *Admin) ApplyEdits(ctx context.Context, definitions config.Definitions, earlier catalog.Summary) ([]string, error) {
	return a.merge(ctx, definitions, earlier, false, false, a.schema.Edit)
}

// CheckEdits returns the error that ApplyEdits would, and changes nothing.
func (a *Admin) CheckEdits(ctx context.Context, definitions config.Definitions, earlier catalog.Summary) error {
	_, err := a.merge(ctx, definitions, earlier, false, false, func(_ context.Context, edit func(*catalog.Catalog) error) error {
		c, err := catalog.Decode(a.cluster.Catalog())
		if err != nil {
			return err
		}
		return edit(c)
	})
	return err
}

// An editor runs an edit on the definitions.
type editor func(ctx context.Context, edit func(*catalog.Catalog) error) error

func (a *Admin) merge(ctx context.Context, definitions config.Definitions, earlier catalog.Summary, force, reset bool, run editor) (notes []string, err error) {
	err = a.editSubscriptions(ctx, run, force, func(c *catalog.Catalog) (err error) {
		stored, before := map[string]config.Delivery{}, maps.Clone(c.Maps)
		withDeliveries(c.Definitions(), func(subscription string, delivery *config.Delivery) { stored[subscription] = *delivery })
		unmasked := withDeliveries(definitions, func(subscription string, delivery *config.Delivery) {
			if delivery.Webhook == maskWebhook(stored[subscription].Webhook) {
				delivery.Webhook = stored[subscription].Webhook
			}
			if delivery.Secret == masked {
				if delivery.Secret = stored[subscription].Secret; delivery.Secret == "" {
					err = api.ErrInvalid.With("secret of %s: %s stands for a stored secret, and there is none", subscription, masked)
				}
			}
		})
		if err != nil {
			return err
		}
		if reset {
			c.ResetTuning()
		}
		if notes, err = c.Merge(unmasked, earlier); err != nil || force {
			return err
		}
		return a.checkRoom(ctx, func(name string) bool { return before[name].Storage == "disk" && c.Maps[name].Storage == "" }, c)
	})
	return notes, err
}

// unbudgeted is how much may move from the disk to a node that has no memory budget, unless that is forced.
const unbudgeted = 1 << 30

// checkRoom refuses to move maps from the disk to a memory that they would not fit in.
func (a *Admin) checkRoom(ctx context.Context, moves func(name string) bool, c *catalog.Catalog) error {
	if !slices.ContainsFunc(slices.Collect(maps.Keys(c.Maps)), moves) {
		return nil
	}
	all, err := a.Maps(ctx)
	if err != nil {
		return err
	}
	var bytes int64
	for _, m := range all {
		if moves(m.Name) {
			bytes += m.DiskBytes + m.Entries*fsm.EntryOverhead(len(c.Maps[m.Name].Indexes))
		}
	}
	members := a.cluster.Members()
	bytes = bytes * int64(min(a.cluster.Layout().Replicas, len(members))) / int64(len(members))
	for _, member := range members {
		if use := a.memory.Of(member.ID); use.Budget == 0 && bytes > unbudgeted || use.Budget > 0 && use.Bytes+bytes > use.Budget {
			return api.ErrFull.With("to move those maps from the disk takes about %s of memory on each node, which %s is not known to have: "+
				"raise node.memory_budget, or use --force", humanize.IBytes(uint64(bytes)), member.Name)
		}
	}
	return nil
}

// Unapplied returns the settings, of those given, that this node does not run with.
func (a *Admin) Unapplied(digests map[string]string) []string {
	running := a.running()
	if layout := a.cluster.Layout(); layout != nil {
		sized := settings.Of(config.Config{Cluster: config.Cluster{Shards: len(layout.Shards), Replicas: layout.Replicas}})
		running = running.Take(sized, []string{"cluster.replicas"}, nil)
		if digests["cluster.shards"] != "" { // which auto leaves out
			running = running.Take(sized, []string{"cluster.shards"}, nil)
		}
	}
	return settings.Differences(digests, running)
}

// Reload has every node read its file again.
func (a *Admin) Reload(ctx context.Context, by api.Requester) ([]api.Reloaded, error) {
	return a.reloader.Reload(ctx, by)
}

// RemoveListener removes a listener that a plugin attached.
func (a *Admin) RemoveListener(ctx context.Context, subscription string, force bool) error {
	return a.editSubscriptions(ctx, a.schema.Edit, force, func(c *catalog.Catalog) error { return c.Detach(subscription) })
}

// editSubscriptions makes an edit unless it would drop waiting work.
func (a *Admin) editSubscriptions(ctx context.Context, run editor, force bool, edit func(*catalog.Catalog) error) error {
	return run(ctx, func(c *catalog.Catalog) error {
		removed := c.Subscriptions()
		if err := edit(c); err != nil {
			return err
		}
		for kept := range c.Subscriptions() {
			delete(removed, kept)
		}
		for subscription := range removed {
			delete(c.Paused, subscription)
		}
		if force || len(removed) == 0 {
			return nil
		}
		subscriptions, err := a.Subscriptions(ctx)
		for _, subscription := range subscriptions {
			if _, goes := removed[subscription.Subscription]; goes && subscription.Pending+subscription.Dead > 0 {
				return api.ErrConflict.With("listener %s has %d events waiting and %d dead letters, which removing it would lose: "+
					"let it finish, or give --force", subscription.Subscription, subscription.Pending, subscription.Dead)
			}
		}
		return err
	})
}

// SetLimit changes a limit's maximum or one of its overrides.
func (a *Admin) SetLimit(ctx context.Context, mapName, limit, value string, maximum int) error {
	return a.schema.Edit(ctx, func(c *catalog.Catalog) error { return c.SetLimit(mapName, limit, value, maximum) })
}
