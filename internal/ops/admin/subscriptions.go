package admin

import (
	"cmp"
	"context"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/paygrid/paygrid/internal/fsm"
	"github.com/paygrid/paygrid/internal/fsm/catalog"
	"github.com/paygrid/paygrid/internal/fsm/command"
	"github.com/paygrid/paygrid/internal/fsm/outbox"
	"github.com/paygrid/paygrid/internal/kv/api"
	"github.com/paygrid/paygrid/internal/kv/shard"
)

// Subscriptions describes every listener and queue.
func (a *Admin) Subscriptions(ctx context.Context) ([]api.SubscriptionStats, error) {
	c, err := a.schema.CurrentCatalog(ctx)
	if err != nil {
		return nil, err
	}
	subscriptions := c.Subscriptions()
	all := make([]api.SubscriptionStats, len(subscriptions))
	byName := map[string]*api.SubscriptionStats{}
	for i, name := range slices.Sorted(maps.Keys(subscriptions)) {
		subscription := subscriptions[name]
		all[i] = api.SubscriptionStats{
			Subscription: name, Map: subscription.Map, Name: strings.TrimPrefix(name, subscription.Map+"/"),
			Target: cmp.Or(subscription.Handler, withoutSecrets(subscription.Webhook)), Paused: subscription.Paused,
		}
		byName[name] = &all[i]
	}
	expiring := map[string]int64{}
	parts, err := a.stats.CallAll(ctx, struct{}{})
	for _, part := range parts {
		for _, m := range part.Maps {
			expiring[m.Name] += m.Expiring
		}
		for _, subscription := range part.Subscriptions {
			if sum := byName[subscription.Subscription]; sum != nil {
				sum.Pending += subscription.Pending
				sum.Dead += subscription.Dead
				sum.OldestSeconds = max(sum.OldestSeconds, subscription.OldestSeconds)
				if f := subscription.Failing; f.Attempts > 0 && (sum.Failing.Attempts == 0 || f.Since.Before(sum.Failing.Since)) {
					sum.Failing = f
				}
			}
		}
	}
	for name, subscription := range subscriptions {
		if subscription.OnExpiry(c.Maps) {
			byName[name].Deadlines = expiring[subscription.Map]
		}
	}
	return all, err
}

// withoutSecrets drops the parts of a webhook's address that may hold a password or a token.
func withoutSecrets(webhook string) string {
	address, err := url.Parse(webhook)
	if err != nil {
		return ""
	}
	address.User, address.RawQuery = nil, ""
	return address.String()
}

type deadRequest struct {
	Subscription string `json:"Lane"`
	Limit        int
}

func readDeadLetters(ctx context.Context, replica *shard.Replica, request deadRequest) ([]api.DeadLetter, error) {
	var items *outbox.Outbox
	if err := replica.Read(ctx, func(s *fsm.State, _ int64) { items = s.Outbox().Copy() }); err != nil {
		return nil, err
	}
	var letters []api.DeadLetter
	bytes := 0
	for item := range items.Items(request.Subscription, true) {
		if bytes += len(item.Entry.Value()); len(letters) == request.Limit || bytes > command.MaxResult {
			break
		}
		letters = append(letters, api.DeadLetter{
			ID: api.FormatID(item.ID), Type: item.Type.String(), Key: item.Entry.Key(), Value: []byte(item.Entry.Value()),
			Attempts: int(item.Attempts), Error: item.Error, Created: time.Unix(0, item.Created).UTC(),
		})
	}
	return letters, nil
}

// DeadLetters returns a subscription's oldest dead letters.
func (a *Admin) DeadLetters(ctx context.Context, subscription string, limit int) ([]api.DeadLetter, error) {
	if err := a.checkSubscription(ctx, subscription); err != nil {
		return nil, err
	}
	if limit <= 0 {
		limit = 100
	}
	parts, err := a.dead.CallAll(ctx, deadRequest{subscription, min(limit, api.MaxPage)})
	letters := append([]api.DeadLetter{}, slices.Concat(parts...)...)
	slices.SortFunc(letters, func(a, b api.DeadLetter) int { return cmp.Compare(a.ID, b.ID) })
	return letters[:min(limit, len(letters))], err
}

// RetryDead gives one dead letter, or all, back to its handler.
func (a *Admin) RetryDead(ctx context.Context, subscription, id string) (int, error) {
	return a.ackDead(ctx, subscription, id, command.Revive)
}

// DropDead forgets one dead letter, or all.
func (a *Admin) DropDead(ctx context.Context, subscription, id string) (int, error) {
	return a.ackDead(ctx, subscription, id, command.Discard)
}

// ackDead asks every shard: after a restore or a split, an ID no longer says which one has the item.
func (a *Admin) ackDead(ctx context.Context, subscription, id string, kind command.AckKind) (int, error) {
	ack := command.Ack{Subscription: subscription, Kind: kind}
	if id != "" {
		var err error
		if ack.ID, err = strconv.ParseUint(id, 16, 64); err != nil || ack.ID == 0 {
			return 0, api.ErrInvalid.With("id: %.40q is not the ID of a dead letter", id)
		}
	}
	if err := a.checkSubscription(ctx, subscription); err != nil {
		return 0, err
	}
	changed, shards := 0, a.router.Shards()
	for shard := range shards {
		results, err := a.router.ProposeFamily(ctx, shard, shards, command.Command{Kind: command.Acknowledge, Acks: []command.Ack{ack}})
		for _, result := range results {
			changed += int(result[0].Version)
		}
		if err != nil {
			return changed, err
		}
	}
	if id != "" && changed == 0 {
		return 0, api.ErrNotFound.With("%s has no dead letter %s", subscription, id)
	}
	return changed, nil
}

// Pause stops or resumes a subscription's deliveries. Its items are kept meanwhile.
func (a *Admin) Pause(ctx context.Context, subscription string, paused bool) error {
	return a.schema.Edit(ctx, func(c *catalog.Catalog) error {
		if delete(c.Paused, subscription); paused {
			c.Paused[subscription] = true
		}
		return hasSubscription(c, subscription)
	})
}

func (a *Admin) checkSubscription(ctx context.Context, subscription string) error {
	c, err := a.schema.CurrentCatalog(ctx)
	if err != nil {
		return err
	}
	return hasSubscription(c, subscription)
}

func hasSubscription(c *catalog.Catalog, subscription string) error {
	if _, exists := c.Subscriptions()[subscription]; !exists {
		return api.ErrNotFound.With("there is no listener or queue %.280q; paygrid listener list and paygrid queue list show those that exist", subscription)
	}
	return nil
}
