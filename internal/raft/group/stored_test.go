package group

import (
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"testing"

	"github.com/hashicorp/raft"

	"github.com/paygrid/paygrid/internal/raft/wal"
	"github.com/paygrid/paygrid/internal/testutil/must"
)

func TestADroppedReplicaKeepsNoDataButDoesNotElectAStalePeer(t *testing.T) {
	t.Parallel()
	c, follower, peer := puppet(t)
	tell(t, peer, 1, 1, 3, "one", "two")
	c.agree("two", follower)
	must.OK(t, follower.compact())
	if follower.host.Drop(testGroup) == nil {
		t.Fatal("an open group was dropped")
	}
	must.OK(t, follower.group.Close())
	if stored := follower.host.Stored(); !slices.Equal(stored, []ID{testGroup}) {
		t.Errorf("stored: %v", stored)
	}
	must.OK(t, follower.host.Drop(testGroup))
	c.restart(follower)
	if lines, _ := follower.ledger.read(); len(lines)+len(follower.host.Stored()) != 0 {
		t.Errorf("%v and %v are left", lines, follower.host.Stored())
	}
	for _, lastIndex := range []uint64{2, 3} {
		a, err := peer.call("b", &raft.RequestVoteRequest{Term: 5, LastLogTerm: 1, LastLogIndex: lastIndex})
		must.OK(t, err)
		if a.yes != (lastIndex == 3) {
			t.Errorf("a candidate whose log ends at %d got the vote: %v", lastIndex, a.yes)
		}
	}
}

func TestAnInterruptedDropIsFinished(t *testing.T) {
	t.Parallel()
	c := newCluster(t, "a")
	n := c.write("one", c.nodes...)
	must.OK(t, n.compact())
	must.OK(t, n.group.log.SetUint64([]byte(valueDropping), 1))
	c.restart(n)
	if stored := n.host.Stored(); len(stored) != 0 {
		t.Errorf("stored: %v", stored)
	}
}

func TestTheLogOfAnotherNodeIsRefused(t *testing.T) {
	t.Parallel()
	c := newCluster(t, "ab")
	c.write("one", c.nodes...)
	a, b := c.nodes[0], c.nodes[1]
	must.OK(t, a.host.Close(), b.host.Close())
	a.dir, a.key = b.dir, b.key
	must.OK(t, c.openHost(a))
	if _, err := a.host.Open(testGroup, &ledger{}, nil); !errors.Is(err, wal.ErrDamaged) {
		t.Errorf("got %v", err)
	}
}

func TestTheLogOfAnotherNodeErasesNothing(t *testing.T) {
	t.Parallel()
	c := newCluster(t, "ab")
	c.write("one", c.nodes...)
	c.agree("one", c.nodes...)
	a, b := c.nodes[0], c.nodes[1]
	must.OK(t, a.compact(), b.group.log.SetUint64([]byte(valueDropping), 1), a.host.Close(), b.host.Close())
	log := filepath.Join(a.dir, "log")
	must.OK(t, os.RemoveAll(log), os.Rename(filepath.Join(b.dir, "log"), log))
	a.key = b.key
	if err := c.openHost(a); !errors.Is(err, wal.ErrDamaged) {
		t.Errorf("got %v", err)
	}
	if _, err := os.Stat(a.snapshotFile()); err != nil {
		t.Error(err)
	}
}

func TestASnapshotThatACrashLeftUnrecordedIsStillMissed(t *testing.T) {
	t.Parallel()
	c := newCluster(t, "a")
	n := c.write("one", c.nodes...)
	must.OK(t, n.compact(), n.group.Close())
	must.OK(t, n.group.log.DeleteRange(n.group.log.Range()), n.group.log.SetUint64([]byte(valueSnapshot), 0))
	_, _, err := n.host.openStorage(testGroup)
	must.OK(t, err, os.Remove(n.snapshotFile()))
	if _, err := n.host.Open(testGroup, &ledger{}, nil); !errors.Is(err, wal.ErrDamaged) {
		t.Errorf("got %v", err)
	}
}

func TestRecoverLetsASurvivorLeadAlone(t *testing.T) {
	t.Parallel()
	c := newCluster(t, "abc")
	survivor := c.write("one", c.nodes...)
	for _, n := range c.nodes {
		must.OK(t, n.group.Close())
	}
	if err := survivor.host.Recover(9, &ledger{}, []string{survivor.id}); !errors.Is(err, ErrNoState) {
		t.Errorf("an unknown group gave %v", err)
	}
	must.OK(t, survivor.host.Recover(testGroup, &ledger{}, []string{survivor.id}))
	c.open(survivor)
	c.write("two", survivor)
	if lines := c.agree("two", survivor); lines[0] != "one" {
		t.Errorf("the survivor holds %v", lines)
	}
}

func TestBothHalvesOfAVoteAreStoredAtOnce(t *testing.T) {
	t.Parallel()
	_, follower, peer := puppet(t)
	before := follower.host.Syncs()
	_, err := peer.call("b", &raft.RequestVoteRequest{Term: 5, LastLogTerm: 1, LastLogIndex: 1})
	must.OK(t, err)
	log := follower.group.log
	if syncs := follower.host.Syncs() - before; syncs != 2 || log.Number(valueVoteTerm) != 5 || string(log.Value(valueVoteCandidate)) != "a" {
		t.Errorf("the term and the vote took %d syncs, and the vote's term is %d", syncs, log.Number(valueVoteTerm))
	}
}

func TestANodeWhoseStorageFailsFallsSilentAndTheRestGoOn(t *testing.T) {
	t.Parallel()
	c := newCluster(t, "abc")
	broken := c.write("one", c.nodes...)
	_ = broken.host.store.Fail(wal.ErrDiskFull)
	if broken.group.Apply([]byte("lost"), 0).Error() == nil {
		t.Error("a write was acknowledged")
	}
	if err := <-broken.failures; !errors.Is(err, wal.ErrDiskFull) {
		t.Errorf("Fatal got %v", err)
	}
	if broken.confirm() == nil || broken.group.Leader() != "" {
		t.Error("it still claims to lead")
	}
	c.write("two", c.others(broken)...)
}

func FuzzRequestsDecodeToWhatTheyEncode(f *testing.F) {
	for _, request := range []any{
		&raft.AppendEntriesRequest{Term: 3, PrevLogEntry: 7, PrevLogTerm: 2, LeaderCommitIndex: 6, Entries: []*raft.Log{
			{Index: 8, Term: 3, Data: []byte("data"), Extensions: []byte("more")}, {Index: 9, Term: 3, Type: raft.LogNoop},
		}},
		&raft.RequestVoteRequest{Term: 3, LastLogIndex: 2, LastLogTerm: 1, LeadershipTransfer: true},
		&raft.RequestPreVoteRequest{Term: 3, LastLogIndex: 2, LastLogTerm: 1},
		&raft.TimeoutNowRequest{},
		&raft.InstallSnapshotRequest{Term: 5, LastLogIndex: 4, LastLogTerm: 3, ConfigurationIndex: 2, Size: 1, Configuration: []byte("c")},
	} {
		f.Add(encodeRequest(7, request))
	}
	f.Fuzz(func(t *testing.T, message []byte) {
		group, request, err := decodeRequest("a", message)
		if err != nil {
			return
		}
		groupAgain, again, err := decodeRequest("a", encodeRequest(group, request))
		if err != nil || group != groupAgain || !reflect.DeepEqual(request, again) {
			t.Errorf("%+v came back as %+v, %v", request, again, err)
		}
	})
}

// While it is filled again, a replica passes through old memberships.
func TestADroppedReplicaThatWasOnceTheOnlyVoterDoesNotElectItself(t *testing.T) {
	t.Parallel()
	c := newCluster(t, "a")
	n := c.write("one", c.nodes...)
	var first raft.Log
	term := n.group.Raft().CurrentTerm()
	must.OK(t, n.group.log.GetLog(1, &first), n.group.Close(), n.host.Drop(testGroup))
	must.OK(t, n.group.log.StoreLogs([]*raft.Log{&first}))
	c.open(n)
	eventually(t, "it has stood twice", func() bool { return n.group.Leader() != "" || n.group.Raft().CurrentTerm() > term+1 })
	if n.group.Leader() != "" {
		t.Error("it leads without the entries that it had")
	}
}
