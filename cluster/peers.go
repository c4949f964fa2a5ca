package cluster

import (
	"cmp"
	"maps"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/paygrid/paygrid/internal/base/clock"
	"github.com/paygrid/paygrid/internal/raft/group"
)

const (
	deadAfter     = 2 * time.Second // and only if gossip has given the node up as well
	forgetAfter   = time.Minute     // for nodes that are not members
	sampleExpires = 10 * time.Minute
)

// A contact says where a node listens, and what it runs.
type contact struct {
	ID        string            `json:"id"`
	Addr      string            `json:"addr"`
	Start     uint64            `json:"start"` // counts the node's starts, so that a newer address wins
	Advertise map[string]string `json:"advertise,omitempty"`
	Format    int               `json:"format,omitempty"`  // the highest that it reads
	Version   string            `json:"version,omitempty"` // of its release
	Plugins   map[string]int    `json:"plugins,omitempty"` // for as long as the members' record cannot hold them
}

// A peer is what this node has seen of another.
type peer struct {
	contact
	member   bool
	gossiped int // how many of its runs gossip holds to be alive

	up, dead bool
	since    time.Time     // when up last changed
	downAt   time.Duration // the same, on the node's clock
	calling  bool          // a heartbeat is on its way
	leaving  bool
	leads    map[group.ID]uint64 // with the term

	offset  time.Duration // its wall clock, less our monotonic clock
	sampled time.Time
}

// peers is the address book, with each peer's health and clock.
type peers struct {
	clock   *clock.Clock
	changed func()
	clocks  atomic.Pointer[clocks]

	mu     sync.Mutex
	byID   map[string]*peer
	quorum int
}

func newPeers(clock *clock.Clock, contacts []contact, changed func()) *peers {
	p := &peers{clock: clock, changed: changed, byID: map[string]*peer{}, quorum: 1}
	p.clocks.Store(&clocks{quorum: 2}) // a node without a cluster trusts nothing
	for _, contact := range contacts {
		p.learn(contact, false)
	}
	return p
}

func (p *peers) get(id string) peer {
	p.mu.Lock()
	defer p.mu.Unlock()
	if known := p.byID[id]; known != nil {
		return *known
	}
	return peer{}
}

func (p *peers) address(id string) string { return p.get(id).Addr }

func (p *peers) all() []peer {
	p.mu.Lock()
	defer p.mu.Unlock()
	all := make([]peer, 0, len(p.byID))
	for _, known := range p.byID {
		all = append(all, *known)
	}
	slices.SortFunc(all, func(a, b peer) int { return cmp.Compare(a.ID, b.ID) })
	return all
}

// update edits a peer, adding it if need be, and announces what Members would show differently.
func (p *peers) update(id string, edit func(*peer)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.byID[id] == nil && len(p.byID) >= 4*maxMembers {
		return
	}
	known := p.entry(id)
	old := *known
	edit(known)
	if known.up != old.up {
		known.since, known.downAt = time.Now(), p.clock.Monotonic()
	}
	known.dead = !known.up && known.gossiped == 0 && time.Since(known.since) > deadAfter
	if known.sampled != old.sampled {
		p.publishClocks()
	}
	if known.member && (known.up != old.up || known.dead != old.dead || known.Addr != old.Addr || !maps.Equal(known.Advertise, old.Advertise)) {
		p.changed()
	}
}

// reachableAt gives the ports that are bound to every interface the host of the cluster address.
func reachableAt(clusterAddr string, ports map[string]string) map[string]string {
	own, _, _ := net.SplitHostPort(clusterAddr)
	ports = maps.Clone(ports)
	for protocol, address := range ports {
		if host, port, _ := net.SplitHostPort(address); net.ParseIP(host).IsUnspecified() {
			ports[protocol] = net.JoinHostPort(own, port)
		}
	}
	return ports
}

func (p *peers) entry(id string) *peer {
	if p.byID[id] == nil {
		p.byID[id] = &peer{contact: contact{ID: id}, since: time.Now(), downAt: p.clock.Monotonic()}
	}
	return p.byID[id]
}

// learn notes an address. What a node says itself always counts; hearsay, only if it is newer.
func (p *peers) learn(heard contact, direct bool) {
	p.update(heard.ID, func(known *peer) {
		if direct || heard.Start > known.Start {
			known.contact = heard
		}
	})
}

func (p *peers) setMembers(s *state, self string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, known := range p.byID {
		known.member = false
	}
	for _, m := range s.Members {
		if m.ID != self {
			p.entry(m.ID).member = true
		}
	}
	// As many clocks as the smallest shard needs votes, so that no shard with a quorum waits for clocks.
	p.quorum = len(s.Members)
	for _, g := range s.Groups[1:] {
		p.quorum = min(p.quorum, min(len(g.Target), len(g.Holders)-len(g.Joining))/2+1)
	}
	p.publishClocks()
}

func (p *peers) publishClocks() {
	published := &clocks{quorum: p.quorum}
	for _, known := range p.byID {
		if known.member && !known.sampled.IsZero() {
			published.offsets = append(published.offsets, known.offset)
		}
	}
	p.clocks.Store(published)
}

func (p *peers) forgetStrangers() {
	p.mu.Lock()
	defer p.mu.Unlock()
	maps.DeleteFunc(p.byID, func(_ string, known *peer) bool {
		return !known.member && known.gossiped == 0 && time.Since(known.since) > forgetAfter
	})
}

func (p *peers) leaderOf(id group.ID) string {
	p.mu.Lock()
	defer p.mu.Unlock()
	leader, newest := "", uint64(0)
	for _, known := range p.byID {
		if term := known.leads[id]; known.up && known.member && term > newest {
			leader, newest = known.ID, term
		}
	}
	return leader
}

// contacts returns the addresses of the members, this node's first.
func (c *Cluster) contacts() []contact {
	contacts := []contact{c.self}
	for _, p := range c.peers.all() {
		if p.member && p.Addr != "" {
			contacts = append(contacts, p.contact)
		}
	}
	return contacts
}
