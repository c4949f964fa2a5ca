package fsm

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"maps"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/paygrid/paygrid/config"
	"github.com/paygrid/paygrid/internal/base/format"
	"github.com/paygrid/paygrid/internal/fsm/catalog"
	"github.com/paygrid/paygrid/internal/fsm/command"
	"github.com/paygrid/paygrid/internal/fsm/table"
	"github.com/paygrid/paygrid/internal/kv/api"
	"github.com/paygrid/paygrid/internal/testutil/must"
	"github.com/paygrid/paygrid/internal/testutil/predicatetest"
)

// A fakeDisk stands for badger, so that a crash can come at any boundary.
type fakeDisk struct {
	rows   fakeRows
	spaces table.Space
}

type fakeRows map[fakeKey][]byte

type fakeKey struct {
	space table.Space
	key   string
}

func (r *fakeRows) Get(space table.Space, key string) []byte { return (*r)[fakeKey{space, key}] }

func (r *fakeRows) Range(space table.Space, from, to string, backward bool) iter.Seq2[string, []byte] {
	rows := *r
	return func(yield func(string, []byte) bool) {
		var keys []string
		for row := range rows {
			if row.space == space && row.key >= from && row.key < to {
				keys = append(keys, row.key)
			}
		}
		if slices.Sort(keys); backward {
			slices.Reverse(keys)
		}
		for _, key := range keys {
			if !yield(key, rows[fakeKey{space, key}]) {
				return
			}
		}
	}
}

func (d *fakeDisk) Pin() table.Rows                          { return new(d.rows) }
func (d *fakeDisk) Get(space table.Space, key string) []byte { return d.rows.Get(space, key) }
func (d *fakeDisk) NewSpace(apart bool) table.Space {
	d.spaces += 2
	return d.spaces + map[bool]table.Space{false: 1}[apart]
}
func (d *fakeDisk) Damaged(err error) { table.Fail(err) }

func (d *fakeDisk) Range(space table.Space, from, to string, backward bool) iter.Seq2[string, []byte] {
	return d.rows.Range(space, from, to, backward)
}

type fakeWriter struct {
	*fakeRows
	boundaries int      // until the crash
	before     fakeRows // the last of them
}

func (w *fakeWriter) Set(space table.Space, key string, value []byte) {
	(*w.fakeRows)[fakeKey{space, key}] = append([]byte{}, value...)
}
func (w *fakeWriter) Delete(space table.Space, key string) { delete(*w.fakeRows, fakeKey{space, key}) }

var errCrash = errors.New("crash")

func (w *fakeWriter) Boundary() {
	switch w.boundaries--; {
	case w.boundaries == 1 && len(*w.fakeRows)%2 == 0:
		w.before = maps.Clone(*w.fakeRows)
	case w.boundaries == 0:
		if w.before != nil { // only the rows that are apart were stored
			maps.DeleteFunc(*w.fakeRows, func(row fakeKey, _ []byte) bool { return row.space&1 == 1 })
			maps.DeleteFunc(w.before, func(row fakeKey, _ []byte) bool { return row.space&1 == 0 })
			maps.Copy(*w.fakeRows, w.before)
		}
		table.Fail(errCrash)
	}
}

// write crashes at a boundary, or with 0 at none.
func (d *fakeDisk) write(boundary int, work func(table.Writer)) (err error) {
	next := fakeRows{}
	maps.Copy(next, d.rows)
	defer func() { d.rows = next }()
	defer table.Catch(&err)
	work(&fakeWriter{&next, boundary, nil})
	return nil
}

// A stored is a snapshot as a node keeps it.
type stored struct {
	data   []byte
	spaces []table.Space
}

func store(t fataler, s *State) (stored, *Flush) {
	var data bytes.Buffer
	snapshot := s.Snapshot()
	must.OK(t, snapshot.EncodeLocal(&data))
	return stored{data.Bytes(), snapshot.Spaces()}, snapshot.Flush()
}

func (s stored) load(t fataler, shard int, disk table.Disk) *State {
	state, err := Restore(shard, bytes.NewReader(s.data), disk, s.spaces...)
	must.OK(t, err)
	return state
}

// freeze leaves nothing in memory that could be on disk.
func freeze(t fataler, s *State) {
	disk := s.disk.(*fakeDisk)
	if _, flush := store(t, s); flush != nil {
		must.OK(t, disk.write(0, flush.Write))
		for !s.Release(flush, 100) {
		}
		for step, stored := s.Fill(flush, 100); step != nil; step, stored = s.Fill(flush, 100) {
			must.OK(t, disk.write(0, step))
			stored()
		}
	}
}

// A diskNode takes the steps of a flush one by one between commands, and crashes.
type diskNode struct {
	*rig
	head    stored
	log     [][]byte // since the head
	flush   *Flush
	written bool
	crashes int
}

func (n *diskNode) restart() {
	n.state, n.crashes = n.head.load(n.t, 0, n.state.disk), n.crashes+1
	n.flush, n.written = n.state.Snapshot().Flush(), false
	for _, entry := range n.log {
		must.Get(n.state.Apply(new(must.Get(command.DecodeBatch(entry)))))
	}
}

func (n *diskNode) step(w workload) {
	disk := n.state.disk.(*fakeDisk)
	if w.IntN(10) == 0 {
		n.state.Tune()
	}
	switch n.state.Backfill(w.IntN(20)); {
	case w.IntN(40) == 0:
		n.restart()
	case n.flush == nil || w.IntN(30) == 0:
		n.head, n.flush = store(n.t, n.state)
		n.log, n.written = nil, false
	case !n.written:
		if n.written = disk.write(oneOf(w, 0, 0, 0, 1+w.IntN(30)), n.flush.Write) == nil; !n.written {
			n.restart()
		}
	case n.state.Release(n.flush, 1+w.IntN(40)):
		if step, stored := n.state.Fill(n.flush, 1+w.IntN(200)); step == nil {
			n.flush = nil
		} else if must.OK(n.t, disk.write(0, step)); w.IntN(5) > 0 {
			stored()
		}
	}
}

func TestAMapOnDiskIsTheSameMapWhateverItsNodeDoes(t *testing.T) {
	for seed := range uint64(2) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			w := workload{Rand: rand.New(rand.NewPCG(seed, 3))}
			plain, n := newRig(t), &diskNode{rig: newRig(t)}
			n.state.UseDisk(new(fakeDisk))
			n.head, _ = store(t, n.state)
			cold, indexed := 0, 0
			for step := range 1500 {
				plain.now += oneOf(w, 0, time.Millisecond, 200*time.Millisecond)
				batch := command.Batch{Now: epoch + int64(plain.now), Commands: w.diskCommands(t, plain.catalog, step)}
				entry := batch.Encode()
				want := must.Get(plain.state.Apply(&batch))
				if got := must.Get(n.state.Apply(new(must.Get(command.DecodeBatch(entry))))); !reflect.DeepEqual(got, want) {
					t.Fatalf("step %d: %+v\non disk:   %+v\nin memory: %+v", step, batch.Commands, got, want)
				}
				n.log = append(n.log, entry)
				before := n.state.Table("n")
				if n.step(w); step%10 != 0 {
					continue
				}
				compareStates(t, plain.state, n.state)
				plain.state.Backfill(math.MaxInt)
				if compareQueries(t, w, plain.state.Table("n"), before) && n.state.DiskBytes() > 0 {
					indexed++
				}
				if n.state.DiskBytes() > n.state.maps["n"].entries.Bytes() {
					cold++
				}
			}
			if cold < 50 || indexed < 15 || n.crashes < 20 {
				t.Errorf("most was on disk in only %d checks, %d used an index, and there were %d crashes", cold, indexed, n.crashes)
			}
		})
	}
}

func (w workload) diskCommands(t *testing.T, c *catalog.Catalog, step int) (commands []command.Command) {
	if step%120 == 0 {
		definitions := must.Get(config.ParseDefinitions("log", []byte(
			`maps: {n: {listeners: [{name: l, on: [added, updated, removed, expired], handler: h, max_pending: 100000}]}}`)))
		m := definitions.Maps["n"]
		m.Storage = oneOf(w, "disk", "disk", "disk", "disk", "")
		m.Indexes = slices.DeleteFunc(predicatetest.Indexes(), func(config.Index) bool { return w.IntN(5) == 0 })
		definitions.Maps["n"], c.Format = m, format.Newest
		must.OK(t, c.Apply(definitions))
		c.Version, c.Held = c.Version+1, w.IntN(8) == 0
		commands = append(commands, command.Command{Kind: command.Define, Number: c.Version, Data: c.Encode()})
	}
	var request command.Request
	for range oneOf(w, 1, 2, 4) {
		op := w.op()
		if op.Kind != command.Enqueue {
			op.Target, op.Key = oneOf(w, "n", "n", "n", "n", "n", api.LockMap("n")), fmt.Sprint("k\x00"[:1+w.IntN(2)], w.IntN(oneOf(w, 10, 150)))
			op.Value = predicatetest.Value(w.Rand)
			request.Ops = append(request.Ops, op)
		}
	}
	if commands = append(commands, command.Command{Kind: command.Write, Request: request}); w.IntN(10) == 0 {
		commands = append(commands, command.Command{Kind: command.Expire, Number: w.Uint64N(8)})
	}
	return commands
}

func compareStates(t *testing.T, memory, disk *State) {
	t.Helper()
	for _, encode := range []func(*Snapshot, io.Writer) error{(*Snapshot).Encode, (*Snapshot).EncodeDigest} {
		var want, got bytes.Buffer
		must.OK(t, errors.Join(encode(memory.Snapshot(), &want), encode(disk.Snapshot(), &got)))
		if !bytes.Equal(got.Bytes(), want.Bytes()) {
			t.Fatal("the state on disk differs")
		}
	}
	want, got := memory.View().MapStats(memory.now)[0], disk.View().MapStats(disk.now)[0]
	near := func(got, want int64) bool { // the disk counts the deadline of a locked entry too
		return got >= want && got <= want+int64(memory.Table(api.LockMap("n")).Len())
	}
	if got.Entries != want.Entries || !near(got.Expiring, want.Expiring) || !near(got.Overdue, want.Overdue) {
		t.Fatalf("on disk %+v, and in memory %+v", got, want)
	}
	if want, got := memory.NextDeadline(), disk.NextDeadline(); want != 0 && (got == 0 || got > want) {
		t.Fatalf("the next deadline is %d on disk, and %d in memory", got, want)
	}
}

// compareQueries reports whether an index served.
func compareQueries(t *testing.T, w workload, memory, disk *table.Table) (indexed bool) {
	t.Helper()
	for range 3 {
		where := predicatetest.Predicate(w.Rand, w.IntN(3))
		for _, q := range []api.Query{
			{Kind: api.QueryCount}, {Kind: api.QueryEntries, Limit: 10 + w.IntN(50)},
			{Kind: api.QueryEntries, Limit: 10 + w.IntN(50), Descend: oneOf(w, "amount", "merchant")},
			{Kind: api.QueryAggregate, GroupBy: []string{"merchant"}, Aggregates: []api.Aggregate{{Function: "max", Field: "amount"}}},
		} {
			q.Where = where
			if got, want := allPages(disk, q), allPages(memory, q); !reflect.DeepEqual(got, want) {
				t.Fatalf("%+v\non disk:   %+v\nin memory: %+v", q, got, want)
			}
		}
		indexed = indexed || allPages(disk, api.Query{Kind: api.QueryExplain, Where: where}).Plan.Index != ""
	}
	return indexed
}

func allPages(t *table.Table, q api.Query) api.QueryResult {
	var entries []api.Entry
	for {
		page := must.Get(table.Gather(q, func(q api.Query) ([]api.QueryResult, error) {
			part, err := t.Run(context.Background(), q, nil)
			return []api.QueryResult{part}, err
		}))
		entries = append(entries, page.Entries...)
		if q.Cursor, q.Below = page.Next, page.Below; q.Cursor == 0 && q.Below == "" {
			page.Entries = entries
			return page
		}
	}
}

func TestARowThatIsLostFailsTheLogAndDecidesNothing(t *testing.T) {
	r, disk := newRig(t), new(fakeDisk)
	r.state.UseDisk(disk)
	r.play("format 2\ndefine maps: {m: {storage: disk}}\nput m k v\n")
	freeze(t, r.state)
	if len(disk.rows) != 2 {
		t.Fatalf("one entry has %d rows", len(disk.rows))
	}
	for row, value := range maps.Clone(disk.rows) {
		delete(disk.rows, row)
		put := command.Request{Ops: []command.Op{{Kind: command.Put, Target: "m", Key: "k", If: command.IfAbsent}}}
		if results, err := r.state.Apply(&command.Batch{Commands: []command.Command{{Kind: command.Write, Request: put}}}); err == nil {
			t.Errorf("got %+v", results)
		}
		if _, settled := r.state.Get("m", "k", 0); settled {
			t.Error("a read was answered")
		}
		disk.rows[row] = value
	}
}

// A flush that is cut short is not always done again: after a split, or a recovery, the next is of a later snapshot.
func TestAFlushThatIsCutShortLeavesNoRowThatIsCounted(t *testing.T) {
	r, disk := newRig(t), new(fakeDisk)
	r.state.UseDisk(disk)
	r.play("format 2\ndefine maps: {m: {storage: disk, indexes: ['tags[any]']}}\nput m other {\"tags\":[\"z\"]}\n")
	freeze(t, r.state)
	r.play("put m k {\"tags\":[\"a\"]}\n")
	head, flush := store(t, r.state)
	if disk.write(1, flush.Write) == nil {
		t.Fatal("no crash")
	}
	r.state = head.load(t, 0, disk)
	r.play("put m k {\"tags\":[\"b\"]}\n")
	freeze(t, r.state)

	m := r.state.Table("m")
	where := "tags[any] = 'a'"
	count := must.Get(m.Run(t.Context(), api.Query{Kind: api.QueryCount, Where: where}, nil)).Count
	if found := allPages(m, api.Query{Kind: api.QueryEntries, Where: where}).Entries; count != 0 || len(found) != 0 {
		t.Errorf("counted %d and found %d, where none matches", count, len(found))
	}
}

func TestEntriesInMemoryAreIndexedOnlyWhileQueriesOutweighWrites(t *testing.T) {
	r := newRig(t)
	r.state.UseDisk(new(fakeDisk))
	r.play("format 2\ndefine maps: {m: {storage: disk, indexes: [this]}}\n")
	scans := func(writes, queries int) bool {
		for i := range writes {
			r.play(fmt.Sprintf("put m %d %d\n", i%100, i%100))
		}
		for range queries {
			if count := allPages(r.state.Table("m"), api.Query{Where: "this < 7"}).Count; count != 7 {
				t.Fatalf("counted %d", count)
			}
		}
		r.state.Tune()
		r.state.Backfill(math.MaxInt)
		return strings.Contains(allPages(r.state.Table("m"), api.Query{Kind: api.QueryExplain, Where: "this < 7"}).Plan.Detail, "are scanned")
	}
	if !scans(200, 1) || scans(10, 5) || !scans(500, 0) {
		t.Error("the indexes do not follow their use")
	}
}
