package disk

import (
	"bytes"
	"encoding/binary"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"
	"weak"

	"github.com/dgraph-io/badger/v4"

	"github.com/paygrid/paygrid/internal/base/badgerdir"
	"github.com/paygrid/paygrid/internal/base/wait"
	"github.com/paygrid/paygrid/internal/fsm/command"
	"github.com/paygrid/paygrid/internal/fsm/table"
	"github.com/paygrid/paygrid/internal/raft/wal"
)

const (
	upkeepEvery  = time.Second
	collectEvery = 5 * time.Minute
	// Badger reads on past a block with a wrong checksum, so all are checked now and then.
	firstScrub = 10 * time.Minute
	scrubEvery = 24 * time.Hour
)

// sweepLoop removes the rows that no snapshot claims: of a shard that has left, or a map or index that is gone.
func (s *Store) sweepLoop() {
	for due := true; wait.For(s.ctx, upkeepEvery); due = false {
		if s.claims.takeShrunk() || due {
			_ = s.write(s.ctx, (*writer).sweep) // a failure has stopped the node
		}
	}
}

func (w *writer) sweep() {
	for notes := range table.Space(2) {
		w.sweepAfter(notes)
	}
}

func (w *writer) sweepAfter(notes table.Space) {
	for space := w.spaceAfter(notes); space != 0; space = w.spaceAfter(space) {
		w.writing.Lock() // a write that began under a wider claim ends first
		// Both at once: just after a split, the parent may yet claim and write its half.
		rows, kept, note := w.latest.Load(), w.claims.on(space), string(rowKey(space, ""))
		w.writing.Unlock()
		swept := w.Get(notes, note)
		if kept == allSlots && swept != nil {
			w.Delete(notes, note)
		}
		if kept == allSlots || bytes.Equal(kept[:], swept) {
			continue
		}
		prefix := rowKey(space, "")
		for key := range rows.scan(prefix, prefix, false) {
			if !kept.Has(table.RowSlot(key)) {
				w.put(key, nil)
				w.Boundary()
			}
		}
		if kept == (command.SlotSet{}) {
			w.Delete(notes, note)
		} else {
			w.Set(notes, note, kept[:])
		}
	}
}

// spaceAfter returns the next space of the same database that has rows, or 0.
func (s *Store) spaceAfter(space table.Space) table.Space {
	for key := range s.latest.Load().scan(nil, rowKey(space+2, ""), false) {
		return table.Space(binary.BigEndian.Uint64(key))
	}
	return 0
}

func (s *Store) tidyLoop() {
	collected, scrubbed := time.Now(), time.Now().Add(firstScrub-scrubEvery)
	for wait.For(s.ctx, upkeepEvery) {
		s.measure()
		collect, scrub := time.Since(collected) > collectEvery, time.Since(scrubbed) > scrubEvery
		for _, db := range s.latest.Load().dbs {
			if db == nil {
				break
			}
			if db.SetDiscardTs(s.oldestView()); collect {
				collected = time.Now()
				s.collect(db)
			}
			if scrub {
				scrubbed = time.Now()
				s.workers.Go(func() { s.scrub(db) })
			}
		}
	}
}

func (s *Store) oldestView() uint64 {
	s.committing.Lock()
	defer s.committing.Unlock()
	s.views = slices.DeleteFunc(s.views, func(v weak.Pointer[view]) bool { return v.Value() == nil })
	if oldest := s.views[0].Value(); oldest != nil {
		return oldest.serial
	}
	return 0
}

// collect rewrites the files of large values of which half are gone.
func (s *Store) collect(db *badger.DB) {
	var err error
	for err == nil && s.ctx.Err() == nil && s.host.Log.CheckSpace() == nil {
		err = db.RunValueLogGC(0.5)
	}
	if err != nil && !errors.Is(err, badger.ErrNoRewrite) {
		_ = s.host.Log.WriteFailed(s.host.Dir, err) // which stops the node
	}
}

func (s *Store) measure() {
	var used int64
	for _, name := range folders {
		files, _ := os.ReadDir(filepath.Join(s.host.Dir, name)) // a folder that cannot be read fails the next write
		for _, file := range files {
			if info, err := file.Info(); err == nil { // or it was just deleted
				used += 512 * info.Sys().(*syscall.Stat_t).Blocks // some are sparse
			}
		}
	}
	free, _ := s.host.Log.Disk()
	s.used.Store(used)
	s.free.Store(free)
}

func (s *Store) scrub(db *badger.DB) {
	var err error
	defer func() {
		if err != nil {
			_ = s.host.Log.Fail(wal.Damaged(s.host.Dir, err)) // which returns the cause
		}
	}()
	defer badgerdir.CatchBadBlock(&err)
	err = db.VerifyChecksum()
}
