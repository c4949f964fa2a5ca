package wal

import (
	"fmt"
	"slices"

	"github.com/hashicorp/raft"

	"github.com/paygrid/paygrid/internal/base/wire"
)

// StoreLog implements raft.LogStore.
func (l *Log) StoreLog(entry *raft.Log) error { return l.StoreLogs([]*raft.Log{entry}) }

// StoreLogs implements raft.LogStore. It returns once the entries are on disk.
func (l *Log) StoreLogs(entries []*raft.Log) error {
	if err := l.append(entries); err != nil {
		return err
	}
	return l.Pending().Wait()
}

// Append adds entries, all or none, and starts their sync. They can be read at once, but are on
// disk only when Pending says so.
func (l *Log) Append(entries []*raft.Log) error {
	defer l.store.hurry()
	return l.append(entries)
}

func (l *Log) append(entries []*raft.Log) error {
	_ = l.store.backlog.Load().Wait() // a failure has stopped the store
	if err := l.store.Err(); err != nil || len(entries) == 0 {
		return err
	}
	l.mutex.Lock()
	defer l.mutex.Unlock()
	previous := l.state.last
	if previous == 0 {
		previous = max(entries[0].Index, 1) - 1
	}
	for _, entry := range entries {
		if entry.Index != previous+1 {
			return l.entryError(entry.Index, fmt.Errorf("does not follow entry %d", previous))
		}
		previous++
	}
	err := l.store.enqueue(func(w *Write) {
		for _, entry := range entries {
			l.place(w.add(kindAppend, l.group, func(body *wire.Writer) { encodeEntry(body, entry) }))
			l.state.extend(entry.Index)
			l.tail.add(entry)
		}
		l.pending = w
	})
	l.tail.shrink(cacheBytes / int(l.store.logCount.Load()))
	return err
}

// Pending returns the log's latest write. Once that is on disk, so is all before it.
func (l *Log) Pending() *Write {
	l.mutex.RLock()
	defer l.mutex.RUnlock()
	return l.pending
}

// update runs change under the lock, and returns once the state that it left is on disk.
func (l *Log) update(change func() (changed bool, err error)) error {
	l.mutex.Lock()
	changed, err := change()
	if changed {
		err = l.store.enqueue(func(w *Write) {
			w.add(kindState, l.group, l.state.encode)
			l.pending = w
		})
	}
	pending := l.pending
	l.mutex.Unlock()
	if err != nil {
		return err
	}
	return pending.Wait()
}

// DeleteRange implements raft.LogStore, for a range that reaches either end of the log. A crash
// leaves all of the range or none.
func (l *Log) DeleteRange(from, to uint64) error {
	defer l.store.collectSoon()
	return l.update(func() (bool, error) {
		first, last := l.state.first, l.state.last
		from, to = max(from, first), min(to, last)
		if last == 0 || from > to {
			return false, nil
		}
		if from > first && to < last {
			return false, fmt.Errorf("deleting entries %d to %d of group %d would leave a gap", from, to, l.group)
		}
		l.places = slices.Concat(l.places[:from-first], l.places[to-first+1:])
		l.tail.remove(from, to)
		switch {
		case len(l.places) == 0:
			l.state.first, l.state.last = 0, 0
		case from == first:
			l.state.first = to + 1
		default:
			l.state.last = from - 1
		}
		return true, nil
	})
}
