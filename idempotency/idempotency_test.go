package idempotency_test

import (
	"context"
	"errors"
	"sync"
	"testing"
	"time"

	"github.com/paygrid/paygrid/grid"
	"github.com/paygrid/paygrid/gridtest"
	"github.com/paygrid/paygrid/idempotency"
)

func TestRequests(t *testing.T) {
	t.Parallel()
	b := start(t)

	t.Run("50 identical requests at once through different nodes make one debit", func(t *testing.T) {
		// Each needs a ticket that the winner uses up. The others must not be refused for that.
		tickets, ticket := grid.NewMap[string, string](b.Grid(), "tickets"), idempotency.Slot("crowd")
		if err := tickets.Put(t.Context(), ticket, "one"); err != nil {
			t.Fatal(err)
		}
		spend := func(ctx context.Context, txn *grid.Txn, _ string) (string, error) {
			if _, found, err := tickets.Get(ctx, ticket); err != nil || !found {
				return "", errors.Join(errors.New("no ticket"), err)
			}
			tickets.In(txn).Remove(ticket, grid.IfPresent())
			return "crowd", nil
		}
		var crowd sync.WaitGroup
		for i := range 50 {
			crowd.Go(func() {
				c, err := b.store(i%3).Do(t.Context(), request("crowd"), spend)
				if c.State != idempotency.Authorized && !errors.Is(err, idempotency.ErrInFlight) {
					t.Errorf("got %q, %v", c.State, err)
				}
			})
		}
		crowd.Wait()
		b.finished(t, "crowd", idempotency.Authorized)
		b.saw(t, "crowd", 1, 0)
	})

	t.Run("a repeat waits for the first, then gets its answer, unless its content differs", func(t *testing.T) {
		slow := newGate()
		b.with("repeat", func(a *account) { a.onSend = slow.after })
		running := b.begin(t, 0, "repeat")
		<-slow.reached
		b.do(t, 1, "repeat").fails(t, idempotency.ErrInFlight)
		close(slow.open)
		first := <-running
		first.is(t, idempotency.Authorized)
		if again := b.do(t, 2, "repeat"); again != first {
			t.Fatalf("got %v, then %v", first, again)
		}
		other := request("repeat")
		other.Content = 101
		if _, err := b.store(1).Do(t.Context(), other, input("repeat")); !errors.Is(err, grid.ErrKeyReused) {
			t.Fatal(err)
		}
		b.saw(t, "repeat", 1, 0)

		other.Caller = "another shop"
		if c, err := b.store(1).Do(t.Context(), other, input("repeat")); err != nil || c.ID == first.ID {
			t.Fatalf("another caller's key: got %v, %v", c, err)
		}
	})

	t.Run("a refusal is not stored", func(t *testing.T) {
		_, err := b.store(0).Do(t.Context(), request("refused"), func(context.Context, *grid.Txn, string) (string, error) { return "", grid.ErrLimit })
		outcome{err: err}.fails(t, grid.ErrLimit)
		b.do(t, 0, "refused").is(t, idempotency.Authorized)
	})

	t.Run("a retry asks first, and sends only what never arrived", func(t *testing.T) {
		for name, fault := range map[string]hook{"unsent": dropRequest, "unanswered": dropAnswer} {
			b.with(name, func(a *account) { a.onSend = fault })
			b.do(t, 0, name).fails(t, grid.ErrUnknown)
			b.do(t, 1, name).is(t, idempotency.Authorized)
			b.saw(t, name, 1, 0)
		}
	})

	t.Run("a key is kept for a day, and then makes a new call", func(t *testing.T) {
		first := b.do(t, 0, "old")
		b.Advance(23 * time.Hour)
		if again := b.do(t, 1, "old"); again != first {
			t.Fatalf("got %v, then %v", first, again)
		}
		b.Advance(2 * time.Hour)
		next := b.do(t, 1, "old")
		if next.is(t, idempotency.Authorized); next.ID == first.ID {
			t.Fatal("the service would take the new call for the old one")
		}
		b.saw(t, "old", 2, 0)
	})
}

func TestRepair(t *testing.T) {
	t.Parallel()
	b := start(t)

	t.Run("what stays initial is cancelled if it was authorized, and discarded if it never arrived", func(t *testing.T) {
		b.with("debited", func(a *account) { a.onSend, a.onAsk, a.onCancel = dropAnswer, dropRequest, dropRequest })
		b.with("poor", func(a *account) { a.onSend = dropAnswer })
		b.with("lost", func(a *account) { a.onSend = dropRequest })
		want := map[string]idempotency.State{"debited": idempotency.Cancelled, "poor": idempotency.Declined, "lost": idempotency.Discarded}
		for name := range want {
			b.do(t, 0, name).fails(t, grid.ErrUnknown)
		}
		b.Advance(repairAfter)
		for name, state := range want {
			b.finished(t, name, state)
			b.do(t, 1, name).is(t, state)
		}
		b.saw(t, "debited", 1, 1)
		b.saw(t, "poor", 1, 0)
		b.saw(t, "lost", 0, 0)
	})

	t.Run("a payment that finishes between repair's read and its write stays finished", func(t *testing.T) {
		sending, asking := newGate(), newGate()
		b.with("close", func(a *account) { a.onSend, a.onAsk = sending.after, asking.after })
		running := b.begin(t, 0, "close")
		<-sending.reached
		b.Advance(repairAfter)
		<-asking.reached
		close(sending.open)
		(<-running).is(t, idempotency.Authorized)
		close(asking.open)
		b.drained(t)
		b.finished(t, "close", idempotency.Authorized)
		b.do(t, 1, "close").is(t, idempotency.Authorized)
		b.saw(t, "close", 1, 0)
	})

	t.Run("an answer that comes after the repair has won is not believed", func(t *testing.T) {
		sending, cancelling := newGate(), newGate()
		b.with("beaten", func(a *account) { a.onSend, a.onCancel = sending.after, cancelling.before })
		running := b.begin(t, 0, "beaten")
		<-sending.reached
		b.Advance(repairAfter)
		<-cancelling.reached
		close(sending.open)
		(<-running).fails(t, idempotency.ErrInFlight)
		b.do(t, 1, "beaten").fails(t, idempotency.ErrInFlight)
		close(cancelling.open)
		b.finished(t, "beaten", idempotency.Cancelled)
	})

	t.Run("a retry takes over from a node that stands still", func(t *testing.T) {
		frozen := newGate()
		b.with("taken", func(a *account) { a.onSend = frozen.before })
		running := b.begin(t, 0, "taken")
		<-frozen.reached
		b.Advance(timeout)
		b.do(t, 1, "taken").is(t, idempotency.Authorized)
		close(frozen.open)
		(<-running).is(t, idempotency.Authorized)
		b.finished(t, "taken", idempotency.Authorized)
		b.saw(t, "taken", 2, 0)
	})

	t.Run("a node that wakes after its time does not send", func(t *testing.T) {
		_, err := b.store(0).Do(t.Context(), request("overslept"), func(context.Context, *grid.Txn, string) (string, error) {
			b.Advance(timeout)
			return "overslept", nil
		})
		outcome{err: err}.fails(t, grid.ErrUnknown)
		b.saw(t, "overslept", 0, 0)
	})

	t.Run("a call that arrives after it was discarded is cancelled", func(t *testing.T) {
		var arriveLate func()
		b.with("late", func(a *account) {
			a.onSend = func(_ context.Context, arrive func()) error {
				arriveLate = arrive
				return errLost
			}
		})
		b.do(t, 0, "late").fails(t, grid.ErrUnknown)
		b.Advance(repairAfter)
		gridtest.Eventually(t, "the watch to begin", func() bool { return b.seen("late").asks >= 2 })
		arriveLate()
		b.passTime(t, "the cancel", func() bool { return b.seen("late").cancels == 1 })
		b.finished(t, "late", idempotency.Discarded)
	})

	t.Run("a node that sends after the horizon has its call cancelled", func(t *testing.T) {
		frozen := newGate()
		b.with("later", func(a *account) { a.onSend = frozen.before })
		running := b.begin(t, 0, "later")
		<-frozen.reached
		b.Advance(repairAfter)
		b.finished(t, "later", idempotency.Discarded)
		b.drained(t)
		close(frozen.open)
		(<-running).is(t, idempotency.Discarded)
		gridtest.Eventually(t, "the cancel", func() bool { return b.seen("later").cancels == 1 })
	})

	t.Run("a repair goes on when its node is killed", func(t *testing.T) {
		cancelling := newGate()
		b.with("orphan", func(a *account) { a.onSend, a.onCancel = dropAnswer, cancelling.after })
		b.do(t, 0, "orphan").fails(t, grid.ErrUnknown)
		b.Advance(repairAfter)
		<-cancelling.reached
		b.Leader("debits.deadlines", idempotency.Slot("orphan")).Kill()
		b.finished(t, "orphan", idempotency.Cancelled)
	})
}
