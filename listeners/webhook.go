package listeners

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"time"
	"unicode/utf8"

	"github.com/paygrid/paygrid/internal/base/clock"
	"github.com/paygrid/paygrid/internal/base/signature"
	"github.com/paygrid/paygrid/internal/fsm/catalog"
	"github.com/paygrid/paygrid/internal/kv/api"
	"github.com/paygrid/paygrid/internal/telemetry/tracing"
)

const (
	defaultWebhookTimeout = 30 * time.Second
	// maxRetryAfter keeps a wrong header from parking a reversal for years.
	maxRetryAfter = 24 * time.Hour
	maxHeaders    = 1 << 20
	// These bound the reading of an answer's body, which only lets its connection be used again.
	maxDrained   = 64 << 10
	drainTimeout = 250 * time.Millisecond
)

func newWebhookClient() *http.Client {
	return &http.Client{
		Transport: &http.Transport{
			Proxy: http.ProxyFromEnvironment, ForceAttemptHTTP2: true,
			MaxIdleConnsPerHost: 1024, IdleConnTimeout: time.Minute, MaxResponseHeaderBytes: maxHeaders,
			TLSHandshakeTimeout: defaultWebhookTimeout, // a handshake outlives the call that began it
		},
		// A redirect would carry the value to an address that no operator chose.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
}

// A webhook is the handler of a subscription that names an address.
type webhook struct {
	client       *http.Client
	clock        *clock.Clock
	subscription *catalog.Subscription
}

type webhookBody struct {
	ID             string          `json:"id"`
	Type           string          `json:"type"`
	Map            string          `json:"map,omitempty"`
	Queue          string          `json:"queue,omitempty"`
	Key            string          `json:"key"`
	Value          json.RawMessage `json:"value,omitzero"`
	ValueBase64    []byte          `json:"value_base64,omitzero"`
	OldValue       json.RawMessage `json:"old_value,omitzero"`
	OldValueBase64 []byte          `json:"old_value_base64,omitzero"`
	ExpiresAt      time.Time       `json:"expires_at,omitzero"`
	Attempt        int             `json:"attempt"`
}

func (w *webhook) deliver(ctx context.Context, batch []api.Delivery) error {
	ctx, cancel := context.WithTimeout(ctx, cmp.Or(w.subscription.Timeout, defaultWebhookTimeout))
	defer cancel()
	body, err := w.encode(&batch[0])
	if err != nil {
		return err
	}
	return w.post(ctx, batch[0].ID, body)
}

// CallWebhook posts a body for a handler that chooses the address itself. No answer makes it give up.
func (e *Engine) CallWebhook(ctx context.Context, address, secret, id string, body []byte) error {
	if _, bounded := ctx.Deadline(); !bounded {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, defaultWebhookTimeout)
		defer cancel()
	}
	w := webhook{client: e.client, clock: e.options.Clock, subscription: new(catalog.Subscription)}
	w.subscription.Webhook, w.subscription.Secret = address, secret
	return w.post(ctx, id, body)
}

func (w *webhook) post(ctx context.Context, id string, body []byte) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	request, err := w.newRequest(ctx, id, body)
	if err != nil {
		return withoutURL(err)
	}
	response, err := w.client.Do(request)
	if err != nil {
		return withoutURL(err)
	}
	defer response.Body.Close()
	// The status alone is the answer. The body of a 101 is the connection itself, which heeds no context.
	if response.StatusCode != http.StatusSwitchingProtocols {
		defer time.AfterFunc(drainTimeout, cancel).Stop()
		_, _ = io.CopyN(io.Discard, response.Body, maxDrained)
	}
	return w.outcome(response)
}

// passingStatuses are the 4xx that are about this call, and not about its event.
var passingStatuses = []int{http.StatusRequestTimeout, http.StatusMisdirectedRequest, http.StatusTooEarly, http.StatusTooManyRequests}

func (w *webhook) outcome(response *http.Response) error {
	status, after := response.StatusCode, response.Header.Get("Retry-After")
	err := fmt.Errorf("the webhook answered %d %s", status, http.StatusText(status))
	switch {
	case status/100 == 2:
		return nil
	case status/100 == 3:
		err = fmt.Errorf("%w, and redirects are not followed: set webhook to the final address", err)
	case status == http.StatusGone:
		err = fmt.Errorf("%w: set webhook to another address, or remove it", err)
	}
	if status/100 == 4 && !slices.Contains(passingStatuses, status) && after == "" && w.subscription.Retry.Attempts > 0 {
		return &api.GiveUpError{Err: err}
	}
	return &api.LaterError{After: w.retryAfter(after), Err: err}
}

func (w *webhook) encode(delivery *api.Delivery) ([]byte, error) {
	body := webhookBody{ID: delivery.ID, Type: delivery.Type.String(), Map: w.subscription.Map, Key: delivery.Key, Attempt: delivery.Attempt}
	body.Value, body.ValueBase64 = jsonOrBytes(delivery.Value)
	switch delivery.Type {
	case api.Task:
		body.Queue = delivery.Source
	case api.Updated:
		body.OldValue, body.OldValueBase64 = jsonOrBytes(delivery.OldValue)
	case api.Expired:
		body.ExpiresAt = time.Unix(0, delivery.Deadline).UTC()
	default:
	}
	var encoded bytes.Buffer
	encoder := json.NewEncoder(&encoded)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(&body)
	return encoded.Bytes(), err
}

func (w *webhook) newRequest(ctx context.Context, id string, body []byte) (*http.Request, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, w.subscription.Webhook, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	timestamp := strconv.FormatInt(w.clock.Wall().Unix(), 10)
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("User-Agent", "paygrid")
	request.Header.Set("Webhook-Id", id)
	request.Header.Set("Webhook-Timestamp", timestamp)
	tracing.Inject(ctx, request.Header)
	if w.subscription.Secret != "" {
		signed, err := signature.Sign(w.subscription.Secret, id, timestamp, body)
		if err != nil {
			return nil, err
		}
		request.Header.Set("Webhook-Signature", signed)
	}
	return request, nil
}

func jsonOrBytes(value []byte) (json.RawMessage, []byte) {
	if json.Valid(value) && utf8.Valid(value) {
		return value, nil
	}
	return nil, append([]byte{}, value...)
}

func (w *webhook) retryAfter(header string) time.Duration {
	if seconds, err := strconv.ParseFloat(header, 64); err == nil && seconds >= 0 {
		return time.Duration(min(seconds, maxRetryAfter.Seconds()) * float64(time.Second))
	}
	if at, err := http.ParseTime(header); err == nil {
		return min(at.Sub(w.clock.Wall()), maxRetryAfter)
	}
	return 0
}

// withoutURL drops the address from an error: its path and query often hold a secret.
func withoutURL(err error) error {
	if failure, ok := errors.AsType[*url.Error](err); ok {
		err = failure.Err
	}
	return fmt.Errorf("calling the webhook: %w", err)
}
