package listeners

import (
	"time"

	"github.com/paygrid/paygrid/config"
)

// tripAfter is how many failures in a row open a breaker.
const tripAfter = 3

// A group is what one node knows of one receiver of a queue, for as long as that has items here.
//
// It earns its workers as TCP earns its window, so one that hangs from the start holds a single call.
// First tries and later ones each have a breaker. A receiver that is down opens both, and one that
// only refuses certain items opens the second, so that its new items still go at once.
type group struct {
	name     string
	running  int
	window   int // the calls that it may have at once
	breakers [tries]breaker
}

type breaker struct {
	failures uint32        // in a row
	until    time.Duration // when an open one lets the next probe through, on the monotonic clock
}

func (b *breaker) open() bool { return b.failures >= tripAfter }

func (g *group) failing() bool { return g.breakers[firstTry].open() || g.breakers[laterTry].open() }

func (g *group) admits(t try, now time.Duration) bool {
	b := &g.breakers[t]
	return !b.open() || g.running == 0 && now >= b.until
}

func (g *group) succeed(most int) { g.window, g.breakers = min(g.window+1, most), [tries]breaker{} }

// fail returns when the next probe is due, or 0 if this failure has not set that.
func (g *group) fail(t try, retry config.Retry, now time.Duration) time.Duration {
	g.window = max(g.window/2, 1)
	b := &g.breakers[t]
	if now < b.until { // calls that fail together count once
		return 0
	}
	if b.failures++; b.open() {
		b.until = now + backoff(retry, b.failures-tripAfter)
	}
	return b.until
}
