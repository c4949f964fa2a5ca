package group

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/raft"

	"github.com/paygrid/paygrid/internal/base/wait"
	"github.com/paygrid/paygrid/internal/base/wire"
)

// hedgeDelay is how long a round waits for the voters that it asked before it asks the rest.
const hedgeDelay = 10 * time.Millisecond

var errUnconfirmed = fmt.Errorf("%w: a majority did not confirm it", raft.ErrNotLeader)

// A round answers all the callers that joined before it began.
type round struct {
	done chan struct{}
	term uint64 // that was confirmed, or zero
}

type rounds struct {
	mutex  sync.Mutex
	next   *round
	wanted chan struct{}
	quick  []raft.ServerID // the voters that made the last majority
}

// ConfirmLeader returns nil only if this node led in term, and no later term had a leader, at some
// moment after the call began. Its error is ctx's, or matches raft.ErrNotLeader.
//
// It asks a majority of voters for their terms. A later leader needs a majority too, and each of
// those raises its term before it votes. No clock is trusted. Raft's VerifyLeader is not enough:
// it counts non-voters, and answers to messages that left before the call.
func (g *Group) ConfirmLeader(ctx context.Context, term uint64) error {
	g.rounds.mutex.Lock()
	if g.rounds.next == nil {
		g.rounds.next = &round{done: make(chan struct{})}
		g.rounds.wanted <- struct{}{} // has room: confirmLoop empties it before it clears next
	}
	joined := g.rounds.next
	g.rounds.mutex.Unlock()
	select {
	case <-joined.done:
		if joined.term == term && term != 0 {
			return nil
		}
	case <-g.ctx.Done():
	case <-ctx.Done():
		return ctx.Err()
	}
	return errUnconfirmed
}

// confirmLoop has one round in flight, or several if the followers are far.
func (g *Group) confirmLoop() {
	flights := g.NewFlights()
	defer flights.Wait()
	for {
		select {
		case <-g.rounds.wanted:
		case <-g.ctx.Done():
			return
		}
		wait.Turn()
		g.rounds.mutex.Lock()
		current := g.rounds.next
		g.rounds.next = nil
		g.rounds.mutex.Unlock()
		flights.Run(func() { g.current.Load().poll(current) })
	}
}

func (in *instance) poll(r *round) {
	if term := in.raft.CurrentTerm(); in.leads(term) && in.pollVoters(term) && in.leads(term) {
		r.term = term
	}
	close(r.done)
}

// pollVoters reports whether a majority of voters are in term. It asks as few as will do.
func (in *instance) pollVoters(term uint64) bool {
	unasked := in.voters()
	needed := len(unasked)/2 + 1
	if i := slices.Index(unasked, in.self()); i >= 0 {
		unasked = slices.Delete(unasked, i, i+1)
		needed--
	}
	if needed == 0 {
		return true
	}
	rounds := &in.group.rounds
	rounds.mutex.Lock()
	slices.SortStableFunc(unasked, func(a, b raft.ServerID) int {
		return slices.Index(rounds.quick, b) - slices.Index(rounds.quick, a)
	})
	rounds.mutex.Unlock()
	quick := make([]raft.ServerID, 0, needed)

	agreed := make(chan raft.ServerID, len(unasked)) // "" for a voter that did not
	waiting := 0
	callMore := func(count int) {
		count = min(count, len(unasked))
		for _, id := range unasked[:count] {
			in.requestTerm(id, func(theirs uint64) {
				if theirs == term {
					agreed <- id
				} else {
					agreed <- ""
				}
			})
		}
		unasked, waiting = unasked[count:], waiting+count
	}
	callMore(needed)
	timer := time.NewTimer(hedgeDelay)
	defer timer.Stop()
	for hedged := false; waiting > 0; {
		select {
		case id := <-agreed:
			waiting--
			if id == "" {
				callMore(1)
			} else if quick = append(quick, id); len(quick) == needed {
				rounds.mutex.Lock()
				defer rounds.mutex.Unlock()
				rounds.quick = quick
				return true
			}
		case <-timer.C:
			if hedged {
				return false
			}
			hedged = true
			callMore(len(unasked))
			timer.Reset(in.timing.Heartbeat)
		case <-in.ctx.Done():
			return false
		}
	}
	return false
}

// requestTerm gives answered a voter's term, or zero.
func (in *instance) requestTerm(id raft.ServerID, answered func(term uint64)) {
	var w wire.Writer
	w.Uint(uint64(in.group.id))
	in.group.host.options.Mux.Go(string(id), methodTerm, w.Buffer, func(answer []byte, err error) {
		if err != nil {
			answer = nil
		}
		answered(wire.NewReader(answer).Uint())
	})
}

// answerTerm goes around raft's main loop, so that a read never waits for a follower's disk.
func (h *Host) answerTerm(_ string, request []byte, reply func([]byte, error)) {
	in := h.instance(ID(wire.NewReader(request).Uint()))
	if in == nil {
		reply(nil, errNotOpen)
		return
	}
	var w wire.Writer
	w.Uint(in.raft.CurrentTerm())
	reply(w.Buffer, nil)
}
