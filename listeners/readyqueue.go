package listeners

import (
	"hash/maphash"
	"math"

	"github.com/tidwall/btree"

	"github.com/paygrid/paygrid/internal/fsm/command"
	"github.com/paygrid/paygrid/internal/fsm/outbox"
	"github.com/paygrid/paygrid/internal/kv/api"
)

// ranks is the number of priorities. A lower rank runs first.
const ranks = 3

func rankOf(item *outbox.Item) int {
	return [ranks]int{command.High: 0, command.Normal: 1, command.Low: 2}[item.Priority]
}

// A readyQueue knows which of a schedule's items may run.
//
// The items of one key form a line, oldest first. An item is out from when it is taken until its
// ack is committed, and leased while an outside worker holds it; either makes its line busy.
// The head of each line that is not busy, and each other item without a key, is in exactly one of
// ready and delayed. Everything is a B-tree of the outbox's own items, so that a waiting item
// costs no allocation here, and memory returns as a backlog drains.
type readyQueue struct {
	now  func() int64
	seed maphash.Seed

	lines   *btree.BTreeG[place]
	ready   [ranks]*btree.BTreeG[*outbox.Item]
	delayed *btree.BTreeG[*outbox.Item]
	leased  *btree.BTreeG[*outbox.Item]
	tried   btree.Map[uint64, int64] // when each item past its first turn was created, by ID
	groups  *groupQueues             // takes the place of ready, if the queue has groups

	out  map[uint64]*outbox.Item // the latest turn, or nil once it is gone
	busy map[uint64]int          // by line
	// urged has, for a line where an item waits behind one of lower priority, the ID up to which
	// items run at each rank. Otherwise a low backlog would delay a high task through its key.
	urged map[uint64][ranks]uint64
	size  int
}

// A place is an item's position in its line. A line is named by a hash of its key: two keys that
// collide only run one after the other.
type place struct {
	line, id uint64
	item     *outbox.Item
}

var unlocked = btree.Options{NoLocks: true}

func byDue() *btree.BTreeG[*outbox.Item] { return btree.NewBTreeGOptions(dueBefore, unlocked) }

func newReadyQueue(now func() int64) *readyQueue {
	return &readyQueue{
		now: now, seed: maphash.MakeSeed(),
		lines: btree.NewBTreeGOptions(func(a, b place) bool { return a.line < b.line || a.line == b.line && a.id < b.id }, unlocked),
		ready: [ranks]*btree.BTreeG[*outbox.Item]{byDue(), byDue(), byDue()}, delayed: byDue(), leased: byDue(),
		out: map[uint64]*outbox.Item{}, busy: map[uint64]int{}, urged: map[uint64][ranks]uint64{},
	}
}

// dueBefore puts a retry behind what was due before it, so that failing items starve no others.
func dueBefore(a, b *outbox.Item) bool { return a.Due < b.Due || a.Due == b.Due && a.ID < b.ID }

// lineOf returns 0 for an item without a key.
func (l *readyQueue) lineOf(item *outbox.Item) uint64 {
	if item.Entry.Key() == "" {
		return 0
	}
	return max(1, maphash.String(l.seed, item.Entry.Key()))
}

// change follows one change of the outbox.
func (l *readyQueue) change(old, next *outbox.Item) {
	item := next
	if next == nil {
		item = old
	}
	line := l.lineOf(item)
	if head := l.idleHead(line); head != nil {
		l.withdraw(head)
	}
	_, out := l.out[item.ID]
	if out {
		l.out[item.ID] = next
	} else if old != nil {
		l.withdraw(old)
		if _, wasLeased := l.leased.Delete(old); wasLeased {
			l.occupy(line, -1)
		}
	}
	switch {
	case old == nil:
		l.resize(item, 1)
	case next == nil:
		l.resize(item, -1)
	}
	if next == nil {
		l.tried.Delete(old.ID)
	} else if next.Turn > 1 {
		l.tried.Set(next.ID, next.Created)
	}
	if line != 0 {
		l.replace(line, old, next)
	}
	if out {
		next = nil
	}
	l.admit(line, next)
}

func (l *readyQueue) resize(item *outbox.Item, by int) {
	if l.size += by; l.groups != nil {
		l.groups.resize(item.Group(), by)
	}
}

func (l *readyQueue) replace(line uint64, old, next *outbox.Item) {
	if next == nil {
		l.lines.Delete(place{line: line, id: old.ID})
		if until, ok := l.urged[line]; ok {
			if head := l.head(line); head == nil || head.ID > max(until[0], until[1]) {
				delete(l.urged, line)
			}
		}
		return
	}
	if old == nil && next.Type == api.Task {
		l.lines.Descend(place{line: line, id: next.ID}, func(ahead place) bool {
			l.urge(ahead, place{line, next.ID, next})
			return false
		})
	}
	if old == nil && next.Type == api.Task && next.Turn > 1 { // a dead letter returns to its old place
		l.lines.Ascend(place{line: line, id: next.ID}, func(behind place) bool {
			l.urge(place{line, next.ID, next}, behind)
			return false
		})
	}
	l.lines.Set(place{line, next.ID, next})
}

// urge takes two neighbours, and has the first run as soon as the second would.
func (l *readyQueue) urge(ahead, behind place) {
	if rank := rankOf(behind.item); ahead.line == behind.line && rankOf(ahead.item) > rank {
		until := l.urged[ahead.line]
		until[rank] = max(until[rank], behind.id)
		l.urged[ahead.line] = until
	}
}

// admit files an item that is neither out nor filed, if there is one, and offers its line's head.
func (l *readyQueue) admit(line uint64, item *outbox.Item) {
	switch {
	case item == nil:
	case item.Starts > 0 && item.Due > l.now():
		l.leased.Set(item)
		l.occupy(line, 1)
	case line == 0:
		l.offer(line, item)
	}
	if head := l.idleHead(line); head != nil {
		l.offer(line, head)
	}
}

// idleHead returns the first item of a line that is not busy, or nil.
func (l *readyQueue) idleHead(line uint64) *outbox.Item {
	if line == 0 || l.busy[line] > 0 {
		return nil
	}
	return l.head(line)
}

func (l *readyQueue) head(line uint64) (head *outbox.Item) {
	l.lines.Ascend(place{line: line}, func(first place) bool {
		if first.line == line {
			head = first.item
		}
		return false
	})
	return head
}

func (l *readyQueue) offer(line uint64, item *outbox.Item) {
	if item.Due > item.Created && item.Due > l.now() {
		l.delayed.Set(item)
		return
	}
	if l.groups != nil {
		l.groups.offer(item)
		return
	}
	rank, until := 0, l.urged[line]
	for rank < rankOf(item) && until[rank] < item.ID {
		rank++
	}
	l.ready[rank].Set(item)
}

func (l *readyQueue) withdraw(item *outbox.Item) {
	l.delayed.Delete(item)
	for _, ready := range l.ready {
		ready.Delete(item)
	}
	if l.groups != nil {
		l.groups.withdraw(item)
	}
}

func (l *readyQueue) occupy(line uint64, by int) {
	if line == 0 {
		return
	}
	if l.busy[line] += by; l.busy[line] == 0 {
		delete(l.busy, line)
	}
}

// advance readies what has come due, at most so many items, and returns the next due time.
func (l *readyQueue) advance(now int64, most int) int64 {
	next := int64(math.MaxInt64)
	for _, timed := range []*btree.BTreeG[*outbox.Item]{l.leased, l.delayed} {
		item, ok := timed.Min()
		for ; ok && item.Due <= now && most > 0; item, ok = timed.Min() {
			most--
			timed.PopMin()
			line := l.lineOf(item)
			if timed == l.leased {
				l.occupy(line, -1)
			}
			l.admit(line, item)
		}
		if ok {
			next = min(next, item.Due)
		}
	}
	return next
}

// first returns the ready item that should run next and its rank, or nil.
func (l *readyQueue) first() (*outbox.Item, int) {
	for rank, ready := range l.ready {
		if item, ok := ready.Min(); ok {
			return item, rank
		}
	}
	return nil, ranks
}

// take marks the first ready item of a rank as out, with up to most-1 due items behind it in its
// line, and appends them to items.
func (l *readyQueue) take(items []*outbox.Item, rank, most int) []*outbox.Item {
	head, _ := l.ready[rank].PopMin()
	return l.takeFrom(items, head, most)
}

// takeFrom is take for a head that is no longer filed.
func (l *readyQueue) takeFrom(items []*outbox.Item, head *outbox.Item, most int) []*outbox.Item {
	start, line := len(items), l.lineOf(head)
	items = append(items, head)
	if line != 0 && most > 1 {
		now := l.now()
		l.lines.Ascend(place{line: line, id: head.ID + 1}, func(behind place) bool {
			// One that failed together with the head goes with it again, whatever its own jitter.
			joins := behind.item.Entry.Key() == head.Entry.Key() && (behind.item.Due <= now || behind.item.Turn > 1)
			if joins {
				items = append(items, behind.item)
			}
			return joins && len(items)-start < most
		})
	}
	for _, item := range items[start:] {
		l.out[item.ID] = item
	}
	l.occupy(line, len(items)-start)
	return items
}

// release undoes take, once the item's ack has been observed.
func (l *readyQueue) release(taken *outbox.Item) {
	latest, line := l.out[taken.ID], l.lineOf(taken)
	delete(l.out, taken.ID)
	l.occupy(line, -1)
	l.admit(line, latest)
}
