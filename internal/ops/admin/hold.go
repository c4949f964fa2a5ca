package admin

import (
	"context"
	"slices"

	"github.com/paygrid/paygrid/internal/fsm/catalog"
	"github.com/paygrid/paygrid/internal/kv/api"
)

// Hold stops or resumes all expiry and delivery.
func (a *Admin) Hold(ctx context.Context, held bool) error {
	return a.schema.Edit(ctx, func(c *catalog.Catalog) error {
		if c.Standby() && !held {
			return api.ErrConflict.With("this cluster is a standby, which expires and delivers nothing: paygrid cluster promote comes first")
		}
		if c.Restoring != "" && !held {
			return api.ErrConflict.With("a restore is not complete; if it was interrupted, run it again")
		}
		c.Held = held
		return nil
	})
}

// HoldStatus says what would fire if a hold ended now.
func (a *Admin) HoldStatus(ctx context.Context) (api.HoldStatus, error) {
	c, err := a.schema.CurrentCatalog(ctx)
	if err != nil {
		return api.HoldStatus{}, err
	}
	maps, err := a.Maps(ctx)
	if err != nil {
		return api.HoldStatus{}, err
	}
	subscriptions, err := a.Subscriptions(ctx)
	now, _ := a.cluster.Now()
	return api.HoldStatus{
		Held: c.Held, Restoring: c.Restoring != "", Now: now.UTC(),
		Maps:          slices.DeleteFunc(maps, func(m api.MapStats) bool { return m.Expiring == 0 }),
		Subscriptions: slices.DeleteFunc(subscriptions, func(l api.SubscriptionStats) bool { return l.Pending+l.Dead == 0 }),
	}, err
}
