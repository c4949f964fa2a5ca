package client_test

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"time"

	"github.com/paygrid/paygrid/client"
	"github.com/paygrid/paygrid/config"
	"github.com/paygrid/paygrid/grid"
	"github.com/paygrid/paygrid/node"
)

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func ExampleConnect() {
	ctx := context.Background()

	// A node to talk to, in place of paygrid serve.
	settings := config.Default()
	settings.Node.DataDir = must(os.MkdirTemp("", "paygrid-example"))
	defer os.RemoveAll(settings.Node.DataDir)
	settings.Node.ClusterAddr, settings.Node.HTTPAddr = "127.0.0.1:0", "127.0.0.1:0"
	server := must(node.Start(ctx, settings, node.Options{Logger: slog.New(slog.DiscardHandler)}))
	defer func() { check(server.Stop(ctx)) }()

	// List every node, so that the client has others to move to.
	c := must(client.Connect(ctx, client.Options{Servers: []string{server.HTTPAddr()}}))
	defer c.Close()

	pending := grid.NewMap[string, int](c.Grid(), "pending")
	check(pending.Put(ctx, "tx1", 1200, grid.TTL(time.Minute)))
	fmt.Println(pending.Remove(ctx, "tx1"))
	// Output: true <nil>
}
