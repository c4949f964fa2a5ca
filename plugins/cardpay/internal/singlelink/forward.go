package singlelink

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/paygrid/paygrid/grid"
	"github.com/paygrid/paygrid/internal/base/wait"
	"github.com/paygrid/paygrid/plugins/cardpay/acquirer"
)

// linkWait is how long a node waits for its own link before it sends a request back, so that the
// request can follow the lease.
const linkWait = 250 * time.Millisecond

// A request goes from node to node and is never stored, so it may hold the verification code. With
// none of its parts it only asks whether the link is up.
type request struct {
	Authorization *acquirer.Authorization `json:",omitempty"`
	Reversal      *acquirer.Reversal      `json:",omitempty"`
	Refund        *acquirer.Refund        `json:",omitempty"`
	Capture       *acquirer.Capture       `json:",omitempty"`
	Release       *acquirer.Release       `json:",omitempty"`
	Wait          time.Duration
}

func (q request) repeats() bool {
	return q.Reversal != nil && q.Reversal.Repeat || q.Refund != nil && q.Refund.Repeat
}

func (q request) isOfHold() bool {
	return q.Capture != nil || q.Release != nil || q.Authorization != nil && q.Authorization.Hold
}

type reply struct {
	Answer  acquirer.Answer
	Error   string `json:",omitempty"`
	NotSent bool   `json:",omitempty"`
}

// Prepare needs no link.
func (a *Adapter) Prepare(authorization acquirer.Authorization) (string, error) {
	return a.inner.Prepare(authorization)
}

// Ready waits until the holder has its link up.
func (a *Adapter) Ready(ctx context.Context) error {
	_, err := a.forward(ctx, request{})
	return err
}

// Authorize goes through the holder.
func (a *Adapter) Authorize(ctx context.Context, authorization acquirer.Authorization) (acquirer.Answer, error) {
	return a.forward(ctx, request{Authorization: &authorization})
}

// Reverse goes through the holder.
func (a *Adapter) Reverse(ctx context.Context, reversal acquirer.Reversal) (acquirer.Answer, error) {
	return a.forward(ctx, request{Reversal: &reversal})
}

// Refund goes through the holder.
func (a *Adapter) Refund(ctx context.Context, refund acquirer.Refund) (acquirer.Answer, error) {
	return a.forward(ctx, request{Refund: &refund})
}

// Capture goes through the holder.
func (a *Adapter) Capture(ctx context.Context, capture acquirer.Capture) (acquirer.Answer, error) {
	return a.forward(ctx, request{Capture: &capture})
}

// Release goes through the holder.
func (a *Adapter) Release(ctx context.Context, release acquirer.Release) (acquirer.Answer, error) {
	return a.forward(ctx, request{Release: &release})
}

// forward tries again only what was certainly not sent.
func (a *Adapter) forward(ctx context.Context, q request) (acquirer.Answer, error) {
	onlyAsks := q == request{}
	for {
		if deadline, bounded := ctx.Deadline(); bounded {
			q.Wait = time.Until(deadline)
		}
		answer, err := a.askHolder(ctx, q)
		if err == nil || !onlyAsks && !errors.Is(err, acquirer.ErrNotSent) || !wait.For(ctx, 50*time.Millisecond) {
			return answer, err
		}
	}
}

func (a *Adapter) askHolder(ctx context.Context, q request) (acquirer.Answer, error) {
	holder := *a.holder.Load()
	switch holder {
	case "":
		return acquirer.Answer{}, fmt.Errorf("%w: no node holds the link", acquirer.ErrNotSent)
	case a.self:
		return a.perform(ctx, q)
	}
	encoded, err := json.Marshal(q)
	if err != nil {
		return acquirer.Answer{}, err
	}
	encoded, err = a.host.Call(ctx, holder, "link/"+a.name, encoded)
	if errors.Is(err, grid.ErrUnavailable) {
		return acquirer.Answer{}, fmt.Errorf("%w: %w", acquirer.ErrNotSent, err)
	}
	if err != nil {
		return acquirer.Answer{}, err
	}
	var r reply
	switch err := json.Unmarshal(encoded, &r); {
	case err != nil:
		return acquirer.Answer{}, err
	case r.NotSent:
		return r.Answer, fmt.Errorf("%w by the node that holds the link", acquirer.ErrNotSent)
	case r.Error != "":
		return r.Answer, errors.New(r.Error)
	}
	return r.Answer, nil
}

// answer serves another node's request.
func (a *Adapter) answer(ctx context.Context, encoded []byte) ([]byte, error) {
	var q request
	if err := json.Unmarshal(encoded, &q); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, q.Wait)
	defer cancel()
	answer, err := a.perform(ctx, q)
	if answer.Outcome == acquirer.Duplicate && q.repeats() && a.host.Format() < 2 {
		answer.Outcome = acquirer.Approved // a node of the first release would take it for a refusal
	}
	r := reply{Answer: answer, NotSent: errors.Is(err, acquirer.ErrNotSent)}
	if err != nil {
		r.Error = err.Error()
	}
	return json.Marshal(r)
}

func (a *Adapter) perform(ctx context.Context, q request) (acquirer.Answer, error) {
	waiting, cancel := context.WithTimeout(ctx, linkWait)
	defer cancel()
	if err := a.inner.Ready(waiting); err != nil {
		return acquirer.Answer{}, fmt.Errorf("%w: the link is not up", acquirer.ErrNotSent)
	}
	capturer, captures := a.inner.(acquirer.Capturer)
	switch {
	case q.isOfHold() && !captures: // the sender runs another build
		return acquirer.Answer{}, fmt.Errorf("%w: the adapter on the node that holds the link takes no holds", acquirer.ErrNotSent)
	case q.Capture != nil:
		return capturer.Capture(ctx, *q.Capture)
	case q.Release != nil:
		return capturer.Release(ctx, *q.Release)
	case q.Authorization != nil:
		return a.inner.Authorize(ctx, *q.Authorization)
	case q.Reversal != nil:
		return a.inner.Reverse(ctx, *q.Reversal)
	case q.Refund != nil:
		return a.inner.Refund(ctx, *q.Refund)
	default:
		return acquirer.Answer{}, nil
	}
}
