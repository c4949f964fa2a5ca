package cluster

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"time"

	"github.com/hashicorp/memberlist"

	"github.com/paygrid/paygrid/internal/base/clock"
	"github.com/paygrid/paygrid/internal/base/format"
	"github.com/paygrid/paygrid/internal/fsm/command"
	"github.com/paygrid/paygrid/internal/wiring"
)

const (
	maxMembers = 256
	maxName    = 128
	maxCatalog = 2 << 20
)

func complete(o *wiring.Cluster) error {
	o.BindAddr = cmp.Or(o.BindAddr, "127.0.0.1:7700")
	o.Shards = cmp.Or(o.Shards, 1)
	o.Replicas = cmp.Or(o.Replicas, 3)
	o.RebuildAfter = cmp.Or(o.RebuildAfter, 5*time.Minute)
	o.Format = cmp.Or(o.Format, format.Newest)
	if o.Reformat == nil {
		o.Reformat = func(catalog []byte, _ int) ([]byte, error) { return catalog, nil }
	}
	if o.Clock == nil {
		o.Clock = clock.New()
	}
	if o.Logger == nil {
		o.Logger = slog.New(slog.DiscardHandler)
	}
	if o.Fatal == nil {
		o.Fatal = func(err error) { o.Logger.Error("this node cannot go on", "error", err) }
	}
	for _, address := range o.Join {
		if _, _, err := net.SplitHostPort(address); err != nil {
			return fmt.Errorf("cannot join %q: give a host and a port, such as 10.0.0.1:7700", address)
		}
	}
	switch {
	case o.DataDir == "":
		return errors.New("a node needs a data folder")
	case o.Shards < 1 || o.Shards > command.MaxShards:
		return fmt.Errorf("shards must be from 1 to %d, not %d", command.MaxShards, o.Shards)
	case o.Replicas < 1:
		return fmt.Errorf("replicas must be 1 or more, not %d", o.Replicas)
	case o.Expect < 0 || o.Expect > maxMembers:
		return fmt.Errorf("--expect must be from 0 to %d, not %d", maxMembers, o.Expect)
	case max(len(o.Name), len(o.Zone), len(o.ClusterID)) > maxName:
		return fmt.Errorf("a node's name, its zone and the cluster ID may each have %d bytes at most", maxName)
	case len(o.Catalog) > maxCatalog:
		return errCatalogSize
	case len(o.GossipKey) > 0 && memberlist.ValidateKey(o.GossipKey) != nil:
		return errors.New("the gossip key must be 16, 24 or 32 bytes long")
	}
	return nil
}
