package node

import (
	"context"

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
	n.declared.swap("listener "+name, nil) // or it could be attached again, with nobody to serve it
	for mapName, l := range n.loaders.Range {
		if catalog.SubscriptionName(mapName.(string), l.(*loader).writer) == name {
			n.loaders.Delete(mapName)
		}
	}
}
