package group

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/paygrid/paygrid/internal/base/durable"
	"github.com/paygrid/paygrid/internal/raft/wal"
)

// rekeySnapshot leaves no file of a group under an old key. The copy has the same description and
// contents, and replaces the snapshot in one rename, so after a crash either will do.
func (h *Host) rekeySnapshot(id ID) error {
	s := newSnapshotStore(h, id)
	unfinished, _ := fs.Glob(os.DirFS(s.dir), "*"+unfinishedMark) // the pattern is sound
	for _, name := range unfinished {
		if err := os.Remove(filepath.Join(s.dir, name)); err != nil {
			return s.writeFailed(err)
		}
	}
	if !h.hasSnapshot(id) {
		return nil
	}
	file, err := os.Open(filepath.Join(s.dir, snapshotFile))
	if err != nil {
		return wal.Damaged(s.dir, err)
	}
	defer file.Close()
	if _, _, err = s.unseal(file); err == nil {
		return s.writeFailed(durable.SyncPath(s.dir)) // a killed process may have left the rename unsynced
	}
	for _, key := range h.options.OldKeys {
		if meta, state, err := s.unsealWith(file, key); err == nil {
			copied, err := s.create(meta)
			if err != nil {
				return err
			}
			return s.replace(copied, source{state: state, store: s})
		}
	}
	return err
}

func (s *snapshotStore) replace(copied *sink, state io.Reader) error {
	_, err := io.Copy(copied, state)
	if err == nil {
		_, err = copied.Finish()
	}
	if err != nil {
		return errors.Join(err, copied.Cancel())
	}
	if err = errors.Join(copied.file.Sync(), copied.file.Close()); err == nil {
		err = os.Rename(copied.file.Name(), filepath.Join(s.dir, snapshotFile))
	}
	if err == nil {
		err = durable.SyncPath(s.dir)
	}
	return s.writeFailed(err)
}
