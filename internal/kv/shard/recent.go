package shard

import "github.com/paygrid/paygrid/internal/fsm"

const (
	recentChanges = 4096
	recentBytes   = 1 << 20
)

// recent is a ring of a replica's last changes, in all maps. A watcher needs a moment to find a new leader
// or a new shard, whose feed then begins with what the watcher has yet to see. The zero value is empty.
type recent struct {
	ring        []fsm.Change
	first, next int // modulo recentChanges
	bytes       int
}

func (r *recent) add(change *fsm.Change) {
	for r.bytes += changeSize(change); r.first < r.next && (r.bytes > recentBytes || r.next-r.first == recentChanges); r.first++ {
		oldest := &r.ring[r.first%recentChanges]
		r.bytes -= changeSize(oldest)
		*oldest = fsm.Change{}
	}
	if r.next < recentChanges {
		r.ring = append(r.ring, *change)
	} else {
		r.ring[r.next%recentChanges] = *change
	}
	r.next++
}

// observe hears each change that a replica commits, under its lock.
func (r *Replica) observe(change fsm.Change) {
	r.recent.add(&change)
	if t := r.term.Load(); t != nil {
		t.record(change)
	}
}

// replay gives a new feed the recent changes of its map.
func (r *recent) replay(mapName string, to func(fsm.Change)) {
	for i := r.first; i < r.next; i++ {
		if change := r.ring[i%recentChanges]; change.Map == mapName {
			to(change)
		}
	}
}
