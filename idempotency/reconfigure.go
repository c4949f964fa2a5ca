package idempotency

import (
	"cmp"
	"context"
	"errors"
	"time"
)

// complete fills in the defaults, and checks the result.
func (o *Options[T]) complete() error {
	o.Timeout = cmp.Or(o.Timeout, 10*time.Second)
	o.RepairAfter = cmp.Or(o.RepairAfter, o.Timeout+time.Minute)
	o.Horizon = cmp.Or(o.Horizon, 10*time.Minute)
	o.Keep = cmp.Or(o.Keep, 24*time.Hour)
	switch {
	case o.Name == "" || o.Downstream == nil:
		return errors.New("idempotency: Name and Downstream are needed")
	case o.Timeout < 0 || o.Horizon < 0 || o.RepairAfter <= o.Timeout:
		return errors.New("idempotency: Timeout and Horizon must be positive, and RepairAfter longer than Timeout")
	case o.Keep < 24*time.Hour:
		return errors.New("idempotency: Keep must be at least 24 hours")
	}
	return nil
}

// Reconfigure gives this node's later requests and repairs other options, under the same Name. Those
// that have begun finish with theirs. The new Downstream gets to settle the calls that are Unfinished.
func (s *Store[T]) Reconfigure(options Options[T]) error {
	if err := options.complete(); err != nil {
		return err
	} else if options.Name != s.options.Name {
		return errors.New("idempotency: Name cannot change")
	}
	next := *s
	next.options = options
	s.latest.Store(&next)
	return nil
}

// Unfinished counts the calls that are in flight, or that the repair has yet to settle or still watches.
// One whose deadline passes meanwhile may count twice.
func (s *Store[T]) Unfinished(ctx context.Context) (int, error) {
	ahead, err := s.deadlines.Count(ctx)
	if err != nil {
		return 0, err
	}
	waiting, dead, err := s.host.Backlog(ctx, s.deadlines.Name()+"/"+repairListener)
	return ahead + waiting + dead, err
}
