package fsm

import (
	"bytes"
	"encoding/binary"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/paygrid/paygrid/internal/fsm/command"
)

func numberedID(n int) (id command.RequestID) {
	binary.BigEndian.PutUint64(id[:], uint64(n)+1)
	return id
}

func sameRecord(a, b remembered) bool {
	return a.id == b.id && a.at == b.at && a.fingerprint == b.fingerprint && bytes.Equal(a.result, b.result)
}

// IDs come back after they were forgotten, some results are longer than a block, and each bound is met.
func TestResultsAndTheirCopiesAgreeWithAQueue(t *testing.T) {
	b := bounds{count: 300, bytes: 4 * blockSize, age: 1000}
	random := rand.New(rand.NewPCG(1, 1))
	var r results
	var queue []remembered
	var now, forgotten int64
	size := 0
	copies := map[*results][]remembered{}
	for step := range 30_000 {
		if now += random.Int64N(3); random.IntN(1000) == 0 {
			now += random.Int64N(2000)
		}
		r.forget(now, b)
		for len(queue) > 0 && (len(queue) > b.count || size > b.bytes || now-queue[0].at >= int64(b.age)) {
			queue, size, forgotten = queue[1:], size-len(queue[0].result), queue[0].at
		}
		id := numberedID(random.IntN(1000))
		at := slices.IndexFunc(queue, func(record remembered) bool { return record.id == id })
		got, found := r.find(id)
		if found != (at >= 0) || found && !sameRecord(got, queue[at]) || r.forgotten != forgotten {
			t.Fatalf("step %d: found is %v for position %d, and forgotten %d for %d", step, found, at, r.forgotten, forgotten)
		}
		if !found {
			length := random.IntN(200)
			if random.IntN(200) == 0 {
				length = random.IntN(5 * blockSize)
			}
			record := remembered{id, now, random.Uint64() >> random.IntN(65), bytes.Repeat([]byte{byte(step)}, length)}
			r.add(record)
			queue, size = append(queue, record), size+length
		}
		if step%500 == 0 {
			copies[r.copy()] = queue
		}
	}
	for copied, want := range copies {
		var got []remembered
		for _, record := range copied.all() {
			got = append(got, record)
		}
		if !slices.EqualFunc(got, want, sameRecord) {
			t.Fatalf("a copy has %d records, which differ from the queue's %d", len(got), len(want))
		}
	}
}

func TestFewerShardsRememberMoreResultsFromFormat2(t *testing.T) {
	for _, c := range []struct {
		format, shards int
		want           command.Status
	}{{1, 1, command.Forgotten}, {2, 1, command.OK}, {2, 8, command.Forgotten}} {
		r := newRig(t)
		r.catalog.Format, r.catalog.Shards = c.format, c.shards
		r.publishCatalog()
		for n := range 1<<15 + 1 {
			r.state.calls.add(remembered{id: numberedID(n), at: epoch, result: r.state.encode(command.Result{{}}, &command.Request{}, false)})
		}
		retry := command.Request{ID: numberedID(0), Age: time.Second, Ops: []command.Op{{Kind: command.Put, Target: "m", Key: "k"}}}
		if got := r.apply(command.Command{Kind: command.Write, Request: retry})[0]; got.Status != c.want || got.Version != 0 {
			t.Errorf("%+v: the retry got %+v", c, got)
		}
	}
}
