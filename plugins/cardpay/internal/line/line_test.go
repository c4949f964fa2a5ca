package line

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/paygrid/paygrid/internal/testutil/leaks"
	"github.com/paygrid/paygrid/internal/testutil/must"
	"github.com/paygrid/paygrid/plugins/cardpay/acquirer"
	"github.com/paygrid/paygrid/plugins/cardpay/internal/testhost"
)

func TestMain(m *testing.M) { leaks.Check(m) }

// A dialler has a link while it holds its host's only place. It leaves every authorization undecided.
type dialler struct {
	acquirer.Adapter
	place chan struct{} // nil for a host that is down
	up    atomic.Bool
}

func (d *dialler) Run(ctx context.Context) {
	select {
	case d.place <- struct{}{}:
		d.up.Store(true)
		<-ctx.Done()
		d.up.Store(false)
		<-d.place
	case <-ctx.Done():
	}
}

func (d *dialler) Ready(ctx context.Context) error {
	for ; !d.up.Load(); time.Sleep(time.Millisecond) {
		if ctx.Err() != nil {
			return ctx.Err()
		}
	}
	return nil
}

func (*dialler) Authorize(context.Context, acquirer.Authorization) (acquirer.Answer, error) {
	return acquirer.Answer{}, nil
}

func run(t *testing.T, first *dialler) *Line {
	l, done := New(first, time.Hour, Options{Now: time.Now, Horizon: func() time.Duration { return time.Hour }}), make(chan struct{})
	go func() {
		defer close(done)
		l.Run(t.Context())
	}()
	t.Cleanup(func() { <-done })
	return l
}

func TestTheOldLinkMakesRoomAtAHostThatTakesOnlyOne(t *testing.T) {
	place := make(chan struct{}, 1)
	l, next := run(t, &dialler{place: place}), &dialler{place: place}
	must.OK(t, l.Ready(t.Context()))
	must.Get(l.Authorize(t.Context(), acquirer.Authorization{Payment: acquirer.Payment{Amount: 1}}))
	l.Replace(next, 20*time.Millisecond)
	testhost.Eventually(t, "the new link", next.up.Load)
}

func TestWhatWaitsForADeadHostGetsTheLinkOfItsReplacement(t *testing.T) {
	l, ready := run(t, new(dialler)), make(chan error)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	asked := &signalling{dialler: new(dialler), asked: make(chan struct{}, 2)}
	l.Replace(asked, time.Hour)
	go func() { ready <- l.Ready(ctx) }()
	<-asked.asked
	l.Replace(&dialler{place: make(chan struct{}, 1)}, time.Hour)
	must.OK(t, <-ready)
}

// signalling says when a caller waits for it.
type signalling struct {
	*dialler
	asked chan struct{}
}

func (s *signalling) Ready(ctx context.Context) error {
	if ctx.Err() == nil {
		s.asked <- struct{}{}
	}
	return s.dialler.Ready(ctx)
}

func TestAnAdapterGetsNoKindOfMessageThatItLacks(t *testing.T) {
	l := run(t, new(dialler))
	_, capture := l.Capture(t.Context(), acquirer.Capture{})
	failures := []error{capture}
	for _, p := range []acquirer.Payment{{Amount: 1, Hold: true}, {Amount: 0}, {Amount: 1, MerchantInitiated: true}} {
		_, err := l.Authorize(t.Context(), acquirer.Authorization{Payment: p})
		failures = append(failures, err)
	}
	for i, err := range failures {
		if !errors.Is(err, acquirer.ErrNotSent) {
			t.Errorf("message %d: got %v; want it unsent", i, err)
		}
	}
}
