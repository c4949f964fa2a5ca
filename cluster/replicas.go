package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/paygrid/paygrid/internal/base/wait"
	"github.com/paygrid/paygrid/internal/fsm/command"
	"github.com/paygrid/paygrid/internal/raft/group"
	"github.com/paygrid/paygrid/internal/wiring"
)

const initialMembersWait = 2 * time.Second

// A replica is this node's open copy of a group, with the goroutine that steers it.
type replica struct {
	cluster *Cluster
	id      group.ID
	machine wiring.Replica
	group   *group.Group

	stop     context.CancelFunc
	steering sync.WaitGroup
	inUse    sync.RWMutex  // read-locked by others who wait on raft; locked for good at the close
	turn     chan struct{} // held for a transfer or a split
}

func groupName(id group.ID) string {
	if id == metaGroup {
		return "the meta group"
	}
	return fmt.Sprintf("shard %d", id-1)
}

func (r *replica) leads() bool { return r.group.Leader() == r.cluster.NodeID() }

// replicas are opened and closed at the bidding of one goroutine at a time, and read by any.
type replicas struct {
	shards wiring.ShardHost
	open   [1 + command.MaxShards]atomic.Pointer[replica]
	acted  atomic.Pointer[state] // the last state whose erasures and openings are done
	due    atomic.Bool           // there is more to do for that state, as a fork has come or is awaited
}

func (rs *replicas) get(id group.ID) *replica {
	if int(id) >= len(rs.open) {
		return nil
	}
	return rs.open[id].Load()
}

func (rs *replicas) all() (all []*replica) {
	for i := range rs.open {
		if r := rs.open[i].Load(); r != nil {
			all = append(all, r)
		}
	}
	return all
}

func (c *Cluster) keepReconciling() {
	for {
		changed := c.Changed()
		if err := c.reconcile(); err != nil {
			c.fail(err)
			return
		}
		if !wait.Until(c.ctx, time.Second, changed) {
			return
		}
	}
}

// reconcile makes this node's replicas those that the state gives it. The state reaches the disk
// first, so that after a crash the node never acts on an older one than it has acted on.
func (c *Cluster) reconcile() error {
	s, self := c.state.Load(), c.NodeID()
	due := c.replicas.due.Swap(false)
	if s != c.replicas.acted.Load() || !due { // calls wait for a fork, so it is opened first
		if err := c.remember(s); err != nil || s == c.replicas.acted.Load() {
			return err
		}
	}
	if s.member(self) == nil {
		return errors.Join(ErrRemoved, c.closeReplicas())
	}
	for _, r := range c.replicas.all() {
		if !s.holds(self, r.id) {
			if err := r.close(); err != nil {
				return err
			}
		}
	}
	if err := c.dropUnheld(s); err != nil {
		return err
	}
	if err := c.openReplicas(s); err != nil {
		return err
	}
	c.replicas.acted.Store(s)
	return c.remember(s)
}

func (c *Cluster) dropUnheld(s *state) error {
	for _, id := range c.host.Stored() {
		if int(id) < len(s.Groups) && !s.holds(c.NodeID(), id) { // a fork may come before the state that has it
			if err := c.host.Drop(id); err != nil {
				return err
			}
		}
	}
	return nil
}

// openReplicas opens groups side by side, since each loads its snapshot. It opens last the new groups
// that this node is to lead. It stands for election as such a group opens, and wins at once only if
// the other initial members are ready to vote.
func (c *Cluster) openReplicas(s *state) error {
	var last []group.ID
	var opening sync.WaitGroup
	stored, errs := c.host.Stored(), make([]error, len(s.Groups))
	for i, g := range s.Groups {
		switch id := group.ID(i); {
		case !s.holds(c.NodeID(), id) || c.replicas.get(id) != nil:
		case !slices.Contains(stored, id) && c.awaitsFork(s, id):
			c.replicas.due.Store(true)
		case g.Parent == metaGroup && len(g.InitialMembers) > 1 && g.InitialMembers[0] == c.NodeID() && !slices.Contains(stored, id):
			last = append(last, id)
		default:
			opening.Go(func() { errs[i] = c.openReplica(id, g) })
		}
	}
	opening.Wait()
	if err := cmp.Or(errs...); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(c.ctx, initialMembersWait)
	defer cancel()
	for _, id := range last {
		for !c.couldWin(ctx, id, s.Groups[id].InitialMembers) && wait.For(ctx, hurry/2) {
		}
		if err := c.openReplica(id, s.Groups[id]); err != nil {
			return err
		}
	}
	return nil
}

func (c *Cluster) couldWin(ctx context.Context, id group.ID, initialMembers []string) bool {
	votes := 1
	for _, member := range initialMembers[1:] {
		if c.peers.get(member).up && c.progressOf(ctx, member, id).Open {
			votes++
		}
	}
	return 2*votes > len(initialMembers) && c.trusted()
}

func (c *Cluster) remember(s *state) error {
	record := c.folder.record
	record.State, record.Contacts = s, c.contacts()
	record.Logs = slices.DeleteFunc(c.host.Stored(), func(id group.ID) bool { return !s.holds(c.NodeID(), id) })
	for _, id := range record.Logs {
		if !slices.Contains(c.folder.record.Logs, id) {
			if err := c.host.AwaitDisk(id); err != nil {
				return err
			}
		}
	}
	return c.folder.save(record)
}

func (c *Cluster) openReplica(id group.ID, placed groupPlacement) (err error) {
	r := &replica{cluster: c, id: id, turn: make(chan struct{}, 1)}
	if forked := c.host.Forked(id); forked != nil {
		r.machine = forked.(wiring.Replica)
	} else if id == metaGroup {
		r.machine = newMeta(c)
	} else {
		r.machine = c.replicas.shards.NewReplica(int(id) - 1)
	}
	var initialMembers []string
	if placed.Parent != metaGroup {
		c.NoteShard(int(id) - 1)
	} else if slices.Contains(placed.InitialMembers, c.NodeID()) {
		initialMembers = placed.InitialMembers
	}
	if r.group, err = c.host.Open(id, r.machine, initialMembers); err != nil {
		return fmt.Errorf("cannot open %s: %w", groupName(id), err)
	}
	r.machine.Start(r.group)
	ctx, stop := context.WithCancel(c.ctx)
	r.stop = stop
	c.replicas.open[id].Store(r)
	r.steering.Go(func() { r.steer(ctx) })
	return nil
}

func (r *replica) close() error {
	r.cluster.replicas.open[r.id].Store(nil)
	r.stop()
	r.steering.Wait()
	r.inUse.Lock()
	r.machine.Stop()
	return r.group.Close()
}

func (c *Cluster) closeReplicas() error {
	replicas := c.replicas.all()
	errs := make([]error, len(replicas))
	var group sync.WaitGroup
	for i, r := range replicas {
		group.Go(func() { errs[i] = r.close() })
	}
	group.Wait()
	return errors.Join(errs...)
}
