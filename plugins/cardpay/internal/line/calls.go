package line

import (
	"context"
	"errors"
	"fmt"

	"github.com/paygrid/paygrid/plugins/cardpay/acquirer"
)

var errUnable = fmt.Errorf("%w: the acquirer's adapter no longer takes this kind of message", acquirer.ErrNotSent)

// ended asks an adapter whether it is ready at this moment.
var ended = func() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return ctx
}()

// Ready follows a replacement, so what waits for a dead address gets the link to the one that mends it.
func (l *Line) Ready(ctx context.Context) error {
	for {
		g := l.current.Load()
		if g.adapter.Ready(ended) == nil {
			return nil
		}
		waiting, cancel := context.WithCancel(ctx)
		stop := context.AfterFunc(g.replaced, cancel)
		err := g.adapter.Ready(waiting)
		stop()
		cancel()
		if err == nil || ctx.Err() != nil || g.replaced.Err() == nil {
			return err
		}
	}
}

// Prepare asks the latest adapter.
func (l *Line) Prepare(a acquirer.Authorization) (string, error) {
	return l.current.Load().adapter.Prepare(a)
}

// Authorize refuses what the adapter would send as a plain payment: another one may have prepared it.
func (l *Line) Authorize(ctx context.Context, a acquirer.Authorization) (acquirer.Answer, error) {
	for {
		g := l.enter()
		if answer, err := l.authorize(ctx, g, a); !g.passesOn(ctx, err) {
			return answer, err
		}
	}
}

// passesOn reports whether a message that an adapter has not sent is for the one that has replaced it.
func (g *generation) passesOn(ctx context.Context, err error) bool {
	return errors.Is(err, acquirer.ErrNotSent) && g.replaced.Err() != nil && ctx.Err() == nil
}

func (l *Line) authorize(ctx context.Context, g *generation, a acquirer.Authorization) (acquirer.Answer, error) {
	stay := afterAnswer
	defer func() { l.leave(g, stay) }()
	if a.Hold || a.Amount == 0 || a.MerchantInitiated {
		holds, can := AbilitiesOf(g.adapter)
		if a.Hold && !holds || a.Amount == 0 && !can.Verify || a.MerchantInitiated && !can.MerchantInitiated {
			return acquirer.Answer{}, errUnable
		}
	}
	answer, err := g.adapter.Authorize(ctx, a)
	switch {
	case errors.Is(err, acquirer.ErrNotSent), err == nil && answer.Outcome == acquirer.Approved:
	case err == nil && answer.Outcome == acquirer.Declined: // some hosts then approve
		stay = g.timeout
	default:
		stay = l.options.Horizon()
	}
	return answer, err
}

// AbilitiesOf returns what an adapter takes beside plain payments.
func AbilitiesOf(adapter acquirer.Adapter) (holds bool, abilities acquirer.Abilities) {
	if capable, ok := adapter.(acquirer.Capable); ok {
		abilities = capable.Abilities()
	}
	_, holds = adapter.(acquirer.Capturer)
	return holds, abilities
}

// Reverse goes to the latest adapter.
func (l *Line) Reverse(ctx context.Context, r acquirer.Reversal) (acquirer.Answer, error) {
	return send(ctx, l, acquirer.Adapter.Reverse, r)
}

// Refund goes to the latest adapter.
func (l *Line) Refund(ctx context.Context, r acquirer.Refund) (acquirer.Answer, error) {
	return send(ctx, l, acquirer.Adapter.Refund, r)
}

// Capture goes to the latest adapter, if that takes holds.
func (l *Line) Capture(ctx context.Context, c acquirer.Capture) (acquirer.Answer, error) {
	return send(ctx, l, acquirer.Capturer.Capture, c)
}

// Release goes to the latest adapter, if that takes holds.
func (l *Line) Release(ctx context.Context, r acquirer.Release) (acquirer.Answer, error) {
	return send(ctx, l, acquirer.Capturer.Release, r)
}

func send[A, M any](ctx context.Context, l *Line, method func(A, context.Context, M) (acquirer.Answer, error), message M) (acquirer.Answer, error) {
	through := func(g *generation) (acquirer.Answer, error) {
		defer l.leave(g, afterAnswer)
		adapter, able := g.adapter.(A)
		if !able {
			return acquirer.Answer{}, errUnable
		}
		return method(adapter, ctx, message)
	}
	for {
		g := l.enter()
		if answer, err := through(g); !g.passesOn(ctx, err) {
			return answer, err
		}
	}
}
