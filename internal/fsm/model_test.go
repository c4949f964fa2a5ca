package fsm

import (
	"bytes"
	"flag"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/paygrid/paygrid/internal/fsm/command"
	"github.com/paygrid/paygrid/internal/fsm/table"
	"github.com/paygrid/paygrid/internal/testutil/must"
)

const modelLimit, modelSum = 2, 5

// The model is the promises in their plainest form: a Go map, which drops what is overdue before
// every step and is copied whole for a transaction.
type model struct {
	entries map[string]modelEntry
	events  map[string][]string // by key
}

type modelEntry struct {
	merchant int
	deadline time.Duration // 0 for none
}

func value(merchant int) string { return fmt.Sprintf(`{"merchant":%d}`, merchant) }

func (m *model) expire(now time.Duration) {
	for key, entry := range m.entries {
		if entry.deadline != 0 && entry.deadline <= now {
			delete(m.entries, key)
			m.events[key] = append(m.events[key], "expired "+value(entry.merchant))
		}
	}
}

// transact returns what each op found, or the status that refused them all.
func (m *model) transact(ops []command.Op, now time.Duration) (existed []bool, status command.Status) {
	entries, events := maps.Clone(m.entries), maps.Clone(m.events)
	for _, op := range ops {
		old, found := entries[op.Key]
		if op.If == command.IfAbsent && found || op.If == command.IfPresent && !found {
			return nil, command.ConditionFailed
		}
		existed = append(existed, found)
		next := modelEntry{int(op.Delta), map[command.TTLMode]time.Duration{command.TTLAfter: now + time.Duration(op.TTL), command.TTLKeep: old.deadline}[op.TTLMode]}
		switch {
		case op.Kind == command.Put:
			entries[op.Key] = next
			same, sum := 0, 0
			for _, entry := range entries {
				sum += entry.merchant
				if entry.merchant == next.merchant {
					same++
				}
			}
			if same > modelLimit || sum > modelSum {
				return nil, command.OverLimit
			}
			events[op.Key] = append(slices.Clip(events[op.Key]), map[bool]string{false: "added ", true: "updated "}[found]+value(next.merchant))
		case op.Kind == command.Remove && found:
			delete(entries, op.Key)
			events[op.Key] = append(slices.Clip(events[op.Key]), "removed "+value(old.merchant))
		case op.Kind == command.SetTTL && found:
			entries[op.Key] = modelEntry{old.merchant, next.deadline}
		}
	}
	m.entries, m.events = entries, events
	return existed, command.OK
}

var anyOp = rapid.Custom(func(t *rapid.T) command.Op {
	merchant := rapid.IntRange(0, 2).Draw(t, "merchant")
	return command.Op{
		Kind:    rapid.SampledFrom([]command.OpKind{command.Put, command.Put, command.Remove, command.SetTTL, command.Get}).Draw(t, "kind"),
		Target:  "m",
		Key:     strconv.Itoa(rapid.IntRange(0, 7).Draw(t, "key")),
		Value:   []byte(value(merchant)),
		Delta:   int64(merchant), // for the model, which parses nothing
		If:      rapid.SampledFrom([]command.Condition{command.Always, command.Always, command.Always, command.IfAbsent, command.IfPresent}).Draw(t, "if"),
		TTLMode: rapid.SampledFrom([]command.TTLMode{command.TTLAfter, command.TTLAfter, command.TTLKeep, command.TTLNone}).Draw(t, "mode"),
		TTL:     int64(rapid.IntRange(1, 5).Draw(t, "ttl")) * int64(time.Second),
	}
})

func TestStateAgreesWithASimpleModelAcrossSnapshots(t *testing.T) {
	seed(t)
	rapid.Check(t, func(t *rapid.T) {
		// The twin never restarts, so the two agree only if a snapshot holds all that matters.
		r, twin := newRig(t), newRig(t)
		for _, each := range []*rig{r, twin} {
			each.step("format 2")
			each.define(`maps: {m: {indexes: [merchant], limits: [{by: merchant, max: 2}, {sum: merchant, max: 5}],
				listeners: [{name: l, on: [added, updated, removed, expired], handler: h}]}}`)
		}
		apply := func(c command.Command) command.Result {
			twin.now = r.now
			twin.apply(c)
			return r.apply(c)
		}
		m := &model{map[string]modelEntry{}, map[string][]string{}}
		calls := 0
		t.Repeat(map[string]func(*rapid.T){
			"write": func(t *rapid.T) {
				calls++
				request := command.Request{ID: command.RequestID{1, byte(calls), byte(calls >> 8)}, Ops: rapid.SliceOfN(anyOp, 1, 3).Draw(t, "ops")}
				m.expire(r.now)
				existed, status := m.transact(request.Ops, r.now)
				for range rapid.IntRange(1, 2).Draw(t, "tries") {
					result := apply(command.Command{Kind: command.Write, Request: request})
					if got := result[len(result)-1].Status; got != status {
						t.Fatalf("status %d, and the model has %d", got, status)
					}
					for i := range existed {
						if result[i].Existed != existed[i] {
							t.Fatalf("op %d: existed is %v", i, result[i].Existed)
						}
					}
				}
			},
			"wait":    func(t *rapid.T) { r.now += time.Duration(rapid.IntRange(1, 3).Draw(t, "seconds")) * time.Second },
			"restore": func(*rapid.T) { r.restore() },
			"sweep": func(t *rapid.T) {
				m.expire(r.now)
				apply(command.Command{Kind: command.Expire, Number: 100})
				entries, events := map[string]modelEntry{}, map[string][]string{}
				r.state.Table("m").Scan(func(entry *table.Entry) bool {
					entries[entry.Key()] = modelEntry{int(entry.Value()[len(`{"merchant":`)] - '0'), time.Duration(max(entry.Deadline-epoch, 0))}
					return true
				})
				for item := range r.state.outbox.Items("m/l", false) {
					events[item.Entry.Key()] = append(events[item.Entry.Key()], item.Type.String()+" "+item.Entry.Value())
				}
				if !maps.Equal(entries, m.entries) || !maps.EqualFunc(events, m.events, slices.Equal) {
					t.Fatalf("state: %v %v\nmodel: %v %v", entries, events, m.entries, m.events)
				}
				if !bytes.Equal(r.encode(), twin.encode()) {
					t.Fatal("two replicas of one log differ")
				}
			},
		})
	})
}

func TestADamagedSnapshotIsRefused(t *testing.T) {
	r := newRig(t)
	r.play("define maps: {m: {}}\nput m k v id=1\n")
	data := r.encode()
	for cut := range len(data) {
		if _, err := Restore(0, bytes.NewReader(data[:cut]), nil); err == nil {
			t.Fatalf("the first %d of %d bytes passed for a snapshot", cut, len(data))
		}
	}
	data[0]++
	if _, err := Restore(0, bytes.NewReader(data), nil); err == nil {
		t.Fatal("a snapshot of a later format was read")
	}
}

// seed fixes the random cases, unless -rapid.seed asks for others.
func seed(t *testing.T) {
	if flag.Lookup("rapid.seed").Value.String() == "0" {
		must.OK(t, flag.Set("rapid.seed", "1"))
	}
}
