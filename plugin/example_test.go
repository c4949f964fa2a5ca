package plugin_test

import (
	"context"
	"fmt"
	"log"
	"log/slog"
	"os"

	"github.com/paygrid/paygrid/config"
	"github.com/paygrid/paygrid/node"
	"github.com/paygrid/paygrid/plugin"
)

// A lookout passes on what happens to its node and to the cluster's members.
type lookout chan plugin.Event

func (lookout) Name() string               { return "lookout" }
func (lookout) Stop(context.Context) error { return nil }

func (l lookout) Start(_ context.Context, host plugin.Host) error {
	host.Notify(func(event plugin.Event) { l <- event })
	return nil
}

func start(name string, join []string, plugins ...plugin.Plugin) (n *node.Node, stop func()) {
	settings := config.Default()
	dir, err := os.MkdirTemp("", "paygrid-example")
	if err != nil {
		log.Fatal(err)
	}
	settings.Cluster.Shards = 1
	settings.Node.Name, settings.Node.DataDir, settings.Node.Join = name, dir, join
	settings.Node.ClusterAddr, settings.Node.HTTPAddr = "127.0.0.1:0", ""
	if n, err = node.Start(context.Background(), settings, node.Options{Plugins: plugins, Logger: slog.New(slog.DiscardHandler)}); err != nil {
		log.Fatal(err)
	}
	return n, func() {
		_ = n.Stop(context.Background())
		_ = os.RemoveAll(dir)
	}
}

func ExampleEvent() {
	events := make(lookout, 16)
	show := func() {
		event := <-events
		fmt.Println(event.Type, event.Member.Name)
	}
	first, stop := start("n1", nil, events)
	defer stop()
	show()

	_, stop = start("n2", []string{first.ClusterAddr()})
	defer stop()
	show()
	// Output:
	// started n1
	// member_joined n2
}
