package hazelcast

import (
	"cmp"
	"context"
	"time"

	"github.com/paygrid/paygrid/internal/base/wait"
	"github.com/paygrid/paygrid/internal/kv/api"
	"github.com/paygrid/paygrid/internal/kv/predicate"
	"github.com/paygrid/paygrid/internal/server/auth"
	"github.com/paygrid/paygrid/internal/server/hazelcast/protocol"
	"github.com/paygrid/paygrid/internal/server/hazelcast/serial"
)

const maxListeners = 1024 // of one connection

// eventFlags are Hazelcast's EntryEventType, by api.EventType.
var eventFlags = [api.Missed + 1]int32{api.Added: 1, api.Removed: 2, api.Updated: 4, api.Evicted: 8, api.Expired: 16}

// A registration is one entry listener on one connection.
type registration struct {
	*session
	location // without a key, it is for the whole map
	filter   *filter
	flags    int32
	values   bool
	// shared says that the client has registered on every node, and each is to send only its share.
	shared bool
	taker  bool // it is on the whole map, and its client could acknowledge when it registered

	eventType protocol.Type
	callID    int64
	ctx       context.Context // ends with the registration
	cancel    context.CancelFunc
}

// takes says that the events of the map's durable listener come here in turn with the other clients,
// and not live. That ends when a reload leaves the client unable to acknowledge.
func (r *registration) takes() bool {
	return r.taker && r.caller.Allow(auth.Write, auth.Resource{Map: r.mapName}) == nil
}

// A listen is one of the methods that add an entry listener.
type listen struct{ filtered bool }

func (l listen) run(c *call) (err error) {
	r := &registration{session: c.session, location: c.location, eventType: c.in.Type + 2, callID: c.in.ID}
	r.values, r.flags, r.shared = c.in.Bool(), c.in.Int(), c.in.Bool()
	r.taker = c.key == "" && !l.filtered && c.allow(auth.Write) == nil
	if l.filtered {
		var selected selection
		selected, err = c.selection(true, "")
		r.filter = selected.filter
	}
	if err = cmp.Or(c.in.Err(), err); err != nil {
		return err
	}
	stream, err := r.watch(c.open)
	if err != nil {
		return err
	}
	id := newUUID()
	c.state.Lock()
	defer c.state.Unlock()
	if len(c.listeners) >= maxListeners {
		stream.Close()
		return api.ErrTooLarge.With("this client has 1,024 entry listeners, which is the limit")
	}
	r.ctx, r.cancel = context.WithCancel(c.open)
	c.listeners[id] = r
	c.tasks.Go(func() { r.follow(stream) })
	c.out.UUID(id)
	return nil
}

func (c *call) removeEntryListener() error {
	id := c.in.UUID()
	c.state.Lock()
	defer c.state.Unlock()
	r := c.listeners[id]
	if c.out.Bool(r != nil || c.removeNearCache(id)); r != nil {
		r.cancel()
		delete(c.listeners, id)
	}
	return nil
}

// watch has the shards leave out what they can be sure is not wanted.
func (r *registration) watch(ctx context.Context) (_ api.Stream, err error) {
	var text string
	if r.key != "" {
		text, err = predicate.Bind("__key = ?", r.key)
	} else if r.filter != nil {
		text, err = r.filter.candidates(everyDoubt)
		if wider, _ := predicate.Parse(text); wider.Match("key", noFields) {
			text = "" // every delete may pass, whatever value it removed
		}
	}
	if err != nil {
		return nil, err
	}
	return r.backend.Watch(ctx, r.mapName, text)
}

// follow sends the live events. A client never renews a listener by itself while its connection lasts,
// so a stream that ends with its shard's leader is begun again here.
func (r *registration) follow(stream api.Stream) {
	defer r.contain()
	r.relay(stream)
	for wait.For(r.ctx, 100*time.Millisecond) {
		if stream, err := r.watch(r.ctx); err == nil {
			r.relay(stream)
		}
	}
}

func (r *registration) relay(stream api.Stream) {
	defer stream.Close()
	for {
		events, err := stream.Next(r.ctx)
		if err != nil {
			return
		}
		current, durable := r.view.Load(), durableListener{}
		if r.takes() {
			durable = r.durableListener(r.mapName)
		}
		for i := range events {
			event := &events[i]
			if event.Type == api.Missed {
				r.Logger.Warn("a Hazelcast client's live listener missed events; a durable listener misses none", "map", r.mapName, "events", event.Missed)
			} else if r.wants(event) && !ofWholeMap(event) && (!r.shared || current.reports(event.Key)) && !durable.covers(event) {
				r.send(event)
			}
		}
	}
}

// noFields is what a predicate is shown of a deleted value.
const noFields = "{}"

// isDelete reports whether the event is one that has no value in Hazelcast, also for a listener's predicate.
func isDelete(event *api.Event) bool { return event.Type == api.Removed && event.OldTag == asDelete }

// ofWholeMap reports whether the event is part of what live listeners hear of once, in an announcement.
func ofWholeMap(event *api.Event) bool {
	return event.Type == api.Removed && event.OldTag == asClear || event.Type == api.Evicted && event.OldTag == api.AsEvictionOfAll
}

func (r *registration) wants(event *api.Event) bool {
	if r.flags&eventFlags[event.Type] == 0 {
		return false
	}
	entry := &event.Entry
	if isDelete(event) {
		entry = &api.Entry{Key: event.Key, Value: []byte(noFields)}
	}
	matches, _ := r.filter.matches(entry, func(id int64) (*serial.Schema, error) { return r.meta.schema(r.ctx, id) })
	return matches // a key whose schema cannot be read has no fields
}

func (r *registration) send(event *api.Event) {
	var value, old serial.Data
	switch {
	case !r.values, isDelete(event):
	case event.Type == api.Added:
		value = valueOf(&event.Entry).Data()
	case event.Type == api.Updated:
		value, old = valueOf(&event.Entry).Data(), serial.Value{Bytes: event.OldValue, Tag: event.OldTag}.Data()
	default:
		old = valueOf(&event.Entry).Data()
	}
	out := protocol.Event(r.eventType, r.callID, eventPartition(event.Key))
	out.Int(eventFlags[event.Type]).UUID(r.view.Load().self.id).Int(1) // one entry is affected
	out.Bytes(serial.KeyData(event.Key)).Bytes(value).Bytes(old).Bytes(nil)
	r.out.send(out.Finish())
}
