package resp

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/paygrid/paygrid/internal/base/wait"
	"github.com/paygrid/paygrid/internal/kv/api"
	"github.com/paygrid/paygrid/internal/transport/inflight"
)

// maxUnread bounds the messages that wait for one connection.
const maxUnread = 8 << 20

// A subscriber turns the watches of a connection's maps into messages. The protocol cannot say that some
// were lost, so when any is, the connection is closed.
type subscriber struct {
	session *session // whose token and protocol stay as they are while this lasts
	resp3   bool
	ctx     context.Context
	stop    context.CancelFunc
	running sync.WaitGroup

	mu     sync.Mutex // also keeps a message from passing its subscription's confirmation
	topics map[topic]subscription

	starting sync.Mutex
	watched  map[string]bool
}

func newSubscriber(s *session) *subscriber {
	b := &subscriber{session: s, resp3: s.out.resp3, topics: map[topic]subscription{}, watched: map[string]bool{}}
	b.ctx, b.stop = context.WithCancel(inflight.With(s.ctx, nil))
	b.running.Go(b.followMaps)
	return b
}

func (b *subscriber) remove(t topic) {
	if sub, ok := b.topics[t]; ok {
		sub.release()
		delete(b.topics, t)
	}
}

// cover watches each map that the subscriptions can concern and the token may read.
func (b *subscriber) cover(subs []subscription) error {
	b.starting.Lock()
	defer b.starting.Unlock()
	s := b.session
	for _, sub := range subs {
		for _, source := range s.sources(sub.keys) {
			if b.watched[source.mapName] {
				continue
			}
			stream, err := s.backend.Watch(inflight.With(b.ctx, s.permit), source.mapName, "")
			if err != nil {
				return err
			}
			b.watched[source.mapName] = true
			b.running.Go(func() {
				defer stream.Close()
				b.cutOff(b.relay(source.mapName, stream))
			})
		}
	}
	return nil
}

// followMaps takes in the maps that are declared, or given to the token, later.
func (b *subscriber) followMaps() {
	for wait.For(b.ctx, freshFor) {
		b.mu.Lock()
		subs := slices.Collect(maps.Values(b.topics))
		b.mu.Unlock()
		if err := b.cover(subs); err != nil {
			b.cutOff(err)
		}
	}
}

func (b *subscriber) cutOff(cause error) {
	if s := b.session; b.ctx.Err() == nil {
		b.stop()
		s.Logger.Warn("a Redis subscriber was cut off, as it would miss notifications; use a listener for events that must not be lost",
			"caller", s.conn.RemoteAddr().String(), "cause", api.Classify(cause).Message)
		s.seat.HangUp()
	}
}

func (b *subscriber) relay(mapName string, stream api.Stream) error {
	for {
		events, err := stream.Next(b.ctx)
		if err == nil {
			err = b.publish(mapName, events, b.session.recentFlags(b.ctx))
		}
		if err != nil {
			return err
		}
	}
}

func (b *subscriber) publish(mapName string, events []api.Event, flags string) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	out := replies{resp3: b.resp3}
	for i := range events {
		if events[i].Type == api.Missed {
			return fmt.Errorf("it fell %d events behind map %s", events[i].Missed, mapName)
		}
		key := b.session.nameOf(location{mapName, events[i].Key})
		for _, n := range notifications[events[i].Type] {
			if key == "" || strings.IndexByte(flags, n.flag) < 0 {
				continue
			}
			if strings.Contains(flags, "K") {
				b.message(&out, keyspace+key, n.name)
			}
			if strings.Contains(flags, "E") {
				b.message(&out, keyevent+n.name, key)
			}
		}
		if len(out.buffer) >= sendAt || len(out.buffer) > 0 && i == len(events)-1 {
			if err := b.send(out.buffer); err != nil {
				return err
			}
			out.buffer = nil
		}
	}
	return nil
}

func (b *subscriber) send(messages []byte) error {
	if sender := b.session.sender; sender.unsent.Load() > maxUnread {
		return errors.New("it has left 8 MiB unread")
	} else if !sender.send(messages) {
		return errors.New("it does not read")
	}
	return nil
}

func (b *subscriber) message(out *replies, channel, payload string) {
	write := func(texts ...string) {
		out.push(len(texts))
		for _, text := range texts {
			out.text(text)
		}
	}
	if _, ok := b.topics[topic{channel, false}]; ok {
		write("message", channel, payload)
	}
	for t, sub := range b.topics {
		if t.pattern && sub.glob.MatchString(channel) {
			write("pmessage", t.name, channel, payload)
		}
	}
}
