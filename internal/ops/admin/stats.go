package admin

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/paygrid/paygrid/internal/fsm"
	"github.com/paygrid/paygrid/internal/fsm/outbox"
	"github.com/paygrid/paygrid/internal/kv/api"
	"github.com/paygrid/paygrid/internal/kv/shard"
)

// shardStats is one shard's part of the figures.
type shardStats struct {
	Leader        string
	Maps          []api.MapStats
	Subscriptions []api.SubscriptionStats `json:"Lanes"`
}

func readStats(ctx context.Context, replica *shard.Replica, _ struct{}) (shardStats, error) {
	var view *fsm.Snapshot
	var now int64
	if err := replica.Read(ctx, func(s *fsm.State, at int64) { view, now = s.View(), at }); err != nil {
		return shardStats{}, err
	}
	stats := shardStats{Leader: replica.Leader(), Maps: view.MapStats(now)}
	stats.Maps = slices.DeleteFunc(stats.Maps, func(m api.MapStats) bool { return m.Name == api.AuditMap })
	for _, name := range view.Outbox.Names() {
		waiting, dead := view.Outbox.Len(name)
		subscription := api.SubscriptionStats{Subscription: name, Pending: int64(waiting), Dead: int64(dead), Failing: firstFailing(view.Outbox, name)}
		for oldest := range view.Outbox.Items(name, false) {
			subscription.OldestSeconds = time.Duration(now - oldest.Created).Seconds()
			break
		}
		stats.Subscriptions = append(stats.Subscriptions, subscription)
	}
	return stats, nil
}

// firstFailing looks only at the head of a backlog, which may hold millions.
func firstFailing(items *outbox.Outbox, subscription string) api.Failing {
	left := 1000
	for item := range items.Items(subscription, false) {
		if item.Attempts > 0 {
			return api.Failing{Error: item.Error, Attempts: int(item.Attempts), Since: time.Unix(0, item.Created).UTC()}
		}
		if left--; left == 0 {
			break
		}
	}
	return api.Failing{}
}

// Maps describes every map.
func (a *Admin) Maps(ctx context.Context) ([]api.MapStats, error) {
	c, err := a.schema.CurrentCatalog(ctx)
	if err != nil {
		return nil, err
	}
	all := make([]api.MapStats, len(c.Maps))
	byName := map[string]*api.MapStats{}
	for i, name := range slices.Sorted(maps.Keys(c.Maps)) {
		m := c.Maps[name]
		all[i] = api.MapStats{Name: name, Plugin: m.Owner, SingleSlot: m.SingleSlot, Storage: cmp.Or(m.Storage, "memory")}
		for _, index := range m.Indexes {
			all[i].Indexes = append(all[i].Indexes, index.String())
		}
		byName[name] = &all[i]
	}
	parts, err := a.stats.CallAll(ctx, struct{}{})
	for _, part := range parts {
		for _, m := range part.Maps {
			if sum := byName[m.Name]; sum != nil {
				sum.Entries += m.Entries
				sum.Bytes += m.Bytes
				sum.DiskBytes += m.DiskBytes
				sum.Expiring += m.Expiring
				sum.Overdue += m.Overdue
			}
		}
	}
	return all, err
}
