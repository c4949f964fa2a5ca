package cmd

import (
	"context"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

const (
	leastHeadroom = 48 << 20
	leastPercent  = 15
)

// paceCollector sets how much garbage the process gathers between collections, until ctx ends. Go's
// default is as much as is live. That makes a small node collect many times a second, and a large
// one take twice the memory that its entries need.
func paceCollector(ctx context.Context) {
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	ticker := time.NewTicker(50 * time.Millisecond) // a burst of large calls must not meet the pace of a small heap
	defer ticker.Stop()
	for percent := 100; ; {
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return
		}
		metrics.Read(live)
		if wanted := max(leastPercent, int(100*leastHeadroom/max(live[0].Value.Uint64(), leastHeadroom/4))); wanted != percent {
			percent = wanted
			debug.SetGCPercent(percent)
		}
	}
}
