package cmd

import (
	"context"
	"errors"
	"testing"

	"github.com/paygrid/paygrid/config"
	"github.com/paygrid/paygrid/grid"
	"github.com/paygrid/paygrid/gridtest"
	"github.com/paygrid/paygrid/plugin"
)

// refusedHooks is a plugin with one task, which always fails.
type refusedHooks struct{ idle }

func (refusedHooks) Start(ctx context.Context, host plugin.Host) error {
	if err := host.DeclareQueue(ctx, "hooks", config.Queue{Groups: config.Groups{Concurrency: 1, MaxPending: 10}}); err != nil {
		return err
	}
	hooks := grid.NewQueue[int](host.Grid(), "hooks")
	_, err := hooks.Enqueue(ctx, grid.Task[int]{Key: "{1}shop/a&b"})
	return errors.Join(err, hooks.Handle(func(context.Context, grid.Job[int]) error { return errors.New("refused") }))
}

func TestGroupCommands(t *testing.T) {
	t.Parallel()
	s := newShell(t, gridtest.Start(t, gridtest.Options{Nodes: 1, Plugins: func() []plugin.Plugin { return []plugin.Plugin{refusedHooks{}} }}))
	s.await("refused", "queue", "groups", "hooks")
	s.run("queue", "groups", "hooks").gives(0, "shop/a&b 1 0")
	s.run("queue", "retry-group", "hooks", "shop/a&b").prints("retrying 1\n")
	s.run("queue", "drop-group", "hooks", "shop/a&b").prints("dropped 1\n")
	s.run("queue", "groups", "mail").gives(1, "with groups")
}
