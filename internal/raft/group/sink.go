package group

import (
	"errors"
	"os"
	"path/filepath"

	"github.com/hashicorp/raft"

	"github.com/paygrid/paygrid/internal/base/durable"
	"github.com/paygrid/paygrid/internal/raft/wal"
)

// A snapshot is synced as it grows. One sync of it all would hold up the log's syncs for seconds.
const sinkSyncBytes = 4 << 20

// A sink writes one snapshot.
type sink struct {
	*wal.SealedWriter
	file   *sinkFile
	meta   raft.SnapshotMeta
	isBase bool // of a fork
	ended  bool
	result error
}

// A sinkFile is the file under a sink's buffer and cipher.
type sinkFile struct {
	*os.File
	store    *snapshotStore
	unsynced int
}

func (s *snapshotStore) Create(_ raft.SnapshotVersion, index, term uint64, configuration raft.Configuration,
	configurationIndex uint64, _ raft.Transport,
) (raft.SnapshotSink, error) {
	created, err := s.create(newMeta(position{term, index}, configuration, configurationIndex))
	if err != nil {
		return nil, err
	}
	return created, nil
}

func (s *snapshotStore) create(meta raft.SnapshotMeta) (*sink, error) {
	file, err := os.CreateTemp(s.dir, "*"+unfinishedMark)
	if err != nil {
		return nil, s.writeFailed(err)
	}
	created := &sink{file: &sinkFile{File: file, store: s}, meta: meta}
	created.SealedWriter, err = wal.NewSealedWriter(created.file, s.host.options.EncryptionKey, s.purpose, encodeDescription(created.meta))
	if err != nil {
		return nil, errors.Join(err, created.Cancel())
	}
	return created, nil
}

// writeFailed stops the node: without snapshots, its log would grow until the disk was full.
func (s *snapshotStore) writeFailed(err error) error { return s.host.store.WriteFailed(s.dir, err) }

func (f *sinkFile) Write(p []byte) (int, error) {
	if f.store.ctx.Err() != nil {
		return 0, ErrClosed
	}
	if err := f.store.host.store.CheckSpace(); err != nil {
		return 0, f.store.host.store.Fail(err)
	}
	n, err := f.File.Write(p)
	if f.unsynced += n; err == nil && f.unsynced >= sinkSyncBytes {
		f.unsynced, err = 0, f.Sync()
	}
	return n, f.store.writeFailed(err)
}

func (f *sinkFile) discard() error { return errors.Join(f.Close(), os.Remove(f.Name())) }

func (s *sink) ID() string { return s.meta.ID }

func (s *sink) Cancel() error {
	if s.ended {
		return nil
	}
	s.ended, s.result = true, errors.New("the snapshot was cancelled")
	return s.file.discard()
}

// Close may be called twice, by the state machine and by raft.
func (s *sink) Close() error {
	if !s.ended {
		s.ended = true
		if s.result = s.finish(); s.result != nil {
			_ = s.file.discard() // what it leaves is removed at the next start
		}
	}
	return s.result
}

func (s *sink) finish() (err error) {
	if s.meta.Size, err = s.Finish(); err != nil {
		return err
	}
	store := s.file.store
	if err := errors.Join(s.file.Sync(), s.file.Close()); err != nil {
		return store.writeFailed(err)
	}
	for store.finishing.Lock(); !s.isBase && store.host.awaited(store.id) != nil; store.finishing.Lock() {
		store.finishing.Unlock()
		if err := store.host.awaitBases(store.ctx, store.id); err != nil {
			return err
		}
	}
	defer store.finishing.Unlock()
	if newest, _ := store.latest(); (position{s.meta.Term, s.meta.Index}).before(newest) {
		return errors.New("a newer snapshot arrived meanwhile")
	}
	if s.meta.Index < store.forkedAt { // the fork may have changed what this has in the annex
		return errors.New("the group has forked meanwhile")
	}
	if err := os.Rename(s.file.Name(), filepath.Join(store.dir, snapshotFile)); err != nil {
		return store.writeFailed(err)
	}
	if err := durable.SyncPath(store.dir); err != nil {
		return store.writeFailed(err)
	}
	if err := store.hold(); err != nil {
		return store.host.store.Fail(err)
	}
	store.mutex.Lock()
	store.newest = s.meta
	store.mutex.Unlock()
	return store.log.SetUint64([]byte(valueSnapshot), s.meta.Index)
}
