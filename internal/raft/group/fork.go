package group

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/hashicorp/raft"

	"github.com/paygrid/paygrid/internal/base/wait"
	"github.com/paygrid/paygrid/internal/base/wire"
	"github.com/paygrid/paygrid/internal/raft/wal"
)

// A fork is a group whose first state, its base, an entry of another group has made. Each replica makes its
// own, so nothing crosses the network. To raft the base is a snapshot at index 1, and a replica that has none
// is sent one like any other.
//
// The fork serves at once, while its base is still being written. Until that is done:
//
//   - its log has an origin, which names the parent's entry;
//   - the parent stores no snapshot and is not dropped, so it keeps all that leads up to that entry;
//   - the fork too stores no later snapshot.
//
// So after a crash ResumeForks can make the base again from this node's own disk.

// A Fork is a group that an entry has made.
type Fork struct {
	ID      ID
	Voters  []string // the first stands for election at once
	Machine raft.FSM // with the base
}

// A Forker is a state machine whose entries can make groups.
type Forker interface {
	// Forks returns the groups that were made since the last call.
	Forks() []Fork
}

var basePosition = position{term: 1, index: 1}

type origin struct {
	parent ID
	index  uint64
	voters []string
}

func (o origin) encode() []byte {
	var w wire.Writer
	w.Uint(uint64(o.parent))
	w.Uint(o.index)
	w.Count(len(o.voters))
	for _, voter := range o.voters {
		w.Text(voter)
	}
	return w.Buffer
}

func originOf(log *wal.Log) (o origin, unwritten bool) {
	data := log.Value(valueOrigin)
	r := wire.NewReader(data)
	return origin{ID(r.Uint()), r.Uint(), wire.List(r, (*wire.Reader).Text)}, data != nil
}

// An unwritten base is on its way to the disk.
type unwritten struct {
	parent  ID
	written chan struct{}
}

// fork stores a group that the parent's entry at index has made, unless this node has no part in it or
// has met it before, as when it replays the parent's log.
func (h *Host) fork(parent *snapshotStore, index uint64, f Fork) error {
	defer parent.stale.Add(1)
	if !slices.Contains(f.Voters, h.options.NodeID) || h.stores(f.ID) {
		return nil
	}
	base, err := f.Machine.Snapshot()
	if err != nil {
		return err
	}
	err = h.claim(f.ID, func() (*Group, error) {
		log, snapshots, err := h.openStorage(f.ID)
		if err != nil || !isEmpty(log, snapshots) || voteFloor(log) != (position{}) {
			return nil, err
		}
		parent.finishing.Lock()
		defer parent.finishing.Unlock()
		if overtaking, _ := parent.latest(); overtaking.index >= index {
			return nil, nil // the parent is about to load that snapshot, as if it had missed the entry
		}
		parent.forkedAt = index
		writing := unwritten{parent.id, make(chan struct{})}
		h.mutex.Lock()
		h.forked[f.ID], h.unwritten[f.ID], h.untried[f.ID] = f.Machine, writing, parent.id
		h.mutex.Unlock()
		err = log.SetAll(map[string][]byte{
			valueOrigin: origin{parent.id, index, f.Voters}.encode(), valueTerm: wal.EncodeNumber(max(log.Number(valueTerm), basePosition.term)),
		})
		if err != nil {
			return nil, err
		}
		h.claims.Go(func() {
			h.awaitLeader(f.ID)
			if err := snapshots.writeBase(base, f.Voters); err != nil {
				h.fail(fmt.Errorf("cannot store the first state of raft group %d: %w", f.ID, err))
				return
			}
			h.mutex.Lock()
			defer h.mutex.Unlock()
			delete(h.unwritten, f.ID)
			close(writing.written)
		})
		return nil, nil
	})
	if errors.Is(err, errOpen) {
		return nil
	}
	if err == nil && h.options.Forked != nil {
		h.options.Forked()
	}
	return err
}

// awaitLeader leaves the disk and the processor to a fork's first election, for which calls are waiting.
func (h *Host) awaitLeader(id ID) {
	ctx, cancel := context.WithTimeout(h.ctx, h.options.Timing.Heartbeat/4)
	defer cancel()
	for wait.For(ctx, 10*time.Millisecond) && !h.hasCommitted(id) {
	}
}

func (h *Host) hasCommitted(fork ID) bool {
	in := h.instance(fork)
	return in != nil && in.raft.AppliedIndex() > basePosition.index
}

func (s *snapshotStore) writeBase(base raft.FSMSnapshot, voters []string) error {
	defer base.Release()
	created, err := s.create(newMeta(basePosition, membership(voters), basePosition.index))
	if err != nil {
		return err
	}
	created.isBase = true
	if err := base.Persist(created); err != nil {
		return errors.Join(err, created.Cancel())
	}
	if err := created.Close(); err != nil {
		return err
	}
	return s.log.SetAll(map[string][]byte{valueOrigin: nil})
}

// Forked returns the state machine of a fork that has yet to be opened, or nil. Open spares that one the load of its base.
func (h *Host) Forked(id ID) raft.FSM {
	h.mutex.RLock()
	defer h.mutex.RUnlock()
	return h.forked[id]
}

func (h *Host) takeForked(id ID) raft.FSM {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	defer delete(h.forked, id)
	return h.forked[id]
}

// awaited returns a channel that closes once some base is written which the group has made or stands on, or nil.
func (h *Host) awaited(id ID) <-chan struct{} {
	h.mutex.RLock()
	defer h.mutex.RUnlock()
	for fork, u := range h.unwritten {
		if fork == id || u.parent == id {
			return u.written
		}
	}
	return nil
}

func (h *Host) awaitBases(ctx context.Context, id ID) error {
	for written := h.awaited(id); written != nil; written = h.awaited(id) {
		select {
		case <-written:
		case <-ctx.Done():
			return ErrClosed
		}
	}
	return nil
}

// Forking reports whether a base that the group has made, or stands on, is not yet safe: on this node's disk,
// and on a majority. Until then the group takes no snapshot, through which a follower could miss the entry.
func (g *Group) Forking() bool {
	h := g.host
	h.mutex.RLock()
	untried := maps.Clone(h.untried)
	h.mutex.RUnlock()
	for fork, parent := range untried {
		if parent != g.id {
			continue
		} else if h.stores(fork) && !h.hasCommitted(fork) {
			return true
		}
		h.mutex.Lock()
		delete(h.untried, fork)
		h.mutex.Unlock()
	}
	return h.awaited(g.id) != nil
}

// ResumeForks writes the bases that a crash cut short. It must precede Open, Drop and Recover. empty
// returns a new state machine of a group.
func (h *Host) ResumeForks(empty func(ID) raft.FSM) error {
	for _, id := range h.Stored() { // a parent's ID is the lower
		if o, unwritten := originOf(h.store.Log(uint16(id))); unwritten {
			if err := h.resumeFork(id, o, empty(o.parent)); err != nil {
				return fmt.Errorf("cannot make raft group %d again from the log of group %d: %w", id, o.parent, cmp.Or(h.store.Err(), err))
			}
		}
	}
	return nil
}

// Replay gives a state machine all that this node has of a group that is not open, and changes nothing.
func (h *Host) Replay(id ID, fsm raft.FSM) error {
	_, err := h.replay(id, fsm, math.MaxUint64)
	return err
}

// replay returns the forks of the last entry.
func (h *Host) replay(id ID, fsm raft.FSM, upTo uint64) (forks []Fork, _ error) {
	log, snapshots, err := h.openStorage(id)
	if err != nil {
		return nil, err
	}
	if snapshots.newest.Index > 0 {
		_, state, err := snapshots.Open(snapshots.newest.ID)
		if err != nil {
			return nil, err
		}
		if err := errors.Join(fsm.Restore(state), state.Close()); err != nil {
			return nil, err
		}
	}
	_, last := log.Range()
	for index := snapshots.newest.Index + 1; index <= min(last, upTo); index++ {
		var entry raft.Log
		if err := log.GetLog(index, &entry); err != nil {
			return nil, err
		}
		if entry.Type == raft.LogCommand {
			fsm.Apply(&entry)
			forks = fsm.(Forker).Forks()
		}
	}
	return forks, nil
}

func (h *Host) resumeFork(id ID, o origin, parent raft.FSM) error {
	forks, err := h.replay(o.parent, parent, o.index)
	if err != nil {
		return err
	}
	at := slices.IndexFunc(forks, func(f Fork) bool { return f.ID == id })
	if at < 0 {
		return wal.Damaged(h.snapshotDir(o.parent), fmt.Errorf("entry %d does not make that group", o.index))
	}
	base, err := forks[at].Machine.Snapshot()
	if err != nil {
		return err
	}
	_, snapshots, err := h.openStorage(id)
	if err != nil {
		return err
	}
	return snapshots.writeBase(base, o.voters)
}
