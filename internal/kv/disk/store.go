// Package disk owns the badger database in which a node keeps its shards' maps on disk, and a second for the
// rows that must lie apart from those.
//
// They are an annex to the shards' snapshots, and have no state of their own. A stored snapshot begins
// with a Claim, which names the rows that complete it. So:
//
//   - rows change only under the claim of one stored snapshot, and only where that snapshot hides them;
//   - a snapshot that goes to another node takes its rows along;
//   - rows that no snapshot claims are swept away.
package disk

import (
	"context"
	"errors"
	"io/fs"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"
	"weak"

	"github.com/dgraph-io/badger/v4"
	"github.com/dgraph-io/badger/v4/options"

	"github.com/paygrid/paygrid/internal/base/badgerdir"
	"github.com/paygrid/paygrid/internal/base/durable"
	"github.com/paygrid/paygrid/internal/fsm/table"
	"github.com/paygrid/paygrid/internal/raft/group"
	"github.com/paygrid/paygrid/internal/raft/wal"
)

var errClosed = errors.New("the maps on disk are closed, as the node is stopping")

// A Store is a table.Disk, and a group.Annex. It makes its folder at the first write.
type Store struct {
	host group.AnnexHost

	ctx        context.Context
	stop       context.CancelFunc
	workers    sync.WaitGroup
	users      atomic.Int64 // of the database, which must outlast them
	used, free atomic.Int64

	latest atomic.Pointer[view]

	committing sync.Mutex
	dbs        [2]*badger.DB
	views      []weak.Pointer[view] // that may still be read, oldest first

	writing sync.Mutex // held from a look at the claims until the writes that it allows are stored
	claims  claims
}

// New returns a store that a raft host has yet to attach.
func New() *Store {
	s := &Store{claims: claims{stored: map[group.ID]*Claim{}, passing: map[*Claim]bool{}}}
	s.ctx, s.stop = context.WithCancel(context.Background())
	s.latest.Store(&view{store: s})
	return s
}

// Attach opens the database if there is one.
func (s *Store) Attach(host group.AnnexHost) error {
	s.host = host
	if _, err := os.Stat(host.Dir); errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err := s.open(); err != nil {
		return wal.Damaged(host.Dir, err)
	}
	return nil
}

// The databases, in the order in which they commit. The lowest bit of a space says which has it.
var folders = [2]string{"checks", "rows"}

// open needs committing, once the store is in use.
func (s *Store) open() (err error) {
	opened := &view{store: s, whole: math.MaxUint64}
	for i, name := range folders {
		if s.dbs[i], err = s.openBadger(filepath.Join(s.host.Dir, name)); err != nil {
			return err
		}
		last := s.dbs[i].MaxVersion()
		opened.serial, opened.whole = max(opened.serial, last), min(opened.whole, last)
	}
	opened.dbs = s.dbs
	defer table.Catch(&err)
	for notes := range table.Space(2) {
		if owner := opened.Get(notes, ownerNote); owner != nil && string(owner) != s.host.NodeID {
			return errors.New("the maps are another node's")
		}
	}
	s.publish(opened)
	return nil
}

func (s *Store) openBadger(dir string) (*badger.DB, error) {
	if err := durable.MakeDir(dir); err != nil {
		return nil, err
	} else if _, err := badgerdir.WasUsed(dir, ""); err != nil {
		return nil, err
	}
	if len(s.host.OldKeys) > 0 {
		if err := errors.Join(badgerdir.Rekey(dir, s.host.EncryptionKey, s.host.OldKeys, keyPurpose), durable.SyncPath(dir)); err != nil {
			return nil, err
		}
	}
	settings := badger.DefaultOptions(dir).
		WithSyncWrites(true).
		WithDetectConflicts(false).
		WithMemTableSize(16 << 20).WithNumMemtables(2).
		WithBaseTableSize(4 << 20).WithBaseLevelSize(64 << 20).
		WithNumCompactors(2).
		WithCompression(options.ZSTD).WithBlockSize(8 << 10).
		WithBlockCacheSize(8 << 20).
		WithValueThreshold(16 << 10).WithValueLogFileSize(64 << 20).WithVerifyValueChecksum(true)
	if len(s.host.EncryptionKey) > 0 {
		settings = settings.WithIndexCacheSize(indexCache) // plain indexes are read where they lie
	}
	return badgerdir.Open(settings, s.host.EncryptionKey, keyPurpose, s.host.Logger)
}

const keyPurpose = "paygrid maps"

// indexCache holds the decrypted indexes of about 100 GB of tables. It fills only as far as they go.
const indexCache = 2 << 30

// Start begins the upkeep. Every stored snapshot must have been held by then.
func (s *Store) Start() {
	s.measure()
	s.workers.Go(s.sweepLoop)
	s.workers.Go(s.tidyLoop)
}

// Close fails the next step of whoever reads or writes. It does not wait long for those steps: to leave the
// database open is no worse than a crash.
func (s *Store) Close() error {
	s.stop()
	closed := make(chan error, 1)
	go func() {
		for s.workers.Wait(); s.users.Load() > 0; {
			time.Sleep(time.Millisecond)
		}
		closed <- s.close()
	}()
	select {
	case err := <-closed:
		return err
	case <-time.After(10 * time.Second):
		return nil
	}
}

func (s *Store) close() (err error) {
	s.committing.Lock()
	defer s.committing.Unlock()
	for i, db := range s.dbs {
		if s.dbs[i] = nil; db != nil {
			err = errors.Join(err, db.Close())
		}
	}
	return err
}

// enter must be followed by leave, even if it panics.
func (s *Store) enter() {
	s.users.Add(1)
	s.checkOpen()
}

func (s *Store) leave() { s.users.Add(-1) }

func (s *Store) checkOpen() {
	if s.ctx.Err() != nil {
		table.Fail(errClosed)
	}
}

// Used returns the room that the database took a moment ago, or 0 if there is none.
func (s *Store) Used() int64 { return s.used.Load() }

// Free returns the room that the data folder's disk had a moment ago, or 0 if that does not answer.
func (s *Store) Free() int64 { return s.free.Load() }

// NewSpace returns one that no node has used.
func (*Store) NewSpace(apart bool) table.Space {
	space := table.Space(2+rand.Uint64N(math.MaxUint64-4)) | 1
	if apart {
		space--
	}
	return space
}

// Damaged stops the node, and panics with a table.DiskError.
func (s *Store) Damaged(cause error) { s.fail(s.host.Log.Fail(wal.Damaged(s.host.Dir, cause))) }

func (s *Store) failWrite(err error) {
	if err != nil {
		s.fail(s.host.Log.WriteFailed(s.host.Dir, err))
	}
}

func (s *Store) fail(err error) {
	s.stop()
	table.Fail(err)
}
