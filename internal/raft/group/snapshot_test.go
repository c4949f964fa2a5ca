package group

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hashicorp/raft"

	"github.com/paygrid/paygrid/internal/raft/wal"
	"github.com/paygrid/paygrid/internal/testutil/must"
)

func (n *node) snapshotFile() string {
	return filepath.Join(n.host.snapshotDir(testGroup), snapshotFile)
}

func TestTheLogIsCompactedBySizeAndANewReplicaGetsASnapshot(t *testing.T) {
	t.Parallel()
	c := newCluster(t, "a")
	leader := c.leader(c.nodes...)
	for i := range 40 {
		c.write(padded(fmt.Sprint("secret", i), 200<<10), leader)
	}
	eventually(t, "the log is compacted", func() bool { return leader.group.LogBytes() < 3*c.timing.SnapshotBytes })

	joiner := c.add("b")
	c.open(joiner)
	must.OK(t, leader.group.Raft().AddNonvoter("b", "b", 0, 0).Error())
	c.write("last", leader)
	if lines := c.agree("last", c.nodes...); len(lines) != 41 {
		t.Errorf("%d commands arrived", len(lines))
	}
	state, err := os.ReadFile(joiner.snapshotFile())
	must.OK(t, err)
	if bytes.Contains(state, []byte("secret")) {
		t.Error("the snapshot is stored in the clear")
	}
	c.restart(joiner)
	c.agree("last", c.nodes...)
}

func TestASnapshotReplacesALongerLogThatWasNeverCommitted(t *testing.T) {
	t.Parallel()
	c := newCluster(t, "abc")
	old := c.write("one", c.nodes...)
	rest := c.others(old)
	c.isolate(old)
	must.OK(t, old.group.Close())
	log := old.host.store.Log(uint16(testGroup))
	_, last := log.Range()
	for i := range uint64(200) {
		must.OK(t, log.Append([]*raft.Log{{Index: last + 1 + i, Term: termAt(log, last), Data: []byte("lost")}}))
	}
	c.write("two", rest...)
	c.agree("two", rest...)
	for _, n := range rest {
		eventually(t, "the snapshot is taken", func() bool { return n.compact() == nil })
		c.restart(n) // drops the append that the leader holds for the old one
	}
	c.write("three", rest...)
	c.faults.Heal()
	c.open(old)
	if lines := c.agree("three", c.nodes...); slices.Contains(lines, "lost") {
		t.Errorf("the replicas hold %v", lines)
	}
}

// puppet returns a follower, and the transport of a leader that says only what the test tells it to.
func puppet(t *testing.T) (*cluster, *node, *instance) {
	c := &cluster{t: t, timing: Timing{Heartbeat: time.Hour}}
	leader, follower := c.add("a"), c.add("b")
	c.open(leader)
	c.open(follower, "a", "b")
	return c, follower, leader.group.current.Load()
}

// tell appends commands after an entry of term 1, and expects the follower to accept them.
func tell(t *testing.T, leader *instance, term, previous, commit uint64, commands ...string) {
	t.Helper()
	request := raft.AppendEntriesRequest{Term: term, PrevLogEntry: previous, PrevLogTerm: 1, LeaderCommitIndex: commit}
	for i, command := range commands {
		request.Entries = append(request.Entries, &raft.Log{Index: previous + 1 + uint64(i), Term: term, Data: []byte(command)})
	}
	var response raft.AppendEntriesResponse
	must.OK(t, leader.AppendEntries("b", "b", &request, &response))
	if !response.Success {
		t.Fatalf("the follower refused %v", commands)
	}
}

func TestAFollowerCommitsOnlyWhatTheLeaderVouchedFor(t *testing.T) {
	t.Parallel()
	c, follower, leader := puppet(t)
	tell(t, leader, 1, 1, 1, "one", "stale")
	tell(t, leader, 2, 2, 3)
	tell(t, leader, 2, 2, 3, "two")
	if lines := c.agree("two", follower); !slices.Equal(lines, []string{"one", "two"}) {
		t.Errorf("the follower applied %v", lines)
	}
}

func TestAFollowerAcceptsAppendsFromBeforeItsSnapshot(t *testing.T) {
	t.Parallel()
	c, follower, leader := puppet(t)
	tell(t, leader, 1, 1, 3, "one", "two")
	c.agree("two", follower)
	must.OK(t, follower.compact())
	tell(t, leader, 1, 1, 2, "one")
	tell(t, leader, 1, 1, 4, "one", "two", "three")
	if lines := c.agree("three", follower); len(lines) != 3 {
		t.Errorf("the follower applied %v", lines)
	}
}

func TestALateSnapshotErasesNothing(t *testing.T) {
	t.Parallel()
	_, follower, leader := puppet(t)
	tell(t, leader, 1, 1, 1, "one", "two", "three")
	request := raft.InstallSnapshotRequest{Term: 1, LastLogIndex: 2, LastLogTerm: 1, Size: 1 << 20}
	var response raft.InstallSnapshotResponse
	must.OK(t, leader.InstallSnapshot("b", "b", &request, &response, bytes.NewReader(make([]byte, request.Size))))
	if first, last := follower.group.log.Range(); !response.Success || first != 1 || last != 4 {
		t.Errorf("success is %v, and the log is %d-%d", response.Success, first, last)
	}
}

func TestABusyFollowerStillAnswersItsLeadersHeartbeats(t *testing.T) {
	t.Parallel()
	_, follower, leader := puppet(t)
	state, feed := io.Pipe()
	var sender sync.WaitGroup
	defer sender.Wait()
	defer feed.CloseWithError(io.ErrUnexpectedEOF)
	sender.Go(func() {
		request := raft.InstallSnapshotRequest{
			Term: 1, LastLogIndex: 9, LastLogTerm: 1, Size: 9, Configuration: raft.EncodeConfiguration(membership([]string{"a", "b"})),
		}
		_ = leader.InstallSnapshot("b", "b", &request, new(raft.InstallSnapshotResponse), state) // it never finishes
	})
	eventually(t, "the follower waits for the state", func() bool { return follower.group.Leader() == "a" })
	if a, err := leader.call("b", &raft.AppendEntriesRequest{Term: 1}); err != nil || !a.yes {
		t.Errorf("got %+v, %v", a, err)
	}
}

func TestALogThatASnapshotReplacedIsClearedAfterACrash(t *testing.T) {
	t.Parallel()
	c, follower, leader := puppet(t)
	tell(t, leader, 1, 1, 1, "stale", "stale", "stale")
	sink, err := follower.group.snapshots.Create(1, 3, 2, membership([]string{"a", "b"}), 1, leader)
	must.OK(t, err)
	must.OK(t, errors.Join(ledgerCopy{"one"}.Persist(sink), sink.Close()))
	c.restart(follower)
	c.agree("one", follower)
	if _, last := follower.group.log.Range(); last != 0 {
		t.Errorf("the log still ends at %d", last)
	}
}

func TestADamagedSnapshotIsNeverLoaded(t *testing.T) {
	t.Parallel()
	edit := func(change func([]byte) []byte) func(*testing.T, *node, []byte) {
		return func(t *testing.T, n *node, _ []byte) {
			must.OK(t, os.WriteFile(n.snapshotFile(), change(must.Get(os.ReadFile(n.snapshotFile()))), 0o600))
		}
	}
	for name, damage := range map[string]func(t *testing.T, n *node, older []byte){
		"header":          edit(func(data []byte) []byte { data[0]++; return data }),
		"description":     edit(func(data []byte) []byte { data[32]++; return data }),
		"state":           edit(func(data []byte) []byte { data[len(data)-40]++; return data }),
		"end":             edit(func(data []byte) []byte { data[len(data)-1]++; return data }),
		"cut":             edit(func(data []byte) []byte { return data[:len(data)-1] }),
		"older":           func(t *testing.T, n *node, older []byte) { must.OK(t, os.WriteFile(n.snapshotFile(), older, 0o600)) },
		"missing":         func(t *testing.T, n *node, _ []byte) { must.OK(t, os.RemoveAll(n.host.snapshotDir(testGroup))) },
		"no log":          func(t *testing.T, n *node, _ []byte) { must.OK(t, os.RemoveAll(filepath.Join(n.dir, "log"))) },
		"of another node": func(_ *testing.T, n *node, _ []byte) { n.id = "b" },
		"of format 1": func(t *testing.T, n *node, _ []byte) {
			must.OK(t, os.MkdirAll(filepath.Join(n.host.snapshotDir(testGroup), format1Dir, "9-9-9"), 0o700))
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := newCluster(t, "a")
			n := c.write("one", c.nodes...)
			must.OK(t, n.compact())
			older := must.Get(os.ReadFile(n.snapshotFile()))
			c.write("two", n)
			must.OK(t, n.compact(), n.host.Close()) // so that no entry shows what is missing
			damage(t, n, older)
			state := &ledger{}
			err := c.openHost(n)
			if err == nil {
				_, err = n.host.Open(testGroup, state, []string{"a"})
			}
			// The state is checked as it is read, and all else before.
			if !errors.Is(err, wal.ErrDamaged) || !strings.Contains(err.Error(), "snapshots") || len(state.lines) > 0 || state.restores != 0 && name != "state" {
				t.Errorf("got %v, and %v after %d restores", err, state.lines, state.restores)
			}
		})
	}
}

func TestTheTrailingLogCoversAMinuteWithinItsBudget(t *testing.T) {
	for elapsed, want := range map[time.Duration]int64{time.Second: 800, 2 * time.Minute: 500, 24 * time.Hour: 100} {
		if got := trailingBytes(800, 1000, elapsed); got != want {
			t.Errorf("after %v: %d bytes, want %d", elapsed, got, want)
		}
	}
}
