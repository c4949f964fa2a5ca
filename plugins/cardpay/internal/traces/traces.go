// Package traces owns the numbers that identify requests to acquirers: a trace number that no two
// nodes have in flight at once, and a retrieval reference.
package traces

import (
	"context"
	"fmt"
	"time"

	"github.com/paygrid/paygrid/grid"
	"github.com/paygrid/paygrid/plugins/cardpay/acquirer"
)

const (
	// A block is dropped after its lifetime. Otherwise an idle node would still hold its numbers
	// when the busy ones had gone round the six digits and reached them again.
	lifetime     = 5 * time.Second
	largestBlock = 4096
	lastTrace    = 999_999
)

// A Source hands out numbers from blocks that it takes from one counter in the grid. Blocks follow
// the node's traffic, so that a busy node rarely writes and a quiet one wastes few numbers.
type Source struct {
	counter *grid.Map[string, int64]

	turn      chan struct{} // a lock that can be given up on
	next, end int64
	size      int64
	taken     time.Time
}

// New returns a source with no block yet.
func New(counter *grid.Map[string, int64]) *Source {
	return &Source{counter: counter, turn: make(chan struct{}, 1), size: 1}
}

// Next returns the identity of a request that is made now.
func (s *Source) Next(ctx context.Context, now time.Time) (acquirer.Message, error) {
	// Without a quorum, callers would otherwise queue here, each for a timeout of its own.
	ctx, cancel := context.WithTimeout(ctx, lifetime)
	defer cancel()
	number, err := s.take(ctx)
	if err != nil {
		// Not wrapped: that a block's fate is unknown says nothing about the caller's own request.
		return acquirer.Message{}, fmt.Errorf("no trace number is to be had: %s", err.Error())
	}
	return acquirer.Message{
		Trace:     int(number%lastTrace) + 1,
		Reference: fmt.Sprintf("%d%03d%08d", now.Year()%10, now.YearDay(), number%100_000_000),
		Time:      now,
	}, nil
}

func (s *Source) take(ctx context.Context) (int64, error) {
	select {
	case s.turn <- struct{}{}:
		defer func() { <-s.turn }()
	case <-ctx.Done():
		return 0, ctx.Err()
	}
	if stale := time.Since(s.taken) > lifetime; stale || s.next == s.end {
		size := min(2*s.size, largestBlock)
		if stale {
			size = max((s.size-(s.end-s.next))/2, 1)
		}
		asked := time.Now()
		end, err := s.counter.Increment(ctx, "next", size)
		if err != nil {
			return 0, err
		}
		s.next, s.end, s.size, s.taken = end-size, end, size, asked
	}
	s.next++
	return s.next - 1, nil
}
