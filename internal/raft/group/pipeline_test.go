package group

import (
	"errors"
	"sync"
	"testing"
	"time"

	"github.com/hashicorp/raft"

	"github.com/paygrid/paygrid/internal/testutil/must"
)

// farPair starts two nodes between which appends are pipelined, and no timeout passes.
func farPair(t *testing.T) (c *cluster, leader, follower *node) {
	c = &cluster{t: t, timing: Timing{Heartbeat: time.Hour}, delay: far}
	c.bootstrap("ab")
	leader = c.leader(c.nodes...)
	c.awaitPipeline(leader)
	return c, leader, c.others(leader)[0]
}

// At one append for each of raft's timeouts, this would take longer than any test waits.
func TestAFarFollowerCatchesUpWithoutNewWrites(t *testing.T) {
	t.Parallel()
	c := &cluster{t: t, plain: true, timing: Timing{Heartbeat: 5 * time.Second, Commit: 400 * time.Millisecond}, delay: far}
	c.bootstrap("abc")
	leader := c.leader(c.nodes...)
	c.awaitPipeline(leader)
	away := c.others(leader)[0]
	must.OK(t, away.group.Close())
	// Raft's next append to it stays open, so it resumes from there, and not from the end of the log.
	c.write("first", leader)
	eventually(t, "the other has it", func() bool {
		lines, _ := c.others(leader)[1].ledger.read()
		return len(lines) > 1
	})
	var futures []raft.Future
	for range 100 * appendEntries {
		futures = append(futures, leader.group.Apply([]byte("x"), 0))
	}
	for _, future := range futures {
		must.OK(t, future.Error())
	}
	c.write("last", leader)
	c.open(away)
	c.agree("last", c.nodes...)
}

func TestAPipelinePutsNoMoreThanAPieceAheadOfHeartbeats(t *testing.T) {
	t.Parallel()
	c, leader, follower := farPair(t)
	p, err := leader.group.current.Load().AppendEntriesPipeline(raft.ServerID(follower.id), "")
	must.OK(t, err)
	var consumer sync.WaitGroup
	defer consumer.Wait()
	defer p.Close()
	consumer.Go(func() {
		select {
		case <-p.Consumer():
		case <-p.(*pipeline).ctx.Done():
		}
	})

	c.faults.Cut(follower.id, leader.id)
	send := func(bytes int) error {
		request := &raft.AppendEntriesRequest{Entries: []*raft.Log{{Data: make([]byte, bytes)}}}
		_, err := p.AppendEntries(request, new(raft.AppendEntriesResponse))
		return err
	}
	must.OK(t, send(pieceBytes/2))
	must.OK(t, send(pieceBytes/2))
	if err := send(1); !errors.Is(err, errPipelineEnded) { // once the silent link has failed
		t.Errorf("with a whole piece unanswered, got %v", err)
	}
}
