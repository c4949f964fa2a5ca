package iso

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/paygrid/paygrid/plugins/cardpay/acquirer"
)

// A Client is the acquirer.Adapter for ISO 8583.
type Client struct {
	environment acquirer.Environment
	settings    Settings
	dial        func(context.Context) (net.Conn, error)
	codec       *Codec
	zone        *time.Location
	codes       meanings
	checks      []check
	pool        pool
	waiting     *waiting
}

// NewClient checks the settings. Nothing is dialled before Run. unchecked names the parts of an
// answer that may differ from its request.
func NewClient(environment acquirer.Environment, settings Settings, dial func(context.Context) (net.Conn, error), unchecked ...string) (*Client, error) {
	err := settings.complete()
	if err != nil {
		return nil, err
	}
	c := &Client{
		environment: environment, settings: settings, dial: dial,
		pool:    pool{changed: make(chan struct{}), retired: make(chan struct{})},
		waiting: &waiting{waiters: map[ticket]*waiter{}},
	}
	if c.codec, err = NewCodec(settings.Format); err != nil {
		return nil, err
	}
	if c.zone, err = time.LoadLocation(settings.TimeZone); err != nil {
		return nil, fmt.Errorf("time_zone: %w", err)
	}
	if c.codes, err = settings.meanings(); err != nil {
		return nil, err
	}
	if c.checks, err = checksBut(unchecked); err != nil {
		return nil, err
	}
	if err = c.trySamples(); err != nil {
		return nil, err
	}
	return c, nil
}

// Succeed lets the links of a client and of the one that it replaces take each other's answers. Call it before any other method.
func (c *Client) Succeed(previous acquirer.Adapter) {
	if old, ok := previous.(*Client); ok {
		c.waiting = old.waiting
	}
}

// trySamples has a setting that fits no message stop the start, and not every payment.
func (c *Client) trySamples() error {
	sample := acquirer.Payment{Merchant: "1", Amount: 1, Currency: "JPY", Memo: c.memo()}
	samples := []Message{
		c.authorization(acquirer.Authorization{Payment: sample}), c.reversal(acquirer.Reversal{Payment: sample}),
		c.refund(acquirer.Refund{Payment: sample}), c.capture(acquirer.Capture{Payment: sample}), c.network(echoCode, 1),
	}
	if c.settings.Release != releaseByHost {
		samples = append(samples, c.release(acquirer.Release{Reversal: acquirer.Reversal{Payment: sample}}))
	}
	for _, mark := range c.settings.Marks.all() {
		marked := c.authorization(acquirer.Authorization{Payment: sample})
		mark.apply(marked.Fields, c.settings.PrivateField)
		samples = append(samples, marked)
	}
	for _, message := range samples {
		if _, err := c.codec.Encode(message); err != nil {
			return fmt.Errorf("terminal, acquirer_id, constants, marks and fields do not make a valid %s: %w", message.Type, err)
		}
	}
	return nil
}

// Prepare refuses a payment with a value that its element cannot hold, and a hold if the host has none.
func (c *Client) Prepare(a acquirer.Authorization) (string, error) {
	if a.Hold && c.lacks("hold") {
		return "", &acquirer.FieldError{Field: "capture", Problem: "cannot be manual: this card's acquirer takes no holds"}
	}
	a.Memo = c.memo()
	for number, value := range c.authorization(a).Fields {
		if _, problem := c.codec.elements[number].fit(value); problem != "" {
			names := map[int]string{
				CardNumber: "card.number", Amount: "amount", Expiry: "card.expiry", Merchant: "merchant",
				c.settings.PrivateField: "card.cvv with three_ds", c.settings.PaymentIDField: "id",
			}
			return "", &acquirer.FieldError{Field: cmp.Or(names[number], fmt.Sprint("element ", number)), Problem: problem}
		}
	}
	return a.Memo, nil
}

// Authorize sends an 0100.
func (c *Client) Authorize(ctx context.Context, a acquirer.Authorization) (acquirer.Answer, error) {
	if isCheck(a.Payment) { // it holds nothing, so a late approval needs no reversal
		return c.send(ctx, c.codes.verify, call{request: c.authorization(a), match: c.settings.Messages.Authorization.Match, overdue: a.Overdue})
	}
	payment := a.Payment // all that the callback may keep: no verification code
	meaning := func(answer Message) acquirer.Outcome { return c.codes.authorization.outcome(answer) }
	return c.send(ctx, c.codes.authorization, call{
		request: c.authorization(a), match: c.settings.Messages.Authorization.Match, overdue: a.Overdue,
		final: func(answer Message) bool { return meaning(answer) == acquirer.Approved },
		late: func(answer Message) {
			if meaning(answer) != acquirer.Declined { // money may be held
				c.environment.ApprovedLate(payment)
			}
		},
	})
}

// Reverse sends an 0420 or 0400, or its repeat.
func (c *Client) Reverse(ctx context.Context, r acquirer.Reversal) (acquirer.Answer, error) {
	return c.send(ctx, c.codes.reversal, call{request: c.reversal(r), match: c.settings.Messages.Reversal.Match})
}

// Refund sends an 0220, or its repeat.
func (c *Client) Refund(ctx context.Context, r acquirer.Refund) (acquirer.Answer, error) {
	return c.send(ctx, c.codes.refund, call{request: c.refund(r), match: c.settings.Messages.Refund.Match})
}

func (c *Client) send(ctx context.Context, codes codes, request call) (acquirer.Answer, error) {
	for {
		l, err := c.pool.next(ctx)
		if err != nil {
			return acquirer.Answer{}, err
		}
		answer, err := l.exchange(ctx, request)
		if errors.Is(err, acquirer.ErrNotSent) && !l.usable() && ctx.Err() == nil {
			continue // the link broke or was signed off before the write, so another may carry the request
		}
		if err != nil {
			return acquirer.Answer{}, err
		}
		return c.understand(request.request, answer, codes), nil
	}
}
