package hazelcast

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/paygrid/paygrid/internal/base/wait"
	"github.com/paygrid/paygrid/internal/base/wire"
	"github.com/paygrid/paygrid/internal/fsm/command"
	"github.com/paygrid/paygrid/internal/kv/api"
	"github.com/paygrid/paygrid/internal/transport/mux"
)

// methodOffer is the call between nodes. Releases must agree on it.
const methodOffer mux.Method = 160

// An offer is a durable listener's event, on its way from its shard's leader to a node that may have a
// client for it.
type offer struct {
	mapName string
	event   api.Event
	timeout time.Duration
}

// An outcome is the first byte of the answer to an offer. Never renumber.
type outcome byte

const (
	unwanted     outcome = iota // no client listens here; nothing was done
	acknowledged                // the key was put in the companion map, and then removed
	ignored                     // the key was put, and not seen to go in time
	abandoned                   // the key was put, and the client left
	failed                      // an error follows
)

func (o *offer) encode() []byte {
	var w wire.Writer
	w.Text(o.mapName)
	o.event.Encode(&w)
	w.Int(int64(o.timeout))
	return w.Buffer
}

func (s *Server) answerOffer(ctx context.Context, _ string, request []byte) ([]byte, error) {
	r := wire.NewReader(request)
	o := offer{r.Text(), api.DecodeEvent(r), time.Duration(r.Int())}
	if err := r.Close(); err != nil {
		return nil, err
	}
	result, err := s.take(ctx, &o)
	if err != nil {
		return append([]byte{byte(failed)}, api.EncodeError(err)...), nil
	}
	return []byte{byte(result)}, nil
}

// takers returns the listeners that one client, chosen at random, has for an event.
func (s *Server) takers(o *offer) (takers []*registration) {
	sessions := s.connected()
	for _, i := range rand.Perm(len(sessions)) {
		sessions[i].state.Lock()
		for _, r := range sessions[i].listeners {
			if r.mapName == o.mapName && r.takes() && r.ctx.Err() == nil && r.wants(&o.event) {
				takers = append(takers, r)
			}
		}
		sessions[i].state.Unlock()
		if len(takers) > 0 {
			break
		}
	}
	return takers
}

// take sends an event to one of this node's clients, and waits for the acknowledgement.
func (s *Server) take(ctx context.Context, o *offer) (outcome, error) {
	takers := s.takers(o)
	if len(takers) == 0 {
		return unwanted, nil
	}
	began, companion := time.Now(), o.mapName+companionSuffix
	err := s.meta.declare(ctx, companion)
	if err == nil {
		_, err = api.One(ctx, s.Own, command.Op{Kind: command.Put, Target: companion, Key: o.event.Key, Value: o.event.Value, Tag: o.event.Tag}, "")
	}
	// A reversal must not wait for memory. Without its key the event cannot be acknowledged, and repeats.
	if err == nil || errors.Is(err, api.ErrFull) {
		for _, r := range takers {
			r.send(&o.event)
		}
	}
	if err != nil {
		return failed, err
	}
	for time.Since(began) < o.timeout {
		if !wait.For(ctx, min(2*time.Millisecond+time.Since(began)/4, 100*time.Millisecond)) {
			break
		}
		left := takers[0].ctx.Err() != nil // read first: a client may acknowledge and then leave
		if entry, err := s.Own.Get(ctx, companion, o.event.Key); err == nil && entry == nil {
			return acknowledged, nil
		} else if left {
			return abandoned, nil
		}
	}
	return ignored, nil
}
