package hazelcast

import (
	"errors"
	"fmt"
	"maps"
	"sync"
	"time"

	"github.com/paygrid/paygrid/internal/fsm/command"
	"github.com/paygrid/paygrid/internal/kv/api"
	"github.com/paygrid/paygrid/internal/server/hazelcast/protocol"
)

const (
	maxTransactions    = 1024           // of one connection
	maxTransactionKeys = api.MaxOps / 2 // each takes an op, and another for its lock
	maxTransactionTime = 10 * time.Minute
	transactionWeight  = 512 // about what a transaction, or one of its keys, takes beside its text
)

var (
	errCommit    = errors.New("the commit is refused")
	errNotActive = errors.New("the transaction has ended or timed out, or was begun on another connection")
)

// A transaction is kept by its connection and locks nothing. It commits in one request, which applies only
// if no key has changed since the transaction first wrote it or read it for update. That is atomic by itself,
// so one phase and two are the same.
type transaction struct {
	deadline time.Time

	mu       sync.Mutex // held through each call
	keys     map[location]*touched
	order    []*touched
	size     int
	releases []func()
	ended    bool
	doubt    error // of a commit whose outcome is unknown
}

// A touched is one key of a transaction.
type touched struct {
	op    command.Op // a Check until it is written, with the condition that it is as it was found
	entry *api.Entry // as the transaction sees it; nil for none
}

func (c *call) createTransaction() error {
	timeout := min(timeoutOf(c.in.Long()), maxTransactionTime)
	if timeout == 0 {
		timeout = maxTransactionTime
	}
	id, t := newUUID(), &transaction{deadline: c.Now().Add(timeout), keys: map[location]*touched{}}
	if err := t.grow(c, 0); err != nil {
		return err
	}
	c.state.Lock()
	defer c.state.Unlock()
	if len(c.transactions) >= maxTransactions {
		t.end()
		return api.ErrFull.With("this client has 1,024 open transactions, which is the limit for each node: commit or roll back each")
	}
	c.transactions[id] = t
	c.out.UUID(id)
	return nil
}

// grow takes room that lasts until the transaction ends.
func (t *transaction) grow(c *call, size int) error {
	if size += transactionWeight; t.size+size > api.MaxRequest {
		return api.ErrTooLarge.With("the transaction would pass the limit of 16 MiB, read for update and written")
	}
	release, err := c.account.Stand(size)
	if err == nil {
		t.size, t.releases = t.size+size, append(t.releases, release)
	}
	return err
}

func (t *transaction) end() {
	for _, release := range t.releases {
		release()
	}
	t.keys, t.order, t.releases, t.ended = nil, nil, nil, true
}

// inTransaction reads the transaction and the thread, and runs a call with that transaction to itself.
func (c *call) inTransaction(run func(protocol.UUID, *transaction) error) error {
	id := c.in.UUID()
	if c.thread = c.in.Long(); c.in.Err() != nil {
		return c.in.Err()
	}
	c.state.Lock()
	t := c.transactions[id]
	c.state.Unlock()
	if t == nil {
		return errNotActive
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	switch {
	case t.doubt != nil:
		return t.doubt
	case t.ended:
		return errNotActive
	case c.Now().After(t.deadline):
		c.forget(id, t)
		return errNotActive
	}
	return run(id, t)
}

func (s *session) forget(id protocol.UUID, t *transaction) {
	t.end()
	s.state.Lock()
	defer s.state.Unlock()
	delete(s.transactions, id)
}

// dropTransactions ends those whose deadline is before a time. One that is in a call is left for the next round.
func (s *session) dropTransactions(before time.Time) {
	s.state.Lock()
	open := maps.Clone(s.transactions)
	s.state.Unlock()
	for id, t := range open {
		if t.deadline.Before(before) && t.mu.TryLock() {
			s.forget(id, t)
			t.mu.Unlock()
		}
	}
}

// rollBack succeeds after a commit that failed, when clients call it, unless that may have been applied.
func (c *call) rollBack() error {
	err := c.inTransaction(func(id protocol.UUID, t *transaction) error {
		c.forget(id, t)
		return nil
	})
	if errors.Is(err, errNotActive) {
		return nil
	}
	return err
}

func (c *call) commit() error {
	err := c.inTransaction(func(id protocol.UUID, t *transaction) error {
		err := c.apply(t)
		switch {
		case errors.Is(err, api.ErrUnknown):
			t.end()
			t.doubt = err
		case errors.Is(err, api.ErrUnavailable), errors.Is(err, api.ErrShare): // nothing was applied, and the client repeats the call
		default:
			c.forget(id, t)
		}
		return err
	})
	if errors.Is(err, errNotActive) || errors.Is(err, errLocked) || errors.Is(err, api.ErrInvalid) {
		return fmt.Errorf("%w: %w", errCommit, err)
	}
	return err
}

// apply waits, up to the deadline, for the keys that other threads have locked.
func (c *call) apply(t *transaction) error {
	var ops []command.Op
	for _, key := range t.order {
		ops = append(ops, key.op)
	}
	for _, key := range t.order {
		ops = append(ops, command.Op{Kind: command.Check, Target: api.LockMap(key.op.Target), Key: key.op.Key, If: command.IfAbsent, ReturnOld: true})
	}
	for waiting := newLockWait(t.deadline.Sub(c.Now())); ; {
		results, err := api.All(c.ctx, c.backend, ops, "")
		if !errors.Is(err, api.ErrCondition) {
			return err
		}
		failed := len(results) - 1
		op, lock := &ops[failed], results[failed]
		switch c.location = (location{api.BaseMap(op.Target), op.Key}); {
		case failed < len(t.order):
			return fmt.Errorf("%w: key %q of map %s has changed or expired meanwhile, and nothing was applied; run the transaction again", errCommit, c.key, c.mapName)
		case lock.Existed && string(lock.Value) == c.holder():
			op.If, op.Expected = command.IfValue, lock.Value
		default:
			op.If, op.Expected = command.IfAbsent, nil
			if err := c.awaitUnlock(waiting); err != nil {
				return err
			}
		}
	}
}
