package node

import (
	"context"
	"slices"

	"github.com/paygrid/paygrid/internal/fsm/catalog"
)

func (h *host) Backlog(ctx context.Context, name string) (waiting, dead int, err error) {
	subscriptions, err := h.node().admin.Subscriptions(ctx)
	for _, s := range subscriptions {
		if s.Subscription == name {
			return int(s.Pending), int(s.Dead), err
		}
	}
	return 0, 0, err
}

func (h *host) Unhandle(name string) {
	n := h.node()
	n.engine.Unhandle(name)
	n.declared.forget("listener " + name)
	for mapName, l := range n.loaders.Range {
		if catalog.SubscriptionName(mapName.(string), l.(*loader).writer) == name {
			n.loaders.Delete(mapName)
		}
	}
}

// forget keeps a promotion from attaching a listener that nobody would serve.
func (d *declarations) forget(name string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	delete(d.edits, name)
	d.names = slices.DeleteFunc(d.names, func(other string) bool { return other == name })
}
