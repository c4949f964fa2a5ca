package group

import (
	"context"
	"encoding/gob"
	"io"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hashicorp/raft"

	"github.com/paygrid/paygrid/internal/testutil/leaks"
	"github.com/paygrid/paygrid/internal/testutil/must"
	"github.com/paygrid/paygrid/internal/transport/mux"
)

func TestMain(m *testing.M) { leaks.Check(m) }

const testGroup ID = 1

func eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for began := time.Now(); !holds(); time.Sleep(2 * time.Millisecond) {
		if time.Since(began) > 30*time.Second {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// A ledger is a state machine that lists its commands, less any padding of dots.
type ledger struct {
	mutex    sync.Mutex
	lines    []string
	restores int
	gate     sync.Mutex // held by a test to stop Apply
}

func (l *ledger) Apply(entry *raft.Log) any {
	l.gate.Lock()
	defer l.gate.Unlock()
	l.mutex.Lock()
	defer l.mutex.Unlock()
	line, _, _ := strings.Cut(string(entry.Data), ".")
	l.lines = append(l.lines, strings.Clone(line))
	return nil
}

func (l *ledger) read() (lines []string, restores int) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	return slices.Clone(l.lines), l.restores
}

func (l *ledger) Snapshot() (raft.FSMSnapshot, error) {
	lines, _ := l.read()
	return ledgerCopy(lines), nil
}

func (l *ledger) Restore(source io.ReadCloser) error {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	l.lines = nil
	l.restores++
	return gob.NewDecoder(source).Decode(&l.lines)
}

type ledgerCopy []string

func (c ledgerCopy) Persist(sink raft.SnapshotSink) error { return gob.NewEncoder(sink).Encode(c) }
func (ledgerCopy) Release()                               {}

type node struct {
	id, dir  string
	key      []byte
	mux      *mux.Mux
	host     *Host
	group    *Group
	ledger   *ledger
	failures chan error
}

type cluster struct {
	t         testing.TB
	timing    Timing
	delay     time.Duration // between the nodes, from heal on
	plain     bool          // no encryption
	faults    mux.Faults
	addresses sync.Map
	nodes     []*node
}

// newCluster starts a group of which each letter of names is a voter.
func newCluster(t testing.TB, names string) *cluster {
	c := &cluster{t: t, timing: TestTiming()}
	c.bootstrap(names)
	return c
}

func (c *cluster) bootstrap(names string) {
	voters := strings.Split(names, "")
	for _, name := range voters {
		c.add(name)
	}
	for _, n := range slices.Backward(c.nodes) {
		c.open(n, voters...)
	}
}

// add starts a host with no group. Each has a key of its own.
func (c *cluster) add(name string) *node {
	n := &node{id: name, dir: c.t.TempDir(), failures: make(chan error, 1)}
	if !c.plain {
		n.key = []byte("key of " + name)
	}
	c.nodes = append(c.nodes, n)
	var err error
	n.mux, err = mux.Listen(mux.Options{
		NodeID: name, Name: name, ClusterID: "test", BindAddr: "127.0.0.1:0", Faults: &c.faults,
		Resolve: func(id string) string {
			address, _ := c.addresses.Load(id)
			text, _ := address.(string)
			return text
		},
	})
	must.OK(c.t, err)
	c.addresses.Store(name, n.mux.Addr())
	must.OK(c.t, c.openHost(n))
	c.t.Cleanup(func() {
		must.OK(c.t, n.host.Close())
		must.OK(c.t, n.mux.Close())
	})
	return n
}

func (c *cluster) openHost(n *node) error {
	host, err := OpenHost(HostOptions{
		Dir: n.dir, NodeID: n.id, Mux: n.mux, EncryptionKey: n.key, Timing: c.timing,
		Fatal: func(err error) { n.failures <- err },
	})
	if err == nil {
		n.host = host
	}
	return err
}

func (c *cluster) open(n *node, voters ...string) {
	c.t.Helper()
	n.ledger = &ledger{}
	var err error
	n.group, err = n.host.Open(testGroup, n.ledger, voters)
	must.OK(c.t, err)
}

func (c *cluster) restart(n *node) {
	c.t.Helper()
	must.OK(c.t, n.host.Close())
	must.OK(c.t, c.openHost(n))
	c.open(n)
}

func (c *cluster) others(n *node) []*node {
	return slices.DeleteFunc(slices.Clone(c.nodes), func(other *node) bool { return other == n })
}

func (c *cluster) isolate(n *node) {
	for _, other := range c.others(n) {
		c.faults.Cut(n.id, other.id)
		c.faults.Cut(other.id, n.id)
	}
}

// leader waits until one of the nodes leads and has committed in its term.
func (c *cluster) leader(among ...*node) (leader *node) {
	c.t.Helper()
	eventually(c.t, "there is a leader", func() bool {
		for _, leader = range among {
			if leader.group.Leader() == leader.id && leader.group.Raft().Barrier(0).Error() == nil {
				return true
			}
		}
		return false
	})
	return leader
}

// onLeader retries a step, because an overloaded machine may cause an election at any time.
func (c *cluster) onLeader(among []*node, step func(*node) error) (leader *node) {
	c.t.Helper()
	eventually(c.t, "a leader takes the step", func() bool {
		leader = c.leader(among...)
		return step(leader) == nil
	})
	return leader
}

func (c *cluster) write(command string, among ...*node) *node {
	c.t.Helper()
	return c.onLeader(among, func(n *node) error { return n.group.Apply([]byte(command), 0).Error() })
}

// agree waits until the nodes hold the same commands, which end with last, and returns them.
func (c *cluster) agree(last string, nodes ...*node) (lines []string) {
	c.t.Helper()
	eventually(c.t, "the replicas agree on "+last, func() bool {
		lines, _ = nodes[0].ledger.read()
		return len(lines) > 0 && lines[len(lines)-1] == last && !slices.ContainsFunc(nodes, func(n *node) bool {
			theirs, _ := n.ledger.read()
			return !slices.Equal(lines, theirs)
		})
	})
	return lines
}

// compact takes a snapshot, and keeps no log behind it.
func (n *node) compact() error {
	n.group.current.Load().reload(func(c *raft.ReloadableConfig) { c.TrailingLogs = 0 })
	return n.group.Raft().Snapshot().Error()
}

func (n *node) confirm() error {
	return n.group.ConfirmLeader(context.Background(), n.group.Raft().CurrentTerm())
}

func padded(line string, size int) string { return line + strings.Repeat(".", size) }
