package node

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/paygrid/paygrid/internal/base/wait"
	"github.com/paygrid/paygrid/internal/fsm/catalog"
	"github.com/paygrid/paygrid/internal/fsm/command"
	"github.com/paygrid/paygrid/internal/kv/api"
)

// A loader finds the keys that one map lacks.
type loader struct {
	backend        // of the plugin that defined it
	writer  string // a listener of the map, or empty
	load    api.Loader
}

func (b backend) DefineLoader(mapName, writer string, load api.Loader) error {
	if _, taken := b.node.loaders.LoadOrStore(mapName, &loader{b, writer, load}); taken {
		return api.ErrConflict.With("map %s has a loader on this node already, and takes only one", mapName)
	}
	return nil
}

// get reads a key, and loads it if it is missing and its map has a loader.
func (n *Node) get(ctx context.Context, mapName, key string) (*api.Entry, error) {
	entry, err := n.store.Get(ctx, mapName, key)
	if entry != nil || err != nil {
		return entry, err
	}
	if l, ok := n.loaders.Load(mapName); ok && !n.standby() {
		return l.(*loader).fill(ctx, mapName, key)
	}
	return nil, nil
}

func (l *loader) fill(ctx context.Context, mapName, key string) (*api.Entry, error) {
	ctx, cancel := context.WithTimeout(ctx, api.Timeout)
	defer cancel()
	if err := l.awaitWriter(ctx, mapName); err != nil {
		return nil, err
	}
	value, found, err := l.load(ctx, key)
	if err != nil || !found {
		return nil, err
	}
	// A write that came meanwhile is newer, and wins.
	put := command.Op{Kind: command.Put, If: command.IfAbsent, Target: mapName, Key: key, Value: value}
	if _, err := api.One(ctx, l.backend, put, ""); err != nil && !errors.Is(err, api.ErrCondition) {
		return nil, err
	}
	return l.node.store.Get(ctx, mapName, key)
}

// awaitWriter returns once no event that is older than this call waits for the writer.
func (l *loader) awaitWriter(ctx context.Context, mapName string) error {
	if l.writer == "" {
		return nil
	}
	name := catalog.SubscriptionName(mapName, l.writer)
	for began := time.Now(); ; {
		waited := time.Since(began)
		subscriptions, err := l.node.admin.Subscriptions(ctx)
		behind := func(subscription api.SubscriptionStats) bool {
			return subscription.Subscription == name && subscription.Pending > 0 && subscription.OldestSeconds >= waited.Seconds()
		}
		if ctx.Err() == nil && (err != nil || !slices.ContainsFunc(subscriptions, behind)) {
			return err
		}
		if !wait.For(ctx, 2*time.Millisecond+waited/4) {
			return api.ErrUnavailable.With("the key is not in the map, and cannot be loaded while listener %s is behind: see paygrid listener list", name)
		}
	}
}
