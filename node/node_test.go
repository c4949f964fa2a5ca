package node_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/paygrid/paygrid/config"
	"github.com/paygrid/paygrid/grid"
	"github.com/paygrid/paygrid/gridtest"
	"github.com/paygrid/paygrid/internal/testutil/leaks"
	"github.com/paygrid/paygrid/node"
	"github.com/paygrid/paygrid/plugin"
)

func TestMain(m *testing.M) { leaks.Check(m) }

// A journal is what happened, in order.
type journal struct {
	mu    sync.Mutex
	lines []string
}

func (j *journal) note(parts ...any) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.lines = append(j.lines, strings.TrimSpace(fmt.Sprintln(parts...)))
}

func (j *journal) await(t *testing.T, line string) {
	t.Helper()
	gridtest.Eventually(t, line, func() bool {
		j.mu.Lock()
		defer j.mu.Unlock()
		return slices.Contains(j.lines, line)
	})
}

type scripted struct {
	name    string
	journal *journal
	start   func(context.Context, plugin.Host) error
}

func (p scripted) Name() string { return p.name }

func (p scripted) Start(ctx context.Context, host plugin.Host) error {
	if p.journal.note("start", p.name); p.start == nil {
		return nil
	}
	return p.start(ctx, host)
}

func (p scripted) Stop(context.Context) error {
	p.journal.note("stop", p.name)
	return nil
}

func lone(t *testing.T, yaml string) config.Config {
	c, err := config.Parse("grid.yaml", []byte(yaml))
	if err != nil {
		t.Fatal(err)
	}
	c.Node.DataDir, c.Node.ClusterAddr, c.Node.HTTPAddr = t.TempDir(), "127.0.0.1:0", "127.0.0.1:0"
	return c
}

func start(t *testing.T, c config.Config, plugins ...plugin.Plugin) (*node.Node, error) {
	n, err := node.Start(t.Context(), c, node.Options{Plugins: plugins, Logger: slog.New(slog.DiscardHandler)})
	if err == nil {
		t.Cleanup(func() { _ = n.Stop(context.Background()) })
	}
	return n, err
}

func TestPluginsStopInReverseAlsoAfterOneFailsToStart(t *testing.T) {
	j, c := &journal{}, lone(t, "")
	broken := scripted{"c", j, func(context.Context, plugin.Host) error { return errors.New("no database") }}
	if _, err := start(t, c, scripted{"a", j, nil}, scripted{"b", j, nil}, broken); err == nil || err.Error() != "plugin c: no database" {
		t.Fatalf("got %v", err)
	}
	n, err := start(t, c, scripted{"a", j, nil}, scripted{"b", j, nil})
	if err != nil {
		t.Fatal(err)
	}
	if err := n.Stop(t.Context()); err != nil {
		t.Fatal(err)
	}
	if got := strings.Join(j.lines, ", "); got != "start a, start b, start c, stop b, stop a, start a, start b, stop b, stop a" {
		t.Fatal(got)
	}
}

func TestAStartThatCannotWorkSaysWhy(t *testing.T) {
	running := lone(t, "")
	n, err := start(t, running)
	if err != nil {
		t.Fatal(err)
	}
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer taken.Close()
	for want, spoil := range map[string]func(*config.Config){
		"is already in use: stop what listens there, or give another --http-addr": func(c *config.Config) { c.Node.HTTPAddr = n.HTTPAddr() },
		taken.Addr().String():  func(c *config.Config) { c.Node.ClusterAddr = taken.Addr().String() },
		running.Node.DataDir:   func(c *config.Config) { c.Node.DataDir = running.Node.DataDir },
		"is beyond loopback":   func(c *config.Config) { c.Node.HTTPAddr = "0.0.0.0:0" },
		"has no such plugin":   func(c *config.Config) { c.Plugins = lone(t, "plugins: {typo: {}}").Plugins },
		"cluster.shards: must": func(c *config.Config) { c.Cluster.Shards = -1 },
		"needs archive.url":    func(c *config.Config) { c.Node.Standby = true },
		"began as a primary": func(c *config.Config) {
			first, err := node.Start(t.Context(), *c, node.Options{Logger: slog.New(slog.DiscardHandler)})
			if err != nil || first.Stop(t.Context()) != nil {
				t.Fatal(err)
			}
			c.Node.Standby, c.Archive.URL = true, "file://"+t.TempDir()
		},
	} {
		c := lone(t, "")
		spoil(&c)
		if _, err := start(t, c); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestARestartAppliesItsFileOnlyIfThatChanged(t *testing.T) {
	maximum := map[string]int{"n1": 1, "n2": 1, "n3": 1}
	c := gridtest.Start(t, gridtest.Options{Configure: func(c *config.Config) {
		if maximum[c.Node.Name] > 0 {
			c.Maps = map[string]config.Map{"m": {Limits: []config.Limit{{Max: maximum[c.Node.Name]}}}}
		}
	}})
	expect := func(want int) {
		t.Helper()
		var err error
		for key := 0; err == nil && key < 10; key++ {
			err = grid.NewMap[int, int](c.Grid(), "m").Put(t.Context(), key, 0)
		}
		if limit, ok := errors.AsType[*grid.LimitError](err); !ok || limit.Max != want {
			t.Fatalf("got %v, want a limit of %d", err, want)
		}
	}
	expect(1)
	maximum["n2"] = 2
	c.Node(1).Restart()
	expect(2)
	c.Node(2).Restart() // with the old file
	expect(2)
	maximum["n3"] = 0
	c.Node(2).Restart() // with no file
	expect(2)
}

func TestOnlyAPluginWritesItsMaps(t *testing.T) {
	var own *grid.Map[string, int]
	c := gridtest.Start(t, gridtest.Options{Nodes: 1, Plugins: func() []plugin.Plugin {
		return []plugin.Plugin{scripted{"p", &journal{}, func(ctx context.Context, host plugin.Host) error {
			own = grid.NewMap[string, int](host.Grid(), "p.data")
			return errors.Join(host.DeclareMap(ctx, "p.data", config.Map{}), own.Put(ctx, "k", 1))
		}}}
	}})
	outside := grid.NewMap[string, int](c.Grid(), "p.data")
	_, clearing := outside.Clear(t.Context())
	_, locking := outside.TryLock(t.Context(), "k", time.Second)
	for _, err := range []error{outside.Put(t.Context(), "k", 2), clearing, locking} {
		if !errors.Is(err, grid.ErrForbidden) {
			t.Errorf("got %v", err)
		}
	}
	if values, err := outside.GetMany(t.Context(), "k"); values["k"] != 1 {
		t.Errorf("got %v, %v", values, err)
	}
}

func TestPluginsHearOfMembersAndCanCallThem(t *testing.T) {
	j := &journal{}
	var hosts sync.Map
	c := gridtest.Start(t, gridtest.Options{Plugins: func() []plugin.Plugin {
		return []plugin.Plugin{scripted{"p", j, func(_ context.Context, host plugin.Host) error {
			self := host.Self().Name
			hosts.Store(self, host)
			host.Notify(func(event plugin.Event) { j.note(self, "hears", event.Type, event.Member.Name) })
			host.Answer("greet", func(_ context.Context, request []byte) ([]byte, error) { return append(request, self...), nil })
			return nil
		}}}
	}})
	j.await(t, "n1 hears started n1")
	stored, _ := hosts.Load("n1")
	host := stored.(plugin.Host)
	third := host.Members()[2]
	if reply, err := host.Call(t.Context(), third.ID, "greet", []byte("hello ")); string(reply) != "hello n3" {
		t.Fatalf("got %q, %v", reply, err)
	}
	c.Node(2).Stop()
	j.await(t, "n3 hears stopping n3")
	j.await(t, "n1 hears member_down n3")
	if _, err := host.Call(t.Context(), third.ID, "greet", nil); !errors.Is(err, grid.ErrUnavailable) {
		t.Fatalf("got %v", err)
	}
	c.Node(2).Restart()
	j.await(t, "n1 hears member_up n3")
	c.Add()
	j.await(t, "n1 hears member_joined n4")
}
