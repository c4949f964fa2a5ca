package group

import (
	"bufio"
	"io"
	"log/slog"
	"os"
	"path/filepath"

	"github.com/paygrid/paygrid/internal/raft/wal"
)

// An Annex keeps data that belongs to snapshots, and is too large to be written with each.
type Annex interface {
	// Attach comes first, then Hold for every stored snapshot, then Start.
	Attach(AnnexHost) error
	Start()
	// Hold hears of the snapshot that a group has stored, in place of its last, or with nil that it has none.
	Hold(id ID, state io.Reader) error
	// Export is called as a snapshot is opened. The result sends its state with what the annex had for it then.
	Export() func(to io.Writer, state io.Reader) error
	// Import takes in what another node's Export sends, and returns a state of the same length. done must
	// follow once that is loaded or refused, even after an error.
	Import(id ID, from *bufio.Reader) (state io.Reader, done func(), _ error)
	Close() error
}

// An AnnexHost is what an Annex needs of its node.
type AnnexHost struct {
	Dir           string
	NodeID        string
	EncryptionKey []byte
	OldKeys       [][]byte // Attach leaves nothing that needs one of these
	Logger        *slog.Logger
	Log           *wal.Store // which knows the disk's room, and stops the node
}

// An Eager state machine asks for snapshots before its log is long enough for one.
type Eager interface{ WantsSnapshot() bool }

type noAnnex struct{}

func (noAnnex) Attach(AnnexHost) error   { return nil }
func (noAnnex) Start()                   {}
func (noAnnex) Hold(ID, io.Reader) error { return nil }
func (noAnnex) Close() error             { return nil }

func (noAnnex) Export() func(io.Writer, io.Reader) error {
	return func(to io.Writer, state io.Reader) error {
		_, err := io.Copy(to, state)
		return err
	}
}

func (noAnnex) Import(_ ID, from *bufio.Reader) (io.Reader, func(), error) {
	return from, func() {}, nil
}

func (h *Host) attachAnnex() error {
	o := &h.options
	if err := o.Annex.Attach(AnnexHost{filepath.Join(o.Dir, "maps"), o.NodeID, o.EncryptionKey, o.OldKeys, o.Logger, h.store}); err != nil {
		return err
	}
	for _, id := range h.Stored() {
		if !h.hasSnapshot(id) {
			continue
		} else if err := newSnapshotStore(h, id).hold(); err != nil {
			return err
		}
	}
	o.Annex.Start()
	return nil
}

// hold tells the annex of the stored snapshot.
func (s *snapshotStore) hold() error {
	file, err := os.Open(filepath.Join(s.dir, snapshotFile))
	if err != nil {
		return wal.Damaged(s.dir, err)
	}
	defer file.Close()
	_, state, err := s.unseal(file)
	if err != nil {
		return err
	}
	return s.host.options.Annex.Hold(s.id, source{state: state, store: s})
}
