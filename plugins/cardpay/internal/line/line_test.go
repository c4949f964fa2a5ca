package line

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"sync/atomic"
	"testing"
	"time"

	"github.com/paygrid/paygrid/internal/testutil/leaks"
	"github.com/paygrid/paygrid/internal/testutil/must"
	"github.com/paygrid/paygrid/plugins/cardpay/acquirer"
	"github.com/paygrid/paygrid/plugins/cardpay/internal/iso"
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

func run(t *testing.T, first acquirer.Adapter) *Line {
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

// A client is the ISO 8583 adapter, which says when it has got a reversal, and when it has no link left to keep.
type client struct {
	*iso.Client
	reversing, ended atomic.Bool
}

func newClient(host *testhost.Host) *client {
	var traces atomic.Int64
	return &client{Client: must.Get(iso.NewClient(acquirer.Environment{
		Timeout: time.Minute, Logger: slog.New(slog.DiscardHandler), Unexpected: func(string, string, ...any) {},
		NextTrace: func(context.Context) (int, error) { return int(traces.Add(1)), nil },
	}, iso.Settings{}, func(ctx context.Context) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "tcp", host.Address)
	}))}
}

func (c *client) Run(ctx context.Context) {
	c.Client.Run(ctx)
	c.ended.Store(true)
}

func (c *client) Reverse(ctx context.Context, r acquirer.Reversal) (acquirer.Answer, error) {
	c.reversing.Store(true)
	return c.Client.Reverse(ctx, r)
}

var payment = acquirer.Payment{Merchant: "1", Amount: 1, Currency: "JPY", Message: acquirer.Message{Trace: 7}}

func TestAReplacedLinkThatTheHostCutsOffIsNotDialledAgain(t *testing.T) {
	host := testhost.Start(t, nil)
	host.On("010", testhost.Answering("09"))
	old := newClient(host)
	l := run(t, old)
	must.Get(l.Authorize(t.Context(), acquirer.Authorization{Payment: payment, SendBy: time.Now().Add(time.Hour)})) // undecided, so its link stays for an hour
	l.Replace(newClient(host), time.Hour)
	host.Await("080", 2)[0].HangUp()
	testhost.Eventually(t, "the old client ends", old.ended.Load)
	if signOns := len(host.Received("080")); signOns != 2 {
		t.Errorf("the host got %d sign-ons; want 2", signOns)
	}
}

func TestAReversalThatWaitsForADeadHostGoesToItsReplacement(t *testing.T) {
	dead, mended := testhost.Start(t, nil), testhost.Start(t, nil)
	dead.SetDown(true)
	old, failure := newClient(dead), make(chan error, 1)
	l := run(t, old)
	go func() {
		_, err := l.Reverse(t.Context(), acquirer.Reversal{Payment: payment})
		failure <- err
	}()
	testhost.Eventually(t, "the reversal waits", old.reversing.Load)
	l.Replace(newClient(mended), time.Hour)
	mended.Await("042", 1)
	must.OK(t, <-failure)
}
