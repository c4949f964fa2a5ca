package cluster

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/paygrid/paygrid/internal/base/wait"
)

var errCatalogSize = fmt.Errorf("the definitions may take %d MiB at most", maxCatalog>>20)

// SwapCatalog replaces version old of the definitions, or fails with ErrStale. Either way, this
// node's copy is then current.
func (c *Cluster) SwapCatalog(ctx context.Context, old uint64, data []byte) error {
	if len(data) > maxCatalog {
		return errCatalogSize
	}
	return c.callMeta(ctx, request{Kind: requestCatalog, CatalogVersion: old, Catalog: data})
}

// syncs lets concurrent calls of Sync share a round.
type syncs struct {
	turn     chan struct{}
	begun    atomic.Uint64
	finished uint64 // the last round that succeeded
}

// Sync returns once this node's copy has everything that was committed before the call.
func (c *Cluster) Sync(ctx context.Context) error {
	before := c.syncs.begun.Load()
	select {
	case c.syncs.turn <- struct{}{}:
		defer func() { <-c.syncs.turn }()
	case <-ctx.Done():
		return fmt.Errorf("no majority of the cluster answered: %w", ctx.Err())
	}
	if c.syncs.finished > before {
		return nil
	}
	round := c.syncs.begun.Add(1)
	err := c.callMeta(ctx, request{Kind: requestSync})
	if err == nil {
		c.syncs.finished = round
	}
	return err
}

// Drain starts to move a node's leaders away, and the replicas that other nodes have room for.
// Layout and Settled tell when that is done.
func (c *Cluster) Drain(ctx context.Context, name string) error {
	return c.callMeta(ctx, request{Kind: requestDrain, Member: member{Name: name}})
}

// Undrain lets a node take its share again.
func (c *Cluster) Undrain(ctx context.Context, name string) error {
	return c.callMeta(ctx, request{Kind: requestUndrain, Member: member{Name: name}})
}

// Remove starts to move everything off a node, live or dead, even if shards are left with fewer
// replicas. Once the node holds nothing it is no longer a member, and stops with ErrRemoved.
func (c *Cluster) Remove(ctx context.Context, name string) error {
	return c.callMeta(ctx, request{Kind: requestRemove, Member: member{Name: name}})
}

// Resize starts to split shards until there are that many, and to give each that many replicas. 0 leaves
// either as it is. Layout and Settled tell when that is done.
func (c *Cluster) Resize(ctx context.Context, shards, replicas int) error {
	return c.callMeta(ctx, request{Kind: requestResize, Shards: shards, Replicas: replicas})
}

// Leave prepares this node to stop: it hands over every group that another node could lead, and
// takes no more. The node stays a member.
func (c *Cluster) Leave(ctx context.Context) error {
	c.leaving.Store(true)
	ctx, cancel := c.bound(ctx)
	defer cancel()
	replicas := c.replicas.all()
	errs := make([]error, len(replicas))
	var group sync.WaitGroup
	for i, r := range replicas {
		group.Go(func() {
			for r.leads() {
				err := r.resign(ctx)
				if errors.Is(err, errNoSuccessor) {
					return
				}
				if err != nil && !wait.For(ctx, hurry) {
					errs[i] = fmt.Errorf("cannot hand over %s: %w", groupName(r.id), err)
					return
				}
			}
		})
	}
	group.Wait()
	return errors.Join(errs...)
}
