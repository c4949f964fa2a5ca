package group

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"

	"github.com/hashicorp/raft"

	"github.com/paygrid/paygrid/internal/base/durable"
	"github.com/paygrid/paygrid/internal/base/wire"
	"github.com/paygrid/paygrid/internal/raft/wal"
)

const (
	snapshotFile   = "state"
	unfinishedMark = ".tmp"
)

// A snapshotStore keeps a group's newest snapshot, in one of wal's sealed files. An older one would
// be of no use, as the log after it is gone.
type snapshotStore struct {
	host    *Host
	id      ID
	log     *wal.Log
	ctx     context.Context // ends a snapshot that is being written
	dir     string
	purpose string // keeps out the snapshots of other groups and other nodes

	stale     atomic.Int32 // the forks since the newest
	finishing sync.Mutex   // held while a snapshot replaces the last
	forkedAt  uint64       // the last entry that made a fork; needs finishing
	mutex     sync.RWMutex
	newest    raft.SnapshotMeta
}

func newSnapshotStore(h *Host, id ID) *snapshotStore {
	return &snapshotStore{
		host: h, id: id, log: h.store.Log(uint16(id)), ctx: h.ctx, dir: h.snapshotDir(id),
		purpose: fmt.Sprintf("paygrid snapshot of group %d on %s", id, h.options.NodeID),
	}
}

func openSnapshots(h *Host, id ID) (*snapshotStore, error) {
	s := newSnapshotStore(h, id)
	if err := durable.MakeDir(s.dir); err != nil {
		return nil, err
	}
	if o, unwritten := originOf(s.log); unwritten {
		s.newest = newMeta(basePosition, membership(o.voters), basePosition.index)
		return s, nil
	}
	found, err := os.ReadDir(s.dir)
	if err != nil {
		return nil, wal.Damaged(s.dir, err)
	}
	for _, entry := range found {
		switch name := entry.Name(); {
		case filepath.Ext(name) == unfinishedMark:
			err = os.Remove(filepath.Join(s.dir, name))
		case name == snapshotFile:
			err = s.describe()
		case name == format1Dir && s.log.Number(wal.ValueConverted) == 0:
			err = s.refuseFormat1()
		}
		if err != nil {
			return nil, err
		}
	}
	if stored := s.log.Number(valueSnapshot); s.newest.Index < stored {
		return nil, wal.Damaged(s.dir, fmt.Errorf("the snapshot of entry %d is gone", stored))
	}
	return s, nil
}

// describe reads the description, which decides whether the log is kept.
func (s *snapshotStore) describe() error {
	file, err := os.Open(filepath.Join(s.dir, snapshotFile))
	if err != nil {
		return wal.Damaged(s.dir, err)
	}
	defer file.Close()
	if s.newest, _, err = s.unseal(file); err != nil {
		return err
	}
	// A killed process may have left its name unsynced, and the log is about to be cut behind it.
	return durable.SyncPath(s.dir)
}

// latest returns the position and size of the newest snapshot, or zeros.
func (s *snapshotStore) latest() (position, int64) {
	s.mutex.RLock()
	defer s.mutex.RUnlock()
	return position{s.newest.Term, s.newest.Index}, s.newest.Size
}

func (s *snapshotStore) List() ([]*raft.SnapshotMeta, error) {
	s.mutex.RLock()
	defer s.mutex.RUnlock()
	if s.newest.Index == 0 {
		return nil, nil
	}
	return []*raft.SnapshotMeta{new(s.newest)}, nil
}

// Open checks each part of the state as it is read. One that is not as it was written stops the node.
func (s *snapshotStore) Open(id string) (*raft.SnapshotMeta, io.ReadCloser, error) {
	if err := s.host.awaitBases(s.ctx, s.id); err != nil {
		return nil, nil, err
	}
	s.finishing.Lock()
	file, err := os.Open(filepath.Join(s.dir, snapshotFile))
	export := s.host.options.Annex.Export()
	s.finishing.Unlock()
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil, s.host.store.Fail(wal.Damaged(s.dir, err))
	} else if err != nil {
		return nil, nil, err // out of descriptors, perhaps: raft tries again
	}
	meta, state, err := s.unseal(file)
	if err != nil {
		return nil, nil, errors.Join(s.host.store.Fail(err), file.Close())
	}
	if meta.ID != id {
		return nil, nil, errors.Join(fmt.Errorf("snapshot %s was replaced by %s", id, meta.ID), file.Close())
	}
	return &meta, source{file, state, s, export}, nil
}

func (s *snapshotStore) unseal(file *os.File) (raft.SnapshotMeta, *wal.SealedReader, error) {
	return s.unsealWith(file, s.host.options.EncryptionKey)
}

func (s *snapshotStore) unsealWith(file *os.File, key []byte) (meta raft.SnapshotMeta, state *wal.SealedReader, err error) {
	info, err := file.Stat()
	if err == nil {
		state, err = wal.OpenSealed(file, info.Size(), key, s.purpose)
	}
	if errors.Is(err, wal.ErrFormat) {
		return meta, nil, fmt.Errorf("%s: %w", s.dir, err)
	} else if err != nil {
		return meta, nil, wal.Damaged(s.dir, err)
	}
	r := wire.NewReader(state.Description)
	term, index, configurationIndex := r.Uint(), r.Uint(), r.Uint()
	meta = newMeta(position{term, index}, raft.DecodeConfiguration(r.Bytes()), configurationIndex)
	meta.Size = state.Size
	return meta, state, r.Close()
}

func newMeta(at position, configuration raft.Configuration, configurationIndex uint64) raft.SnapshotMeta {
	return raft.SnapshotMeta{
		Version: raft.SnapshotVersionMax, ID: fmt.Sprintf("%d-%d", at.term, at.index), Term: at.term, Index: at.index,
		Configuration: configuration, ConfigurationIndex: configurationIndex,
	}
}

func encodeDescription(meta raft.SnapshotMeta) []byte {
	var w wire.Writer
	w.Uint(meta.Term)
	w.Uint(meta.Index)
	w.Uint(meta.ConfigurationIndex)
	w.Bytes(raft.EncodeConfiguration(meta.Configuration))
	return w.Buffer
}

// A source reads one snapshot.
type source struct {
	io.Closer
	state  *wal.SealedReader
	store  *snapshotStore
	export func(to io.Writer, state io.Reader) error
}

func (s source) Read(p []byte) (int, error) {
	n, err := s.state.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		err = s.store.host.store.Fail(wal.Damaged(s.store.dir, err))
	}
	return n, err
}
