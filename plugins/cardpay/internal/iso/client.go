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
	environment        acquirer.Environment
	settings           Settings
	dial               func(context.Context) (net.Conn, error)
	codec              *Codec
	zone               *time.Location
	authorizationCodes codes
	reversalCodes      codes
	pool               pool
	waiting            waiting
}

// NewClient checks the settings. Nothing is dialled before Run.
func NewClient(environment acquirer.Environment, settings Settings, dial func(context.Context) (net.Conn, error)) (*Client, error) {
	err := settings.complete()
	if err != nil {
		return nil, err
	}
	c := &Client{
		environment: environment, settings: settings, dial: dial,
		pool:    pool{changed: make(chan struct{})},
		waiting: waiting{waiters: map[ticket]*waiter{}},
	}
	if c.codec, err = NewCodec(settings.Format); err != nil {
		return nil, err
	}
	if c.zone, err = time.LoadLocation(settings.TimeZone); err != nil {
		return nil, fmt.Errorf("time_zone: %w", err)
	}
	if c.authorizationCodes, err = settings.authorizationCodes(); err != nil {
		return nil, err
	}
	if c.reversalCodes, err = settings.reversalCodes(); err != nil {
		return nil, err
	}
	// A setting that fits no message must stop the start, not every payment.
	sample := acquirer.Payment{Merchant: "1", Amount: 1, Currency: "JPY", Memo: c.memo()}
	if _, err := c.codec.Encode(c.reversal(acquirer.Reversal{Payment: sample})); err != nil {
		return nil, fmt.Errorf("terminal, acquirer_id, constants and fields do not make a valid message: %w", err)
	}
	return c, nil
}

// Prepare refuses a payment with a value that its element cannot hold.
func (c *Client) Prepare(a acquirer.Authorization) (string, error) {
	a.Memo = c.memo()
	for number, value := range c.authorization(a).Fields {
		if _, problem := c.codec.elements[number].fit(value); problem != "" {
			names := map[int]string{
				CardNumber: "card.number", Amount: "amount", Expiry: "card.expiry", Merchant: "merchant",
				c.settings.PrivateField: "card.cvv with three_ds",
			}
			return "", &acquirer.FieldError{Field: cmp.Or(names[number], fmt.Sprint("element ", number)), Problem: problem}
		}
	}
	return a.Memo, nil
}

// Authorize sends an 0100.
func (c *Client) Authorize(ctx context.Context, a acquirer.Authorization) (acquirer.Answer, error) {
	payment := a.Payment // all that the callback may keep: no verification code
	return c.send(ctx, c.authorizationCodes, call{request: c.authorization(a), overdue: a.Overdue, late: func(answer Message) {
		if c.authorizationCodes.outcome(answer.Fields[ResponseCode]) == acquirer.Approved {
			c.environment.ApprovedLate(payment)
		}
	}})
}

// Reverse sends an 0420 or 0400, or its repeat.
func (c *Client) Reverse(ctx context.Context, r acquirer.Reversal) (acquirer.Answer, error) {
	return c.send(ctx, c.reversalCodes, call{request: c.reversal(r)})
}

// Refund sends an 0220, or its repeat.
func (c *Client) Refund(ctx context.Context, r acquirer.Refund) (acquirer.Answer, error) {
	return c.send(ctx, c.reversalCodes, call{request: c.refund(r)})
}

func (c *Client) send(ctx context.Context, meanings codes, request call) (acquirer.Answer, error) {
	for {
		l, err := c.pool.next(ctx)
		if err != nil {
			return acquirer.Answer{}, err
		}
		answer, err := l.exchange(ctx, request)
		if errors.Is(err, acquirer.ErrNotSent) && l.alive.Err() != nil && ctx.Err() == nil {
			continue // the link broke before the write, so another may carry the request
		}
		if err != nil {
			return acquirer.Answer{}, err
		}
		code := answer.Fields[ResponseCode]
		return acquirer.Answer{Outcome: meanings.outcome(code), Code: code, ApprovalCode: answer.Fields[ApprovalCode]}, nil
	}
}
