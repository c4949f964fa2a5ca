package resp

import (
	"regexp"
	"slices"
	"strings"

	"github.com/paygrid/paygrid/internal/kv/api"
	"github.com/paygrid/paygrid/internal/server/auth"
)

const maxSubscriptions = 1000

// A topic is a channel, or a pattern of channels.
type topic struct {
	name    string
	pattern bool
}

type subscription struct {
	glob    *regexp.Regexp // of a pattern
	keys    string         // what all of its keys start with
	release func()
}

func errNoChannel(name string) error {
	return errorf("ERR nothing is published on '%.64s'; paygrid has %sKEY, and %s with set, del, expired, evicted or new", name, keyspace, keyevent)
}

func (s *session) parseTopic(t topic) (sub subscription, err error) {
	prefix := t.name
	if t.pattern {
		if sub.glob, prefix, err = compileGlob(t.name); err != nil {
			return sub, err
		}
	} else if len(t.name) > 2*api.MaxKey {
		return sub, errNoChannel(t.name)
	}
	if keys, ok := strings.CutPrefix(prefix, keyspace); ok {
		if sub.keys = keys; t.pattern && !strings.Contains(keys, ":") {
			return sub, nil
		}
		mapName := s.locate(keys).mapName
		if err := s.caller.Allow(auth.Read, auth.Resource{Map: mapName}); err != nil {
			return sub, s.forbidden(mapName, err)
		}
		return sub, nil
	}
	if t.pattern && strings.HasPrefix(keyspace, prefix) {
		return sub, nil
	}
	for _, list := range notifications {
		for _, n := range list {
			if channel := keyevent + n.name; channel == t.name || t.pattern && sub.glob.MatchString(channel) {
				return sub, nil
			}
		}
	}
	return sub, errNoChannel(t.name)
}

// subscribe answers once the watches have begun, so every later change is heard.
func subscribe(reply string, pattern bool) func(*session, []string) error {
	return func(s *session, names []string) error {
		if s.subscriber == nil {
			s.subscriber = newSubscriber(s)
		}
		defer s.stopIfUnsubscribed()
		b := s.subscriber
		if len(b.topics)+len(names) > maxSubscriptions {
			return errorf("ERR a connection has room for %d channels and patterns", maxSubscriptions)
		}
		subs, err := s.prepare(names, pattern)
		if err != nil {
			return err
		}
		b.mu.Lock()
		defer b.mu.Unlock()
		for i, name := range names {
			b.remove(topic{name, pattern})
			b.topics[topic{name, pattern}] = subs[i]
			s.confirm(reply, &name, len(b.topics))
		}
		s.send()
		return nil
	}
}

// prepare readies all of a command's subscriptions, or none.
func (s *session) prepare(names []string, pattern bool) (subs []subscription, err error) {
	defer func() {
		for i := 0; err != nil && i < len(subs); i++ {
			subs[i].release()
		}
	}()
	for _, name := range names {
		sub, err := s.parseTopic(topic{name, pattern})
		if err == nil {
			sub.release, err = s.permit.Account().Stand(argumentWeight + keyWeight*len(name))
		}
		if err != nil {
			return subs, err
		}
		subs = append(subs, sub)
	}
	if _, err := s.readFlags(s.ctx); err != nil {
		return subs, err
	}
	return subs, s.subscriber.cover(subs)
}

func unsubscribe(reply string, pattern bool) func(*session, []string) error {
	return func(s *session, names []string) error {
		b := s.subscriber
		if b == nil {
			b = new(subscriber)
		}
		defer s.stopIfUnsubscribed()
		b.mu.Lock()
		defer b.mu.Unlock()
		if len(names) == 0 {
			for t := range b.topics {
				if t.pattern == pattern {
					names = append(names, t.name)
				}
			}
			if slices.Sort(names); len(names) == 0 {
				s.confirm(reply, nil, len(b.topics))
			}
		}
		for _, name := range names {
			b.remove(topic{name, pattern})
			s.confirm(reply, &name, len(b.topics))
		}
		return nil
	}
}

func (s *session) confirm(reply string, name *string, count int) {
	s.out.push(3)
	if s.out.text(reply); name == nil {
		s.out.null()
	} else {
		s.out.text(*name)
	}
	s.out.integer(int64(count))
}

func (s *session) stopIfUnsubscribed() {
	if s.subscriber != nil && len(s.subscriber.topics) == 0 {
		s.stopSubscriber()
	}
}

func (s *session) stopSubscriber() {
	if b := s.subscriber; b != nil {
		b.stop()
		b.running.Wait()
		for t := range b.topics {
			b.remove(t)
		}
		s.subscriber = nil
	}
}
