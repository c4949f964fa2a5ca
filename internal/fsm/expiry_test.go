package fsm

import (
	"strconv"
	"testing"
	"time"

	"github.com/paygrid/paygrid/internal/fsm/command"
)

// Expiry is prompt if the leader knows when to wake, and one command then finds all that is due.
func TestOneCommandExpiresTheFewThatAreDueAmongMany(t *testing.T) {
	const few, many = 100, 20_000
	r := newRig(t)
	r.define(`maps: {m: {}}`)
	for i := range many + few {
		op := command.Op{Kind: command.Put, Target: "m", Key: strconv.Itoa(i), Value: []byte("1"), TTLMode: command.TTLAfter, TTL: int64(time.Hour)}
		if i%(many/few+1) == 0 {
			op.TTL = int64(5 * time.Second)
		}
		r.apply(command.Command{Kind: command.Write, Request: command.Request{Ops: []command.Op{op}}})
	}
	start := r.state.Now()
	for _, step := range []struct {
		after, next time.Duration
		left        int
	}{{5*time.Second - 1, 5 * time.Second, many + few}, {1, time.Hour, many}} {
		r.now += step.after
		r.apply(command.Command{Kind: command.Expire, Number: few})
		if left, next := r.state.Table("m").Len(), time.Duration(r.state.NextDeadline()-start); left != step.left || next != step.next {
			t.Fatalf("%d entries are left and the next is due at %v, want %+v", left, next, step)
		}
	}
}
