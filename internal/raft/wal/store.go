// Package wal owns the raft logs and votes of every group on a node: one append-only log, in which
// all waiting groups share one write and one sync.
//
// The log is a run of segments, which hold commits, which hold records: entries, and each group's
// range and values. An index in memory says where each entry lies. These rules make it safe:
//
//   - A commit is written only after the one before it is synced. So only the last can be torn, and
//     an unreadable one is damage if another follows it, or if the manifest says that it was synced.
//   - No byte of a segment is given a record twice: each Open starts a new segment, with a new key.
//   - The manifest names a segment before it is used, and disowns it before it is removed.
//
// Of the disk it assumes that a sync is honest, that a sector is written whole or not at all, and
// that a write leaves the bytes beside it alone.
package wal

import (
	"cmp"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/paygrid/paygrid/internal/base/wait"
)

// The errors that callers tell apart.
var (
	ErrLocked   = errors.New("the data folder is in use by another process")
	ErrWrongKey = errors.New("the encryption key is not the one that the data was written with")
	ErrFormat   = errors.New("the data has a format that this version does not know")
	ErrDamaged  = errors.New("stored data is damaged")
	ErrDiskFull = errors.New("the disk is full")
	ErrClosed   = errors.New("the log store is closed")
)

// Options configure a Store.
type Options struct {
	Dir           string
	EncryptionKey []byte // empty: no encryption
	// OldKeys may open what is stored too. If there are any, Open writes all of it again under EncryptionKey.
	OldKeys [][]byte
	Logger  *slog.Logger
	// Fatal hears, once, of the failure after which the store takes no more writes. It runs on a
	// goroutine of its own, so it may close the store.
	Fatal func(error)

	// For tests.
	folder       folder
	segmentBytes int64
	stepped      bool // no goroutines: the test calls upkeep, and only waiters commit
}

// A Store holds the logs of all groups.
type Store struct {
	options  Options
	tagRoom  int
	folder   folder
	manifest *manifest
	fresh    bool
	failure  atomic.Pointer[error]

	mutex      sync.Mutex // guards this block, and changes to segments
	logs       map[uint16]*Log
	filling    *Write // takes the records that come now
	committing *Write
	end        int64 // the position at which filling begins
	buffers    [][]byte
	closed     bool

	logCount atomic.Int64
	backlog  atomic.Pointer[Write] // the last that grew too large
	synced   atomic.Int64          // all before this position is on disk

	segments  atomic.Pointer[[]*segment] // oldest first; commits go to the last
	spare     atomic.Pointer[segment]
	preparing sync.Mutex

	commitDue, upkeepDue chan struct{}
	collectDue           atomic.Bool
	collectedAt          *segment  // upkeep's own
	spaceChecked         time.Time // the running commit's own
	stop                 chan struct{}
	workers              sync.WaitGroup
	closing              sync.Once

	commits atomic.Uint64
	syncs   prometheus.Histogram
}

// Open opens, converts or creates the store, and checks all that it holds.
func Open(options Options) (_ *Store, err error) {
	options.Logger = cmp.Or(options.Logger, slog.New(slog.DiscardHandler))
	options.segmentBytes = cmp.Or(options.segmentBytes, maxSegmentBytes)
	if options.folder == nil {
		if options.folder, err = lockFolder(options.Dir); err != nil {
			return nil, err
		}
	}
	fatal := options.Fatal
	options.Fatal = nil // until Open succeeds, it returns the failure itself
	s := &Store{
		options:   options,
		tagRoom:   tagRoom(options.EncryptionKey),
		folder:    options.folder,
		logs:      map[uint16]*Log{},
		commitDue: make(chan struct{}, 1),
		upkeepDue: make(chan struct{}, 1),
		stop:      make(chan struct{}),
		syncs:     prometheus.NewHistogram(syncSeconds),
	}
	s.segments.Store(new([]*segment))
	if err := s.openFiles(); err != nil {
		return nil, errors.Join(err, s.closeFiles())
	}
	s.options.Fatal, s.fresh = fatal, s.end == 0
	if !options.stepped {
		s.work(s.commitDue, func() { s.tryCommit(s.latest()) })
		s.work(s.upkeepDue, func() { _ = s.upkeep() }) // a failure has stopped the store
	}
	s.collectSoon()
	return s, nil
}

// work runs job after each nudge, until Close.
func (s *Store) work(due chan struct{}, job func()) {
	s.workers.Go(func() {
		for range due {
			select {
			case <-s.stop:
				return
			default:
				job()
			}
		}
	})
}

func (s *Store) collectSoon() {
	s.collectDue.Store(true)
	wait.Signal(s.upkeepDue)
}

func (s *Store) closeFiles() error {
	var err error
	for _, g := range append(slices.Clip(s.allSegments()), s.spare.Load()) {
		if g != nil {
			err = errors.Join(err, g.file.Close())
		}
	}
	if s.manifest != nil {
		err = errors.Join(err, s.manifest.file.Close())
	}
	return errors.Join(err, s.folder.Close())
}

// Close finishes the writes that wait, and releases the folder.
func (s *Store) Close() (err error) {
	s.closing.Do(func() {
		s.mutex.Lock()
		s.closed = true
		s.mutex.Unlock()
		failure := s.flush() // Fatal has heard of it
		close(s.stop)
		wait.Signal(s.commitDue)
		wait.Signal(s.upkeepDue)
		s.workers.Wait()
		if failure == nil {
			err = s.manifest.file.Sync()
		}
		err = errors.Join(err, s.closeFiles())
	})
	return err
}

// Log returns a group's log, which is empty if the group has stored nothing.
func (s *Store) Log(group uint16) *Log {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	log := s.logs[group]
	if log == nil {
		log = &Log{store: s, group: group, state: state{values: map[string][]byte{}}}
		s.logs[group] = log
		s.logCount.Add(1)
	}
	return log
}

// Groups lists, in order, the groups that have a Log.
func (s *Store) Groups() []uint16 {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return slices.Sorted(maps.Keys(s.logs))
}

func (s *Store) allLogs() []*Log {
	var logs []*Log
	for _, group := range s.Groups() {
		logs = append(logs, s.Log(group))
	}
	return logs
}

// Fresh reports whether nothing had ever been written when the store was opened.
func (s *Store) Fresh() bool { return s.fresh }

// Commits counts the commits since Open. Each cost one sync.
func (s *Store) Commits() uint64 { return s.commits.Load() }

// Err returns the failure that stopped the store, if there was one.
func (s *Store) Err() error {
	if err := s.failure.Load(); err != nil {
		return *err
	}
	return nil
}

// Fail stops the store for good, and returns the first failure. There is no retry, because after
// a failed sync the kernel may have dropped the pages and would report the next sync as good.
func (s *Store) Fail(err error) error {
	if s.failure.CompareAndSwap(nil, &err) {
		s.options.Logger.Error("storage has stopped", "error", err)
		if s.options.Fatal != nil {
			go s.options.Fatal(err)
		}
	}
	return s.Err()
}
