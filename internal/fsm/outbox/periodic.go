package outbox

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/paygrid/paygrid/config"
	"github.com/paygrid/paygrid/internal/base/wire"
	"github.com/paygrid/paygrid/internal/fsm/command"
	"github.com/paygrid/paygrid/internal/kv/api"
)

// A tick is what a shard remembers of a periodic task, so that no leader adds it twice for one time.
type tick struct {
	at    int64
	tasks [2]uint64 // the last two that were added
}

// PeriodicKey returns the key of a periodic task, which also picks the one shard that adds it.
func PeriodicKey(p *config.Periodic) string { return cmp.Or(p.Key, p.Name) }

// PeriodicID stands for a periodic task in a Tick ack. With another key or timing, it is
// another task, and starts afresh.
func PeriodicID(p *config.Periodic) uint64 {
	return xxhash.Sum64(fmt.Appendf(nil, "%q %q %d %d", p.Name, p.Key, p.Every, p.Offset))
}

func (o *Outbox) periodic(name string, id uint64) *config.Periodic {
	all := o.definitions[name].Periodic
	for i := range all {
		if PeriodicID(&all[i]) == id {
			return &all[i]
		}
	}
	return nil
}

// Tick applies an ack of that kind. The first one only marks the time from which ticks count.
// No task is added while one already waits behind another, or while the queue is at its bound.
// slots, unless nil, are the shard's.
func (o *Outbox) Tick(s *command.Ack, now int64, nextID func() uint64, slots *command.SlotSet) {
	p := o.periodic(s.Subscription, s.ID)
	if p == nil || slots != nil && !slots.Has(command.Slot(PeriodicKey(p))) {
		return
	}
	l := o.subscriptions[s.Subscription]
	last, known := l.ticks[s.ID]
	if known && s.Delay <= last.at {
		return
	}
	next := tick{s.Delay, last.tasks}
	piledUp := l.waiting.get(last.tasks[0]) != nil
	if known && !piledUp && l.waiting.Len()+l.dead.Len() < o.definitions[s.Subscription].MaxPending {
		priority, _ := api.ParsePriority(p.Priority) // checked with the definition
		op := command.Op{Key: PeriodicKey(p), Value: []byte(cmp.Or(p.Value, "null")), Priority: priority}
		task := NewTask(&op, nextID(), now, "")
		o.Add(s.Subscription, task)
		next.tasks = [2]uint64{last.tasks[1], task.ID}
	}
	l.ticks[s.ID] = next
	o.ticked(s.Subscription)
}

func (o *Outbox) ticked(name string) {
	if o.journal != nil {
		o.journal.Ticked(name, o.EncodeTicks(name))
	}
}

// EncodeTicks returns what a snapshot keeps of a subscription's periodic tasks, or nil.
func (o *Outbox) EncodeTicks(name string) []byte {
	var w wire.Writer
	ticks := o.subscriptions[name].ticks
	for _, id := range slices.Sorted(maps.Keys(ticks)) {
		w.Uint(id)
		w.Int(ticks[id].at)
		w.Uint(ticks[id].tasks[0])
		w.Uint(ticks[id].tasks[1])
	}
	return w.Buffer
}

// LoadTicks takes what EncodeTicks gave. Of two ticks the later counts, as a split leaves an old one on one shard.
func (o *Outbox) LoadTicks(name string, data []byte) error {
	l := o.subscriptions[name]
	if l == nil {
		return nil
	}
	r := wire.NewReader(data)
	for r.More() {
		id, loaded := r.Uint(), tick{r.Int(), [2]uint64{r.Uint(), r.Uint()}}
		if own, known := l.ticks[id]; !known || own.at < loaded.at {
			l.ticks[id] = loaded
		}
	}
	o.ticked(name)
	return r.Close()
}
