package grid

import (
	"context"
	"time"

	"github.com/paygrid/paygrid/config"
	"github.com/paygrid/paygrid/internal/kv/api"
)

// EventType says what happened to an entry.
type EventType string

// The types of Event.
const (
	Added   EventType = "added"
	Updated EventType = "updated"
	Removed EventType = "removed"
	Expired EventType = "expired"
	Evicted EventType = "evicted"
	// Missed comes only from a Watch, in place of events that it lost.
	Missed EventType = "missed"
)

// An Event is a change to an entry.
type Event[K Key, V any] struct {
	// ID is the same on every repeat of the event, and on no other event. A Watch leaves it empty.
	ID   string
	Type EventType
	Map  string
	Key  K
	// Value is the new value, or the last one of an entry that is gone.
	Value     V
	OldValue  V // for Updated
	Version   uint64
	ExpiresAt time.Time
	Attempt   int // from 1
}

// A Handler gets each event at least once, in order per key. An error or a panic means: try again
// later; GiveUp, RetryAfter and Later say more. Its context ends if this node stops leading the
// key's shard, and another node then gets the event.
type Handler[K Key, V any] func(ctx context.Context, event Event[K, V]) error

// OnExpired is Listen for expired entries, with the default settings.
func (m *Map[K, V]) OnExpired(name string, handler Handler[K, V]) error {
	return m.on(Expired, name, handler)
}

// OnAdded is Listen for new entries, with the default settings.
func (m *Map[K, V]) OnAdded(name string, handler Handler[K, V]) error {
	return m.on(Added, name, handler)
}

// OnUpdated is Listen for changed entries, with the default settings.
func (m *Map[K, V]) OnUpdated(name string, handler Handler[K, V]) error {
	return m.on(Updated, name, handler)
}

// OnRemoved is Listen for removed entries, with the default settings.
func (m *Map[K, V]) OnRemoved(name string, handler Handler[K, V]) error {
	return m.on(Removed, name, handler)
}

// OnEvicted is Listen for evicted entries, with the default settings.
func (m *Map[K, V]) OnEvicted(name string, handler Handler[K, V]) error {
	return m.on(Evicted, name, handler)
}

func (m *Map[K, V]) on(event EventType, name string, handler Handler[K, V]) error {
	return m.Listen(config.Listener{Name: name, On: []string{string(event)}}, handler)
}

// Listen adds a durable listener to the map for the whole cluster, and serves it on this node.
// Call it from a plugin's Start, so that every node does. From then on the listener's events are
// kept until a handler takes them, even while no node serves it. A listener of the same name in
// grid.yaml overrides these settings.
//
// With a nil handler it only adds the listener, or replaces its settings, as a reload may need to.
// The handler is then that of an earlier Listen, or the one that Handle has under "map/listener".
func (m *Map[K, V]) Listen(listener config.Listener, handler Handler[K, V]) error {
	host, err := m.grid.host()
	if err != nil {
		return err
	}
	listener.Handler = listener.Name
	if handler != nil {
		if err := host.Handle(m.name+"/"+listener.Name, handler.untyped); err != nil {
			return err
		}
	}
	return host.Attach(context.Background(), m.name, listener)
}

// Handle registers a handler on this node for the listeners that name it in grid.yaml.
func Handle[K Key, V any](g *Grid, name string, handler func(ctx context.Context, event Event[K, V]) error) error {
	host, err := g.host()
	if err != nil {
		return err
	}
	return host.Handle(name, Handler[K, V](handler).untyped)
}

func (h Handler[K, V]) untyped(ctx context.Context, batch []api.Delivery) error {
	return oneByOne(batch, func(delivery *api.Delivery) error {
		event, err := decodeEvent[K, V](delivery.Source, &delivery.Event)
		if err != nil {
			return err
		}
		event.ID, event.Attempt = delivery.ID, delivery.Attempt
		return h(ctx, event)
	})
}

// oneByOne serves a batch with a handler that takes one delivery.
func oneByOne(batch []api.Delivery, handle func(*api.Delivery) error) error {
	if len(batch) == 1 {
		return handle(&batch[0])
	}
	failures := api.BatchError{}
	for i := range batch {
		if err := handle(&batch[i]); err != nil {
			failures[i] = err
		}
	}
	if len(failures) == 0 {
		return nil
	}
	return failures
}

func decodeEvent[K Key, V any](mapName string, raw *api.Event) (Event[K, V], error) {
	event := Event[K, V]{Type: EventType(raw.Type.String()), Map: mapName}
	if raw.Type == api.Missed {
		return event, nil
	}
	entry, err := decodeEntry[K, V](&raw.Entry)
	event.Key, event.Value, event.Version, event.ExpiresAt = entry.Key, entry.Value, entry.Version, entry.ExpiresAt
	if err == nil && raw.Type == api.Updated {
		event.OldValue, err = decodeValue[V](raw.OldValue)
	}
	return event, err
}
