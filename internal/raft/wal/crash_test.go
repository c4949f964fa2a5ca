package wal

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"syscall"
	"testing"

	"github.com/hashicorp/raft"
)

var crashSeeds = flag.Uint64("crash-seeds", 6, "how many runs of the simulated disk to make")

var testKeys = map[string][]byte{"plain": nil, "encrypted": []byte("key")}

func openSim(disk *simDisk, key []byte) (*Store, error) {
	return Open(Options{Dir: "sim", EncryptionKey: key, folder: disk, segmentBytes: 8 << 10, stepped: true})
}

// A model is what a store should hold.
type model [3]struct {
	entries []*raft.Log
	vote    uint64
}

func readModel(store *Store) (m model, err error) {
	for group := range m {
		log := store.Log(uint16(group))
		m[group].vote = log.Number("vote")
		for index, last := log.Range(); index != 0 && index <= last; index++ {
			entry := new(raft.Log)
			if err := log.GetLog(index, entry); err != nil {
				return m, err
			}
			m[group].entries = append(m[group].entries, entry)
		}
	}
	return m, nil
}

func (m model) equal(other model) bool {
	for group := range m {
		if m[group].vote != other[group].vote || !slices.EqualFunc(m[group].entries, other[group].entries, func(a, b *raft.Log) bool {
			return a.Index == b.Index && a.Term == b.Term && bytes.Equal(a.Data, b.Data)
		}) {
			return false
		}
	}
	return true
}

var errDied = errors.New("the process died")

// A crashRun makes random changes. Before every call to the disk it cuts the power to a copy, and
// checks what opens. Now and then the process dies at such a call or of its failure, with or without
// the power, and the run goes on from what is left.
type crashRun struct {
	random  *rand.Rand
	key     []byte
	ignores func(string) bool

	disk *simDisk
	// allowed has the last state that was acknowledged, and each since.
	allowed   []model
	term      uint64
	calls     int
	died      bool
	violation error
}

func (r *crashRun) recover(disk *simDisk) (*Store, model, error) {
	store, err := openSim(disk, r.key)
	if err != nil {
		return nil, model{}, err
	}
	found, err := readModel(store)
	if err == nil && !slices.ContainsFunc(r.allowed, found.equal) {
		err = errors.New("the store holds neither the acknowledged state nor a later one")
	}
	return store, found, err
}

func (r *crashRun) beforeCall() error {
	if r.died {
		return errDied
	}
	r.calls++
	if _, _, err := r.recover(r.disk.afterPowerLoss(r.random)); err != nil {
		r.violation = fmt.Errorf("after a power loss at call %d: %w", r.calls, err)
	}
	if r.died = r.violation != nil || r.random.IntN(40) == 0; r.died {
		return []error{errDied, errors.Join(errDied, syscall.EIO)}[r.random.IntN(2)]
	}
	return nil
}

func (r *crashRun) run(calls int) error {
	r.disk, r.allowed = newSimDisk(nil), []model{{}}
	for r.calls < calls && r.violation == nil {
		if r.random.IntN(2) == 0 {
			r.disk = r.disk.afterPowerLoss(r.random)
		}
		r.disk.before, r.disk.ignores, r.died = r.beforeCall, r.ignores, false
		store, found, err := r.recover(r.disk)
		if err == nil {
			r.allowed = []model{found} // raft acts on whatever it finds
		}
		for err == nil {
			err = r.step(store)
		}
		if !errors.Is(err, errDied) {
			return err
		}
		if store != nil && store.Log(0).StoreLog(newEntry(1, 1, 1)) == nil {
			return errors.New("the store took a write after a failure")
		}
	}
	return r.violation
}

func (r *crashRun) step(store *Store) (err error) {
	r.term++
	group := min(r.random.IntN(8), 2) // one busy group, whose churn pushes the others' records forward
	log, next := store.Log(uint16(group)), r.allowed[len(r.allowed)-1]
	entries := next[group].entries
	expect := func() { r.allowed = append(r.allowed, next) }
	switch choice := r.random.IntN(20); {
	case choice < 10 || len(entries) == 0:
		index := 1 + r.random.Uint64N(50)
		if len(entries) > 0 {
			index = entries[len(entries)-1].Index + 1
		}
		var added []*raft.Log
		for i := range 1 + r.random.Uint64N(3) {
			added = append(added, newEntry(index+i, r.term, []int{0, 30, 200, 1500}[r.random.IntN(4)]))
		}
		next[group].entries = slices.Concat(entries, added)
		if expect(); choice < 4 {
			return log.Append(added)
		}
		err = log.StoreLogs(added)
	case choice < 13:
		cut := r.random.IntN(len(entries))
		next[group].entries = entries[cut+1:]
		expect()
		err = log.DeleteRange(0, entries[cut].Index)
	case choice < 14:
		cut := r.random.IntN(len(entries))
		next[group].entries = entries[:cut]
		expect()
		err = log.DeleteRange(entries[cut].Index, 1<<40)
	case choice < 16:
		next[group].vote = r.term
		expect()
		err = log.SetUint64([]byte("vote"), r.term)
	default:
		return store.upkeep()
	}
	if err != nil {
		return err
	}
	r.allowed = []model{next}
	if found, err := readModel(store); err != nil || !found.equal(next) {
		return errors.Join(errors.New("the running store differs from the model"), err)
	}
	return nil
}

func runCrashes(seed uint64, ignores func(string) bool) error {
	r := crashRun{random: rand.New(rand.NewPCG(seed, 0)), ignores: ignores}
	if seed%2 == 1 {
		r.key = testKeys["encrypted"]
	}
	return r.run(500)
}

func TestAPowerLossAtAnyCallLosesNothingThatWasAcknowledged(t *testing.T) {
	t.Parallel()
	for seed := range *crashSeeds {
		if err := runCrashes(seed, func(string) bool { return false }); err != nil {
			t.Fatalf("seed %d: %v", seed, err)
		}
	}
}

func TestTheSimulatedDiskFindsEachKindOfSyncThatIsLeftOut(t *testing.T) {
	t.Parallel()
	for kind, ignores := range map[string]func(string) bool{
		"a commit":       isSegment,
		"a new segment":  func(name string) bool { return name == unreadyName },
		"the manifest":   func(name string) bool { return name == manifestName },
		"a new manifest": func(name string) bool { return name == newManifestName },
		"the folder":     func(name string) bool { return name == "." },
	} {
		var err error
		for seed := uint64(0); seed < 6 && err == nil; seed++ {
			err = runCrashes(seed, ignores)
		}
		if t.Logf("without the sync of %s: %v", kind, err); err == nil {
			t.Error("that went unnoticed")
		}
	}
}

// A forgetfulDisk drops from memory, after each read, the pages that a failed sync left unwritten.
type forgetfulDisk struct{ *simDisk }

func (d forgetfulDisk) Open(name string) (file, error) {
	f := d.names[name]
	return interruptedFile{f, func() {
		if len(f.dirty) == 0 {
			f.data = bytes.Clone(f.durable)
		}
	}}, nil
}

func TestAWriteWhoseSyncFailedIsOnDiskBeforeTheNextStartTrustsIt(t *testing.T) {
	for name, key := range testKeys {
		t.Run(name, func(t *testing.T) {
			start := func(disk folder) *Log {
				return open(t, Options{EncryptionKey: key, folder: disk, stepped: true}).Log(1)
			}
			disk := newSimDisk(nil)
			log, entry := start(disk), newEntry(1, 1, 10)
			disk.before = func() error {
				if len(disk.names[segmentName(1)].dirty) > 0 {
					return syscall.EIO
				}
				return nil
			}
			if err := log.StoreLog(entry); !errors.Is(err, syscall.EIO) {
				t.Fatalf("got %v", err)
			}
			disk.before = func() error { return nil }
			expectEntry(t, start(forgetfulDisk{disk}), entry)
			expectEntry(t, start(disk.afterPowerLoss(rand.New(rand.NewPCG(0, 0)))), entry)
		})
	}
}
