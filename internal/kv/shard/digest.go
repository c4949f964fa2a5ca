package shard

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"time"

	"github.com/paygrid/paygrid/internal/fsm"
	"github.com/paygrid/paygrid/internal/fsm/command"
	"github.com/paygrid/paygrid/internal/kv/api"
)

// CheckpointEvery is how often, in shard time, the replicas of a shard hash their states.
//
// They do so after the first batch that is stamped in a new period. The log alone decides which that
// is, so all choose the same index with no command or message.
const CheckpointEvery = 10 * time.Minute

// period numbers the spans between checkpoints. Shards take turns, so that a node hashes one at a time.
func (r *Replica) period(now int64) int64 {
	return (now + int64(r.id)*int64(37*time.Second)) / int64(CheckpointEvery)
}

// A checkpoint is a replica's state after one log entry. Hashing it holds nothing up.
type checkpoint struct {
	shard   int
	applied uint64
	state   *fsm.Snapshot
}

// checkpoint needs the replica's lock.
func (r *Replica) checkpoint() checkpoint { return checkpoint{r.id, r.applied, r.state.Snapshot()} }

func (c checkpoint) digest(ctx context.Context) (api.Digest, error) {
	hash := sha256.New()
	if err := c.state.EncodeDigest(stoppable{ctx, hash}); err != nil {
		return api.Digest{}, fmt.Errorf("hashing shard %d: %w", c.shard, err)
	}
	return api.Digest{Shard: c.shard, Applied: c.applied, Hash: hex.EncodeToString(hash.Sum(nil))}, nil
}

type stoppable struct {
	ctx context.Context
	to  io.Writer
}

func (s stoppable) Write(p []byte) (int, error) {
	if err := s.ctx.Err(); err != nil {
		return 0, err
	}
	return s.to.Write(p)
}

// checkpointIfDue follows a batch that moved shard time on from before. A replica that replays a
// long log keeps only the newest checkpoint.
func (r *Replica) checkpointIfDue(before int64) {
	if r.period(before) == r.period(r.state.Now()) {
		return
	}
	drain(r.checkpoints)
	r.checkpoints <- r.checkpoint()
	if r.state.Now()-before > int64(feedIdle) {
		r.recent = recent{} // an idle shard lets go of them
	}
}

func (r *Replica) hashCheckpoints(ctx context.Context) {
	for {
		select {
		case c := <-r.checkpoints:
			if digest, err := c.digest(ctx); err == nil { // only the end of ctx fails it
				r.set.options.Hashed(digest)
			}
		case <-ctx.Done():
			return
		}
	}
}

// beginPeriod gives an idle shard the batch that makes its checkpoint.
func (t *term) beginPeriod() {
	if t.period(t.Now()) != t.period(t.stamped.Load()) && t.queue.length() == 0 {
		t.Submit(command.Command{Kind: command.Barrier}, func(command.Result, error) {}) // the next tick tries again
	}
}

// Digests hashes each replica as it is now.
func (s *Set) Digests() ([]api.Digest, error) {
	digests := []api.Digest{}
	for r := range s.all() {
		r.mu.Lock()
		c := r.checkpoint()
		r.mu.Unlock()
		digest, err := c.digest(context.Background())
		if err != nil {
			return nil, err
		}
		digests = append(digests, digest)
	}
	return digests, nil
}
