package cardpay

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/paygrid/paygrid/internal/base/format"
	"github.com/paygrid/paygrid/internal/base/wait"
	"github.com/paygrid/paygrid/plugin"
)

// Settings differ between nodes during a rolling restart, and the node that changes a payment must not
// decide alone whether its merchant hears of that. So a node that starts swaps the names of its merchants
// with each member, and an event is queued if any of them has its merchant.

const (
	merchantsCall = "notify.merchants"
	swapTimeout   = time.Second
	swapEvery     = 5 * time.Second // with a member that has not answered
)

type merchantList struct {
	Member    plugin.Member
	Merchants []string
}

// peerMerchants are those that other nodes have in their settings, and this one lacks.
type peerMerchants struct {
	all atomic.Pointer[map[string]bool]

	mu       sync.Mutex
	byMember map[string][]string
}

func (p *peerMerchants) has(merchant string) bool { return (*p.all.Load())[merchant] }

func (p *peerMerchants) heardFrom(member string) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	_, heard := p.byMember[member]
	return heard
}

func (p *peerMerchants) update(change func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	change()
	all := map[string]bool{}
	for _, merchants := range p.byMember {
		for _, merchant := range merchants {
			all[merchant] = true
		}
	}
	p.all.Store(&all)
}

// shareMerchants returns once the members that are up have been tried, and goes on with the others.
func (s *service) shareMerchants() {
	peers := &s.notifier.peers
	peers.update(func() { peers.byMember = map[string][]string{} })
	own, _ := json.Marshal(merchantList{s.host.Self(), slices.Collect(maps.Keys(s.notifier.endpoints))}) // text always encodes
	s.host.Answer(merchantsCall, func(_ context.Context, theirs []byte) ([]byte, error) { return own, s.hearMerchants(theirs) })
	s.host.Notify(func(event plugin.Event) {
		if event.Type == plugin.MemberLeft {
			peers.update(func() { delete(peers.byMember, event.Member.ID) })
		}
	})
	if !s.swapMerchants(own) {
		s.workers.Go(func() {
			for wait.For(s.background, swapEvery) && !s.swapMerchants(own) {
			}
		})
	}
}

// swapMerchants reports whether every member had been heard from. One that joins later calls by itself.
func (s *service) swapMerchants(own []byte) (done bool) {
	if s.host.Format() < format.V2 {
		return false
	}
	ctx, cancel := context.WithTimeout(s.background, swapTimeout)
	defer cancel()
	var calls sync.WaitGroup
	defer calls.Wait()
	self := s.host.Self().ID
	unheard := slices.DeleteFunc(s.host.Members(), func(m plugin.Member) bool { return m.ID == self || s.notifier.peers.heardFrom(m.ID) })
	for _, member := range unheard {
		if member.State == "dead" {
			continue
		}
		calls.Go(func() {
			theirs, err := s.host.Call(ctx, member.ID, merchantsCall, own)
			if err == nil {
				err = s.hearMerchants(theirs)
			}
			if err != nil { // as when it is starting too
				s.logger.Debug("a node has not yet said which merchants it notifies", "node", member.Name, "error", err)
			}
		})
	}
	return len(unheard) == 0
}

func (s *service) hearMerchants(message []byte) error {
	var theirs merchantList
	if err := json.Unmarshal(message, &theirs); err != nil {
		return err
	}
	n := &s.notifier
	lacking := slices.Clone(slices.DeleteFunc(theirs.Merchants, func(merchant string) bool { return n.endpoints[merchant] != nil }))
	if len(lacking) > 0 {
		s.logger.Warn("another node has merchants under notify that this one lacks; their events wait on this node's shards until it has them too",
			"other", theirs.Member.Name, "merchants", len(lacking), "first", slices.Min(lacking))
	}
	n.peers.update(func() { n.peers.byMember[theirs.Member.ID] = lacking })
	return nil
}
