package fsm

import (
	"bytes"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/paygrid/paygrid/config"
	"github.com/paygrid/paygrid/internal/base/format"
	"github.com/paygrid/paygrid/internal/fsm/catalog"
	"github.com/paygrid/paygrid/internal/fsm/command"
	"github.com/paygrid/paygrid/internal/fsm/outbox"
	"github.com/paygrid/paygrid/internal/fsm/table"
	"github.com/paygrid/paygrid/internal/testutil/must"
)

// A mirror loads journals into a family of its own, as a standby does.
type mirror struct {
	*family
	indexes map[int]uint64 // by source shard
	adopted uint64
	sent    [][]byte
}

func newMirror(t *testing.T) *mirror {
	m := &mirror{family: newFamily(t), indexes: map[int]uint64{}}
	m.redefine(m.catalog, catalog.Source{Run: 1, Follow: true}, "")
	return m
}

func (m *mirror) redefine(c *catalog.Catalog, source catalog.Source, restoring string) {
	next := must.Get(catalog.Decode(m.catalog.Version+1, c.Encode()))
	next.Source, next.Held, next.Restoring = &source, true, restoring
	m.catalog = next
	m.publish()
}

func (f *family) publish() {
	for shard := range f.shards {
		f.apply(shard, command.Command{Kind: command.Define, Number: f.catalog.Version, Data: f.catalog.Encode()})
	}
}

func (m *mirror) take(source int, records []Record) {
	m.indexes[source]++
	data := new(Position(source, m.indexes[source])).Append(nil)
	for _, record := range records {
		if record.Kind != CatalogRecord {
			data = record.Append(data)
		} else if record.Number > m.adopted {
			m.adopted = record.Number
			m.redefine(must.Get(catalog.Decode(0, record.Data)), *m.catalog.Source, "")
		}
	}
	m.sent = append(m.sent, data)
	m.load(data)
}

func (m *mirror) load(data []byte) {
	for shard := range m.shards { // each leaves out the others' slots
		m.apply(shard, command.Command{Kind: command.Load, Number: 1, Data: data})
	}
}

// contents returns all that a journal must carry.
func contents(states ...*State) map[string]string {
	all := map[string]string{}
	for _, s := range states {
		for _, m := range s.ordered {
			m.entries.Scan(func(e *table.Entry) bool {
				all[m.name+" "+e.Key()] += fmt.Sprint(e.Value(), e.Version, e.Deadline, e.Extra())
				return true
			})
			for !m.backfill(math.MaxInt) {
			}
			for _, l := range m.limits {
				for _, part := range l.parts {
					for value, used := range part.totals {
						all[fmt.Sprint("limit ", m.name, l.Label(), value)] += fmt.Sprint(used.capped())
					}
				}
			}
		}
		for _, name := range s.outbox.Names() {
			for _, kind := range []RecordKind{WaitingRecord, DeadRecord} {
				for item := range s.outbox.Items(name, kind == DeadRecord) {
					all[fmt.Sprint(name, kind, item.ID)] += string((&Record{Kind: kind, Item: item}).Append(nil))
				}
			}
		}
		for _, result := range s.keyed.all() {
			all[fmt.Sprint("key ", result.id)] += ""
		}
	}
	return all
}

func (f *family) contents(replica int) map[string]string {
	var states []*State
	for _, replicas := range f.shards {
		states = append(states, replicas[replica])
	}
	return contents(states...)
}

func sameContents(t *testing.T, when string, got, want map[string]string) {
	t.Helper()
	for _, key := range slices.Concat(slices.Collect(maps.Keys(want)), slices.Collect(maps.Keys(got))) {
		if value, has := got[key]; value != want[key] || !has || len(got) != len(want) && want[key] == "" {
			t.Fatalf("%s: %q\nloaded: %.200q\nsource: %.200q", when, key, value, want[key])
		}
	}
}

func (w workload) acks(s *State) (acks []command.Ack) {
	for _, name := range s.outbox.Names() {
		for item := range s.outbox.Items(name, w.IntN(4) == 0) {
			if w.IntN(3) == 0 {
				acks = append(acks, command.Ack{Subscription: name, ID: item.ID, Kind: command.AckKind(w.IntN(int(command.Tick))), Delay: 5, Error: "no"})
			}
		}
	}
	return acks
}

func TestJournalsGiveAClusterOfAnotherShapeTheSameState(t *testing.T) {
	for seed := range uint64(2) {
		w := workload{Rand: rand.New(rand.NewPCG(seed, 3))}
		source, copied := newFamily(t), newMirror(t)
		source.shards[0][1].KeepJournal(true) // the replica that has a disk
		source.applied = func(shard int) { copied.take(shard, source.shards[shard][1].TakeJournal()) }
		for step := range 1200 {
			source.now += int64(oneOf(w, 0, time.Millisecond, 200*time.Millisecond))
			source.write(w.routedRequest(step+1), 0)
			switch shard := w.IntN(len(source.shards)); w.IntN(200) / 4 {
			case 0, 1, 2:
				source.apply(shard, command.Command{Kind: command.Expire, Number: w.Uint64N(50)})
			case 3, 4:
				source.apply(shard, command.Command{Kind: command.Acknowledge, Acks: w.acks(source.shards[shard][0])})
			case 5:
				copied.load(copied.sent[w.IntN(len(copied.sent))]) // as a deposed follower may
			case 6:
				freeze(t, source.shards[shard][1])
				source.shards[shard][1].Backfill(20)
			}
			if step%250 == 100 {
				source.split(w.Rand)
			} else if step%300 == 50 {
				copied.split(w.Rand)
			}
			if step%200 == 199 {
				sameContents(t, fmt.Sprint("seed ", seed, ", step ", step), copied.contents(step/200%2), source.contents(0))
				copied.tidy(w.Rand)
			}
		}
	}
}

func TestAJournalHoldsThroughChangesOfDefinitions(t *testing.T) {
	r, copied := newRig(t), newMirror(t)
	copied.shards[0][1] = New(0)
	copied.publish()
	r.state.KeepJournal(true)
	for index, entry := range randomLog(t, format.Newest) {
		must.Get(r.state.Apply(new(must.Get(command.DecodeBatch(entry)))))
		records := r.state.TakeJournal()
		clear(entry)
		if copied.take(0, records); index%100 == 99 {
			sameContents(t, fmt.Sprint("batch ", index), copied.contents(0), contents(r.state))
		}
		if index == 400 {
			break
		}
	}
}

func TestAJournalHasNothingOfWhatChangedNothing(t *testing.T) {
	f := newFamily(t)
	s := f.shards[0][1]
	s.KeepJournal(true)
	put := command.Op{Kind: command.Put, Target: "n", Key: "a", Value: []byte("1")}
	f.write(command.Request{Ops: []command.Op{put}}, 0)
	if records := s.TakeJournal(); len(records) != 3 { // the entry, its event and the counters
		t.Fatalf("a put left %+v", records)
	}
	freeze(t, s)
	for name, ops := range map[string][]command.Op{
		"a read from the disk": {{Kind: command.Get, Target: "n", Key: "a"}},
		"a failed transaction": {put, {Kind: command.Enqueue, Target: "q", Key: "a"}, {Kind: command.Check, Target: "n", Key: "a", If: command.IfAbsent}},
	} {
		if f.write(command.Request{ID: numberedID(len(name) + len(ops)), Ops: ops}, 0); s.TakeJournal() != nil {
			t.Errorf("%s left records", name)
		}
	}
	s.KeepJournal(false)
	if f.write(command.Request{Ops: []command.Op{put}}, 0); s.TakeJournal() != nil {
		t.Error("a journal that is off has records")
	}
}

func TestAJournalCarriesTicks(t *testing.T) {
	source, copied := newFamily(t), newMirror(t)
	source.shards[0][0].KeepJournal(true)
	source.applied = func(int) { copied.take(0, source.shards[0][0].TakeJournal()) }
	periodic := config.Periodic{Name: "p", Every: time.Minute}
	source.catalog.Queues["q"] = catalog.Queue{Queue: config.Queue{Periodic: []config.Periodic{periodic}}}
	source.catalog.Version++
	source.publish()
	for at := range int64(2) {
		source.apply(0, command.Command{Kind: command.Acknowledge, Acks: []command.Ack{{Subscription: "q", Kind: command.Tick, ID: outbox.PeriodicID(&periodic), Delay: at}}})
	}
	want := source.shards[0][0].outbox.EncodeTicks("q")
	if got := copied.shards[0][0].outbox.EncodeTicks("q"); want == nil || !bytes.Equal(got, want) {
		t.Errorf("the ticks are %x, and the source's %x", got, want)
	}
}

func TestAStandbyChangesOnlyByTheLoadsOfItsRun(t *testing.T) {
	source, copied := newFamily(t), newMirror(t)
	source.shards[0][0].KeepJournal(true)
	source.applied = func(int) { copied.take(0, source.shards[0][0].TakeJournal()) }
	source.write(command.Request{Independent: true, Ops: []command.Op{
		{Kind: command.Put, Target: "idle", Key: "a"}, {Kind: command.Put, Target: "n", Key: "a", TTLMode: command.TTLAfter, TTL: 1},
	}}, 0)
	copied.now += int64(time.Hour)
	copied.apply(0, command.Command{Kind: command.Expire, Number: 10})
	if got := copied.write(command.Request{Ops: []command.Op{{Kind: command.Get, Target: "idle", Key: "a"}}}, 0); !got[0].Existed {
		t.Errorf("a read gave %+v", got)
	}
	if got := copied.write(command.Request{Ops: []command.Op{{Kind: command.Remove, Target: "n", Key: "a"}}}, 0); got[0].Status != command.Standby {
		t.Errorf("a write gave %+v", got)
	}
	for item := range copied.shards[0][0].outbox.Items("n/l", false) {
		copied.apply(0, command.Command{Kind: command.Acknowledge, Acks: []command.Ack{{Subscription: "n/l", ID: item.ID}}})
	}
	sameContents(t, "after reads and refusals", copied.contents(0), source.contents(0))

	freeze(t, copied.shards[0][1])
	copied.redefine(copied.catalog, catalog.Source{Run: 2, Clear: true, Follow: true}, "x")
	copied.load(copied.sent[0])
	copied.tidy(rand.New(rand.NewPCG(1, 1)))
	sameContents(t, "after a new run has cleared it", copied.contents(1), nil)
}
