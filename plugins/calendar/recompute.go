package calendar

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"slices"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/paygrid/paygrid/config"
	"github.com/paygrid/paygrid/grid"
)

// A task recomputes one space. Without one, it queues a repair of each.
type task struct {
	Space  string `json:"space,omitempty"`
	Repair bool   `json:"repair,omitempty"`
}

func (c *calendar) startTasks(ctx context.Context) error {
	c.repaired = prometheus.NewCounter(prometheus.CounterOpts{
		Name: "paygrid_calendar_repaired_days_total", Help: "Cached days that a periodic recompute found to differ from the truth.",
	})
	c.tasks = grid.NewQueue[task](c.host.Grid(), "calendar.recompute")
	if err := errors.Join(c.host.Metrics().Register(c.repaired), c.declareTasks(ctx, &c.configured)); err != nil {
		return err
	}
	return c.tasks.Handle(c.do)
}

func (c *calendar) declareTasks(ctx context.Context, s *settings) error {
	return c.host.DeclareQueue(ctx, c.tasks.Name(), config.Queue{
		Delivery: config.Delivery{Concurrency: 8}, Merge: true,
		Periodic: []config.Periodic{{Name: "repair", Every: s.RepairEvery, Value: "{}", Priority: string(grid.Low)}},
	})
}

func (c *calendar) do(ctx context.Context, job grid.Job[task]) error {
	if job.Value.Space == "" {
		return c.queueRepairs(ctx)
	}
	return untilSettled(func() error { return c.recompute(ctx, job.Value) })
}

// commitChange commits a change to the truth together with the task that brings the cache along.
func (c *calendar) commitChange(ctx context.Context, txn *grid.Txn, spaceID string) error {
	c.tasks.In(txn).Enqueue(grid.Task[task]{Key: key(spaceID), Value: task{Space: spaceID}, Priority: grid.High})
	return txn.Commit(ctx)
}

func (c *calendar) queueRepairs(ctx context.Context) error {
	keys, err := c.spaces.Keys(ctx)
	if err != nil {
		return err
	}
	tasks := make([]grid.Task[task], len(keys))
	for i, at := range keys {
		id := at[1 : len(at)-1]
		// Under the space's own key, its next change would have to wait for the repair's turn.
		tasks[i] = grid.Task[task]{Key: key(id, "repair"), Value: task{Space: id, Repair: true}, Priority: grid.Low}
	}
	_, err = c.tasks.EnqueueMany(ctx, tasks)
	return err
}

// recompute writes those of a space's days that differ from the truth. A repair and a change may
// run side by side, so each reads the truth only after the last write of the cache that it knows of,
// and commits only if there was no other since. So an older picture never replaces a newer one.
func (c *calendar) recompute(ctx context.Context, t task) error {
	_, _, noOtherWriter, err := readVersion(ctx, c.recomputed, key(t.Space))
	if err != nil {
		return err
	}
	r, _, err := c.rulesOf(ctx, t.Space)
	if err != nil && !errors.Is(err, errNoSpace) {
		return err
	}
	// These cover the horizon in any zone, until the next repair.
	today := dateOf(c.host.Now().UTC())
	dates := today.plus(-1).through(today.plus(c.settings.Load().HorizonDays + 2))
	keys := dateKeys(t.Space, dates)
	taken, err := c.readLedgers(ctx, t.Space, dates)
	if err != nil {
		return err
	}
	cached, err := c.days.GetMany(ctx, keys...)
	if err != nil {
		return err
	}

	txn, drifted := c.host.Grid().Txn(), 0
	for i, d := range dates {
		if r == nil {
			c.days.In(txn).Remove(keys[i])
			continue
		}
		fresh, _ := json.Marshal(r.schedule(d, taken[i])) // plain data always encodes
		if !bytes.Equal(fresh, cached[keys[i]]) {
			c.days.In(txn).Put(keys[i], fresh, grid.ExpiresAt(d.Add(3*day)))
			if t.Repair && cached[keys[i]] != nil {
				drifted++
			}
		}
	}
	if t.Repair && txn.Len() == 0 {
		return nil
	}
	// A change's task commits even with nothing to write, to stop a repair that read an older truth.
	c.recomputed.In(txn).Put(key(t.Space), c.host.Now().UnixMilli(), noOtherWriter, grid.TTL(2*day))
	if err := txn.Commit(ctx); err != nil {
		return err
	}
	c.repaired.Add(float64(drifted))
	return nil
}

// schedules returns the cached schedules of a run of dates. Those that the cache lacks, as just
// after a space is made, are computed for this call.
func (c *calendar) schedules(ctx context.Context, spaceID string, r *rules, dates []date) ([]schedule, error) {
	keys := dateKeys(spaceID, dates)
	cached, err := c.days.GetMany(ctx, keys...)
	var taken []ledger
	if err == nil && slices.ContainsFunc(keys, func(at string) bool { return cached[at] == nil }) {
		taken, err = c.readLedgers(ctx, spaceID, dates)
	}
	all := make([]schedule, len(dates))
	for i := 0; err == nil && i < len(dates); i++ {
		if data := cached[keys[i]]; data != nil {
			err = json.Unmarshal(data, &all[i])
		} else {
			all[i] = r.schedule(dates[i], taken[i])
		}
	}
	return all, err
}
