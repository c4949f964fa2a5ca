package group

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/hashicorp/raft"

	"github.com/paygrid/paygrid/internal/testutil/must"
)

const testFork ID = 2

// A forkingLedger makes a copy of itself at the command "fork".
type forkingLedger struct {
	*ledger
	forks []Fork
	gate  <-chan struct{} // unless nil, the copy's base is written only once it closes
}

func (l *forkingLedger) Apply(entry *raft.Log) any {
	if l.ledger.Apply(entry); string(entry.Data) == "fork" {
		lines, _ := l.read()
		l.forks = append(l.forks, Fork{testFork, []string{"a", "b", "c"}, gatedLedger{&ledger{lines: lines}, l.gate}})
	}
	return nil
}

func (l *forkingLedger) Forks() (forks []Fork) {
	forks, l.forks = l.forks, nil
	return forks
}

type gatedLedger struct {
	*ledger
	gate <-chan struct{}
}

func (l gatedLedger) Snapshot() (raft.FSMSnapshot, error) {
	lines, _ := l.read()
	return gatedCopy{lines, l.gate}, nil
}

type gatedCopy struct {
	ledgerCopy
	gate <-chan struct{}
}

func (c gatedCopy) Persist(sink raft.SnapshotSink) error {
	if c.gate != nil {
		<-c.gate
	}
	return c.ledgerCopy.Persist(sink)
}

// forks returns the same nodes as replicas of the fork, which they open.
func (c *cluster) forks(nodes ...*node) (forks []*node) {
	for _, n := range nodes {
		eventually(c.t, "the fork is stored", func() bool { return n.host.stores(testFork) })
		fork := &node{id: n.id, host: n.host, ledger: &ledger{}}
		var machine raft.FSM = fork.ledger
		if made := n.host.Forked(testFork); made != nil {
			machine, fork.ledger = made, made.(gatedLedger).ledger
		}
		fork.group = must.Get(n.host.Open(testFork, machine, nil))
		forks = append(forks, fork)
	}
	return forks
}

func TestAForkServesBeforeItsBaseIsWrittenAndOutlastsACrashMeanwhile(t *testing.T) {
	t.Parallel()
	c := &cluster{t: t, timing: TestTiming()}
	for _, name := range []string{"a", "b", "c"} {
		n := c.add(name)
		n.ledger = &ledger{}
		n.group = must.Get(n.host.Open(testGroup, &forkingLedger{ledger: n.ledger, gate: n.host.ctx.Done()}, []string{"a", "b", "c"}))
	}
	c.write("before", c.nodes...)
	c.write("fork", c.nodes...)
	c.write("parent's", c.nodes...)
	forks := c.forks(c.nodes...)
	c.write("fork's", forks...)
	want := c.agree("fork's", forks...)
	if _, restores := forks[0].ledger.read(); restores > 0 || want[0] != "before" || slices.Contains(want, "parent's") {
		t.Fatalf("the fork has %v, after %d loads", want, restores)
	}

	// This snapshot would cut off the log from which the base must be made again.
	compacted := make(chan error, 1)
	go func() { compacted <- c.nodes[0].compact() }()
	c.write("later", forks...)
	for _, n := range c.nodes {
		must.OK(t, n.host.Close())
	}
	if err := <-compacted; err == nil {
		t.Error("the parent stored a snapshot before the fork's base")
	}
	for _, n := range c.nodes {
		must.OK(t, c.openHost(n), n.host.ResumeForks(func(ID) raft.FSM { return &forkingLedger{ledger: &ledger{}} }))
		n.ledger = &ledger{}
		n.group = must.Get(n.host.Open(testGroup, &forkingLedger{ledger: n.ledger}, nil))
	}
	c.write("replayed", c.nodes...)
	c.agree("replayed", c.nodes...)
	forks = c.forks(c.nodes...)
	c.write("last", forks...)
	if got := c.agree("last", forks...); !slices.Equal(got[:len(want)], want) || !slices.Contains(got, "later") {
		t.Errorf("the fork has %v", got)
	}
	must.OK(t, errors.Join(c.nodes[0].compact(), forks[0].compact()))
}

func TestASnapshotFromBeforeAForkIsNotStoredAfterIt(t *testing.T) {
	t.Parallel()
	c, open := &cluster{t: t, timing: TestTiming()}, make(chan struct{})
	close(open)
	n := c.add("a")
	n.ledger = &ledger{}
	n.group = must.Get(n.host.Open(testGroup, &forkingLedger{ledger: n.ledger, gate: open}, []string{"a"}))
	c.write("before", n)
	early := must.Get(n.group.snapshots.create(newMeta(position{n.group.Raft().CurrentTerm(), n.group.Raft().AppliedIndex()}, membership([]string{"a"}), 1)))
	c.write("fork", n)
	if err := early.Close(); err == nil || !strings.Contains(err.Error(), "forked") {
		t.Errorf("got %v", err)
	}
}

func TestAReplicaWithoutTheBaseIsSentIt(t *testing.T) {
	t.Parallel()
	c := &cluster{t: t, timing: TestTiming()}
	for _, name := range []string{"a", "b"} {
		n := c.add(name)
		n.group = must.Get(n.host.Open(testGroup, &forkingLedger{ledger: &ledger{}}, []string{"a", "b"}))
	}
	c.write("fork", c.nodes...)
	forks := c.forks(c.nodes...)
	c.write("after", forks...)
	late := c.add("c")
	late.ledger = &ledger{}
	late.group = must.Get(late.host.Open(testFork, late.ledger, nil))
	if got := c.agree("after", forks[0], late); got[0] != "fork" {
		t.Errorf("it has %v", got)
	}
}
