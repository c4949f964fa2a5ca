package wal

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"github.com/hashicorp/raft"
	"go.uber.org/goleak"

	"github.com/paygrid/paygrid/internal/testutil/must"
)

// A child process of the power-loss test finds its folder here.
const writerVariable = "LOGSTORE_TEST_WRITER"

func TestMain(m *testing.M) {
	if dir := os.Getenv(writerVariable); dir != "" {
		writeUntilKilled(dir, len(os.Args) > 1)
	}
	// Badger leaves these two behind when it fails to open damaged files.
	goleak.VerifyTestMain(m,
		goleak.IgnoreTopFunction("github.com/dgraph-io/badger/v4.(*DB).monitorCache"),
		goleak.IgnoreTopFunction("github.com/dgraph-io/ristretto/v2/z.(*AllocatorPool).freeupAllocators"))
}

func open(t testing.TB, options Options) *Store {
	t.Helper()
	store, err := Open(options)
	must.OK(t, err)
	t.Cleanup(func() { must.OK(t, store.Close()) })
	return store
}

// newEntry fills an entry with bytes that follow from its index and term.
func newEntry(index, term uint64, size int) *raft.Log {
	entry := &raft.Log{Index: index, Term: term, Data: make([]byte, size)}
	_, _ = rand.NewChaCha8([32]byte{byte(index), byte(index >> 8), byte(term)}).Read(entry.Data)
	return entry
}

func expectEntry(t testing.TB, log *Log, want *raft.Log) {
	t.Helper()
	var got raft.Log
	must.OK(t, log.GetLog(want.Index, &got))
	if got.Index != want.Index || got.Term != want.Term || got.Type != want.Type ||
		!bytes.Equal(got.Data, want.Data) || !bytes.Equal(got.Extensions, want.Extensions) {
		t.Fatalf("entry %d is not as it was stored", want.Index)
	}
}

func TestRandomChangesMatchAModelAcrossRestarts(t *testing.T) {
	for name, key := range map[string][]byte{"plain": nil, "encrypted": []byte("a key of any length")} {
		t.Run(name, func(t *testing.T) {
			random := rand.New(rand.NewPCG(1, 2))
			options := Options{Dir: t.TempDir(), EncryptionKey: key}
			store := open(t, options)
			var models [3][]*raft.Log
			var votes [3]uint64
			sizes := []int{0, 1, 200, 200, 5000, 70_000, 300_000}
			for step := range uint64(240) {
				group := random.IntN(len(models))
				log, model := store.Log(uint16(group)), models[group]
				switch choice := random.IntN(20); {
				case choice < 11 || len(model) == 0:
					next := 1 + random.Uint64N(50)
					if len(model) > 0 {
						next = model[len(model)-1].Index + 1
					}
					var entries []*raft.Log
					for i := range 1 + random.Uint64N(3) {
						entry := newEntry(next+i, step, sizes[random.IntN(len(sizes))])
						entry.Type, entry.Extensions = raft.LogType(i), make([]byte, i)
						entries = append(entries, entry)
					}
					must.OK(t, log.Append(entries))
					model = append(model, entries...)
				case choice < 14:
					cut := random.IntN(len(model))
					must.OK(t, log.DeleteRange(0, model[cut].Index))
					model = model[cut+1:]
				case choice < 17:
					cut := random.IntN(len(model))
					must.OK(t, log.DeleteRange(model[cut].Index, 1<<40))
					model = model[:cut]
				case choice < 19:
					votes[group] = step
					must.OK(t, log.SetUint64([]byte("vote"), step))
				default:
					must.OK(t, store.Close())
					store = open(t, options)
					log = store.Log(uint16(group))
				}
				models[group] = model
				expectLog(t, log, model)
				if got := log.Number("vote"); got != votes[group] {
					t.Fatalf("step %d: the vote is %d, want %d", step, got, votes[group])
				}
			}
		})
	}
}

func expectLog(t *testing.T, log *Log, model []*raft.Log) {
	t.Helper()
	var wantFirst, wantLast uint64
	if len(model) > 0 {
		wantFirst, wantLast = model[0].Index, model[len(model)-1].Index
	}
	if first, last := log.Range(); first != wantFirst || last != wantLast {
		t.Fatalf("the log is %d-%d, want %d-%d", first, last, wantFirst, wantLast)
	}
	for _, entry := range model {
		expectEntry(t, log, entry)
	}
	for _, outside := range []uint64{wantFirst - 1, wantLast + 1} {
		if err := log.GetLog(outside, new(raft.Log)); !errors.Is(err, raft.ErrLogNotFound) {
			t.Fatalf("entry %d: %v", outside, err)
		}
	}
	if got := log.CountWithin(log.BytesAfter(0)); got != uint64(len(model)) {
		t.Fatalf("%d entries fit in the log's own size, want %d", got, len(model))
	}
}

func TestAppendsAndTruncationsMayBeLargerThanASegment(t *testing.T) {
	options := Options{Dir: t.TempDir()}
	store := open(t, options)
	var entries []*raft.Log
	for index := range uint64(30_000) {
		entries = append(entries, &raft.Log{Index: index + 1, Term: 1})
	}
	huge := newEntry(30_001, 1, 17<<20)
	must.OK(t, store.Log(1).StoreLogs(append(entries, huge)))
	must.OK(t, store.Log(1).DeleteRange(1, 30_000))
	if held := store.Log(1).tail.bytes; held > cacheBytes {
		t.Errorf("the cache holds %d bytes", held)
	}
	must.OK(t, store.Close())
	expectLog(t, open(t, options).Log(1), []*raft.Log{huge})
}

func TestAGapIsRefused(t *testing.T) {
	log := open(t, Options{Dir: t.TempDir()}).Log(0)
	entries := []*raft.Log{newEntry(5, 1, 9), newEntry(6, 1, 9), newEntry(7, 1, 9)}
	must.OK(t, log.StoreLogs(entries))
	if log.StoreLog(newEntry(9, 1, 9)) == nil || log.StoreLog(newEntry(7, 2, 9)) == nil || log.DeleteRange(6, 6) == nil {
		t.Error("a change that breaks the sequence was accepted")
	}
	expectLog(t, log, entries)
}

func TestWaitingGroupsShareOneCommit(t *testing.T) {
	store := open(t, Options{Dir: t.TempDir()})
	const groups, appends = 8, 50
	var writers sync.WaitGroup
	for group := range uint16(groups) {
		writers.Go(func() {
			for index := range uint64(appends) {
				if err := store.Log(group).StoreLog(newEntry(index+1, 1, 200)); err != nil {
					t.Error(err)
				}
			}
		})
	}
	writers.Wait()
	if commits := store.Commits(); commits >= groups*appends {
		t.Errorf("%d appends took %d commits", groups*appends, commits)
	}
}

func TestDiskUseStaysBoundedUnderChurn(t *testing.T) {
	const segmentBytes = 64 << 10
	options := Options{Dir: t.TempDir(), segmentBytes: segmentBytes}
	store := open(t, options)
	idle := []*raft.Log{newEntry(1, 1, 10), newEntry(2, 1, 40_000)}
	must.OK(t, store.Log(0).StoreLogs(idle), store.Log(0).SetUint64([]byte("vote"), 7))
	var groups sync.WaitGroup
	for group := range uint16(3) {
		groups.Go(func() {
			log := store.Log(group + 1)
			for index := uint64(1); index <= 400; index++ {
				err := log.Append([]*raft.Log{newEntry(index, 1, 4000)})
				if index%10 == 0 {
					err = errors.Join(err, log.DeleteRange(0, index-5), store.Log(0).GetLog(2, new(raft.Log)))
				}
				if err != nil {
					t.Error(err)
				}
			}
		})
	}
	groups.Wait()
	must.OK(t, store.Close())
	options.stepped = true
	store = open(t, options)
	must.OK(t, store.upkeep())
	var used int64
	for _, name := range must.Get(filepath.Glob(filepath.Join(options.Dir, "*"))) {
		used += must.Get(os.Stat(name)).Size()
	}
	if used > 10*segmentBytes {
		t.Errorf("%d KiB on disk after 4,700 KiB of churn, of which 100 are needed", used>>10)
	}
	expectLog(t, store.Log(0), idle)
	if vote := store.Log(0).Number("vote"); vote != 7 {
		t.Errorf("the idle group's vote is %d", vote)
	}
}
