package idempotency

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/paygrid/paygrid/grid"
)

const repairListener = "repair"

// markAfter is how often a repair fails before its call is marked.
const markAfter = 3

var errRestored = errors.New("the service has authorized it, and its caller may have been told so in what the restore lost")

// repair hears of each deadline that expired. It is repeated, on whichever node leads the shard,
// until it returns nil.
func (s *Store[T]) repair(ctx context.Context, event grid.Event[string, string]) error {
	s = s.latest.Load()
	e, again, err := s.advance(ctx, event)
	switch {
	case errors.Is(err, errRestored):
		return errors.Join(err, s.mark(ctx, e, Restored, err))
	case err != nil && event.Attempt >= markAfter && e.Value.ID == event.Value:
		return errors.Join(err, s.mark(ctx, e, Stuck, err))
	case err != nil:
		return err
	}
	if _, err := s.marks.Remove(ctx, markKey(event.Value, Stuck)); err != nil || again == 0 {
		return err
	}
	return grid.Later(again)
}

// advance takes a call as far as it can go now. It returns the record as it was last read, and when
// to look again, if at all.
func (s *Store[T]) advance(ctx context.Context, event grid.Event[string, string]) (e entry[T], again time.Duration, err error) {
	for range maxRounds {
		var found bool
		if e, found, err = s.records.GetEntry(ctx, event.Key); err != nil || !found || e.Value.ID != event.Value {
			return e, 0, err
		}
		switch e.Value.State {
		case Initial:
			// A repeat has taken over. One that does so after this look changes the record's version.
			if _, renewed, err := s.deadlines.Get(ctx, e.Key); err != nil || renewed {
				return e, 0, err
			}
			err = s.giveUp(ctx, e)
		case Cancelling:
			if err = s.cancel(ctx, e.Value.Call); err == nil {
				_, err = s.finish(ctx, e, Result{State: Cancelled, Reference: e.Value.Reference})
			}
		case Discarded:
			again, err = s.watch(ctx, e, event.ExpiresAt.Add(s.options.Horizon))
			return e, again, err
		default:
			return e, 0, nil
		}
		if err != nil && !errors.Is(err, grid.ErrCondition) {
			return e, 0, err
		}
	}
	return e, 0, fmt.Errorf("the record of call %s keeps changing, or Finish adds a condition that fails", event.Value)
}

// giveUp takes a record out of Initial, unless it has changed since it was read.
func (s *Store[T]) giveUp(ctx context.Context, e entry[T]) error {
	result, found, err := s.inquire(ctx, e)
	switch {
	case err != nil:
		return err
	case !found:
		result = Result{State: Discarded}
	case result.State == Authorized && !e.Value.Created.After(s.host.Rewound()):
		return fmt.Errorf("call %s waits for an operator: %w", e.Value.ID, errRestored)
	case result.State == Authorized:
		e.Value.State, e.Value.Reference = Cancelling, result.Reference
		return s.records.Put(ctx, e.Key, e.Value, grid.IfVersion(e.Version), grid.TTL(0))
	}
	_, err = s.finish(ctx, e, result)
	return err
}

// inquire is ask for the repair, which undoes an approval of the wrong thing like any other.
func (s *Store[T]) inquire(ctx context.Context, e entry[T]) (Result, bool, error) {
	result, found, err := s.ask(ctx, e.Value.Call)
	if errors.Is(err, ErrContradiction) {
		return Result{State: Authorized, Reference: result.Reference}, true, s.mark(ctx, e, Contradicted, err)
	} else if err != nil {
		return result, false, fmt.Errorf("ask about call %s: %w", e.Value.ID, err)
	}
	return result, found, nil
}

// startCancel has the repair undo an Initial call at once, unless it has changed since it was read.
func (s *Store[T]) startCancel(ctx context.Context, e entry[T], reference string) (Call[T], error) {
	e.Value.State, e.Value.Reference, e.Value.Running = Cancelling, reference, false
	txn := s.host.Grid().Txn()
	s.records.In(txn).Put(e.Key, e.Value, grid.IfVersion(e.Version), grid.TTL(0))
	s.deadlines.In(txn).Put(e.Key, e.Value.ID, grid.TTL(time.Millisecond))
	return e.Value.Call, txn.Commit(ctx)
}

func (s *Store[T]) cancel(ctx context.Context, call Call[T]) error {
	ctx, cancel := context.WithTimeout(ctx, s.options.Timeout)
	defer cancel()
	if err := s.options.Downstream.Cancel(ctx, call); err != nil {
		return fmt.Errorf("cancel call %s: %w", call.ID, err)
	}
	return nil
}

// watch cancels a discarded call if it has arrived after all. Its last look is after the horizon.
func (s *Store[T]) watch(ctx context.Context, e entry[T], horizon time.Time) (again time.Duration, err error) {
	left, call := horizon.Sub(s.host.Now()), e.Value.Call
	result, found, err := s.inquire(ctx, e)
	switch {
	case err != nil:
		return 0, err
	case !found && left > 0:
		return min(left, s.options.RepairAfter), nil
	case found && result.State == Authorized:
		call.Reference = result.Reference
		if err := s.cancel(ctx, call); err != nil {
			return 0, err
		}
		s.host.Logger().Warn("a downstream call arrived after it was discarded, and is cancelled", "call", call.ID)
	}
	_, err = s.records.SetTTL(ctx, e.Key, s.options.Keep)
	return 0, err
}

// watchAgain is for a node that may have just sent a discarded call, whose watch may have ended.
func (s *Store[T]) watchAgain(ctx context.Context, e entry[T]) {
	txn := s.host.Grid().Txn()
	s.records.In(txn).Put(e.Key, e.Value, grid.IfPresent(), grid.TTL(0)) // only Close changes a discarded record
	s.deadlines.In(txn).Put(e.Key, e.Value.ID, grid.TTL(time.Millisecond))
	if err := txn.Commit(ctx); err != nil {
		s.host.Logger().Error("a downstream call was sent after it was discarded, and may not be watched: reconcile it with the service", "call", e.Value.ID, "cause", err)
	}
}
