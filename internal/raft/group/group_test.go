package group

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/hashicorp/raft"

	"github.com/paygrid/paygrid/internal/testutil/must"
)

func TestNoElectionTimeoutPassesBeforeTheFirstLeader(t *testing.T) {
	t.Parallel()
	for _, names := range []string{"a", "abc"} {
		c := &cluster{t: t, timing: Timing{Heartbeat: time.Hour}}
		c.bootstrap(names)
		if leader := c.write("one", c.nodes...); leader.id != "a" {
			t.Errorf("%s leads, not the first voter", leader.id)
		}
		c.agree("one", c.nodes...)
	}
}

func TestWritesSurviveTheLeadersDeathAndARestartOfAll(t *testing.T) {
	t.Parallel()
	c := newCluster(t, "abc")
	first := c.write("one", c.nodes...)
	survivors := c.others(first)
	changed := survivors[0].group.Changed()
	must.OK(t, first.host.Close())
	c.write("two", survivors...)
	<-changed
	for _, n := range c.nodes {
		must.OK(t, n.host.Close())
	}
	for _, n := range c.nodes {
		c.restart(n)
	}
	if lines := c.agree("two", c.nodes...); lines[0] != "one" {
		t.Errorf("the replicas hold %v", lines)
	}
}

func TestAFollowerCatchesUpOnMoreThanOneMessageHolds(t *testing.T) {
	t.Parallel()
	c := &cluster{t: t, plain: true, timing: Timing{Heartbeat: 5 * time.Second, SnapshotBytes: 1 << 30}}
	c.bootstrap("abc")
	away := c.others(c.leader(c.nodes...))[0]
	must.OK(t, away.group.Close())
	c.write(padded("largest", 17<<20), c.others(away)...)
	for i := range 5 {
		c.write(padded(fmt.Sprint(i), 600<<10), c.others(away)...)
	}
	c.open(away)
	c.agree("4", c.nodes...)
}

func TestAFollowerThatRestartsInAnIdleGroupLearnsTheCommitIndex(t *testing.T) {
	t.Parallel()
	c := newCluster(t, "abc")
	follower := c.others(c.write("one", c.nodes...))[0]
	c.agree("one", c.nodes...)
	must.OK(t, follower.group.Close())
	c.open(follower)
	c.agree("one", c.nodes...)
}

func TestACutOffLeaderConfirmsNothingAndItsReturnCausesNoElection(t *testing.T) {
	t.Parallel()
	c := newCluster(t, "abc")
	old := c.onLeader(c.nodes, (*node).confirm)
	term := old.group.Raft().CurrentTerm()
	if old.group.ConfirmLeader(t.Context(), term-1) == nil || c.others(old)[0].confirm() == nil {
		t.Error("an old term, or a follower, was confirmed")
	}
	c.isolate(old)
	if err := old.group.ConfirmLeader(t.Context(), term); !errors.Is(err, raft.ErrNotLeader) {
		t.Errorf("a leader that is cut off got %v", err)
	}
	c.write("one", c.others(old)...)
	eventually(t, "the old leader stands again", func() bool { return old.group.Raft().State() == raft.Candidate })
	if got := old.group.Raft().CurrentTerm(); got != term {
		t.Errorf("it raised its term from %d to %d alone, so pre-vote is off", term, got)
	}
	c.faults.Heal()
	c.agree("one", c.nodes...)
}

func TestADeposedLeaderThatDoesNotKnowItIsNotConfirmed(t *testing.T) {
	t.Parallel()
	c := &cluster{t: t, timing: Timing{Heartbeat: time.Hour, Commit: time.Hour}}
	c.bootstrap("abc")
	leader := c.leader(c.nodes...)
	must.OK(t, leader.confirm())
	term := leader.group.Raft().CurrentTerm()
	for _, voter := range c.others(leader) {
		caller := c.others(leader)[0]
		if caller == voter {
			caller = c.others(leader)[1]
		}
		_, err := caller.group.current.Load().call(raft.ServerID(voter.id),
			&raft.RequestVoteRequest{Term: term + 1, LastLogTerm: term + 1, LeadershipTransfer: true})
		must.OK(t, err)
	}
	if err := leader.group.ConfirmLeader(t.Context(), term); !errors.Is(err, raft.ErrNotLeader) {
		t.Errorf("got %v after both followers voted in a later term", err)
	}
}

func TestNonVotersDoNotConfirmALeaderAndOneSilentVoterDoesNotStopIt(t *testing.T) {
	t.Parallel()
	c := &cluster{t: t, timing: Timing{Heartbeat: time.Hour}}
	c.bootstrap("abc")
	leader, learner := c.leader(c.nodes...), c.add("d")
	c.open(learner)
	must.OK(t, leader.group.Raft().AddNonvoter("d", "d", 0, 0).Error())
	c.write("one", leader)
	c.agree("one", c.nodes...)
	for _, silent := range []string{"b", "c"} {
		c.faults.Cut(silent, "a")
		var readers sync.WaitGroup
		for range 20 {
			readers.Go(func() {
				if err := leader.confirm(); err != nil {
					t.Error(err)
				}
			})
		}
		readers.Wait()
		c.faults.Heal()
	}
	must.OK(t, c.nodes[1].group.Close())
	must.OK(t, c.nodes[2].group.Close())
	if leader.confirm() == nil {
		t.Error("a non-voter made a majority")
	}
}

func TestTransferGoesOnlyToALiveVoter(t *testing.T) {
	t.Parallel()
	c := newCluster(t, "abc")
	var successor *node
	c.onLeader(c.nodes, func(n *node) error {
		successor = c.others(n)[1]
		return n.group.Transfer(t.Context(), successor.id)
	})
	dead := c.others(successor)[0]
	must.OK(t, dead.group.Close())
	living := c.others(dead)
	c.onLeader(living, func(n *node) error {
		err := n.group.Transfer(t.Context(), dead.id)
		if err == nil {
			t.Error("a closed replica took over")
		} else if !errors.Is(err, ErrNoSuccessor) {
			return err
		}
		return n.group.Transfer(t.Context(), "")
	})
	c.write("one", living...)
}

func TestAStuckTransferRestartsTheGroupUnseenByItsStateMachine(t *testing.T) {
	t.Parallel()
	c := newCluster(t, "a")
	leader := c.write("one", c.nodes...)
	must.OK(t, leader.compact())
	c.write("two", leader)
	stuck := leader.group.Raft()
	must.OK(t, stuck.AddNonvoter("absent", "absent", 0, 0).Error())
	// The first request to catch the peer up stays in raft's channel, and the next blocks on it for
	// good, with writes refused.
	for range 2 {
		c.leader(leader)
		if stuck.LeadershipTransferToServer("absent", "absent").Error() == nil {
			t.Fatal("an absent peer took over")
		}
	}
	eventually(t, "the group restarts", func() bool { return leader.group.Raft() != stuck })
	c.write("three", leader)
	if lines, restores := leader.ledger.read(); !slices.Equal(lines, []string{"one", "two", "three"}) || restores != 0 {
		t.Errorf("the state machine saw %v and %d restores", lines, restores)
	}
}

func TestEveryProposalEndsWhenItsGroupCloses(t *testing.T) {
	t.Parallel()
	c := newCluster(t, "a")
	n := c.leader(c.nodes...)
	eventually(t, "all is applied", func() bool { return n.group.Raft().AppliedIndex() == n.group.Raft().LastIndex() })
	n.ledger.gate.Lock()
	var futures []raft.ApplyFuture
	for range 30 {
		last := n.group.Raft().LastIndex()
		futures = append(futures, n.group.Apply([]byte("x"), 0))
		eventually(t, "it waits to be applied", func() bool { return n.group.Raft().AppliedIndex() > last })
	}
	var closer sync.WaitGroup
	closer.Go(func() { _ = n.group.Close() })
	eventually(t, "it steps down", func() bool { return n.group.Raft().State() != raft.Leader })
	n.ledger.gate.Unlock()
	for _, future := range futures {
		must.OK(t, future.Error())
	}
	closer.Wait()
	if err := n.group.Apply([]byte("late"), 0).Error(); !errors.Is(err, raft.ErrNotLeader) {
		t.Errorf("after the close, got %v", err)
	}
}

func TestAGroupClosesWithoutWaitingOutTheLeaseOfALeaderThatIsCutOff(t *testing.T) {
	t.Parallel()
	c := &cluster{t: t, timing: Timing{Heartbeat: time.Hour}}
	c.bootstrap("abc")
	n := c.leader(c.nodes...)
	c.isolate(n)
	future := n.group.Apply([]byte("x"), 0)
	var closer sync.WaitGroup
	closer.Go(func() { _ = n.group.Close() })
	if err := future.Error(); !errors.Is(err, raft.ErrLeadershipLost) {
		t.Errorf("got %v", err)
	}
	closer.Wait()
}

func TestALateHandOverIsIgnored(t *testing.T) {
	t.Parallel()
	c := &cluster{t: t, timing: Timing{Heartbeat: time.Hour}}
	c.bootstrap("abc")
	c.write("one", c.nodes...)
	if _, err := c.nodes[1].group.current.Load().call("c", &raft.TimeoutNowRequest{}); err == nil {
		t.Error("a follower made another stand for election")
	}
}

func TestARestartedGroupElectsAtOnceAndARestartedFollowerDeposesNobody(t *testing.T) {
	t.Parallel()
	c := &cluster{t: t, timing: Timing{Heartbeat: time.Hour}}
	c.bootstrap("abc")
	first, behind, last := c.nodes[0], c.nodes[1], c.nodes[2]
	c.agree("before", c.write("before", first), behind)
	must.OK(t, behind.group.Close()) // so that the vote cannot split
	c.write("missed", first)
	must.OK(t, first.group.Close(), last.group.Close())
	c.open(behind)
	c.open(last)
	c.agree("after", c.write("after", last), behind)

	term := last.group.Raft().CurrentTerm()
	c.restart(behind)
	eventually(t, "it stands", func() bool { return behind.group.Raft().State() == raft.Candidate || behind.group.Leader() != "" })
	c.agree("still", c.write("still", last), behind)
	if now := last.group.Raft().CurrentTerm(); now != term {
		t.Errorf("the term rose from %d to %d", term, now)
	}
}
