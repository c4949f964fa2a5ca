package listeners

import (
	"math"
	"time"

	"github.com/paygrid/paygrid/internal/fsm/command"
	"github.com/paygrid/paygrid/internal/fsm/outbox"
)

// keepTime tells the shard of each time that one of its periodic tasks comes due. It begins with
// the last such time, which the last leader may have missed; the shard ignores it if not.
func (d *dispatcher) keepTime() {
	type periodic struct {
		subscription string
		id           uint64
	}
	timer := time.NewTimer(math.MaxInt64)
	defer timer.Stop()
	var told map[periodic]int64
	for {
		moved := d.engine.options.Clock.Moved()
		now, sleep := d.log.Now(), time.Duration(math.MaxInt64)
		current := map[periodic]int64{}
		var ticks []command.Ack
		for name, subscription := range *d.subscriptions.Load() {
			for _, p := range subscription.Periodic {
				if !d.hasSlot(command.Slot(outbox.PeriodicKey(&p))) {
					continue
				}
				since := (time.Duration(now) - p.Offset + p.Every) % p.Every
				which, at := periodic{name, outbox.PeriodicID(&p)}, now-int64(since)
				if current[which] = at; told[which] != at {
					ticks = append(ticks, command.Ack{Subscription: name, ID: which.id, Kind: command.Tick, Delay: at})
				}
				sleep = min(sleep, p.Every-since, time.Minute)
			}
		}
		told = current
		timer.Reset(sleep)
		if len(ticks) > 0 {
			if _, err := d.commitAcks(ticks); err != nil {
				return
			}
		}
		select {
		case <-timer.C:
		case <-moved:
		case <-d.defined:
		case <-d.ctx.Done():
			return
		}
	}
}

// hasSlot asks the shard first, since a node hears of a split later than its shards do.
func (d *dispatcher) hasSlot(slot int) bool {
	if slots := d.log.Slots(); slots != nil {
		return slots.Has(slot)
	}
	return d.engine.options.Cluster.ShardOf(slot) == d.shard
}
