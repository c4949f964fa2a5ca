package shard_test

import (
	"errors"
	"testing"

	"github.com/paygrid/paygrid/internal/base/format"
	"github.com/paygrid/paygrid/internal/fsm/catalog"
	"github.com/paygrid/paygrid/internal/fsm/command"
	"github.com/paygrid/paygrid/internal/kv/api"
	"github.com/paygrid/paygrid/internal/kv/router"
	"github.com/paygrid/paygrid/internal/testutil/must"
)

func TestALoadingShardRefusesReadsThoughNoNodeHasHeardOfIt(t *testing.T) {
	_, leader, _ := start(t)
	propose(t, leader, write(count))
	ctx, replica := t.Context(), leader.Shards.Replica(0)
	c := must.Get(catalog.Decode(leader.Cluster.Catalog()))
	c.Format, c.Held, c.Restoring, c.Source = format.V2, true, "standby", &catalog.Source{Run: 1, Clear: true, Follow: true}
	must.Get(replica.Propose(ctx, command.Command{Kind: command.Define, Number: c.Version + 100, Data: c.Encode()}))

	if entry, err := replica.Get(ctx, "m", "n"); !errors.Is(err, api.ErrStandby) {
		t.Errorf("a get gave %+v, %v", entry, err)
	}
	if result, err := router.New(leader.Cluster, leader.Shards, leader.Clock).Query(ctx, c, api.Query{Map: "m"}); !errors.Is(err, api.ErrStandby) {
		t.Errorf("a query gave %+v, %v", result, err)
	}
	if result := propose(t, leader, write(command.Op{Kind: command.Get, Key: "n"})); result.Status != command.Standby {
		t.Errorf("a get in a transaction gave %+v", result)
	}
}
