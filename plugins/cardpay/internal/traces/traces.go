// Package traces owns the numbers that identify requests to acquirers: a trace number that no two
// nodes have in flight at once, and a retrieval reference.
package traces

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"time"

	"github.com/paygrid/paygrid/grid"
	"github.com/paygrid/paygrid/plugin"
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

// A Register is the counters as they are stored.
type Register struct {
	Counters
	Taker string `json:"taker"` // the member that took the last block
	// Rewound is the last rewind of the cluster that a taker knew of, from cluster format 2.
	Rewound time.Time `json:"rewound,omitzero"`
}

// A Cluster is the part of plugin.Host that a Source needs.
type Cluster interface {
	Self() plugin.Member
	Members() []plugin.Member
	Format() int
	Rewound() time.Time
}

// A Source hands out numbers from blocks that it takes from one entry in the grid. Blocks follow
// the node's traffic, so that a busy node rarely writes and a quiet one wastes few numbers.
type Source struct {
	register *grid.Map[string, Register]
	cluster  Cluster

	turn       chan struct{} // a lock that can be given up on
	next       Counters
	left, size int64
	taken      time.Time
}

// New returns a source with no block yet.
func New(register *grid.Map[string, Register], cluster Cluster) *Source {
	return &Source{register: register, cluster: cluster, turn: make(chan struct{}, 1), size: 1}
}

// Next returns the identity of a request that is made now.
func (s *Source) Next(ctx context.Context, now time.Time) (acquirer.Message, error) {
	numbers, err := s.take(ctx, now)
	if err != nil {
		// Not wrapped: that a block's fate is unknown says nothing about the caller's own request.
		return acquirer.Message{}, fmt.Errorf("no trace number is to be had: %s", err.Error())
	}
	return acquirer.Message{
		Trace:     int(numbers.Trace%lastTrace) + 1,
		Reference: fmt.Sprintf("%s%08d", DayPrefix(now), numbers.Reference%100_000_000),
		Time:      now,
	}, nil
}

// DayPrefix returns the digits that start every reference of a day.
func DayPrefix(day time.Time) string {
	return strconv.Itoa(10_000 + day.Year()%10*1000 + day.YearDay())[1:]
}

func (s *Source) take(ctx context.Context, now time.Time) (Counters, error) {
	if numbers, ok := s.takeAtHand(); ok {
		return numbers, nil
	}
	// Without a quorum, callers would otherwise queue here, each for a timeout of its own.
	ctx, cancel := context.WithTimeout(ctx, lifetime)
	defer cancel()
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
		end, err := s.register.Update(ctx, "counters", func(r Register, _ bool) (Register, error) {
			r = s.resume(r, now, s.cluster.Rewound())
			r.Counters, r.Taker = r.plus(size), s.cluster.Self().ID
			return r, nil
		})
		if err != nil {
			return Counters{}, err
		}
		s.next, s.left, s.size, s.taken = end.plus(-size), size, size, asked
	}
	return s.advance(), nil
}

// takeAtHand waits for nothing, and so needs no timer.
func (s *Source) takeAtHand() (Counters, bool) {
	select {
	case s.turn <- struct{}{}:
		defer func() { <-s.turn }()
		if s.left > 0 && time.Since(s.taken) <= lifetime {
			return s.advance(), true
		}
	default:
	}
	return Counters{}, false
}

func (s *Source) advance() Counters {
	numbers := s.next
	s.next, s.left = numbers.plus(1), s.left-1
	return numbers
}

// resume moves the register to the first numbers that are safe to take. If the cluster has been
// rewound since the last block, or its taker is no member, a lost state may have gone on counting
// from here. So the trace number leaps to the far side of its circle, and to another place there
// each time, since one backup can be restored twice.
func (s *Source) resume(r Register, now, rewound time.Time) Register {
	leap := !slices.ContainsFunc(s.cluster.Members(), func(m plugin.Member) bool { return m.ID == r.Taker })
	if s.cluster.Format() >= 2 && rewound.After(r.Rewound) {
		leap, r.Rewound = true, rewound.UTC()
	}
	if leap {
		r.Trace += lastTrace/3 + rand.Int64N(lastTrace/3)
	}
	r.Reference = max(r.Reference, now.UnixMilli())
	return r
}

func (c Counters) plus(count int64) Counters { return Counters{c.Trace + count, c.Reference + count} }
