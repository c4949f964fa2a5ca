package calendar

import (
	"context"
	"errors"
	"sync"
	"testing"

	"github.com/paygrid/paygrid/config"
	"github.com/paygrid/paygrid/grid"
	"github.com/paygrid/paygrid/gridtest"
	"github.com/paygrid/paygrid/plugin"
)

// A watched calendar notes the priority of each task that it runs.
type watched struct {
	*calendar
	priorities sync.Map // by task
}

func (w *watched) Start(ctx context.Context, host plugin.Host) error {
	return errors.Join(grid.HandleTasks(host.Grid(), "watch", func(ctx context.Context, job grid.Job[task]) error {
		w.priorities.Store(job.Value, job.Priority)
		return w.do(ctx, job)
	}), w.calendar.Start(ctx, watchingHost{host}))
}

type watchingHost struct{ plugin.Host }

func (h watchingHost) DeclareQueue(ctx context.Context, name string, queue config.Queue) error {
	queue.Handler = "watch"
	return h.Host.DeclareQueue(ctx, name, queue)
}

func TestAChangeIsRecomputedAtHighPriorityAndARepairAtLow(t *testing.T) {
	w := &watched{calendar: New().(*calendar)}
	s := site{Cluster: gridtest.Start(t, gridtest.Options{
		Nodes: 1, Config: "plugins: {calendar: {}}", Plugins: func() []plugin.Plugin { return []plugin.Plugin{w} },
	}), inside: w.calendar}
	s.soon = dateOf(w.host.Now()).plus(3)
	s.create(t, "hall", "UTC")
	s.Advance(w.configured.RepairEvery)

	for which, want := range map[task]grid.Priority{{Space: "hall"}: grid.High, {}: grid.Low, {Space: "hall", Repair: true}: grid.Low} {
		var got any
		gridtest.Eventually(t, "the task to run", func() (ran bool) {
			got, ran = w.priorities.Load(which)
			return ran
		})
		if got != want {
			t.Errorf("%+v ran at %v, want %v", which, got, want)
		}
	}
}
