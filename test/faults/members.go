package faults

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/paygrid/paygrid/client"
	"github.com/paygrid/paygrid/cluster"
	"github.com/paygrid/paygrid/grid"
	"github.com/paygrid/paygrid/internal/dev/localcluster"
	"github.com/paygrid/paygrid/internal/kv/api"
)

// probeKeys is how many keys it takes to write to every shard, until there are dozens.
const probeKeys = 256

// A member is a node, with the ways to call it.
type member struct {
	*localcluster.Node
	pinned    *grid.Grid // asks only this node, also when it is cut off
	roaming   *grid.Grid // fails over to the others
	redis     *redis.Client
	hazelcast *hazelcastClient

	down     bool // by a fault
	stopping bool // it was sent SIGTERM
	removed  bool // it stops by itself once it holds nothing
}

func (m *member) anyGrid() *grid.Grid {
	if rand.IntN(4) == 0 {
		return m.roaming
	}
	return m.pinned
}

func (s *stage) enrol(ctx context.Context, node *localcluster.Node) error {
	servers := []string{node.URL}
	for _, other := range staying(s.members) {
		servers = append(servers, other.URL)
	}
	var grids []*grid.Grid
	for _, servers := range [][]string{servers[:1], servers} {
		c, err := client.Connect(ctx, client.Options{Servers: servers, TLS: s.tls})
		if err != nil {
			return err
		}
		s.stops, grids = append(s.stops, c.Close), append(grids, c.Grid())
	}
	m := &member{
		Node: node, pinned: grids[0], roaming: grids[1], redis: s.connectRedis(node.RESPAddr),
		hazelcast: &hazelcastClient{node.HazelcastAddr, s.tls, make(chan *hazelcastConn, idleConnections)},
	}
	s.members, s.stops = append(s.members, m), append(s.stops, m.hazelcast.close, func() { _ = m.redis.Close() })
	s.publishMembers()
	return nil
}

func (s *stage) publishMembers() { s.serving.Store(new(staying(s.members))) }

// lineUp shuffles the members. The second is one that stays, so that it can be asked to serve.
func (s *stage) lineUp(choice int) []*member {
	members := slices.Clone(s.members)
	rand.New(rand.NewPCG(uint64(choice), 0)).Shuffle(len(members), func(i, j int) { members[i], members[j] = members[j], members[i] })
	keepSecond(members)
	return members
}

func keepSecond(members []*member) {
	i := 1 + slices.IndexFunc(members[1:], func(m *member) bool { return !m.removed })
	members[1], members[i] = members[i], members[1]
}

// putLeaderFirst reports whether it found a member that leads a shard.
func (s *stage) putLeaderFirst(ctx context.Context, members []*member) bool {
	ctx, cancel := context.WithTimeout(ctx, tryFor)
	defer cancel()
	var status api.ClusterStatus
	if members[1].Get(ctx, "/v1/cluster", &status) != nil {
		return false
	}
	for i, m := range members {
		if slices.ContainsFunc(status.Shards, func(shard api.ShardStatus) bool { return shard.Leader == m.Name }) {
			members[0], members[i] = m, members[0]
			keepSecond(members)
			return true
		}
	}
	return false
}

// mend undoes every fault, and waits until each node serves.
func (s *stage) mend(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	s.network.heal()
	for _, m := range s.members {
		_ = m.Signal(syscall.SIGCONT) // it may be down
	}
	for _, m := range s.members {
		if m.down && !m.stopping {
			if err := m.restart(); err != nil {
				return err
			}
		}
	}
	for _, m := range s.members {
		if !m.down {
			continue
		}
		if !await(ctx, func() bool { return !m.Running() }) {
			return fmt.Errorf("%s did not stop after SIGTERM; its log ends:\n%s", m.Name, m.LogTail())
		}
		if err := m.restart(); err != nil {
			return err
		}
	}
	for _, m := range staying(s.members) {
		if err := m.WaitReady(ctx); err != nil {
			return err
		}
	}
	if err := s.awaitWrites(ctx, staying(s.members)[0]); err != nil {
		return err
	}
	return cmp.Or(s.checkAlive(), s.checkFormat(ctx))
}

func (m *member) restart() error {
	m.down, m.stopping = false, false
	return m.Start()
}

// checkAlive fails if a node has ended by itself, unless that was because it was removed.
func (s *stage) checkAlive() error {
	for _, m := range slices.Clone(s.members) {
		if m.Running() {
			continue
		}
		if !m.removed || !strings.Contains(m.LogTail(), cluster.ErrRemoved.Error()) {
			return fmt.Errorf("%s ended by itself; its log ends:\n%s", m.Name, m.LogTail())
		}
		s.members = slices.DeleteFunc(s.members, func(other *member) bool { return other == m })
	}
	return nil
}

// awaitWrites returns once every shard has taken a write through a member.
func (s *stage) awaitWrites(ctx context.Context, through *member) (err error) {
	values := map[int]string{}
	for key := range probeKeys {
		values[key] = ""
	}
	if !await(ctx, func() bool {
		attempt, cancel := context.WithTimeout(ctx, 10*time.Second)
		defer cancel()
		err = grid.NewMap[int, string](through.pinned, "probes").PutMany(attempt, values)
		return err == nil
	}) {
		return fmt.Errorf("writes through %s did not resume: %w", through.Name, err)
	}
	return nil
}

// command repeats an operator's request until it is taken. A node that is gone needs nothing more.
func (s *stage) command(ctx context.Context, method, path, body string) error {
	last, err := s.insistHTTP(ctx, request{method: method, path: path, body: body}, func(r reply) bool { return r.Code < 500 })
	if err == nil && last.Code/100 != 2 && last.Code != http.StatusNotFound {
		return fmt.Errorf("%s %s: %d %s", method, path, last.Code, last.Detail)
	}
	return err
}
