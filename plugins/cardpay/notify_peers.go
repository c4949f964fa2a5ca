package cardpay

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/paygrid/paygrid/grid"
	"github.com/paygrid/paygrid/internal/base/format"
	"github.com/paygrid/paygrid/internal/base/wait"
	"github.com/paygrid/paygrid/plugin"
)

// Settings differ between nodes until all have reloaded, and the node that changes a payment must not
// decide alone whether its merchant hears of that. So a node that starts, or gets other merchants, swaps
// their names with each member, and an event is queued if any of them has its merchant.

const (
	merchantsCall = "notify.merchants"
	swapTimeout   = time.Second
	swapEvery     = 5 * time.Second // with a member that has not answered
)

type merchantList struct {
	Member    plugin.Member
	Merchants []string // sorted
	// Of two lists from one Process, that with more Reloads is the later, whichever arrives first.
	Process string
	Reloads int
}

// peerMerchants are those that any node has in its settings.
type peerMerchants struct {
	all     atomic.Pointer[map[string]bool]
	changed chan struct{} // this node's own list

	mu     sync.Mutex
	own    merchantList
	others map[string]merchantList // by member
	told   map[string]int          // the Reloads of the last list that each member has taken
}

func (p *peerMerchants) update(change func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	change()
	all := map[string]bool{}
	for _, list := range append(slices.Collect(maps.Values(p.others)), p.own) {
		for _, merchant := range list.Merchants {
			all[merchant] = true
		}
	}
	p.all.Store(&all)
}

// untold returns this node's list, and those of some members that lack it.
func (p *peerMerchants) untold(members []plugin.Member) (merchantList, []plugin.Member) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.own, slices.DeleteFunc(members, func(m plugin.Member) bool {
		reloads, told := p.told[m.ID]
		return m.ID == p.own.Member.ID || told && reloads == p.own.Reloads
	})
}

func (s *service) startNotify() {
	s.notifier.queue = grid.NewQueue[notice[payment]](s.host.Grid(), notifyQueue)
	peers := &s.notifier.peers
	peers.changed, peers.others, peers.told = make(chan struct{}, 1), map[string]merchantList{}, map[string]int{}
	peers.update(func() { peers.own.Member = s.host.Self() })
	s.host.Notify(func(event plugin.Event) {
		if event.Type == plugin.MemberLeft {
			peers.update(func() { delete(peers.others, event.Member.ID) })
		}
	})
	s.workers.Go(func() {
		for s.background.Err() == nil {
			select {
			case <-s.background.Done():
			case <-peers.changed:
				for wait.For(s.background, swapEvery) && !s.swapMerchants() {
				}
			}
		}
	})
}

// shareMerchants returns once the members that are up have been tried, and goes on with the others.
func (s *service) shareMerchants(next *setup) {
	peers, merchants := &s.notifier.peers, slices.Sorted(maps.Keys(next.endpoints))
	peers.update(func() {
		if peers.own.Process == "" {
			peers.own.Process = rand.Text()
		} else if !slices.Equal(peers.own.Merchants, merchants) {
			peers.own.Reloads++
		}
		peers.own.Merchants = merchants
	})
	s.host.Answer(merchantsCall, func(_ context.Context, theirs []byte) ([]byte, error) {
		own, _ := peers.untold(nil)
		encoded, _ := json.Marshal(own) // text always encodes
		return encoded, s.hearMerchants(theirs)
	})
	if !s.swapMerchants() {
		wait.Signal(peers.changed)
	}
}

// swapMerchants reports whether every member had this node's list. One that joins later calls by itself.
func (s *service) swapMerchants() (done bool) {
	if s.host.Format() < format.V2 {
		return false
	}
	ctx, cancel := context.WithTimeout(s.background, swapTimeout)
	defer cancel()
	var calls sync.WaitGroup
	defer calls.Wait()
	peers := &s.notifier.peers
	own, untold := peers.untold(s.host.Members())
	encoded, _ := json.Marshal(own) // text always encodes
	for _, member := range untold {
		if member.State == "dead" {
			continue
		}
		calls.Go(func() {
			theirs, err := s.host.Call(ctx, member.ID, merchantsCall, encoded)
			if err == nil {
				err = s.hearMerchants(theirs)
			}
			if err != nil { // as when it is starting too
				s.logger.Debug("a node has not yet said which merchants it notifies", "node", member.Name, "error", err)
				return
			}
			peers.update(func() { peers.told[member.ID] = max(peers.told[member.ID], own.Reloads) })
		})
	}
	return len(untold) == 0
}

func (s *service) hearMerchants(message []byte) error {
	var theirs merchantList
	if err := json.Unmarshal(message, &theirs); err != nil {
		return err
	}
	peers, endpoints, news := &s.notifier.peers, s.setup().endpoints, false
	peers.update(func() {
		known, heard := peers.others[theirs.Member.ID]
		if news = !heard || known.Process != theirs.Process || known.Reloads < theirs.Reloads; news {
			peers.others[theirs.Member.ID] = theirs
		}
	})
	lacking := slices.DeleteFunc(slices.Clone(theirs.Merchants), func(merchant string) bool { return endpoints[merchant] != nil })
	if news && len(lacking) > 0 {
		level := slog.LevelWarn
		if theirs.Reloads > 0 { // this node's own reload is likely a moment away
			level = slog.LevelInfo
		}
		s.logger.Log(s.background, level, "another node has merchants under notify that this one lacks; their events wait on this node's shards until it has them too",
			"other", theirs.Member.Name, "merchants", len(lacking), "first", slices.Min(lacking))
	}
	return nil
}
