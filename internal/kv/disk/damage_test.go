package disk

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/paygrid/paygrid/config"
	"github.com/paygrid/paygrid/internal/base/format"
	"github.com/paygrid/paygrid/internal/fsm"
	"github.com/paygrid/paygrid/internal/fsm/catalog"
	"github.com/paygrid/paygrid/internal/fsm/command"
	"github.com/paygrid/paygrid/internal/fsm/table"
	"github.com/paygrid/paygrid/internal/raft/group"
	"github.com/paygrid/paygrid/internal/raft/wal"
	"github.com/paygrid/paygrid/internal/testutil/must"
)

const start = int64(1_000_000 * time.Second)

func openStore(t *testing.T, dir string) *Store {
	quiet := slog.New(slog.DiscardHandler)
	log := must.Get(wal.Open(wal.Options{Dir: t.TempDir(), Logger: quiet, Fatal: func(error) {}}))
	s := New()
	must.OK(t, s.Attach(group.AnnexHost{Dir: dir, NodeID: "n", Logger: quiet, Log: log}))
	t.Cleanup(func() { _, _ = s.Close(), log.Close() })
	return s
}

// inOrder numbers its spaces, so that the rows of deadlines come last.
type inOrder struct {
	*Store
	last table.Space
}

func (d *inOrder) NewSpace(apart bool) table.Space {
	d.last += 2
	return d.last | d.Store.NewSpace(apart)&1
}

func apply(s *fsm.State, after time.Duration, commands ...command.Command) ([]command.Result, error) {
	return s.Apply(&command.Batch{Now: start + int64(after), Commands: commands})
}

func newState(t *testing.T, disk table.Disk) *fsm.State {
	c, s := catalog.New(1), fsm.New(0)
	c.Format = format.Newest
	must.OK(t, c.Apply(must.Get(config.ParseDefinitions("test", []byte("maps: {m: {storage: disk, ttl: 1h}}")))))
	s.UseDisk(disk)
	must.Get(apply(s, 0, command.Command{Kind: command.Define, Number: 1, Data: c.Encode()}))
	return s
}

func add(key any) command.Command {
	op := command.Op{Kind: command.Put, Target: "m", Key: fmt.Sprint(key), Value: []byte("v"), If: command.IfAbsent}
	return command.Command{Kind: command.Write, Request: command.Request{Ops: []command.Op{op}}}
}

func encode(t *testing.T, s *Store, snapshot *fsm.Snapshot) ([]byte, *Claim) {
	claim := s.Claim(snapshot.Spaces(), snapshot.Slots())
	data := bytes.NewBuffer(claim.Encode())
	must.OK(t, snapshot.EncodeLocal(data))
	return data.Bytes(), claim
}

// flush stores a snapshot, and moves what it has to the disk.
func flush(t *testing.T, s *Store, id group.ID, state *fsm.State) []byte {
	snapshot := state.Snapshot()
	data, claim := encode(t, s, snapshot)
	must.OK(t, s.Hold(id, bytes.NewReader(data)))
	f := snapshot.Flush()
	must.OK(t, s.Write(t.Context(), id, claim, f.Write))
	for !state.Release(f, 1000) {
	}
	return data
}

func load(s *Store, data []byte) (*fsm.State, error) {
	from := bufio.NewReader(bytes.NewReader(data))
	return fsm.Restore(0, from, s, must.Get(ReadClaim(from)).Spaces...)
}

func receive(t *testing.T, s *Store, sent io.Reader) (state []byte, done func()) {
	imported, done, err := s.Import(1, bufio.NewReader(sent))
	must.OK(t, err)
	return must.Get(io.ReadAll(imported)), done
}

func TestABadBlockOfDeadlinesLosesNoExpiry(t *testing.T) {
	const entries = 5000
	dir := filepath.Join(t.TempDir(), "maps")
	s := openStore(t, dir)
	state := newState(t, &inOrder{Store: s})
	for i := range entries {
		must.Get(apply(state, time.Duration(i), add(i)))
	}
	flush(t, s, 1, state)
	head := flush(t, s, 1, state)
	must.OK(t, s.Close())
	path := must.Get(filepath.Glob(filepath.Join(dir, "rows", "*.sst")))[0]
	data := must.Get(os.ReadFile(path))
	data[len(data)*80/100] ^= 1
	must.OK(t, os.WriteFile(path, data, 0o600))

	expire := func(t *testing.T, s *Store, head []byte) {
		state, err := load(s, head)
		if err == nil {
			_, err = apply(state, 2*time.Hour, command.Command{Kind: command.Expire, Number: 2 * entries})
		}
		if err == nil && state.Table("m").Len() > 0 {
			t.Errorf("no error, and %d entries never expire: the next deadline is %d", state.Table("m").Len(), state.NextDeadline())
		}
	}
	t.Run("on its node", func(t *testing.T) { expire(t, openStore(t, dir), head) })
	t.Run("on a node that gets the snapshot", func(t *testing.T) {
		var sent bytes.Buffer
		if openStore(t, dir).Export()(&sent, bytes.NewReader(head)) != nil {
			return
		}
		peer := openStore(t, filepath.Join(t.TempDir(), "maps"))
		head, _ := receive(t, peer, &sent)
		expire(t, peer, head)
	})
}

// reversed numbers its spaces so that the rows of deadlines come first, as they do by chance for one map in three.
type reversed struct{ inOrder }

func (d *reversed) NewSpace(apart bool) table.Space { return 100 - d.inOrder.NewSpace(apart) }

// Badger's compaction takes a bad block for the end of its table, and drops the rest without a word.
func TestACompactionOverABadBlockBringsNoEntryBack(t *testing.T) {
	const entries = 2000
	dir := filepath.Join(t.TempDir(), "maps")
	s := openStore(t, dir)
	state := newState(t, &reversed{inOrder{Store: s}})
	var head []byte
	restart := func() {
		flush(t, s, 1, state)
		head = flush(t, s, 1, state)
		must.OK(t, s.Close())
	}
	reopen := func() { s = openStore(t, dir); state = must.Get(load(s, head)) }
	for i := range entries {
		must.Get(apply(state, time.Duration(i), add(i)))
	}
	restart()
	reopen()
	for i := range entries / 2 {
		confirm := add(2 * i)
		confirm.Request.Ops[0] = command.Op{Kind: command.Remove, Target: "m", Key: fmt.Sprint(2 * i)}
		must.Get(apply(state, entries, confirm, add(fmt.Sprint("new", i))))
	}
	restart()
	path := must.Get(filepath.Glob(filepath.Join(dir, "rows", "*.sst")))[1]
	data := must.Get(os.ReadFile(path))
	data[len(data)*15/100] ^= 1
	must.OK(t, os.WriteFile(path, data, 0o600))
	for i := range 4 { // enough tables for a compaction
		s = openStore(t, dir)
		must.OK(t, s.write(t.Context(), func(w *writer) { w.Set(201, fmt.Sprintf("%08d", i), nil) }))
		must.OK(t, s.Close())
	}
	reopen()
	for began := time.Now(); time.Since(began) < 10*time.Second; time.Sleep(50 * time.Millisecond) {
		if _, err := os.Stat(path); err != nil {
			break
		}
	}
	back, lost := 0, 0
	for i := range entries / 2 {
		if entry, _ := state.Get("m", fmt.Sprint(2*i), 0); entry != nil {
			back++
		}
		if entry, settled := state.Get("m", fmt.Sprint("new", i), 0); entry == nil && settled {
			lost++
		}
	}
	if back+lost > 0 || s.host.Log.Err() == nil {
		t.Errorf("%d removed entries are back and %d are lost, and the node's failure is %v", back, lost, s.host.Log.Err())
	}
}
