package shard

import (
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/paygrid/paygrid/internal/fsm/command"
	"github.com/paygrid/paygrid/internal/kv/api"
	"github.com/paygrid/paygrid/internal/testutil/must"
)

func TestTheBrakeFollowsWhatWritesAddToTheBacklog(t *testing.T) {
	var b brake
	for _, step := range []struct {
		name                string
		backlog             int64
		inherited           bool
		proposing, applying time.Duration // of 1,000 bytes
	}{
		{"at the bound", backlogBytes, false, 0, 0},
		{"past it", backlogBytes + 100*brakeBytes, false, 100 * time.Microsecond, 0},
		{"far past it", 1 << 30, false, time.Millisecond, 250 * time.Microsecond},
		{"a new leader's", 200 << 20, true, 0, 0},
		{"more on top of that", 200<<20 + brakeBytes, false, time.Microsecond, 0},
		{"half of it flushed", 100 << 20, false, 0, 0},
		{"back to where it was", 200 << 20, false, 800 * time.Microsecond, 0},
		{"all flushed", 0, false, 0, 0},
	} {
		b.note(step.backlog, step.inherited)
		if proposing, applying := b.afterProposing(1000), b.beforeApplying(1000); proposing != step.proposing || applying != step.applying {
			t.Errorf("%s: a leader pauses %v, and a replica %v", step.name, proposing, applying)
		}
	}
}

func TestLargeWritesDoNotQueueBeforeASmallOneWhileTheBrakeIsOn(t *testing.T) {
	var b brake
	q := newQueue(new(atomic.Int64), &b)
	large, small := &command.Command{Data: make([]byte, 1_500_000)}, &command.Command{}
	must.OK(t, q.add(large, 0, nil), q.add(large, 0, nil), q.add(large, 0, nil))
	b.note(1<<30, false)
	if err := q.add(large, 0, nil); !errors.Is(err, api.ErrUnavailable) {
		t.Errorf("a large write behind 4.5 seconds of others gave %v", err)
	}
	must.OK(t, q.add(small, 0, nil))
	for q.length() > 0 {
		q.take()
	}
	must.OK(t, q.add(&command.Command{Data: make([]byte, 16<<20)}, 0, nil))
}
