package calendar

import (
	"context"
	"errors"
	"slices"

	"github.com/paygrid/paygrid/grid"
)

// rulesOf returns a space's rules, and the condition that they still hold.
func (c *calendar) rulesOf(ctx context.Context, spaceID string) (*rules, grid.Option, error) {
	s, found, unchanged, err := readVersion(ctx, c.spaces, key(spaceID))
	if err != nil {
		return nil, nil, err
	} else if !found {
		return nil, nil, errNoSpace
	}
	r, err := s.compile()
	return r, unchanged, err
}

// putSpace leaves the space's bookings as they are, with their prices, even outside its new hours.
func (c *calendar) putSpace(ctx context.Context, s *space) error {
	if _, err := s.compile(); err != nil {
		return err
	}
	txn := c.host.Grid().Txn()
	c.spaces.In(txn).Put(key(s.ID), *s)
	return c.commitChange(ctx, txn, s.ID)
}

// removeSpace refuses while a booking has not ended.
func (c *calendar) removeSpace(ctx context.Context, spaceID string) error {
	return untilSettled(func() error {
		_, unchanged, err := c.rulesOf(ctx, spaceID)
		if err != nil {
			return err
		}
		now := c.host.Now()
		today := dateOf(now.UTC())
		keys := dateKeys(spaceID, today.through(today.plus(maxHorizon+2)))
		current, _, sameToday, err := readVersion(ctx, c.ledgers, keys[0])
		later, laterErr := c.ledgers.GetMany(ctx, keys[1:]...)
		if err := errors.Join(err, laterErr); err != nil {
			return err
		}
		for _, at := range keys[1:] {
			current = append(current, later[at]...)
		}
		if i := slices.IndexFunc(current, func(h hold) bool { return h.End.After(now) }); i >= 0 {
			return conflict("has_bookings", "booking %s has not ended; cancel the space's bookings first", current[i].ID)
		}
		txn := c.host.Grid().Txn()
		c.spaces.In(txn).Remove(key(spaceID), unchanged)
		c.ledgers.In(txn).Check(keys[0], sameToday)
		for _, at := range keys[1:] {
			c.ledgers.In(txn).Check(at, grid.IfAbsent())
		}
		return c.commitChange(ctx, txn, spaceID)
	})
}
