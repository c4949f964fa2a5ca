package hazelcast

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/paygrid/paygrid/internal/base/wait"
	"github.com/paygrid/paygrid/internal/kv/api"
	"github.com/paygrid/paygrid/internal/server/hazelcast/protocol"
	"github.com/paygrid/paygrid/internal/server/hazelcast/serial"
)

const (
	typeFetchMetadata protocol.Type = 0x013D00 // the one call on maps that does not begin with a name
	typeInvalidation  protocol.Type = 0x013F02
)

// A nearCache invalidates what one client has cached of one map.
//
// Hazelcast has each member report its own partitions, and leaves the client to find the gaps, which the
// client for Python never does. Here every connection reports every key, so a node's loss leaves no gap
// while another is connected. Wherever there may be one, the client is told to drop all that it has.
//
// The sequences are left to reveal the events that a client itself drops under load. It follows the highest
// that it has seen, so each connection counts from the time when it began, and the newest leads. The partitions'
// UUID is the cluster's: one that differed between connections would void the cache at every event.
type nearCache struct {
	*session
	mapName string
	id      protocol.UUID
	callID  int64
	cancel  context.CancelFunc

	sending  sync.Mutex
	sent     [partitions]int64
	gaps     int64
	watching bool
}

// addNearCacheListener accepts even if the map cannot be watched now. After a refusal, the client for Java
// would go on with a cache that nothing invalidates, and that for Node.js would end its process.
func (c *call) addNearCacheListener() error {
	if err := cmp.Or(c.in.Err(), checkMapName(c.mapName)); err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(c.open)
	n := &nearCache{session: c.session, mapName: c.mapName, id: newUUID(), callID: c.in.ID, cancel: cancel}
	c.state.Lock()
	last := c.nearCaches[c.mapName]
	full := last == nil && len(c.nearCaches) >= maxListeners
	if !full {
		c.nearCaches[c.mapName] = n
	}
	c.state.Unlock()
	if full {
		cancel()
		return api.ErrTooLarge.With("this client has 1,024 near caches, which is the limit")
	} else if last != nil {
		last.cancel()
	}
	stream := n.watch(ctx)
	c.tasks.Go(func() { n.follow(ctx, stream) })
	c.out.UUID(n.id)
	return nil
}

// removeNearCache needs the session's state to be locked.
func (c *call) removeNearCache(id protocol.UUID) bool {
	n := c.nearCaches[c.mapName]
	if n == nil || n.id != id {
		return false
	}
	n.cancel()
	delete(c.nearCaches, c.mapName)
	return true
}

func (s *session) nearCacheOf(mapName string) *nearCache {
	s.state.Lock()
	defer s.state.Unlock()
	return s.nearCaches[mapName]
}

// watch returns nil if the map cannot be watched.
func (n *nearCache) watch(ctx context.Context) api.Stream {
	stream, err := n.backend.Watch(ctx, n.mapName, "")
	if err != nil {
		return nil
	}
	n.invalidateAll(true)
	return stream
}

func (n *nearCache) follow(ctx context.Context, stream api.Stream) {
	defer n.contain()
	for ; ; stream = n.watch(ctx) {
		if stream != nil {
			n.relay(ctx, stream)
		}
		if !wait.For(ctx, 250*time.Millisecond) {
			return
		}
	}
}

func (n *nearCache) relay(ctx context.Context, stream api.Stream) {
	defer stream.Close()
	for {
		events, err := stream.Next(ctx)
		if err != nil {
			if ctx.Err() == nil {
				n.invalidateAll(false)
			}
			return
		}
		keys := make([]serial.Data, 0, len(events))
		for i := range events {
			if events[i].Type == api.Missed {
				n.invalidateAll(true)
			} else {
				keys = append(keys, serial.KeyData(events[i].Key))
			}
		}
		n.invalidate(keys)
	}
}

func (n *nearCache) invalidateAll(watching bool) {
	n.sending.Lock()
	defer n.sending.Unlock()
	n.gaps, n.watching = n.gaps+1, watching
	n.out.send(n.invalidation(nil, serial.String(n.mapName).HashPartition()))
}

func (n *nearCache) invalidate(keys []serial.Data) {
	n.sending.Lock()
	defer n.sending.Unlock()
	var messages []byte
	for _, key := range keys {
		messages = append(messages, n.invalidation(key, key.HashPartition())...)
	}
	if messages != nil {
		n.out.send(messages)
	}
}

// invalidation names the node as the source, since a client passes over what it has caused itself.
func (n *nearCache) invalidation(key serial.Data, partition int32) []byte {
	n.sent[partition]++
	current := n.view.Load()
	out := protocol.Event(typeInvalidation, n.callID, partition).UUID(current.self.id).UUID(current.clusterID)
	return out.Long(n.firstSequence + n.sent[partition]).Bytes(key).Finish()
}

// guardRead has keys that are about to be read invalidated after the response, if their invalidation may
// have overtaken it or may never come. The client would otherwise keep the old value.
func (c *call) guardRead(keys ...string) {
	n := c.nearCacheOf(c.mapName)
	if n == nil {
		return
	}
	n.sending.Lock()
	sent, gaps := n.sent, n.gaps
	n.sending.Unlock()
	c.answered = func() {
		var doubtful []serial.Data
		n.sending.Lock()
		for _, key := range keys {
			object := serial.KeyData(key)
			if p := object.HashPartition(); !n.watching || n.gaps != gaps || n.sent[p] != sent[p] {
				doubtful = append(doubtful, object)
			}
		}
		n.sending.Unlock()
		n.invalidate(doubtful)
	}
}

// fetchNearCacheMetadata answers for this connection, whichever member is asked about.
func (c *call) fetchNearCacheMetadata() error {
	c.out.Begin()
	for i := range c.in.List() {
		if i >= maxListeners {
			return api.ErrTooLarge.With("this client has over 1,024 near caches, which is the limit")
		}
		name := c.in.Text()
		var sent [partitions]int64
		if n := c.nearCacheOf(name); n != nil {
			n.sending.Lock()
			sent = n.sent
			n.sending.Unlock()
		}
		c.out.Text(name).Fixed()
		for partition, count := range sent {
			c.out.Int(int32(partition)).Long(c.firstSequence + count)
		}
	}
	c.out.End().Fixed()
	for partition := range int32(partitions) {
		c.out.Int(partition).UUID(c.view.Load().clusterID)
	}
	return nil
}
