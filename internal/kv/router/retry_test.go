package router_test

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/paygrid/paygrid/cluster"
	"github.com/paygrid/paygrid/gridtest"
	"github.com/paygrid/paygrid/internal/fsm/command"
	"github.com/paygrid/paygrid/internal/kv/api"
	"github.com/paygrid/paygrid/internal/testutil/shardtest"
)

// untimed is an ID as the first release's clients make them.
var untimed = command.RequestID{1, 2, 3}

// retryOf applies a first try, and returns the retry of a caller that never heard its answer.
func (r *rig) retryOf(via *shardtest.Node, id command.RequestID) command.Request {
	request := increment("n")
	request.ID = id
	r.write(via, request)
	request.Age = time.Millisecond
	return request
}

// forget makes the shard drop what it remembers of earlier requests.
func (r *rig) forget(via *shardtest.Node) {
	r.Advance(2 * time.Minute)
	r.write(via, increment("other"))
}

func (r *rig) wantUnknownAndOnce(via *shardtest.Node, err error) {
	r.t.Helper()
	r.wantValue(via, "n", "1")
	if !errors.Is(err, api.ErrUnknown) {
		r.t.Fatalf("the retry ended with %v", err)
	}
}

func TestAPromptRetryGetsTheFirstAnswer(t *testing.T) {
	r := start(t, 1)
	leader, others := r.Leader(0)
	retry := r.retryOf(leader, command.NewRequestID(leader.Clock.Wall()))
	if result := r.write(others[0], retry); string(result[0].Value) != "1" {
		t.Fatalf("got %+v", result)
	}
	r.wantValue(leader, "n", "1")
}

func TestARetryWhoseFirstTryNeverArrivedIsApplied(t *testing.T) {
	r := start(t, 1)
	leader, others := r.Leader(0)
	r.write(leader, increment("other"))
	r.forget(leader)
	retry := increment("n")
	retry.ID, retry.Age = command.NewRequestID(leader.Clock.Wall()), time.Millisecond
	r.write(others[0], retry)
	r.wantValue(leader, "n", "1")
}

// send starts a write, and returns once it has had time to be held up.
func (r *rig) send(via *shardtest.Node, request command.Request) <-chan error {
	sent, done := via.Clock.Monotonic(), make(chan error, 1)
	go func() {
		_, err := r.routers[via].Write(r.ctx, r.catalog, request)
		done <- err
	}()
	gridtest.Eventually(r.t, "the write has waited", func() bool { return via.Clock.Monotonic()-sent > time.Second })
	return done
}

func TestARetryThatWaitsForALeaderIsNotAppliedTwice(t *testing.T) {
	r := start(t, 1)
	leader, others := r.Leader(0)
	began, retry := time.Now(), r.retryOf(leader, untimed)
	// While no two clocks agree, no node begins a term, and each turns the retry away at once.
	// The leader's stays, or it would hand over to a node that has yet to hear of the change.
	others[1].Clock.SetSkew(-time.Hour)
	others[0].Clock.SetSkew(-2 * time.Hour)
	for _, n := range r.Nodes {
		gridtest.Eventually(t, "each node has seen three different clocks", func() bool {
			return len(slices.DeleteFunc(n.Cluster.Members(), func(m cluster.Member) bool { return m.Skew.Abs() < time.Minute })) == 2
		})
	}
	r.Isolate(leader)
	gridtest.Eventually(t, "the leader has stepped down", func() bool { return leader.Cluster.Leader(0) != leader.Cluster.NodeID() })
	r.Faults.Heal()
	gridtest.Eventually(t, "the nodes reach each other", func() bool {
		return !slices.ContainsFunc(others[1].Cluster.Members(), func(m cluster.Member) bool { return m.State != "alive" })
	})
	retry.Age = time.Since(began)
	done := r.send(others[1], retry)
	r.Advance(2 * time.Minute)
	others[1].Clock.SetSkew(0)
	others[0].Clock.SetSkew(0)
	r.wantUnknownAndOnce(leader, <-done)
}

func TestARetryThatWaitsForAPartitionToHealIsNotAppliedTwice(t *testing.T) {
	r := start(t, 1)
	leader, others := r.Leader(0)
	retry := r.retryOf(leader, command.NewRequestID(leader.Clock.Wall()))
	r.Isolate(others[0])
	done := r.send(others[0], retry)
	r.forget(leader)
	r.Faults.Heal()
	r.wantUnknownAndOnce(leader, <-done)
}

func TestARetryThatIsHeldWhereNobodySeesItIsNotAppliedTwice(t *testing.T) {
	r := start(t, 1)
	leader, others := r.Leader(0)
	retry := r.retryOf(leader, command.NewRequestID(leader.Clock.Wall()))
	r.forget(leader) // while the retry lies in a socket, or in a frozen process
	_, err := r.routers[others[0]].Write(r.ctx, r.catalog, retry)
	r.wantUnknownAndOnce(leader, err)
}
