package cluster

import (
	"errors"
	"testing"

	"github.com/paygrid/paygrid/internal/raft/group"
	"github.com/paygrid/paygrid/internal/testutil/must"
	"github.com/paygrid/paygrid/internal/wiring"
)

// A brokenAnnex ends a start once the log and the snapshots have been opened.
type brokenAnnex struct{ group.Annex }

func (brokenAnnex) Attach(group.AnnexHost) error { return errors.New("interrupted") }
func (brokenAnnex) Close() error                 { return nil }

func TestAnOldKeyIsAskedForUntilItsChangeHasFinished(t *testing.T) {
	g := newGrid(t, wiring.Cluster{Shards: 1})
	options := g.options("a")
	first, second, third := []byte("first"), []byte("second"), []byte("third")
	with := func(key []byte, old ...[]byte) wiring.Cluster {
		changed := options
		changed.EncryptionKey, changed.OldEncryptionKeys = key, old
		return changed
	}
	refused := func(options wiring.Cluster, message string) {
		t.Helper()
		_, err := New(options)
		g.wantMessage(err, message)
	}
	original := g.run(with(first))
	must.OK(t, original.Close())
	refused(with(second), "list the original under security.old_encryption_keys")
	refused(with(nil, first), "start with the original key")

	interrupted := with(second, first)
	interrupted.Annex = brokenAnnex{}
	refused(interrupted, "interrupted")
	refused(with(second), "a change of key was interrupted")
	refused(with(first), "encryption key is not the one")
	refused(with(third, second), "a change of key was interrupted")

	must.OK(t, g.run(with(third, first, second)).Close())
	if g.run(with(third)).NodeID() != original.NodeID() {
		t.Error("the node has forgotten who it is")
	}

	options = g.options("plain")
	must.OK(t, g.run(options).Close())
	refused(with(second, first), "replace its nodes")
}
