// Package admin owns what an operator sees and changes across the cluster. It implements api.Admin.
package admin

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/paygrid/paygrid/cluster"
	"github.com/paygrid/paygrid/internal/fsm/command"
	"github.com/paygrid/paygrid/internal/kv/api"
	"github.com/paygrid/paygrid/internal/kv/budget"
	"github.com/paygrid/paygrid/internal/kv/router"
	"github.com/paygrid/paygrid/internal/kv/schema"
	"github.com/paygrid/paygrid/internal/ops/backup"
	"github.com/paygrid/paygrid/internal/ops/fleet"
	"github.com/paygrid/paygrid/internal/ops/settings"
)

// Options are the parts of a node that an Admin works with.
type Options struct {
	Running  func() settings.Values // of this node
	Reloader *fleet.Reloader
	Drift    *fleet.Drift
	Cluster  *cluster.Cluster
	Schema   *schema.Schema
	Router   *router.Router
	Memory   *budget.Monitor
	Backups  *backup.Service
	Ready    func(context.Context) error
	Digests  func() ([]api.Digest, error)
}

// An Admin answers for the whole cluster from one node.
type Admin struct {
	running  func() settings.Values
	reloader *fleet.Reloader
	drift    *fleet.Drift
	cluster  *cluster.Cluster
	schema   *schema.Schema
	router   *router.Router
	memory   *budget.Monitor
	backups  *backup.Service
	ready    func(context.Context) error
	digests  func() ([]api.Digest, error)

	stats  *router.Endpoint[struct{}, shardStats]
	limits *router.Endpoint[string, []api.LimitStats]
	dead   *router.Endpoint[deadRequest, []api.DeadLetter]
	groups *router.Endpoint[string, map[string]*groupPart]
	settle *router.Endpoint[groupRequest, groupProgress]
}

var _ api.Admin = (*Admin)(nil)

// New returns an Admin that also answers the other nodes'.
func New(options Options) *Admin {
	return &Admin{
		running: options.Running, reloader: options.Reloader, drift: options.Drift,
		cluster: options.Cluster, schema: options.Schema, router: options.Router,
		memory: options.Memory, backups: options.Backups, ready: options.Ready, digests: options.Digests,
		stats:  router.ServeJSON(options.Router, router.MethodStats, readStats),
		limits: router.ServeJSON(options.Router, router.MethodLimits, readLimits),
		dead:   router.ServeJSON(options.Router, router.MethodDeadLetters, readDeadLetters),
		groups: router.ServeJSON(options.Router, router.MethodGroups, readGroups),
		settle: router.ServeJSON(options.Router, router.MethodSettleGroup, settleGroup),
	}
}

// Ready returns nil if the node can take any request.
func (a *Admin) Ready(ctx context.Context) error { return a.ready(ctx) }

// Digests hashes the replicas on this node.
func (a *Admin) Digests() ([]api.Digest, error) { return a.digests() }

// statusTimeout keeps the status prompt when a shard has no leader, which is when it is needed most.
const statusTimeout = 1500 * time.Millisecond

// Cluster describes the nodes and shards. A shard shows a leader only if that has a quorum.
func (a *Admin) Cluster(ctx context.Context) (api.ClusterStatus, error) {
	c, err := a.schema.Catalog()
	if err != nil {
		return api.ClusterStatus{}, err
	}
	moving, layout := !a.cluster.Settled(), a.cluster.Layout()
	status := api.ClusterStatus{
		ID: a.cluster.ID(), Format: c.Format, Held: c.Held, Moving: moving || layout.Growth != nil,
		Replicas: layout.Replicas, LeaderZones: layout.LeaderZones, Shards: make([]api.ShardStatus, len(layout.Shards)),
	}
	if growth := layout.Growth; growth != nil {
		status.Growth = &api.Growth{Shards: growth.Shards, Reason: growth.Reason}
	}
	for _, id := range layout.Slots {
		status.Shards[id].Slots++
	}
	names := map[string]string{}
	for _, member := range a.cluster.Members() {
		names[member.ID] = member.Name
		use := a.memory.Of(member.ID)
		status.Nodes = append(status.Nodes, api.NodeStatus{
			Name: member.Name, State: member.State, ID: member.ID, Zone: member.Zone, Addr: member.Addr, Ports: member.Advertise,
			Version: member.Version, Format: member.Format, Plugins: member.Plugins,
			SkewMillis: member.Skew.Milliseconds(), MemoryUsed: use.Bytes, MemoryBudget: use.Budget, DiskUsed: use.DiskUsed, DiskFree: use.DiskFree,
		})
	}
	ctx, cancel := context.WithTimeout(ctx, statusTimeout)
	defer cancel()
	var calls sync.WaitGroup
	calls.Go(func() { status.Standby = a.backups.Standby(ctx) })
	calls.Go(func() {
		differ := a.drift.Compare(ctx)
		for i := range status.Nodes {
			status.Nodes[i].Drift = differ[status.Nodes[i].Name]
		}
	})
	for id, placed := range layout.Shards {
		shard := &status.Shards[id]
		shard.ID, shard.Moving, shard.Reason = id, placed.Moving, placed.Reason
		for _, replica := range placed.Replicas {
			shard.Replicas = append(shard.Replicas, names[replica])
		}
		slices.Sort(shard.Replicas)
		calls.Go(func() {
			if stats, err := a.stats.Call(ctx, id, struct{}{}); err == nil {
				shard.Leader = names[stats.Leader]
				for _, m := range stats.Maps {
					shard.Entries += m.Entries
				}
			}
		})
	}
	calls.Wait()
	return status, nil
}

// Drain starts or ends the draining of a node.
func (a *Admin) Drain(ctx context.Context, node string, draining bool) error {
	if draining {
		return change(ctx, a, a.cluster.Drain, node)
	}
	return change(ctx, a, a.cluster.Undrain, node)
}

// RemoveNode starts to take a node out of the cluster.
func (a *Admin) RemoveNode(ctx context.Context, node string) error {
	return change(ctx, a, a.cluster.Remove, node)
}

// Resize starts to change the number of shards, of replicas, or both.
func (a *Admin) Resize(ctx context.Context, size api.Resize) error {
	var shards, replicas int
	switch {
	case size.Shards == nil && size.Replicas == nil:
		return api.ErrInvalid.With("shards or replicas is missing")
	case size.Shards != nil:
		if shards = *size.Shards; shards < 1 || shards > command.MaxShards {
			return api.ErrInvalid.With("shards: must lie between 1 and %d", command.MaxShards)
		}
	}
	if size.Replicas != nil {
		if replicas = *size.Replicas; replicas < 1 || replicas > command.MaxReplicas {
			return api.ErrInvalid.With("replicas: must lie between 1 and %d", command.MaxReplicas)
		}
	}
	return change(ctx, a, func(ctx context.Context, shards int) error {
		a.noteSize(ctx, shards, replicas)
		return a.cluster.Resize(ctx, shards, replicas)
	}, shards)
}

// noteSize tells the audit trail of a resize. A number that is 0 stays as it is.
func (a *Admin) noteSize(ctx context.Context, shards, replicas int) {
	var changes []api.AuditChange
	add := func(key string, old, next int) {
		if next != 0 {
			changes = append(changes, api.AuditChange{Key: key, Old: strconv.Itoa(old), New: strconv.Itoa(next)})
		}
	}
	layout := a.cluster.Layout()
	add("cluster.shards", len(layout.Shards), shards)
	add("cluster.replicas", layout.Replicas, replicas)
	api.NoteAudit(ctx, api.AuditNote{Changes: changes})
}

// change makes a request of the meta group, and gives its error a kind.
func change[T any](ctx context.Context, a *Admin, request func(context.Context, T) error, argument T) error {
	if _, err := a.schema.CurrentCatalog(ctx); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, api.Timeout)
	defer cancel()
	switch err := request(ctx, argument); {
	case err == nil:
		return nil
	case errors.Is(err, cluster.ErrNoMember):
		return api.ErrNotFound.With("%v", err)
	case errors.Is(err, cluster.ErrRefused):
		return api.ErrConflict.With("%v", err)
	default:
		return api.ErrUnknown.With("%v", err)
	}
}
