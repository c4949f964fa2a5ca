package fsm

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"iter"
	"math"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/paygrid/paygrid/config"
	"github.com/paygrid/paygrid/internal/base/format"
	"github.com/paygrid/paygrid/internal/base/wire"
	"github.com/paygrid/paygrid/internal/fsm/catalog"
	"github.com/paygrid/paygrid/internal/fsm/command"
	"github.com/paygrid/paygrid/internal/kv/api"
	"github.com/paygrid/paygrid/internal/testutil/must"
)

// A workload makes a log with every kind of op, on maps that outgrow firstStep and are redefined as it goes.
type workload struct {
	*rand.Rand
	catalog *catalog.Catalog
}

func oneOf[T any](w workload, choices ...T) T { return choices[w.IntN(len(choices))] }

func randomLog(t *testing.T, clusterFormat int) iter.Seq2[int, []byte] {
	return func(yield func(int, []byte) bool) {
		w := workload{rand.New(rand.NewPCG(1, 1)), catalog.New(1)}
		w.catalog.Format = clusterFormat
		now := epoch
		for index := range 1500 {
			now += int64(oneOf(w, 0, time.Millisecond, 300*time.Millisecond))
			batch := command.Batch{Now: now, Memory: command.Memory(max(w.IntN(40)-37, 0))}
			if index%50 == 0 {
				batch.Commands = append(batch.Commands, w.define(t))
			}
			for range w.IntN(30) {
				batch.Commands = append(batch.Commands, command.Command{Kind: command.Write, Request: w.request()})
			}
			if w.IntN(10) == 0 {
				batch.Commands = append(batch.Commands, command.Command{Kind: command.Expire, Number: w.Uint64N(100)})
			}
			if !yield(index, batch.Encode()) {
				return
			}
		}
	}
}

func (w workload) define(t *testing.T) command.Command {
	limits := []string{"", "limits: [{by: merchant, max: 110}],", "limits: [{by: merchant, max: 130}, {max: 550, where: merchant > 4}],"}
	if w.catalog.Format >= format.V2 {
		limits = append(limits, "limits: [{by: merchant, max: 130}, {by: merchant, sum: merchant, max: 800}, {per_tag: true, sum: merchant, max: 8}],")
	}
	text := fmt.Sprintf(`{queues: {q: {}}, maps: {n: {max_idle: 20s}, m: {single_slot: true, %s %s %s %s}}}`,
		oneOf(w, "", "ttl: 5m,", "indexes: [merchant],"),
		oneOf(w, limits...),
		oneOf(w, "", "max_entries: 1250,", "max_entries: 1150, when_full: evict,"),
		oneOf(w, "", "listeners: [{name: l, on: [added, updated, removed, expired, evicted], handler: h, max_pending: 2000}]"))
	must.OK(t, w.catalog.Apply(must.Get(config.ParseDefinitions("log", []byte(text)))))
	w.catalog.Version, w.catalog.Held = w.catalog.Version+1, w.IntN(8) == 0
	return command.Command{Kind: command.Define, Number: w.catalog.Version, Data: w.catalog.Encode()}
}

func (w workload) request() command.Request {
	request := command.Request{
		ID: numberedID(w.IntN(50_000)), Age: oneOf(w, 0, 0, 0, 0, 0, 0, time.Second, time.Minute), Independent: w.IntN(4) == 0, Trace: oneOf(w, "", "", "trace"),
	}
	if w.IntN(20) == 0 {
		request.Key = numberedID(w.IntN(2000))
	}
	for range oneOf(w, 1, 1, 2, 5) {
		request.Ops = append(request.Ops, w.op())
	}
	return request
}

func (w workload) op() command.Op {
	op := command.Op{
		Kind:      oneOf(w, command.Put, command.Put, command.Put, command.Put, command.Remove, command.SetTTL, command.Get),
		Target:    oneOf(w, "m", "m", "m", "m", "n", api.LockMap("m")),
		Key:       strconv.Itoa(w.IntN(oneOf(w, 30, 3000, 3000))),
		Value:     []byte(value(w.IntN(10)) + strings.Repeat(" ", oneOf(w, 0, 0, 0, 0, 0, 0, 100, 1100))),
		Tag:       oneOf(w, "", "", "tag", api.PinSuffix, api.AsEviction),
		If:        oneOf(w, command.Always, command.Always, command.Always, command.Always, command.Always, command.IfAbsent, command.IfPresent),
		TTLMode:   oneOf(w, command.TTLDefault, command.TTLKeep, command.TTLNone, command.TTLAfter, command.TTLAfter),
		TTL:       int64(oneOf(w, time.Second, 10*time.Second, time.Minute)),
		MaxIdle:   oneOf(w, 0, 0, 0, -1, 30*time.Second),
		ReturnOld: w.IntN(8) == 0,
	}
	switch w.IntN(40) {
	case 0:
		op.Kind, op.Target = command.Enqueue, "q"
	case 1:
		op.Kind, op.Target, op.Delta = command.Increment, "n", w.Int64N(10)
	}
	return op
}

// replay returns a digest of every result and of some snapshots. between runs after each batch.
func replay(t *testing.T, log iter.Seq2[int, []byte], between func(index int, r *rig)) string {
	r, digest := newRig(t), sha256.New()
	var decoder command.Decoder
	for index, entry := range log {
		batch := must.Get(decoder.Batch(entry))
		results := must.Get(r.state.Apply(&batch))
		decoder.Release()
		clear(entry) // so that whatever still shares it shows
		var w wire.Writer
		for _, result := range results {
			result.Encode(&w)
		}
		if digest.Write(w.Buffer); index%100 == 99 {
			digest.Write(r.encode())
		}
		between(index, r)
	}
	return hex.EncodeToString(digest.Sum(nil))
}

func TestFormat1DecidesAsTheFirstRelease(t *testing.T) {
	const want = "b3700221201889bfc19832a9538d10841248aa1678b2891125b53f9f547bafe2" // what commit 78a6ef7 makes of the same log
	if got := replay(t, randomLog(t, format.V1), func(int, *rig) {}); got != want {
		t.Errorf("the digest is %s", got)
	}
}

func TestReplicasAgreeWhateverTheyDoBetweenBatches(t *testing.T) {
	var taken *Snapshot
	var data []byte
	want := replay(t, randomLog(t, format.Newest), func(index int, r *rig) {
		if r.state.Backfill(math.MaxInt); index%200 == 0 {
			taken, data = r.state.Snapshot(), r.encode()
		} else if index%200 == 99 {
			var late bytes.Buffer
			if err := taken.Encode(&late); err != nil || !bytes.Equal(late.Bytes(), data) {
				t.Errorf("later batches reached a snapshot: %v", err)
			}
		}
	})
	got := replay(t, randomLog(t, format.Newest), func(index int, r *rig) {
		if r.state.Backfill(7); index%125 == 0 {
			r.restore()
		}
	})
	if got != want {
		t.Error("a replica that backfills slowly and restarts differs")
	}
}
