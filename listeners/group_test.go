package listeners

import (
	"testing"
	"time"

	"github.com/paygrid/paygrid/config"
)

var groupRetry = config.Retry{Backoff: time.Second, MaxBackoff: time.Minute}

func TestAnOpenBreakerLetsOneProbeThroughAfterEachBackOff(t *testing.T) {
	g, now := &group{window: 16}, time.Hour
	for range 16 { // they fail together
		g.fail(firstTry, groupRetry, now)
	}
	for least := time.Second; least < 30*time.Second; least *= 2 {
		until := g.breakers[firstTry].until
		if until < now+least || until > now+least*5/4 || g.admits(firstTry, until-1) || !g.admits(firstTry, until) || g.window != 1 {
			t.Fatalf("at %v, with a back-off of %v: %+v", now, least, g)
		}
		if g.running = 1; g.admits(firstTry, until) {
			t.Fatal("a second probe may start beside the first")
		}
		g.running, now = 0, until
		g.fail(firstTry, groupRetry, now)
	}
	if g.succeed(8); g.failing() || !g.admits(firstTry, now) || g.window != 2 {
		t.Fatalf("after a success: %+v", g)
	}
}

func TestItemsThatAreAlwaysRefusedDoNotHoldBackNewOnes(t *testing.T) {
	g := &group{window: 1}
	g.fail(firstTry, groupRetry, 0)
	for range 10 {
		g.fail(laterTry, groupRetry, 0)
	}
	if !g.failing() || g.admits(laterTry, 0) || !g.admits(firstTry, 0) {
		t.Fatalf("got %+v", g)
	}
}
