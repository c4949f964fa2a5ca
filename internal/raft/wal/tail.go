package wal

import (
	"slices"

	"github.com/hashicorp/raft"
)

// cacheBytes is shared evenly by the tails of a store's logs.
const cacheBytes = 4 << 20

// A tail holds a log's newest entries, so that replication and applying rarely read the disk.
type tail struct {
	entries []raft.Log // consecutive, and ending where the log ends
	bytes   int
}

func cachedBytes(entry *raft.Log) int { return entryOverhead + len(entry.Data) + len(entry.Extensions) }

func (t *tail) get(index uint64, entry *raft.Log) bool {
	if len(t.entries) == 0 || index < t.entries[0].Index || index-t.entries[0].Index >= uint64(len(t.entries)) {
		return false
	}
	*entry = t.entries[index-t.entries[0].Index]
	return true
}

func (t *tail) add(entry *raft.Log) {
	t.entries = append(t.entries, *entry)
	t.bytes += cachedBytes(entry)
}

func (t *tail) shrink(limit int) {
	for t.bytes > limit {
		t.bytes -= cachedBytes(&t.entries[0])
		t.entries[0] = raft.Log{}
		t.entries = t.entries[1:]
	}
}

func (t *tail) remove(from, to uint64) {
	t.entries = slices.DeleteFunc(t.entries, func(entry raft.Log) bool {
		if entry.Index < from || entry.Index > to {
			return false
		}
		t.bytes -= cachedBytes(&entry)
		return true
	})
}
