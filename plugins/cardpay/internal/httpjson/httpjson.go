// Package httpjson owns the adapter for acquirers that speak JSON over HTTP.
package httpjson

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"sync/atomic"
	"time"

	"github.com/paygrid/paygrid/plugins/cardpay/acquirer"
)

// A Request is the body of every call.
type Request struct {
	Reference         string            `json:"reference"`
	OriginalReference string            `json:"original_reference,omitempty"` // of the payment of a refund or a capture
	PaymentID         string            `json:"payment_id"`
	Merchant          string            `json:"merchant"`
	Amount            int64             `json:"amount"`
	Currency          string            `json:"currency"`
	Card              *Card             `json:"card,omitempty"`
	ThreeDS           *acquirer.ThreeDS `json:"three_ds,omitempty"`
	ApprovalCode      string            `json:"approval_code,omitempty"`

	SavesCard         bool  `json:"saves_card,omitempty"`
	CardOnFile        bool  `json:"card_on_file,omitempty"`
	MerchantInitiated bool  `json:"merchant_initiated,omitempty"`
	Final             *bool `json:"final,omitempty"`           // of a capture
	CapturedAmount    int64 `json:"captured_amount,omitempty"` // what a release leaves
}

// A Card is sent with an authorization only.
type Card struct {
	Number string `json:"number"`
	Expiry string `json:"expiry"`
	CVV    string `json:"cvv,omitempty"`
}

// A Client is the acquirer.Adapter for JSON over HTTP.
type Client struct {
	base       *url.URL
	headers    map[string]string
	client     *http.Client
	checked    []string
	unexpected func(kind, message string, attributes ...any)
}

// NewClient checks the address. Every call carries the headers. unchecked names the fields of an
// answer that may differ from its request.
func NewClient(environment acquirer.Environment, headers map[string]string, security *tls.Config, unchecked ...string) (*Client, error) {
	base, err := url.Parse(environment.Address)
	if err != nil || base.Host == "" || base.Scheme != "http" && base.Scheme != "https" {
		return nil, errors.New("address must be a URL that starts with https:// or http://")
	}
	if security != nil && base.Scheme != "https" {
		return nil, errors.New("tls is set, so address must start with https://")
	}
	checked, err := checkedBut(unchecked)
	if err != nil {
		return nil, err
	}
	return &Client{base: base, headers: headers, checked: checked, unexpected: environment.Unexpected, client: &http.Client{
		Transport: &http.Transport{TLSClientConfig: security, MaxIdleConnsPerHost: 256, IdleConnTimeout: 30 * time.Second},
		// A redirect would send the card to an address that nobody configured.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}, nil
}

// Run closes the idle connections when ctx ends.
func (c *Client) Run(ctx context.Context) {
	<-ctx.Done()
	c.client.CloseIdleConnections()
}

// Ready returns at once: connections are made on demand.
func (c *Client) Ready(context.Context) error { return nil }

// Prepare takes every payment: JSON has no field sizes.
func (c *Client) Prepare(acquirer.Authorization) (string, error) { return "", nil }

// Authorize posts to /authorizations, or to the path of its special kind.
func (c *Client) Authorize(ctx context.Context, a acquirer.Authorization) (acquirer.Answer, error) {
	request := describe(a.Payment, "")
	request.Card = &Card{Number: a.Card.Number, Expiry: a.Card.Expiry, CVV: a.VerificationCode}
	request.ThreeDS = a.ThreeDS
	request.SavesCard, request.CardOnFile, request.MerchantInitiated = a.SavesCard, a.CardOnFile, a.MerchantInitiated
	return c.post(ctx, pathOf(a.Payment), request, a.Overdue)
}

// Reverse posts to /reversals.
func (c *Client) Reverse(ctx context.Context, r acquirer.Reversal) (acquirer.Answer, error) {
	return c.post(ctx, "reversals", describe(r.Payment, r.ApprovalCode), nil)
}

// Refund posts to /refunds.
func (c *Client) Refund(ctx context.Context, r acquirer.Refund) (acquirer.Answer, error) {
	request := describe(r.Payment, r.ApprovalCode)
	request.Reference, request.OriginalReference, request.Amount = r.Reference, r.Payment.Reference, r.Amount
	return c.post(ctx, "refunds", request, nil)
}

func describe(p acquirer.Payment, approvalCode string) Request {
	return Request{
		Reference: p.Reference, PaymentID: p.ID, Merchant: p.Merchant,
		Amount: p.Amount, Currency: p.Currency, ApprovalCode: approvalCode,
	}
}

// idempotencyKey tells a payment's second release, down to a lower amount, from a repeat of its first.
func idempotencyKey(path string, body Request) string {
	if body.CapturedAmount > 0 {
		return fmt.Sprint(path, "-", body.Reference, "-", body.CapturedAmount)
	}
	return path + "-" + body.Reference
}

// A guardedBody stops the upload of a request whose time has passed, as it can while dialling.
type guardedBody struct {
	io.Reader
	overdue func() bool
}

var errOverdue = errors.New("its send-by time has passed")

func (b guardedBody) Read(p []byte) (int, error) {
	n, err := b.Reader.Read(p)
	if n > 0 && b.overdue != nil && b.overdue() {
		return 0, errOverdue
	}
	return n, err
}

func (c *Client) post(ctx context.Context, path string, body Request, overdue func() bool) (acquirer.Answer, error) {
	if overdue != nil && overdue() {
		return acquirer.Answer{}, fmt.Errorf("%w: %w", acquirer.ErrNotSent, errOverdue)
	}
	encoded, err := json.Marshal(body)
	if err != nil {
		return acquirer.Answer{}, err
	}
	var connected atomic.Bool
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { connected.Store(true) }})
	// net/http cannot rewind this body, so it never repeats the request on its own.
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, c.base.JoinPath(path).String(), guardedBody{bytes.NewReader(encoded), overdue})
	if err != nil {
		return acquirer.Answer{}, err
	}
	request.ContentLength = int64(len(encoded))
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("Idempotency-Key", idempotencyKey(path, body))
	for name, value := range c.headers {
		request.Header.Set(name, value)
	}
	response, err := c.client.Do(request)
	if err != nil && !connected.Load() {
		return acquirer.Answer{}, fmt.Errorf("%w: %w", acquirer.ErrNotSent, err)
	}
	if err != nil {
		return acquirer.Answer{}, err
	}
	defer response.Body.Close()

	return c.understand(path, body, response)
}
