package idempotency

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/paygrid/paygrid/grid"
)

// repair hears of each deadline that expired. It is repeated, on whichever node leads the shard,
// until it returns nil.
func (s *Store[T]) repair(ctx context.Context, event grid.Event[string, string]) error {
	for range maxRounds {
		e, found, err := s.records.GetEntry(ctx, event.Key)
		if err != nil || !found || e.Value.ID != event.Value {
			return err
		}
		switch e.Value.State {
		case Initial:
			// A repeat has taken over. One that does so after this look changes the record's version.
			if _, renewed, err := s.deadlines.Get(ctx, e.Key); err != nil || renewed {
				return err
			}
			err = s.giveUp(ctx, e)
		case Cancelling:
			if err = s.cancel(ctx, e.Value.Call); err == nil {
				_, err = s.finish(ctx, e, Result{State: Cancelled, Reference: e.Value.Reference})
			}
		case Discarded:
			return s.watch(ctx, e, event.ExpiresAt.Add(s.options.Horizon))
		default:
			return nil
		}
		if err != nil && !errors.Is(err, grid.ErrCondition) {
			return err
		}
	}
	return fmt.Errorf("the record of call %s keeps changing, or Finish adds a condition that fails", event.Value)
}

// giveUp takes a record out of Initial, unless it has changed since it was read.
func (s *Store[T]) giveUp(ctx context.Context, e entry[T]) error {
	result, found, err := s.ask(ctx, e.Value.Call)
	switch {
	case err != nil:
		return fmt.Errorf("ask about call %s: %w", e.Value.ID, err)
	case !found:
		result = Result{State: Discarded}
	case result.State == Authorized:
		e.Value.State, e.Value.Reference = Cancelling, result.Reference
		return s.records.Put(ctx, e.Key, e.Value, grid.IfVersion(e.Version), grid.TTL(0))
	}
	_, err = s.finish(ctx, e, result)
	return err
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
func (s *Store[T]) watch(ctx context.Context, e entry[T], horizon time.Time) error {
	left, call := horizon.Sub(s.host.Now()), e.Value.Call
	result, found, err := s.ask(ctx, call)
	switch {
	case err != nil:
		return fmt.Errorf("ask about call %s: %w", call.ID, err)
	case !found && left > 0:
		return grid.Later(min(left, s.options.RepairAfter))
	case found && result.State == Authorized:
		call.Reference = result.Reference
		if err := s.cancel(ctx, call); err != nil {
			return err
		}
		s.host.Logger().Warn("a downstream call arrived after it was discarded, and is cancelled", "call", call.ID)
	}
	_, err = s.records.SetTTL(ctx, e.Key, s.options.Keep)
	return err
}

// watchAgain is for a node that may have just sent a discarded call, whose watch may have ended.
func (s *Store[T]) watchAgain(ctx context.Context, e entry[T]) {
	txn := s.host.Grid().Txn()
	s.records.In(txn).Put(e.Key, e.Value, grid.IfPresent(), grid.TTL(0)) // a discarded record never changes
	s.deadlines.In(txn).Put(e.Key, e.Value.ID, grid.TTL(time.Millisecond))
	if err := txn.Commit(ctx); err != nil {
		s.host.Logger().Error("a downstream call was sent after it was discarded, and may not be watched: reconcile it with the service", "call", e.Value.ID, "cause", err)
	}
}
