package group

import (
	"bytes"
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/sha256"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/hashicorp/raft"

	"github.com/paygrid/paygrid/internal/base/durable"
	"github.com/paygrid/paygrid/internal/base/wire"
	"github.com/paygrid/paygrid/internal/raft/wal"
)

// Format 1 keeps snapshots in raft's file store. There a state file opens with the format, a salt,
// and a seal on the snapshot's description. The state has only a checksum, and AES-CTR under a key.
const (
	format1Dir       = "snapshots"
	format1SaltBytes = 16
	format1SealBytes = 32
)

// convertSnapshot writes a group's snapshot again in today's format. Only the log, which is
// authenticated, can ask for that, and only until it is done.
func (h *Host) convertSnapshot(id ID) error {
	s, err := openSnapshots(h, id)
	if err != nil {
		return err
	}
	old, err := s.format1Snapshots()
	if err == nil && len(old) > 0 && s.newest.Index == 0 {
		err = s.copyFormat1(old)
	}
	if err != nil {
		return err
	}
	if err := errors.Join(os.RemoveAll(filepath.Join(s.dir, format1Dir)), durable.SyncPath(s.dir)); err != nil {
		return s.writeFailed(err)
	}
	return s.log.SetUint64([]byte(wal.ValueConverted), 0)
}

func (s *snapshotStore) refuseFormat1() error {
	old, err := s.format1Snapshots()
	if len(old) > 0 {
		return wal.Damaged(s.dir, errors.New("a snapshot of format 1 has appeared beside a log of a later format"))
	}
	return err
}

// format1Snapshots lists the folders of those that were finished.
func (s *snapshotStore) format1Snapshots() (finished []string, err error) {
	found, err := os.ReadDir(filepath.Join(s.dir, format1Dir))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, wal.Damaged(s.dir, err)
	}
	for _, entry := range found {
		if entry.IsDir() && filepath.Ext(entry.Name()) != unfinishedMark {
			finished = append(finished, filepath.Join(s.dir, format1Dir, entry.Name()))
		}
	}
	return finished, nil
}

func (s *snapshotStore) copyFormat1(folders []string) error {
	meta, file, err := s.openFormat1(folders)
	if err != nil {
		return wal.Damaged(s.dir, err)
	}
	defer file.Close()
	state, err := unsealFormat1(meta, file, append([][]byte{s.host.options.EncryptionKey}, s.host.options.OldKeys...))
	if err != nil {
		return wal.Damaged(s.dir, err)
	}
	sink, err := s.Create(meta.Version, meta.Index, meta.Term, meta.Configuration, meta.ConfigurationIndex, nil)
	if err != nil {
		return err
	}
	if _, err := io.Copy(sink, state); err != nil {
		return errors.Join(s.host.store.Fail(wal.Damaged(s.dir, err)), sink.Cancel()) // a failed write came first
	}
	return sink.Close()
}

// openFormat1 checks the whole of the newest snapshot before it returns any of it.
func (s *snapshotStore) openFormat1(folders []string) (*raft.SnapshotMeta, io.ReadCloser, error) {
	for _, folder := range folders {
		// The file store passes over a description that it may not read, as if it were damaged.
		if _, err := os.ReadFile(filepath.Join(folder, "meta.json")); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, nil, err
		}
	}
	files, err := raft.NewFileSnapshotStoreWithLogger(s.dir, 1, newRaftLogger(s.host.options.Logger))
	if err != nil {
		return nil, nil, err
	}
	list, err := files.List()
	if err != nil {
		return nil, nil, err
	}
	if len(list) == 0 {
		return nil, nil, errors.New("the snapshot's description is unreadable")
	}
	return files.Open(list[0].ID)
}

func unsealFormat1(meta *raft.SnapshotMeta, file io.Reader, keys [][]byte) (io.Reader, error) {
	header := make([]byte, 1+format1SaltBytes+format1SealBytes)
	if _, err := io.ReadFull(file, header); err != nil {
		return nil, err
	}
	salt, seal := header[1:1+format1SaltBytes], header[1+format1SaltBytes:]
	var description wire.Writer
	description.Text("paygrid snapshot")
	description.Uint(meta.Term)
	description.Uint(meta.Index)
	description.Uint(meta.ConfigurationIndex)
	for _, server := range meta.Configuration.Servers {
		description.Text(string(server.ID))
		description.Byte(byte(server.Suffrage))
	}
	for _, key := range keys {
		derived, err := hkdf.Key(sha256.New, key, salt, string(description.Buffer), format1SealBytes+32)
		switch {
		case err != nil:
			return nil, err
		case header[0] != 1 || !bytes.Equal(seal, derived[:format1SealBytes]):
			continue
		case len(key) == 0:
			return file, nil
		}
		block, err := aes.NewCipher(derived[format1SealBytes:])
		if err != nil {
			return nil, err
		}
		return cipher.StreamReader{S: cipher.NewCTR(block, salt), R: file}, nil
	}
	return nil, errors.New("the snapshot does not match its description")
}
