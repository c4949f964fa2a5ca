package cardpay

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/paygrid/paygrid/config"
	"github.com/paygrid/paygrid/grid"
	"github.com/paygrid/paygrid/internal/base/wait"
	"github.com/paygrid/paygrid/plugin"
)

const upkeepEvery = 10 * time.Second

var ofFormat1 = grid.Field("last4").IsNull()

func (s *service) declareSweeps(ctx context.Context, running, next *setup) error {
	if next.CardRetention == 0 || running.CardRetention > 0 {
		return nil
	}
	if s.host.Format() < 2 {
		s.logger.Warn("card_retention drops no card until the cluster has format 2")
	}
	_, err := declare[sweep](ctx, s.host, "sweeps", config.Map{Bookkeeping: true})
	return err
}

// startUpkeep brings old records up to date in the background. Any number of nodes may do so at once,
// and it is left to one only to save work.
func (s *service) startUpkeep() {
	s.workers.Go(func() {
		for wait.For(s.background, upkeepEvery) {
			if s.host.Format() < 2 || s.host.Standby() || !s.firstAlive() {
				continue
			}
			if err := errors.Join(s.upgradeRecords(s.background), s.dropOldCards(s.background)); err != nil && s.background.Err() == nil {
				s.logger.Warn("old payments could not be upgraded, or their cards dropped; this is tried again", "error", err)
			}
		}
	})
}

func (s *service) firstAlive() bool {
	self := s.host.Self().ID
	return !slices.ContainsFunc(s.host.Members(), func(m plugin.Member) bool { return m.State == "alive" && m.ID < self })
}

// upgradeRecords gives the records of format 1 their places in the indexes.
func (s *service) upgradeRecords(ctx context.Context) error {
	for cursor := ""; ; {
		entries, next, err := s.payments.PageDown(ctx, "created_at", cursor, maxPage, ofFormat1)
		if err == nil {
			_, err = s.rewrite(ctx, entries, func(*record) error { return nil })
		}
		if cursor = next; err != nil || next == "" {
			return err
		}
	}
}
