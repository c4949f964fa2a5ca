package cmd

import (
	"context"
	"testing"
	"time"

	"github.com/paygrid/paygrid/grid"
	"github.com/paygrid/paygrid/gridtest"
	"github.com/paygrid/paygrid/internal/testutil/must"
)

func TestRemovingAListenerOnExpiriesSaysWhatItLoses(t *testing.T) {
	t.Parallel()
	cluster := gridtest.Start(t, gridtest.Options{Nodes: 1})
	s, heard := newShell(t, cluster), make(chan string, 1)
	hear := func(_ context.Context, event grid.Event[string, int]) error {
		heard <- event.Key
		return nil
	}
	pending := func() *grid.Map[string, int] { return grid.NewMap[string, int](cluster.Node(0).Grid(), "pending") }
	s.run("map", "put", "pending", "p1", "7", "--ttl", "1h").gives(0)
	must.OK(t, pending().OnExpired("reverse", hear))
	must.OK(t, pending().OnAdded("count", hear))
	cluster.Node(0).Restart() // without the handlers

	s.await("start a node that has it, with the settings that attached the listener; removing it loses for good", "doctor")
	s.await("paygrid listener rm pending/count, with --force", "doctor")
	if s.run("doctor").printed("pending/reverse, with --force") {
		t.Fatal("doctor advises to force out a listener on expiries")
	}
	if s.run("listener", "rm", "pending/count").gives(0).printed("WARNING") {
		t.Fatal("a warning for a listener that hears no expiry")
	}
	s.run("listener", "rm", "reverse").gives(0, "WARNING", "map pending still has 1 running deadline.")

	must.OK(t, pending().OnExpired("reverse", hear))
	cluster.Advance(time.Hour)
	gridtest.Eventually(t, "the expiry", func() bool { return len(heard) == 1 })
	s.await("pending/reverse running 0 0", "listener", "list")
	if s.run("listener", "rm", "reverse").gives(0).printed("WARNING") {
		t.Fatal("a warning for a map without deadlines")
	}
}
