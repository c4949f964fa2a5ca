package main

import (
	"context"
	"path/filepath"

	"github.com/paygrid/paygrid/client"
	"github.com/paygrid/paygrid/internal/load"
	"github.com/paygrid/paygrid/internal/localcluster"
)

// startPaygrid runs three nodes with default settings but for yaml, and connects a client to each.
func startPaygrid(yaml string) func(context.Context, *site) ([]load.Store, error) {
	return func(ctx context.Context, at *site) ([]load.Store, error) {
		binary, err := filepath.Abs(filepath.Join(at.binaries, "paygrid"))
		if err != nil {
			return nil, err
		}
		cluster, err := localcluster.Start(ctx, localcluster.Options{Binary: binary, Dir: at.dir, Config: yaml + load.Definitions})
		if err != nil {
			return nil, err
		}
		at.onClose(cluster.Kill)
		var stores []load.Store
		for _, node := range cluster.Nodes {
			c, err := client.Connect(ctx, client.Options{Servers: []string{node.URL}})
			if err != nil {
				return nil, err
			}
			at.onClose(c.Close)
			at.pids = append(at.pids, node.PID())
			stores = append(stores, load.GridStore(c.Grid()))
		}
		return stores, nil
	}
}
