package listeners

import (
	"context"
	"sync/atomic"
	"testing"

	"github.com/paygrid/paygrid/config"
	"github.com/paygrid/paygrid/internal/kv/api"
)

func TestAMalformedRelayIsNeverTakenForSuccess(t *testing.T) {
	request, _ := encodeRelayed(t.Context(), []string{"h"}, []api.Delivery{{ID: "1", Merged: [][]byte{{1}}}})
	for n := range request {
		if _, err := decodeRelayed(request[:n]); err == nil {
			t.Errorf("the first %d bytes of a request were read", n)
		}
	}
	for _, reply := range []string{"null", "[]", "[null]", "[null,null,null]", "[null,"} {
		if _, err := decodeOutcomes([]byte(reply), 2); err == nil {
			t.Errorf("%s was taken as the answer for two deliveries", reply)
		}
	}
}

func TestACallThatNoNodeTookIsNoUnfinishedTry(t *testing.T) {
	t.Parallel()
	var calls atomic.Int64
	s := newLoneShard(t, config.Delivery{Concurrency: 1, Retry: config.Retry{Attempts: 1}}, map[string]api.Handler{
		"l": func(context.Context, []api.Delivery) error {
			if calls.Add(1) <= 2*maxUnfinished {
				return errNotTaken
			}
			return nil
		},
	})
	s.add("l", "inherited")
	s.lead()
	s.await("l", 0, 0)
}

func TestAGuestThatAStopCutsShortHasNotFailed(t *testing.T) {
	t.Parallel()
	began, stopped := make(chan struct{}), make(chan struct{})
	s := newLoneShard(t, config.Delivery{}, map[string]api.Handler{
		"l": func(context.Context, []api.Delivery) error {
			close(began)
			<-stopped
			return api.ErrUnavailable
		},
	})
	go func() {
		<-began
		ended, end := context.WithCancel(t.Context())
		end()
		s.engine.FinishRelayed(ended)
		close(stopped)
	}()
	request, _ := encodeRelayed(t.Context(), []string{"l"}, []api.Delivery{{ID: "1"}})
	if reply, err := s.engine.answerRelay(t.Context(), "b", request); len(reply) > 0 || err != nil {
		t.Errorf("the leader heard %s, %v", reply, err)
	}
}

func TestAnItemThatKillsEachNodeItIsRelayedToIsGivenUp(t *testing.T) {
	t.Parallel()
	var calls atomic.Int64
	s := newLoneShard(t, config.Delivery{Concurrency: 1, Retry: config.Retry{Attempts: 1}}, map[string]api.Handler{
		"l": func(context.Context, []api.Delivery) error {
			calls.Add(1)
			return errRelayLost
		},
	})
	s.lead()
	s.add("l", "a")
	if s.await("l", 0, 1); calls.Load() != 1+maxUnfinished {
		t.Errorf("it was given up after %d calls", calls.Load())
	}
}
