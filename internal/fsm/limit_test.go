package fsm

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/paygrid/paygrid/config"
	"github.com/paygrid/paygrid/internal/fsm/command"
	"github.com/paygrid/paygrid/internal/kv/api"
	"github.com/paygrid/paygrid/internal/testutil/must"
)

// A ledger is the model of a sum per tag: it adds everything up again for each step.
type ledger struct {
	tags map[string]map[string]spending // by tag and key
	max  int                            // 0 without a limit
}

type spending struct {
	amount   int
	deadline int64
}

func sumOf(entries map[string]spending, now int64) (sum int) {
	for _, entry := range entries {
		if entry.deadline > now {
			sum += entry.amount
		}
	}
	return sum
}

func (l *ledger) transact(tag string, ops []command.Op, now int64) command.Status {
	entries := map[string]spending{}
	maps.Copy(entries, l.tags[tag])
	for _, op := range ops {
		before := sumOf(entries, now)
		if delete(entries, op.Key); op.Kind == command.Put {
			entries[op.Key] = spending{int(op.Delta), now + op.TTL}
		}
		if after := sumOf(entries, now); l.max > 0 && after > max(before, l.max) {
			return command.OverLimit
		}
	}
	l.tags[tag] = entries
	return command.OK
}

func TestSumsPerTagAgreeWithAModelAcrossSplitsSnapshotsAndNewLimits(t *testing.T) {
	const tags = 400 // whose entries outgrow firstStep, so that a split can find a count half done
	for seed := range uint64(3) {
		w, f, l := workload{Rand: rand.New(rand.NewPCG(seed, 3))}, newFamily(t), &ledger{tags: map[string]map[string]spending{}}
		define := func(maximum int) {
			var m config.Map
			if l.max = maximum; maximum > 0 {
				m.Limits = []config.Limit{{PerTag: true, Sum: "this", Max: maximum}}
			}
			must.OK(t, f.catalog.DeclareMap("test", "spent", m))
			f.catalog.Version++
			for shard := range f.shards {
				f.apply(shard, command.Command{Kind: command.Define, Number: f.catalog.Version, Data: f.catalog.Encode()})
			}
		}
		define(0)
		refused := 0
		for step := 1; step <= 4500; step++ {
			f.now += int64(oneOf(w, 0, 10*time.Millisecond))
			tag, request := strconv.Itoa(w.IntN(tags)), command.Request{ID: numberedID(step)}
			for range oneOf(w, 1, 3) {
				amount := w.Int64N(30)
				request.Ops = append(request.Ops, command.Op{
					Kind: oneOf(w, command.Put, command.Put, command.Put, command.Put, command.Remove), Target: "spent", Key: fmt.Sprintf("{%s}%d", tag, w.IntN(12)),
					Value: fmt.Append(nil, amount), Delta: amount, TTLMode: command.TTLAfter, TTL: int64(oneOf(w, 3*time.Second, time.Hour, time.Hour)),
				})
			}
			result, want := f.write(request, w.IntN(len(f.tables))), l.transact(tag, request.Ops, f.now)
			if got := result[len(result)-1].Status; got != want {
				t.Fatalf("seed %d, step %d: status %d, and the model has %d", seed, step, got, want)
			} else if got == command.OverLimit {
				refused++
			}
			switch step % 1500 {
			case 0: // counted afresh, and split at once
				define(0)
				define(oneOf(w, 60, 90))
				f.split(w.Rand)
			case 500:
				f.split(w.Rand)
			case 700:
				define(min(l.max, 50))
			case 250, 750, 1250:
				f.tidy(w.Rand)
				l.compare(t, f)
			}
		}
		if l.compare(t, f); refused == 0 {
			t.Errorf("seed %d met no limit", seed)
		}
	}
}

// compare checks the use that each replica lists.
func (l *ledger) compare(t *testing.T, f *family) {
	want := map[string]int{}
	for tag, entries := range l.tags {
		if sum := sumOf(entries, f.now); sum > 0 && l.max > 0 {
			want[tag] = sum
		}
	}
	got := [2]map[string]int{{}, {}}
	for shard, replicas := range f.shards {
		f.apply(shard, command.Command{Kind: command.Expire, Number: 1 << 20})
		for i, s := range replicas {
			for _, limit := range s.Limits("spent", len(l.tags)) {
				for _, use := range limit.Use {
					got[i][use.Value] += use.Used
				}
			}
		}
	}
	if !maps.Equal(got[0], want) || !maps.Equal(got[1], want) {
		t.Fatalf("the replicas list %v, and the model has %v", got, want)
	}
}

func TestOnlyTheBusiestValuesAndThoseWithAnOverrideAreListed(t *testing.T) {
	r := newRig(t)
	r.play("format 2\ndefine maps: {m: {limits: [{per_tag: true, sum: this, max: 99, overrides: {k1: 5, idle: 7}}]}}")
	for i := range 50 {
		r.step(fmt.Sprintf("put m k%d %d", i, i))
	}
	want := []api.LimitUse{{Value: "k49", Used: 49, Max: 99}, {Value: "k48", Used: 48, Max: 99}, {Value: "k1", Used: 1, Max: 5}, {Value: "idle", Max: 7}}
	if got := r.state.Limits("m", 2)[0].Use; !slices.Equal(got, want) {
		t.Errorf("got %v", got)
	}
}
