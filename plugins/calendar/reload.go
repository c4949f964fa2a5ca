package calendar

import (
	"context"
	"fmt"

	"github.com/paygrid/paygrid/config"
	"github.com/paygrid/paygrid/grid"
	"github.com/paygrid/paygrid/plugin"
	"github.com/paygrid/paygrid/plugins/internal/live"
)

func (c *calendar) Reload(_ context.Context, section config.Section) (plugin.Change, error) {
	return live.Reload(section, c.host != nil, defaultSettings(), func(next *settings) (change plugin.Change, _ error) {
		if *next != *c.settings.Load() {
			change.Apply = func(ctx context.Context) error { return c.apply(ctx, next) }
		}
		return change, nil
	})
}

func (c *calendar) apply(ctx context.Context, next *settings) error {
	old := c.settings.Load()
	if next.RepairEvery != old.RepairEvery {
		if err := c.declareTasks(ctx, next); err != nil {
			return err
		}
	}
	if c.settings.Swap(next, nil); next.HorizonDays <= old.HorizonDays || c.host.Standby() {
		return nil
	}
	// Days past the old horizon may be cached, by another node or from earlier, and this one let them go stale.
	if _, err := c.tasks.Enqueue(ctx, grid.Task[task]{Priority: grid.Low}); err != nil {
		return fmt.Errorf("horizon_days is taken, and the availability of the added days may be stale until the next repair: %w", err)
	}
	return nil
}
