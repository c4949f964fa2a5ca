package admin

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/paygrid/paygrid/config"
	"github.com/paygrid/paygrid/internal/fsm"
	"github.com/paygrid/paygrid/internal/fsm/catalog"
	"github.com/paygrid/paygrid/internal/kv/api"
	"github.com/paygrid/paygrid/internal/kv/shard"
)

// busiest is how many values of each limit are listed, beside those with an override.
const busiest = 100

func readLimits(ctx context.Context, replica *shard.Replica, mapName string) (limits []api.LimitStats, err error) {
	err = replica.Read(ctx, func(s *fsm.State, _ int64) { limits = s.Limits(mapName, busiest) })
	return limits, err
}

// Limits lists the limits of one map, or of all for "".
func (a *Admin) Limits(ctx context.Context, mapName string) ([]api.LimitStats, error) {
	c, err := a.schema.CurrentCatalog(ctx)
	if err != nil {
		return nil, err
	}
	if _, exists := c.Maps[mapName]; mapName != "" && !exists {
		return nil, api.ErrNotFound.With("there is no map %.140q", mapName)
	}
	all := []api.LimitStats{}
	for _, name := range slices.Sorted(maps.Keys(c.Maps)) {
		if name != cmp.Or(mapName, name) {
			continue
		}
		limits, err := a.limitsOf(ctx, c, name)
		if err != nil {
			return nil, err
		}
		for _, defined := range c.Maps[name].Limits {
			if i := slices.IndexFunc(limits, func(l api.LimitStats) bool { return l.Name == defined.Label() }); i >= 0 {
				limits[i].Overrides = maps.Clone(defined.Overrides)
			}
		}
		all = append(all, limits...)
	}
	return all, nil
}

func (a *Admin) limitsOf(ctx context.Context, c *catalog.Catalog, mapName string) (limits []api.LimitStats, _ error) {
	m := c.Maps[mapName]
	if m.SingleSlot {
		slot, _ := c.Slot(mapName, "")
		return a.limits.CallSlot(ctx, slot, mapName)
	} else if len(m.Limits) == 0 {
		return nil, nil
	}
	shards, err := a.limits.CallAll(ctx, mapName)
	parts := slices.Concat(shards...)
	for _, limit := range m.Limits {
		limits = append(limits, joinLimit(mapName, limit, parts))
	}
	return limits, err
}

// joinLimit adds up the shards' parts of a limit per tag. One shard has all of a tag's use, but each
// lists every override.
func joinLimit(mapName string, limit config.Limit, parts []api.LimitStats) api.LimitStats {
	whole := api.LimitStats{Map: mapName, Name: limit.Label(), PerTag: true, Sum: limit.Sum, Where: limit.Where, Max: limit.Max, Use: []api.LimitUse{}}
	uses := map[string]api.LimitUse{}
	for _, part := range parts {
		if part.Name != whole.Name {
			continue
		}
		whole.Refused += part.Refused
		for _, use := range part.Use {
			if use.Used >= uses[use.Value].Used {
				uses[use.Value] = use
			}
		}
	}
	for i, use := range slices.SortedFunc(maps.Values(uses), api.LimitUse.Compare) {
		if _, overridden := limit.Overrides[use.Value]; overridden || i < busiest {
			whole.Use = append(whole.Use, use)
		}
	}
	return whole
}
