package node

import (
	"log/slog"
	"slices"

	"github.com/paygrid/paygrid/plugin"
)

// eventBacklog is how far a plugin may fall behind in hearing events before it loses some.
const eventBacklog = 1024

func (n *Node) members() []plugin.Member {
	var members []plugin.Member
	for _, m := range n.cluster.Members() {
		members = append(members, plugin.Member{ID: m.ID, Name: m.Name, Zone: m.Zone, State: m.State})
	}
	return members
}

// others returns the IDs of the other members that are not dead.
func (n *Node) others() (ids []string) {
	for _, m := range n.cluster.Members() {
		if m.ID != n.cluster.NodeID() && m.State != "dead" {
			ids = append(ids, m.ID)
		}
	}
	return ids
}

func (n *Node) self() plugin.Member {
	members := n.members()
	if i := slices.IndexFunc(members, func(m plugin.Member) bool { return m.ID == n.cluster.NodeID() }); i >= 0 {
		return members[i]
	}
	return plugin.Member{ID: n.cluster.NodeID(), Name: n.cluster.Name(), Zone: n.config.Node.Zone}
}

// notify gives hear each later event. Those announced before the node stops are all delivered.
func (n *Node) notify(logger *slog.Logger, hear func(plugin.Event)) {
	events := make(chan plugin.Event, eventBacklog)
	n.plugins.mu.Lock()
	defer n.plugins.mu.Unlock()
	n.plugins.hearers = append(n.plugins.hearers, events)
	deliver := func(event plugin.Event) {
		defer func() {
			if cause := recover(); cause != nil {
				logger.Error("panicked on an event", "event", event.Type, "cause", cause)
			}
		}()
		hear(event)
	}
	n.workers.Go(func() {
		for n.ctx.Err() == nil || len(events) > 0 {
			select {
			case event := <-events:
				deliver(event)
			case <-n.ctx.Done():
			}
		}
	})
}

func (n *Node) announce(eventType plugin.EventType, member plugin.Member) {
	n.plugins.mu.Lock()
	defer n.plugins.mu.Unlock()
	for _, events := range n.plugins.hearers {
		select {
		case events <- plugin.Event{Type: eventType, Member: member}:
		default:
			n.logger.Error("a plugin is stuck in hearing an event, and misses this one", "event", eventType)
		}
	}
}

// announceMembers turns each change of the member list into events.
func (n *Node) announceMembers(known []plugin.Member) {
	for n.ctx.Err() == nil {
		changed := n.cluster.Changed()
		current := n.members()
		for _, m := range current {
			switch i := slices.IndexFunc(known, func(k plugin.Member) bool { return k.ID == m.ID }); {
			case i < 0:
				n.announce(plugin.MemberJoined, m)
			case m.State == "dead" && known[i].State != "dead":
				n.announce(plugin.MemberDown, m)
			case m.State != "dead" && known[i].State == "dead":
				n.announce(plugin.MemberUp, m)
			}
		}
		for _, k := range known {
			if !slices.ContainsFunc(current, func(m plugin.Member) bool { return m.ID == k.ID }) {
				n.announce(plugin.MemberLeft, k)
			}
		}
		known = current
		select {
		case <-changed:
		case <-n.ctx.Done():
		}
	}
}
