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

// Counters are the first numbers that no node has taken.
type Counters struct {
	Trace int64 `json:"trace"`
	// Reference never lags behind the time in milliseconds, so that a cluster which is restored from
	// a backup does not give out the day's references again. A day's milliseconds fit its eight digits.
	Reference int64 `json:"reference"`
}

// A Source hands out numbers from blocks that it takes from one entry in the grid. Blocks follow
// the node's traffic, so that a busy node rarely writes and a quiet one wastes few numbers.
type Source struct {
	counters *grid.Map[string, Counters]

	turn       chan struct{} // a lock that can be given up on
	next       Counters
	left, size int64
	taken      time.Time
}

// New returns a source with no block yet.
func New(counters *grid.Map[string, Counters]) *Source {
	return &Source{counters: counters, turn: make(chan struct{}, 1), size: 1}
}

// Next returns the identity of a request that is made now.
func (s *Source) Next(ctx context.Context, now time.Time) (acquirer.Message, error) {
	// Without a quorum, callers would otherwise queue here, each for a timeout of its own.
	ctx, cancel := context.WithTimeout(ctx, lifetime)
	defer cancel()
	numbers, err := s.take(ctx, now)
	if err != nil {
		// Not wrapped: that a block's fate is unknown says nothing about the caller's own request.
		return acquirer.Message{}, fmt.Errorf("no trace number is to be had: %s", err.Error())
	}
	return acquirer.Message{
		Trace:     int(numbers.Trace%lastTrace) + 1,
		Reference: fmt.Sprintf("%d%03d%08d", now.Year()%10, now.YearDay(), numbers.Reference%100_000_000),
		Time:      now,
	}, nil
}

func (s *Source) take(ctx context.Context, now time.Time) (Counters, error) {
	select {
	case s.turn <- struct{}{}:
		defer func() { <-s.turn }()
	case <-ctx.Done():
		return Counters{}, ctx.Err()
	}
	if stale := time.Since(s.taken) > lifetime; stale || s.left == 0 {
		size := min(2*s.size, largestBlock)
		if stale {
			size = max((s.size-s.left)/2, 1)
		}
		asked := time.Now()
		end, err := s.counters.Update(ctx, "counters", func(c Counters, _ bool) (Counters, error) {
			return Counters{c.Trace, max(c.Reference, now.UnixMilli())}.plus(size), nil
		})
		if err != nil {
			return Counters{}, err
		}
		s.next, s.left, s.size, s.taken = end.plus(-size), size, size, asked
	}
	numbers := s.next
	s.next, s.left = numbers.plus(1), s.left-1
	return numbers, nil
}

func (c Counters) plus(count int64) Counters { return Counters{c.Trace + count, c.Reference + count} }
