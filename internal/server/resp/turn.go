package resp

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/paygrid/paygrid/internal/base/wait"
	"github.com/paygrid/paygrid/internal/fsm/command"
	"github.com/paygrid/paygrid/internal/kv/api"
)

// Two things keep a transaction on a hot key from starving. On one node, those that begin with the same key
// wait in a queue. Between nodes, the one nearest to the leader would win every race, so a loser takes its
// slot's turn: a lock that fails the commits of all others. Neither is needed for a correct result.

const (
	turnLease = time.Second // how long a turn is respected
	maxPasses = 16          // from one transaction to the next on a node
)

type turn struct {
	at      location
	version uint64
	taken   time.Time
	passed  int
}

// queues lets in one caller for each key, in the order of arrival.
type queues struct {
	mu    sync.Mutex
	byKey map[location]*queue
}

type queue struct {
	head    chan struct{}
	callers int
	turn    turn // that the last head has left for the next
}

func (qs *queues) join(at location) (q *queue, leave func()) {
	qs.mu.Lock()
	defer qs.mu.Unlock()
	if q = qs.byKey[at]; q == nil {
		q = &queue{head: make(chan struct{}, 1)}
		qs.byKey[at] = q
	}
	q.callers++
	return q, func() {
		qs.mu.Lock()
		defer qs.mu.Unlock()
		if q.callers--; q.callers == 0 {
			delete(qs.byKey, at)
		}
	}
}

// queue waits for the first key that the transaction reads.
func (t *transaction) queue(at location) (err error) {
	if t.first == nil {
		if t.first, err = t.await(at); err == nil {
			t.turn, t.first.turn = t.first.turn, turn{}
		}
	}
	return err
}

func (t *transaction) await(at location) (*queue, error) {
	q, leave := t.session.queues.join(at)
	ctx, cancel := context.WithDeadline(t.session.ctx, t.due)
	defer cancel()
	select {
	case q.head <- struct{}{}:
		t.leave = append(t.leave, func() { <-q.head; leave() })
		return q, nil
	case <-ctx.Done():
		leave()
		return nil, errCrowded
	}
}

// turnKey is in a map that the transaction writes, and so within its token's rights.
func (v *view) turnKey() location {
	return location{api.LockMap(v.writes[0].Target), command.TagOf(v.slot) + "#redis-turn"}
}

// mayPass reports whether the next in the queue is to have the turn, which spares it two commits.
func (t *transaction) mayPass() bool {
	t.session.queues.mu.Lock()
	defer t.session.queues.mu.Unlock()
	return t.first.callers > 1 && t.turn.passed < maxPasses && time.Since(t.turn.taken) < turnLease/4
}

// turnOps is the commit's part: it checks that nobody has the turn, or gives it back, or keeps it.
func (v *view) turnOps() (ops []command.Op, givesBack bool) {
	switch at := v.turnKey(); {
	case v.turn.at != at:
		return []command.Op{check(at, nil)}, false
	case v.mayPass():
		return nil, false
	default:
		return []command.Op{{Kind: command.Remove, Target: at.mapName, Key: at.key}}, true
	}
}

func (v *view) takeTurn() error {
	s, at := v.session, v.turnKey()
	if v.turn.at == at && time.Since(v.turn.taken) < turnLease { // it lost to a plain write, which knows no turns
		return nil
	}
	v.giveBackTurn()
	if len(v.leave) == 1 {
		if _, err := v.await(at); err != nil {
			return err
		}
	}
	op := check(at, nil)
	op.Kind, op.Value, op.TTLMode, op.TTL = command.Put, []byte("redis"), command.TTLAfter, int64(turnLease)
	var holder uint64
	var since time.Time
	for pause := wait.Jittered(time.Millisecond, 4*time.Millisecond); v.inTime() == nil; {
		result, err := api.One(s.ctx, s.Backend, op, "")
		switch {
		case err == nil:
			v.turn = turn{at: at, version: result.Version, taken: time.Now()}
			return nil
		case !errors.Is(err, api.ErrCondition): // the next attempt finds out whether this matters
			return nil
		case !result.Existed || result.Version != holder:
			op.If, holder, since = command.IfAbsent, result.Version, time.Now()
		case time.Since(since) > turnLease: // nothing expires in a cluster that is held
			op.If, op.Version = command.IfVersion, holder
		}
		wait.For(s.ctx, pause.NextBackOff())
	}
	return errCrowded
}

func (t *transaction) giveBackTurn() {
	if t.turn != (turn{}) {
		ctx, cancel := context.WithTimeout(t.session.ctx, turnLease)
		defer cancel()
		op := command.Op{Kind: command.Remove, Target: t.turn.at.mapName, Key: t.turn.at.key, If: command.IfVersion, Version: t.turn.version}
		_, _ = api.One(ctx, t.session.Backend, op, "") // or else its lease ends it
		t.turn = turn{}
	}
}

func (t *transaction) end() {
	if t.turn != (turn{}) && t.mayPass() {
		t.turn.passed++
		t.first.turn = t.turn
	} else {
		t.giveBackTurn()
	}
	for _, leave := range t.leave {
		leave()
	}
}
