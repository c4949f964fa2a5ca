package hazelcast

import (
	"context"
	"sync"
	"time"

	"github.com/paygrid/paygrid/internal/base/wire"
	"github.com/paygrid/paygrid/internal/server/auth"
	"github.com/paygrid/paygrid/internal/server/hazelcast/protocol"
	"github.com/paygrid/paygrid/internal/transport/mux"
)

// methodAnnounce is the call between nodes. Releases must agree on it.
const methodAnnounce mux.Method = 161

const announceTimeout = 2 * time.Second

// An announcement tells every node what a client has done to a whole map. Like a live event, it is not repeated.
type announcement struct {
	what    mapEvent
	mapName string
	entries int
	client  protocol.UUID
}

// A mapEvent is Hazelcast's EntryEventType, where it has one. Never renumber.
type mapEvent byte

const (
	mapCreated   mapEvent = 1
	mapDestroyed mapEvent = 2
	mapEvicted   mapEvent = 32
	mapCleared   mapEvent = 64
)

// announce waits for the nodes, so that the event precedes those of the caller's next write.
func (c *call) announce(what mapEvent, entries int) {
	var w wire.Writer
	w.Byte(byte(what))
	w.Text(c.mapName)
	w.Int(int64(entries))
	w.Uint(c.client.High)
	w.Uint(c.client.Low)
	ctx, cancel := context.WithTimeout(c.working, announceTimeout)
	defer cancel()
	var calls sync.WaitGroup
	for _, m := range c.view.Load().members {
		calls.Go(func() {
			if _, err := c.Cluster.Mux().Call(ctx, m.node, methodAnnounce, w.Buffer); err != nil {
				c.Logger.Warn("a node's Hazelcast clients may have missed an event of a whole map", "node", m.name, "map", c.mapName, "error", err)
			}
		})
	}
	calls.Wait()
}

func (s *Server) answerAnnouncement(_ context.Context, _ string, request []byte) ([]byte, error) {
	r := wire.NewReader(request)
	a := announcement{mapEvent(r.Byte()), r.Text(), int(r.Int()), protocol.UUID{High: r.Uint(), Low: r.Uint()}}
	if err := r.Close(); err != nil {
		return nil, err
	}
	if a.what == mapCreated || a.what == mapDestroyed {
		s.noteObject(a)
	} else {
		s.tell(a)
	}
	return nil, nil
}

// tell sends an announcement to the listeners of this node's clients that may read the map.
func (s *Server) tell(a announcement) {
	var sending sync.WaitGroup // a client that has stopped reading delays no other
	for _, session := range s.connected() {
		if session.caller.Allow(auth.Read, auth.Resource{Map: a.mapName}) != nil {
			continue
		}
		if events := session.eventsOf(a); events != nil {
			sending.Go(func() { session.out.send(events) })
		}
	}
	sending.Wait()
}

// eventsOf passes over a listener's key and predicate, as Hazelcast does.
func (s *session) eventsOf(a announcement) (events []byte) {
	current, partition := s.view.Load(), eventPartition(a.mapName)
	ours := current.reports(a.mapName)
	s.state.Lock()
	defer s.state.Unlock()
	if kind, ok := objectEvents[a.what]; ok {
		for _, l := range s.objectListeners {
			if ours || !l.shared {
				out := protocol.Event(typeObjectEvent, l.callID, partition).UUID(a.client)
				events = append(events, out.Text(a.mapName).Text(mapServiceName).Text(kind).Finish()...)
			}
		}
		return events
	}
	for _, r := range s.listeners {
		if r.mapName == a.mapName && r.flags&int32(a.what) != 0 && (ours || !r.shared) {
			out := protocol.Event(r.eventType, r.callID, partition).Int(int32(a.what)).UUID(current.self.id).Int(int32(a.entries))
			events = append(events, out.Bytes(nil).Bytes(nil).Bytes(nil).Bytes(nil).Finish()...)
		}
	}
	return events
}
