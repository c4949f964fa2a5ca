// Package wallet owns the protocol of the payment service behind QR payments: the client that
// qrpay calls it with, and a simulator of it that also signs customers' tokens.
package wallet

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/paygrid/paygrid/idempotency"
)

// A Debit moves money from a customer to a merchant. The service takes two with one ID as one.
type Debit struct {
	ID       string    `json:"id"`
	Customer string    `json:"customer"`
	Merchant string    `json:"merchant"`
	Amount   int64     `json:"amount"` // in minor units
	Currency string    `json:"currency"`
	SendBy   time.Time `json:"send_by"` // the service may decline one that arrives later
}

// An Answer says how a debit stands.
type Answer struct {
	Status    idempotency.State `json:"status"` // authorized, declined or cancelled
	Reference string            `json:"reference,omitempty"`
	Reason    string            `json:"reason,omitempty"`
}

// noSuchDebit is the code of a 404 from the service itself. A bare one may be a proxy's, and
// believing it would leave a debit standing.
const noSuchDebit = "no_such_debit"

const maxAnswer = 64 << 10

// A Client calls the service.
type Client struct {
	url     string
	headers map[string]string
	http    *http.Client
}

// NewClient returns a client that adds headers to each call.
func NewClient(url string, headers map[string]string) *Client {
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.MaxIdleConns, transport.MaxIdleConnsPerHost = 256, 256
	return &Client{strings.TrimSuffix(url, "/"), headers, &http.Client{
		Transport:     transport,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
}

// Close drops idle connections.
func (c *Client) Close() { c.http.CloseIdleConnections() }

// Debit asks for a debit. After an error its outcome is unknown.
func (c *Client) Debit(ctx context.Context, debit Debit) (Answer, error) {
	body, err := json.Marshal(debit)
	if err != nil {
		return Answer{}, err
	}
	answer, _, err := c.call(ctx, http.MethodPost, "/debits", debit.ID, body)
	return answer, err
}

// Find returns how a debit stands, and whether the service has it.
func (c *Client) Find(ctx context.Context, id string) (Answer, bool, error) {
	return c.call(ctx, http.MethodGet, "/debits/"+id, "", nil)
}

// Cancel gives the money of a debit back.
func (c *Client) Cancel(ctx context.Context, id string) error {
	answer, _, err := c.call(ctx, http.MethodPost, "/debits/"+id+"/cancel", id+"-cancel", nil)
	if err == nil && answer.Status != idempotency.Cancelled {
		err = fmt.Errorf("the wallet answered a cancel with the status %.40q", answer.Status)
	}
	return err
}

func (c *Client) call(ctx context.Context, method, path, key string, body []byte) (Answer, bool, error) {
	request, err := http.NewRequestWithContext(ctx, method, c.url+path, bytes.NewReader(body))
	if err != nil {
		return Answer{}, false, err
	}
	for name, value := range c.headers {
		request.Header.Set(name, value)
	}
	if method == http.MethodPost {
		request.Header.Set("Content-Type", "application/json")
		request.Header.Set("Idempotency-Key", key)
	}
	response, err := c.http.Do(request)
	if err != nil {
		return Answer{}, false, err
	}
	defer response.Body.Close()
	decoder := json.NewDecoder(io.LimitReader(response.Body, maxAnswer))
	switch status := response.StatusCode; {
	case status/100 == 2 || status == http.StatusPaymentRequired:
		var answer Answer
		if err := decoder.Decode(&answer); err != nil {
			return Answer{}, false, fmt.Errorf("the wallet's answer to %s %s: %w", method, path, err)
		}
		return answer, true, nil
	case status == http.StatusNotFound && method == http.MethodGet:
		var problem struct{ Code string }
		if decoder.Decode(&problem) == nil && problem.Code == noSuchDebit {
			return Answer{}, false, nil
		}
	}
	return Answer{}, false, fmt.Errorf("the wallet answered %s %s with %d", method, path, response.StatusCode)
}
