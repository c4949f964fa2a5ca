package fsm

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/paygrid/paygrid/config"
	"github.com/paygrid/paygrid/internal/base/format"
	"github.com/paygrid/paygrid/internal/fsm/catalog"
	"github.com/paygrid/paygrid/internal/fsm/command"
	"github.com/paygrid/paygrid/internal/fsm/table"
	"github.com/paygrid/paygrid/internal/kv/api"
	"github.com/paygrid/paygrid/internal/testutil/must"
)

// A family is the shards that splits have made of one, with a router's part played in the plainest way.
// Each has two replicas: one purges late, and the other at once, restarts, and has a disk.
type family struct {
	t       *testing.T
	catalog *catalog.Catalog
	shards  [][2]*State
	tables  [][command.Slots]int // the slot table after each split
	now     int64
	applied func(shard int) // if set, hears of each batch
}

func newFamily(t *testing.T) *family {
	f := &family{t: t, catalog: catalog.New(1), shards: [][2]*State{{New(0), New(0)}}, tables: make([][command.Slots]int, 1), now: epoch}
	f.shards[0][1].UseDisk(new(fakeDisk))
	f.catalog.Format, f.catalog.Version = format.Newest, 1
	must.OK(t, f.catalog.Apply(must.Get(config.ParseDefinitions("log", []byte(`
queues: {q: {}}
maps:
  n: {storage: disk, indexes: [merchant], listeners: [{name: l, on: [added, updated, removed, expired, evicted], handler: h}]}
  idle: {storage: disk, max_idle: 20s}
  m: {limits: [{by: merchant, max: 12}], max_entries: 100, when_full: evict, listeners: [{name: l, on: [removed, expired], handler: h}]}`)))))
	f.apply(0, command.Command{Kind: command.Define, Number: 1, Data: f.catalog.Encode()})
	return f
}

func (f *family) apply(shard int, c command.Command) command.Result {
	var results [2]command.Result
	for i, s := range f.shards[shard] {
		batch := must.Get(command.DecodeBatch((&command.Batch{Now: f.now, Commands: []command.Command{c}}).Encode()))
		results[i] = must.Get(s.Apply(&batch))[0]
	}
	if !reflect.DeepEqual(results[0], results[1]) {
		f.t.Fatalf("two replicas answer %+v and %+v", results[0], results[1])
	}
	if f.applied != nil {
		f.applied(shard)
	}
	return results[0]
}

func (f *family) split(random *rand.Rand) {
	slots := f.tables[len(f.tables)-1]
	d := command.Division{Child: len(f.shards)}
	parent, run := random.IntN(len(f.shards)), 1<<random.IntN(11)
	for slot := range slots {
		if slots[slot] == parent && (slot/run+d.Child)%2 == 0 {
			slots[slot] = d.Child
			d.Give.Add(slot)
		} else if slots[slot] == parent {
			d.Keep.Add(slot)
		}
	}
	f.apply(parent, d.Command())
	f.apply(parent, d.Command()) // as a new leader may
	var child [2]*State
	for i, s := range f.shards[parent] {
		children := s.TakeChildren()
		if len(children) != 1 {
			f.t.Fatalf("one split made %d children", len(children))
		}
		child[i] = children[0].State
	}
	f.shards, f.tables = append(f.shards, child), append(f.tables, slots)
}

// write routes by an old slot table, and after a refusal by the next.
func (f *family) write(request command.Request, table int) command.Result {
	shardOf := func(op command.Op) int { slot, _ := f.catalog.SlotOf(&op); return f.tables[table][slot] }
	var result command.Result
	if request.Independent {
		result = make(command.Result, len(request.Ops))
	}
	for shard := range f.shards {
		part := request
		if request.Independent {
			part.Ops = slices.DeleteFunc(slices.Clone(request.Ops), func(op command.Op) bool { return shardOf(op) != shard })
		}
		if len(part.Ops) == 0 || shardOf(part.Ops[0]) != shard {
			continue
		}
		answer := f.apply(shard, command.Command{Kind: command.Write, Request: part})
		if answer[0].Status == command.Moved {
			answer = f.write(part, table+1)
		}
		if !request.Independent {
			return answer
		}
		for i, op := range request.Ops {
			if shardOf(op) == shard {
				result[i], answer = answer[0], answer[1:]
			}
		}
	}
	return result
}

func (f *family) tidy(random *rand.Rand) {
	for shard := range f.shards {
		replicas := &f.shards[shard]
		var encoded [2]bytes.Buffer
		for i, s := range replicas {
			must.OK(f.t, s.Snapshot().Encode(&encoded[i]))
		}
		if !bytes.Equal(encoded[0].Bytes(), encoded[1].Bytes()) {
			f.t.Fatalf("the replicas of shard %d differ", shard)
		}
		if replicas[0].Backfill(random.IntN(40)); random.IntN(2) == 0 {
			head, _ := store(f.t, replicas[1])
			replicas[1] = head.load(f.t, shard, replicas[1].disk)
		}
		if random.IntN(3) > 0 {
			freeze(f.t, replicas[1])
		}
		for !replicas[1].Backfill(1000) {
		}
	}
}

// describe returns all that callers can see, but for versions and IDs, whose order it checks.
func (f *family) describe() map[string][]string {
	seen, ids := map[string][]string{}, map[uint64]bool{}
	for shard := range f.shards {
		f.apply(shard, command.Command{Kind: command.Expire, Number: math.MaxInt32})
		s := f.shards[shard][0]
		for _, m := range s.ordered {
			m.entries.Scan(func(e *table.Entry) bool {
				seen[m.name+" "+e.Key()] = append(seen[m.name+" "+e.Key()], fmt.Sprint(e.Value(), e.Deadline, e.Extra()))
				return true
			})
		}
		for _, name := range s.outbox.Names() {
			for item := range s.outbox.Items(name, false) {
				key, line := name+" "+item.Entry.Key(), fmt.Sprint(item.Type, item.Entry.Value())
				if seen[key] = append(seen[key], line); ids[item.ID] {
					f.t.Fatalf("two items have the ID %x", item.ID)
				}
				ids[item.ID] = true
			}
		}
	}
	slices.Sort(seen["q "]) // tasks without a key have no order
	for _, where := range []string{"", "merchant = 3", "merchant > 6"} {
		for _, kind := range []api.QueryKind{api.QueryCount, api.QueryKeys} {
			result := must.Get(table.Gather(api.Query{Kind: kind, Where: where, Limit: 150}, func(q api.Query) (parts []api.QueryResult, _ error) {
				for _, replicas := range f.shards {
					parts = append(parts, must.Get(replicas[len(parts)%2].Table("n").Run(context.Background(), q, nil)))
				}
				return parts, nil
			}))
			seen[where] = append(seen[where], strconv.FormatInt(result.Count, 10))
			for _, entry := range result.Entries {
				seen[where] = append(seen[where], entry.Key)
			}
		}
	}
	return seen
}

func (w workload) routedRequest(id int) command.Request {
	request := command.Request{ID: numberedID(id), Independent: w.IntN(3) == 0}
	if w.IntN(4) == 0 {
		request.Key = numberedID(id)
	}
	for range oneOf(w, 1, 2, 6) {
		op := w.op()
		op.Target = cmp.Or(map[command.OpKind]string{command.Enqueue: "q"}[op.Kind], oneOf(w, "m", "n", "n", "n", "idle", api.LockMap("n")))
		op.Key = strconv.Itoa(w.IntN(600))
		if len(request.Ops) > 0 && !request.Independent {
			op.Target, op.Key = request.Ops[0].Target, request.Ops[0].Key
			op.Kind = request.Ops[0].Kind
		} else if request.Independent && w.IntN(10) == 0 {
			op = command.Op{Kind: command.Enqueue, Target: "q", Value: op.Value, Version: 1 + w.Uint64N(command.Slots)}
		}
		request.Ops = append(request.Ops, op)
	}
	return request
}

func TestSplitsChangeNoResultEntryOrEvent(t *testing.T) {
	if testing.Short() {
		t.Skip("it is long, and has one goroutine, so the race detector has nothing to find")
	}
	for seed := range uint64(6) {
		w := workload{Rand: rand.New(rand.NewPCG(seed, 2))}
		whole, split := newFamily(t), newFamily(t)
		var sent []command.Request
		for step := range 2500 {
			whole.now += int64(oneOf(w, 0, time.Millisecond, 100*time.Millisecond))
			split.now = whole.now
			request := w.routedRequest(step + 1)
			if sent = append(sent, request); w.IntN(4) == 0 {
				if request = sent[max(0, len(sent)-1-w.IntN(200))]; !request.Key.IsZero() {
					request.ID = numberedID(1e6 + step) // a new call under the same idempotency key
				}
			}
			want, got := whole.write(request, 0), split.write(request, w.IntN(len(split.tables)))
			for i := range min(len(want), len(got)) {
				want[i].Version, got[i].Version = 0, 0
			}
			if !reflect.DeepEqual(want, got) {
				t.Fatalf("seed %d, step %d: %+v\nwith splits: %+v\nwithout:     %+v", seed, step, request, got, want)
			}
			if w.IntN(200) == 0 {
				split.split(w.Rand)
			}
			if w.IntN(100) == 0 || step == 2499 {
				want, got := whole.describe(), split.describe()
				for _, key := range slices.Concat(slices.Collect(maps.Keys(want)), slices.Collect(maps.Keys(got))) {
					if !slices.Equal(want[key], got[key]) {
						t.Fatalf("seed %d, step %d: %q\nwith splits: %.60q\nwithout:     %.60q", seed, step, key, got[key], want[key])
					}
				}
				split.tidy(w.Rand)
			}
		}
		if len(split.shards) < 5 {
			t.Errorf("seed %d made only %d shards", seed, len(split.shards))
		}
	}
}

// parted returns two keys that a split has given to different shards, after before has run.
func parted(f *family, before func(a, b string)) {
	a, b := "a", "b"
	before(a, b)
	d := command.Division{Child: 1}
	d.Keep.Add(command.Slot(a))
	d.Give.Add(command.Slot(b))
	f.apply(0, d.Command())
	f.shards = append(f.shards, [2]*State{f.shards[0][0].TakeChildren()[0].State, f.shards[0][1].TakeChildren()[0].State})
}

func TestATransactionWhoseSlotsHavePartedIsAnsweredIfItWasAppliedAndElseRefused(t *testing.T) {
	f := newFamily(t)
	both := func(id int) command.Command {
		return command.Command{Kind: command.Write, Request: command.Request{ID: numberedID(id), Ops: []command.Op{
			{Kind: command.Increment, Target: "n", Key: "a", Delta: 1}, {Kind: command.Increment, Target: "n", Key: "b", Delta: 1},
		}}}
	}
	var first command.Result
	parted(f, func(string, string) { first = f.apply(0, both(1)) })
	for shard := range f.shards {
		if again := f.apply(shard, both(1)); !reflect.DeepEqual(again, first) {
			t.Errorf("shard %d answers the retry with %+v", shard, again)
		}
		if got := f.apply(shard, both(2)); got[0].Status != command.Moved {
			t.Errorf("shard %d answers a new one with %+v", shard, got)
		}
	}
}

func TestVersionsAndIDsGoOnFromTheParents(t *testing.T) {
	f := newFamily(t)
	put := func(shard int, key string) (version, id uint64) {
		result := f.apply(shard, command.Command{Kind: command.Write, Request: command.Request{Ops: []command.Op{
			{Kind: command.Put, Target: api.LockMap("n"), Key: key}, {Kind: command.Enqueue, Target: "q", Key: key},
		}}})
		return result[0].Version, result[1].Version
	}
	var version, id uint64
	parted(f, func(_, b string) { version, id = put(0, b) })
	if nextVersion, nextID := put(1, "b"); nextVersion <= version || nextID <= id {
		t.Errorf("the child went from version %d and ID %x to %d and %x", version, id, nextVersion, nextID)
	}
}
