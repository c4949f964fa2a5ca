package shard

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/hashicorp/raft"

	"github.com/paygrid/paygrid/internal/base/wait"
	"github.com/paygrid/paygrid/internal/fsm/command"
	"github.com/paygrid/paygrid/internal/kv/api"
)

const (
	// expirePerBatch bounds how long a flood of expiries holds up the commands that share its batch.
	// With 48, those commands' p99 is a quarter lower, and the flood takes a third longer.
	// Each operation in the batch adds one, so that expiry keeps up with any rate of puts.
	expirePerBatch = 80
)

// Submit proposes a command. done is called once, and must not block. Its error is ErrNotLeader or
// api.ErrUnavailable if the command will never be applied, and otherwise api.ErrUnknown.
func (r *Replica) Submit(c command.Command, done func(command.Result, error)) {
	t := r.term.Load()
	if t == nil {
		done(nil, ErrNotLeader)
	} else if err := t.queue.add(&c, t.set.options.Clock.Monotonic(), done); err != nil {
		done(nil, err)
	}
}

// Propose is Submit, and waits for the result.
func (r *Replica) Propose(ctx context.Context, c command.Command) (command.Result, error) {
	t := r.term.Load()
	if t == nil {
		return nil, ErrNotLeader
	}
	return t.await(ctx, c)
}

type answer struct {
	result command.Result
	err    error
}

type waiter struct {
	answers chan answer
	done    func(command.Result, error)
}

var waiters = sync.Pool{New: func() any {
	answers := make(chan answer, 1)
	return &waiter{answers, func(result command.Result, err error) { answers <- answer{result, err} }}
}}

func (t *term) await(ctx context.Context, c command.Command) (command.Result, error) {
	w := waiters.Get().(*waiter)
	if err := t.queue.add(&c, t.set.options.Clock.Monotonic(), w.done); err != nil {
		return nil, err
	}
	select {
	case a := <-w.answers:
		waiters.Put(w) // one that is still to be answered must not be used again
		return a.result, a.err
	case <-ctx.Done():
		return nil, fmt.Errorf("%w: %w", api.ErrUnknown, ctx.Err())
	}
}

// propose is the shard's one proposer. Whatever arrives while it waits for a batch shares the next
// log entry, and its syncs and messages. It holds no batch open for more: that would raise the rate
// only of several shards on few cores, and delay every write.
func (t *term) propose() {
	alarm := time.NewTimer(time.Hour)
	defer alarm.Stop()
	for t.ctx.Err() == nil {
		moved := t.set.options.Clock.Moved()
		t.proposing.Lock()
		next := t.nextDeadline()
		due := next != 0 && next <= t.Now()
		version, _ := t.set.options.Catalog()
		busy := t.ctx.Err() == nil && (t.queue.length() > 0 || due || version > t.catalogVersion.Load())
		var pause time.Duration
		if busy {
			pause = t.flushing.brake.afterProposing(t.proposeBatch(due))
		}
		t.proposing.Unlock()
		if pause > 0 {
			wait.For(t.ctx, pause)
		}
		if busy {
			continue
		}
		if next != 0 {
			alarm.Reset(time.Duration(next - t.Now()))
		}
		select {
		case <-t.queue.wake:
			wait.Turn()
		case <-alarm.C:
		case <-moved:
		case <-t.ctx.Done():
		}
	}
}

func (t *term) nextDeadline() int64 {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return t.state.NextDeadline()
}

func (t *term) proposeBatch(expire bool) (bytes int) {
	taken := t.queue.take()
	bytes = taken.bytes // a flight releases the batch
	now, expiries := t.stamp(), expirePerBatch
	for i := range taken.callers {
		request := &taken.commands[i].Request
		t.age(request, taken.callers[i].queued)
		expiries += len(request.Ops)
	}
	if expire {
		taken.commands = append(taken.commands, command.Command{Kind: command.Expire, Number: uint64(expiries)})
	}
	full := t.sentBytes.Add(int64(taken.bytes)) >= maxBatchBytes
	began, applied := time.Now(), t.send(now, taken.commands)
	t.flights.Run(func() {
		results, err := applied()
		t.sentBytes.Add(-int64(taken.bytes))
		for i, caller := range taken.callers {
			if err != nil {
				caller.done(nil, err)
			} else {
				caller.done(results[i], nil)
			}
			if trace := taken.commands[i].Request.Trace; trace != "" && t.set.options.Tracer != nil {
				t.set.options.Tracer.Commit(trace, began, t.id, len(taken.commands), err != nil)
			}
		}
		taken.release()
		if err != nil {
			t.end()
		}
		wait.Signal(t.queue.wake) // the first deadline may have changed
	})
	if full { // the rest stays in the queue, whose bytes are bounded
		t.flights.Wait()
	}
	return bytes
}

// stamp returns the time for the next batch.
func (t *term) stamp() int64 {
	t.followWall()
	return t.Now()
}

// send proposes a batch, with new definitions ahead of the commands. The caller must call applied,
// which waits for their results.
func (t *term) send(now int64, commands []command.Command) (applied func() ([]command.Result, error)) {
	batch := command.Batch{Now: now, Memory: t.set.options.Memory(t.id), Commands: commands}
	if version, data := t.set.options.Catalog(); version > t.catalogVersion.Load() {
		batch.Commands = append([]command.Command{{Kind: command.Define, Number: version, Data: data}}, commands...)
	}
	began, future := time.Now(), t.group.Apply(batch.Encode(), api.Timeout)
	return func() ([]command.Result, error) {
		err := future.Error()
		if errors.Is(err, raft.ErrNotLeader) || errors.Is(err, raft.ErrEnqueueTimeout) || errors.Is(err, raft.ErrLeadershipTransferInProgress) {
			return nil, ErrNotLeader
		}
		if err == nil {
			if results, ok := future.Response().([]command.Result); ok {
				t.set.measured.commit.Observe(time.Since(began).Seconds())
				t.set.measured.batch.Observe(float64(len(commands)))
				return results[len(results)-len(commands):], nil
			}
			err, _ = future.Response().(error)
		}
		return nil, fmt.Errorf("%w: %w", api.ErrUnknown, err)
	}
}
