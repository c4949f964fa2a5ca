package shard

import (
	"sync/atomic"
	"time"
)

// What waits for the disk is in every snapshot, is scanned by queries and is loaded at a restart, so it must stay small.
const (
	// Past backlogBytes, a leader pauses after each batch: for each of its bytes, a nanosecond for every brakeBytes
	// of the excess, up to slowestByte. So writes settle at the disk's own pace, whatever that is.
	backlogBytes = 64 << 20
	brakeBytes   = 128 << 10
	slowestByte  = time.Microsecond
	// longestPause leaves the next batch time to be answered. It also bounds what large writes queue before a confirm.
	longestPause = 2 * time.Second

	// Past mostBacklogBytes, any replica waits slowByte for each byte that it applies. That is a last resort for a
	// follower with a slower disk than its leader's: it slows no writer until it is far behind, and then stalls them all.
	mostBacklogBytes = 256 << 20
	slowByte         = 250 * time.Nanosecond
)

// A brake slows a shard down while its writes outrun the disk.
type brake struct {
	backlog, excess atomic.Int64
	carried         int64 // needs the replica's lock
}

// note takes the bytes that wait for the disk. With inherited they are no sign of too many writes, as after
// an election or a restart, and only what comes on top of them counts until they are gone.
func (b *brake) note(backlog int64, inherited bool) {
	if inherited || backlog < b.carried {
		b.carried = backlog
	}
	b.backlog.Store(backlog)
	b.excess.Store(max(backlog-max(b.carried, backlogBytes), 0))
}

func (b *brake) perByte() time.Duration {
	return min(time.Duration(b.excess.Load()/brakeBytes), slowestByte)
}

func (b *brake) afterProposing(bytes int) time.Duration {
	return min(time.Duration(bytes)*b.perByte(), longestPause)
}

func (b *brake) beforeApplying(bytes int) time.Duration {
	if b.backlog.Load() <= mostBacklogBytes {
		return 0
	}
	return time.Duration(bytes) * slowByte
}
