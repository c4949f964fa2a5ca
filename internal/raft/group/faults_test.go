package group

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hashicorp/raft"

	"github.com/paygrid/paygrid/internal/base/wait"
	"github.com/paygrid/paygrid/internal/testutil/must"
)

// nearAndFar runs a test with one append in flight, and with a pipeline.
func nearAndFar(t *testing.T, test func(t *testing.T, c *cluster)) {
	t.Parallel()
	for name, delay := range map[string]time.Duration{"near": 0, "far": far} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, &cluster{t: t, delay: delay})
		})
	}
}

// heal ends every fault but the cluster's distances.
func (c *cluster) heal() {
	c.faults.Heal()
	for _, from := range c.nodes {
		for _, to := range c.others(from) {
			c.faults.Delay(from.id, to.id, c.delay)
		}
	}
}

// awaitPipeline returns once the leader has measured the distance, and raft has acted on it.
func (c *cluster) awaitPipeline(leader *node) {
	c.heal()
	eventually(c.t, "the distance is known", func() bool { return leader.group.current.Load().roundTrip() >= c.delay })
	c.write("paced", leader)
	c.agree("paced", c.nodes...)
}

func TestAFarFollowerIsSentAppendsBeforeItHasAnsweredTheLast(t *testing.T) {
	t.Parallel()
	c, leader, follower := farPair(t)
	c.faults.Cut(follower.id, leader.id)
	var futures []raft.Future
	for _, command := range []string{"one", "two", "three"} {
		last := follower.group.Raft().LastIndex()
		futures = append(futures, leader.group.Apply([]byte(command), 0))
		eventually(t, "the follower has "+command, func() bool { return follower.group.Raft().LastIndex() > last })
	}
	c.heal()
	futures = append(futures, leader.group.Apply([]byte(padded("large", 2*pieceBytes)), 0), leader.group.Apply([]byte(padded("last", pieceBytes)), 0))
	for _, future := range futures {
		must.OK(t, future.Error())
	}
	if lines := c.agree("last", c.nodes...); !slices.Equal(lines, []string{"paced", "one", "two", "three", "large", "last"}) {
		t.Errorf("applied %q", lines)
	}
}

func TestALeaderCommitsNothingBeforeItsOwnCopyIsOnDisk(t *testing.T) {
	nearAndFar(t, testOwnCopy)
}

func testOwnCopy(t *testing.T, c *cluster) {
	c.timing = Timing{Heartbeat: time.Hour}
	c.bootstrap("abc")
	leader := c.leader(c.nodes...)
	c.awaitPipeline(leader)
	// Another group's backlog puts the leader's disk far behind the followers'.
	backlog, data := leader.host.store.Log(9), make([]byte, 250<<10)
	for index := range uint64(100) {
		must.OK(t, backlog.Append([]*raft.Log{{Index: index + 1, Data: data}}))
	}
	must.OK(t, leader.group.Apply([]byte("one"), 0).Error())
	syncs := leader.host.Syncs()
	must.OK(t, leader.group.log.Pending().Wait())
	if late := leader.host.Syncs() - syncs; late > 0 {
		t.Errorf("the write was acknowledged %d syncs early", late)
	}
}

func TestReplicasKeepEveryAcknowledgedWriteThroughRandomFaults(t *testing.T) {
	nearAndFar(t, testRandomFaults)
}

func testRandomFaults(t *testing.T, c *cluster) {
	c.timing = Timing{Heartbeat: 100 * time.Millisecond, Commit: 5 * time.Millisecond, SnapshotBytes: 8 << 10}
	c.bootstrap("abc")
	c.heal()
	groups := make([]atomic.Pointer[Group], len(c.nodes))
	acknowledged := make([][]string, 2*len(c.nodes))
	ctx, stop := context.WithCancel(t.Context())
	var writers sync.WaitGroup
	defer writers.Wait()
	defer stop()
	for i, n := range c.nodes {
		groups[i].Store(n.group)
	}
	for i := range acknowledged {
		writers.Go(func() {
			for count := 0; wait.For(ctx, 2*time.Millisecond); count++ {
				line, group := fmt.Sprint(i, "-", count), groups[i/2].Load()
				group.current.Load().roundTrip() // as Flights does
				if group.Apply([]byte(padded(line, 500)), 0).Error() == nil {
					acknowledged[i] = append(acknowledged[i], line)
				}
			}
		})
	}

	random := rand.New(rand.NewPCG(3, 4))
	for range 30 {
		i := random.IntN(len(c.nodes))
		switch n := c.nodes[i]; random.IntN(7) {
		case 0:
			c.isolate(n)
		case 1:
			c.faults.Cut(n.id, c.others(n)[0].id)
		case 2:
			c.restart(n)
			groups[i].Store(n.group)
		case 3:
			n.group.restart("the test asks for it")
		case 4:
			_ = n.group.Transfer(ctx, "") // it need not lead
		default:
			c.heal()
		}
		time.Sleep(time.Duration(random.IntN(200)) * time.Millisecond) // how long the fault lasts
	}
	c.faults.Heal()
	stop()
	writers.Wait()

	c.write("last", c.nodes...)
	applied := map[string]int{}
	for _, line := range c.agree("last", c.nodes...) {
		if applied[line]++; applied[line] > 1 && line != "last" {
			t.Errorf("%s was applied twice", line)
		}
	}
	for _, line := range slices.Concat(acknowledged...) {
		if applied[line] == 0 {
			t.Errorf("%s was acknowledged and lost", line)
		}
	}
	t.Logf("%d writes, up to term %d", len(applied), c.nodes[0].group.Raft().CurrentTerm())
}
