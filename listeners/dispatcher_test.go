package listeners

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/paygrid/paygrid/config"
	"github.com/paygrid/paygrid/internal/base/clock"
	"github.com/paygrid/paygrid/internal/fsm/catalog"
	"github.com/paygrid/paygrid/internal/fsm/command"
	"github.com/paygrid/paygrid/internal/fsm/outbox"
	"github.com/paygrid/paygrid/internal/kv/api"
	"github.com/paygrid/paygrid/internal/transport/mux"
	"github.com/paygrid/paygrid/internal/wiring"
)

// A loneShard is a real outbox whose log and leadership are in a test's hands.
type loneShard struct {
	t      *testing.T
	engine *Engine
	port   *mux.Mux
	gate   chan struct{} // if set, commits wait for it

	mu    sync.Mutex
	items *outbox.Outbox
	id    uint64
}

func newLoneShard(t *testing.T, delivery config.Delivery, handlers map[string]api.Handler) *loneShard {
	port, err := mux.Listen(mux.Options{NodeID: "a", Name: "a", ClusterID: "c", BindAddr: "127.0.0.1:0", Resolve: func(string) string { return "" }})
	if err != nil {
		t.Fatal(err)
	}
	s := &loneShard{t: t, port: port, items: outbox.New()}
	s.engine = New(wiring.Listeners{Clock: clock.New(), Logger: slog.New(slog.DiscardHandler), Cluster: s, Others: func() []string { return nil }})
	t.Cleanup(func() {
		if err := errors.Join(s.engine.Close(context.Background()), port.Close()); err != nil {
			t.Error(err)
		}
	})
	subscriptions := map[string]catalog.Subscription{}
	for name, handler := range handlers {
		delivery.Handler, delivery.Batch = name, 1
		subscriptions[name] = catalog.Subscription{Name: name, Map: "m", Queue: config.Queue{Delivery: delivery}}
		if err := s.engine.Handle(name, handler); err != nil {
			t.Fatal(err)
		}
	}
	s.items.Define(subscriptions)
	return s
}

func (s *loneShard) Mux() *mux.Mux         { return s.port }
func (*loneShard) Shards() int             { return 0 }
func (*loneShard) ShardOf(int) int         { return 0 }
func (*loneShard) Holders(int) []string    { return nil }
func (*loneShard) Leader(int) string       { return "a" }
func (*loneShard) Slots() *command.SlotSet { return nil }
func (*loneShard) Now() int64              { return time.Now().UnixNano() }

func (s *loneShard) Ack(ctx context.Context, acks []command.Ack) (command.Result, error) {
	if s.gate != nil {
		<-s.gate
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for i := 0; i < len(acks) && ctx.Err() == nil; i++ {
		s.items.Ack(&acks[i], s.Now())
	}
	return make(command.Result, len(acks)), ctx.Err()
}

func (s *loneShard) lead() outbox.Dispatcher {
	s.mu.Lock()
	defer s.mu.Unlock()
	d := s.engine.Lead(1, s, s.items.Copy())
	s.items.Observe(d)
	return d
}

func (s *loneShard) add(subscription string, keys ...string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, key := range keys {
		s.id++
		s.items.Add(subscription, outbox.NewTask(&command.Op{Key: key}, s.id, s.Now(), ""))
	}
}

func (s *loneShard) await(subscription string, waiting, dead int) {
	s.t.Helper()
	for deadline := time.Now().Add(30 * time.Second); ; time.Sleep(time.Millisecond) {
		s.mu.Lock()
		w, d := s.items.Len(subscription)
		s.mu.Unlock()
		if w == waiting && d == dead {
			return
		} else if time.Now().After(deadline) {
			s.t.Fatalf("%s has %d waiting and %d dead, want %d and %d", subscription, w, d, waiting, dead)
		}
	}
}

// reporting returns a handler that sends each key to calls, and then stalls if asked to.
func reporting(calls chan<- string, stall bool) api.Handler {
	return func(ctx context.Context, batch []api.Delivery) error {
		if calls <- batch[0].Key; stall {
			<-ctx.Done()
		}
		return nil
	}
}

func TestAWorkerIsFreeBeforeItsAckIsCommittedAndItsKeyIsNot(t *testing.T) {
	calls := make(chan string, 10)
	s := newLoneShard(t, config.Delivery{Concurrency: 1}, map[string]api.Handler{"l": reporting(calls, false)})
	s.gate = make(chan struct{})
	s.add("l", "a", "a", "b", "c")
	s.lead()
	if got := []string{<-calls, <-calls, <-calls}; !slices.Equal(got, []string{"a", "b", "c"}) {
		t.Errorf("before any commit, %v ran", got)
	}
	close(s.gate)
	s.await("l", 0, 0)
}

func TestAnItemThatKillsItsLeadersIsGivenUpUnlessAttemptsAreEndless(t *testing.T) {
	for attempts, dead := range []int{0, 1} {
		calls := make(chan string, 10)
		s := newLoneShard(t, config.Delivery{Concurrency: 1, Retry: config.Retry{Attempts: attempts}}, map[string]api.Handler{"l": reporting(calls, true)})
		s.add("l", "poison")
		for range 2 {
			d := s.lead()
			<-calls
			d.Stop()
		}
		for range maxUnfinished - 2 { // as more crashes would, without their waits
			s.items.Ack(&command.Ack{Subscription: "l", ID: 1, Kind: command.Start}, s.Now())
		}
		s.lead()
		if dead == 0 {
			<-calls
		}
		s.await("l", 1-dead, dead)
	}
}

func TestAPauseThatWaitsForAStuckSubscriptionLetsTheOthersGoOn(t *testing.T) {
	stuck, healthy := make(chan string, 10), make(chan string, 10)
	s := newLoneShard(t, config.Delivery{Concurrency: 2}, map[string]api.Handler{"stuck": reporting(stuck, true), "healthy": reporting(healthy, false)})
	d := s.lead()
	s.add("stuck", "a")
	<-stuck
	ctx, giveUp := context.WithCancel(t.Context())
	paused := make(chan error)
	go func() { paused <- d.Pause(ctx) }()
	for schedules := *d.(*dispatcher).schedules.Load(); !d.(*dispatcher).holds(schedules["stuck"]); {
		time.Sleep(time.Millisecond)
	}
	s.add("stuck", "b")
	s.add("healthy", "a", "b")
	s.await("healthy", 0, 0)
	giveUp()
	if err := <-paused; !errors.Is(err, context.Canceled) || len(stuck) > 0 {
		t.Fatalf("the pause returned %v, and %d calls of the stuck lane began", err, len(stuck))
	}
	d.Resume()
	<-stuck
}

func TestBackoffDoublesBetweenItsBoundsAndVaries(t *testing.T) {
	retry := config.Retry{Backoff: time.Second, MaxBackoff: 30 * time.Second}
	for failures, least := range map[uint32]time.Duration{0: 1, 1: 2, 4: 16, 5: 24, 1 << 31: 24} {
		seen := map[time.Duration]bool{}
		for range 20 {
			wait := backoff(retry, failures)
			if seen[wait] = true; wait < least*time.Second || wait > least*time.Second*5/4 {
				t.Fatalf("after %d failures: %v", failures, wait)
			}
		}
		if len(seen) == 1 {
			t.Errorf("after %d failures the wait is always the same", failures)
		}
	}
}
