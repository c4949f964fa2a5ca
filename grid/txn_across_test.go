package grid_test

import (
	"errors"
	"fmt"
	"testing"

	"github.com/paygrid/paygrid/grid"
	"github.com/paygrid/paygrid/gridtest"
)

func TestATransactionCrossesSlotsOnlyWithinAShard(t *testing.T) {
	t.Parallel()
	g := gridtest.Start(t, gridtest.Options{Nodes: 1, Config: "maps: {permits: {limits: [{max: 1}]}, orders: {}}"}).Grid()
	permits, orders, ctx := grid.NewMap[string, int](g, "permits"), grid.NewMap[string, int](g, "orders"), t.Context()
	var near, far []string
	for i := range 40 {
		if key := fmt.Sprint("order-", i); g.TxnAcross(key, "orders", "permits") != nil {
			near = append(near, key)
		} else {
			far = append(far, key)
		}
	}
	if len(near) < 2 || len(far) == 0 || g.TxnAcross(near[0], "orders", "unknown") != nil {
		t.Fatalf("of two shards, that of the permits holds %v, and the other %v", near, far)
	}
	place := func(txn *grid.Txn, key string) error {
		orders.In(txn).Put(key, 1)
		permits.In(txn).Put(key, 1)
		return txn.Commit(ctx)
	}
	if err := place(g.Txn(), near[0]); !errors.Is(err, grid.ErrInvalid) {
		t.Errorf("a plain transaction: got %v", err)
	}
	if err := place(g.TxnAcross(near[0], "orders", "permits"), far[0]); !errors.Is(err, grid.ErrInvalid) {
		t.Errorf("a step on another shard: got %v", err)
	}
	if err := place(g.TxnAcross(near[0], "orders", "permits"), near[0]); err != nil {
		t.Fatal(err)
	}
	if err := place(g.TxnAcross(near[1], "orders", "permits"), near[1]); !errors.Is(err, grid.ErrLimit) {
		t.Errorf("past the limit: got %v", err)
	}
	if stored, err := orders.GetMany(ctx, near[0], near[1], far[0]); len(stored) != 1 || stored[near[0]] != 1 {
		t.Errorf("got %v, %v", stored, err)
	}
}
