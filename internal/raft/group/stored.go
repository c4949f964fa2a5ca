package group

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"

	"github.com/hashicorp/raft"

	"github.com/paygrid/paygrid/internal/base/durable"
	"github.com/paygrid/paygrid/internal/raft/wal"
)

// The names of a group's small stored values. The first three are raft's.
const (
	valueTerm          = "CurrentTerm"
	valueVoteTerm      = "LastVoteTerm"
	valueVoteCandidate = "LastVoteCand"
	valueFloorTerm     = "FloorTerm"
	valueFloorIndex    = "FloorIndex"
	valueDropping      = "Dropping"
	valueSnapshot      = "Snapshot" // the index of a snapshot that was stored, so that no older one passes
	valueOrigin        = "Origin"   // of a fork whose base is not written yet
	valueNode          = "Node"     // whose log it is: nodes may share a key, but not their votes
)

// A position names a log entry.
type position struct{ term, index uint64 }

// before orders positions as an election does.
func (p position) before(other position) bool {
	return p.term < other.term || p.term == other.term && p.index < other.index
}

func (h *Host) snapshotDir(id ID) string {
	return filepath.Join(h.options.Dir, "snapshots", strconv.Itoa(int(id)))
}

func (h *Host) hasSnapshot(id ID) bool {
	_, err := os.Stat(filepath.Join(h.snapshotDir(id), snapshotFile))
	// A folder that cannot be read is not taken for lost: opening its group names the cause.
	return !errors.Is(err, fs.ErrNotExist)
}

// checkFolder refuses snapshots that have lost their log, finishes an interrupted Drop, and
// converts the snapshots that have an old key or format 1.
func (h *Host) checkFolder() error {
	if h.store.Fresh() {
		for _, name := range []string{snapshotFile, format1Dir + "/*"} {
			if found, _ := fs.Glob(os.DirFS(h.options.Dir), "snapshots/*/"+name); len(found) > 0 { // the pattern is sound
				return wal.Damaged(h.options.Dir, errors.New("there are snapshots, but the log and the votes are gone"))
			}
		}
	}
	for _, id := range h.store.Groups() {
		if h.store.Log(id).Number(valueDropping) != 0 {
			if err := h.erase(ID(id)); err != nil {
				return err
			}
		}
		if len(h.options.OldKeys) > 0 {
			if err := h.rekeySnapshot(ID(id)); err != nil {
				return err
			}
		}
		if h.store.Log(id).Number(wal.ValueConverted) != 0 {
			if err := h.convertSnapshot(ID(id)); err != nil {
				return err
			}
		}
	}
	return nil
}

// Stored lists, in order, the groups of which this node has entries or a snapshot.
func (h *Host) Stored() []ID {
	var stored []ID
	for _, id := range h.store.Groups() {
		if h.stores(ID(id)) {
			stored = append(stored, ID(id))
		}
	}
	return stored
}

// AwaitDisk returns once all that a group has stored would outlast a power cut.
func (h *Host) AwaitDisk(id ID) error { return h.store.Log(uint16(id)).Pending().Wait() }

func (h *Host) stores(id ID) bool {
	log := h.store.Log(uint16(id))
	_, last := log.Range()
	return last > 0 || log.Value(valueOrigin) != nil || h.hasSnapshot(id)
}

// Drop erases the entries and snapshots of a group that is not open.
//
// The term, the vote and the end of the log stay, as a floor under the candidates that this node
// may vote for, itself too. Without them, a replica that was opened again, empty, could elect a peer
// that still believes in an old membership, or come to believe in one as it is filled.
func (h *Host) Drop(id ID) error {
	return h.claim(id, func() (*Group, error) {
		if err := h.awaitBases(h.ctx, id); err != nil {
			return nil, err
		}
		h.takeForked(id)
		log, snapshots, err := h.openStorage(id)
		if err != nil {
			return nil, err
		}
		floor := voteFloor(log)
		if end := endOf(log, snapshots); floor.before(end) {
			floor = end
		}
		err = log.SetAll(map[string][]byte{
			valueDropping:   wal.EncodeNumber(1),
			valueFloorTerm:  wal.EncodeNumber(floor.term),
			valueFloorIndex: wal.EncodeNumber(floor.index),
		})
		if err != nil {
			return nil, err
		}
		return nil, h.erase(id)
	})
}

func voteFloor(log *wal.Log) position {
	return position{log.Number(valueFloorTerm), log.Number(valueFloorIndex)}
}

// isRefilling reports whether the replica was dropped, and has not got back all that it had.
func (g *Group) isRefilling() bool { return endOf(g.log, g.snapshots).before(voteFloor(g.log)) }

// endOf returns the last entry that a replica has, in its log or its snapshot.
func endOf(log *wal.Log, snapshots *snapshotStore) position {
	_, last := log.Range()
	snapshot, _ := snapshots.latest()
	if end := (position{termAt(log, last), last}); snapshot.before(end) {
		return end
	}
	return snapshot
}

// termAt returns the term of an entry, or zero if the log does not hold it.
func termAt(log *wal.Log, index uint64) uint64 {
	var entry raft.Log
	if log.GetLog(index, &entry) != nil {
		return 0
	}
	return entry.Term
}

func (h *Host) erase(id ID) error {
	log, dir := h.store.Log(uint16(id)), h.snapshotDir(id)
	if err := h.checkOwner(log); err != nil {
		return err
	}
	if err := os.RemoveAll(dir); err != nil {
		return err
	}
	if err := durable.SyncPath(filepath.Dir(dir)); err != nil {
		return err
	}
	if err := log.DeleteRange(log.Range()); err != nil {
		return err
	}
	return errors.Join(log.SetAll(map[string][]byte{valueDropping: nil, valueSnapshot: nil}), h.options.Annex.Hold(id, nil))
}

// Recover makes voters the whole membership of a group that is not open, after its quorum is lost
// for good. Every entry in this node's log counts as committed, so survivors may differ: recover
// one of them as the only voter, and add the others again empty. fsm is used up.
func (h *Host) Recover(id ID, fsm raft.FSM, voters []string) error {
	return h.claim(id, func() (*Group, error) {
		log, snapshots, err := h.openStorage(id)
		if err != nil {
			return nil, err
		}
		if isEmpty(log, snapshots) {
			return nil, fmt.Errorf("%w %d", ErrNoState, id)
		}
		err = raft.RecoverCluster(h.raftConfig(id), &machine{fsm: fsm, snapshots: snapshots}, log, log, snapshots, &instance{}, membership(voters))
		if err != nil {
			return nil, fmt.Errorf("cannot recover raft group %d: %w", id, cmp.Or(h.store.Err(), err)) // raft does not say why a snapshot failed
		}
		return nil, log.SetAll(map[string][]byte{valueFloorTerm: nil, valueFloorIndex: nil})
	})
}

func isEmpty(log *wal.Log, snapshots *snapshotStore) bool {
	_, last := log.Range()
	snapshot, _ := snapshots.latest()
	return last == 0 && snapshot.index == 0
}

func (h *Host) openStorage(id ID) (*wal.Log, *snapshotStore, error) {
	snapshots, err := openSnapshots(h, id)
	if err != nil {
		return nil, nil, err
	}
	log := snapshots.log
	if err := h.checkOwner(log); err != nil {
		return nil, nil, err
	}
	snapshot, _ := snapshots.latest() // a crash may have come between its naming and its value
	if err := log.SetAll(map[string][]byte{valueNode: []byte(h.options.NodeID), valueSnapshot: wal.EncodeNumber(snapshot.index)}); err != nil {
		return nil, nil, err
	}
	return log, snapshots, reconcile(log, snapshots)
}

func (h *Host) checkOwner(log *wal.Log) error {
	if owner := string(log.Value(valueNode)); owner != "" && owner != h.options.NodeID {
		return wal.Damaged(h.options.Dir, errors.New("the log is another node's"))
	}
	return nil
}

// reconcile makes sure that the log carries on from the snapshot. A crash just after a snapshot
// arrived leaves the log that it replaced, which may hold entries that were never committed.
func reconcile(log *wal.Log, snapshots *snapshotStore) error {
	first, last := log.Range()
	snapshot, _ := snapshots.latest()
	switch {
	case last == 0 || first == snapshot.index+1:
		return nil
	case first > snapshot.index:
		return wal.Damaged(snapshots.dir, fmt.Errorf("no snapshot holds the entries before %d", first))
	case termAt(log, snapshot.index) != snapshot.term:
		return log.DeleteRange(first, last)
	}
	return nil
}

// found writes the first membership. raft.BootstrapCluster stores the term first, and a crash
// after that leaves a group that has state but no members.
func found(log *wal.Log, voters []string) error {
	if log.Number(valueTerm) != 0 {
		return nil
	}
	_, last := log.Range()
	if last == 0 {
		if len(voters) == 0 {
			return nil
		}
		first := raft.Log{Index: 1, Term: 1, Type: raft.LogConfiguration, Data: raft.EncodeConfiguration(membership(voters))}
		if err := log.Append([]*raft.Log{&first}); err != nil {
			return err
		}
	}
	return log.SetUint64([]byte(valueTerm), 1)
}

func membership(voters []string) raft.Configuration {
	var configuration raft.Configuration
	for _, voter := range voters {
		configuration.Servers = append(configuration.Servers,
			raft.Server{Suffrage: raft.Voter, ID: raft.ServerID(voter), Address: raft.ServerAddress(voter)})
	}
	return configuration
}
