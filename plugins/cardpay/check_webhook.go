package cardpay

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"go.opentelemetry.io/otel/propagation"

	"github.com/paygrid/paygrid/internal/base/signature"
)

const maxCheckAnswer = 64 << 10 // for its headers, and for its body

// A checkWebhook is a Check that asks over HTTP, once.
type checkWebhook struct {
	checkSettings
	client *http.Client
	now    func() time.Time
}

func newCheckClient() *http.Client {
	return &http.Client{
		Transport: &http.Transport{
			Proxy: http.ProxyFromEnvironment, ForceAttemptHTTP2: true, MaxIdleConnsPerHost: 256, IdleConnTimeout: time.Minute,
			MaxResponseHeaderBytes: maxCheckAnswer, TLSHandshakeTimeout: longestCheckTimeout,
		},
		// A redirect would let an address that no operator chose see and allow payments.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
}

func (w *checkWebhook) call(ctx context.Context, payment CheckRequest) (CheckAnswer, error) {
	response, err := w.post(ctx, payment)
	if failure, has := errors.AsType[*url.Error](err); has {
		err = failure.Err // the address may hold a secret
	}
	if err != nil {
		return CheckAnswer{}, fmt.Errorf("calling the webhook: %w", err)
	}
	defer response.Body.Close()
	if response.StatusCode/100 != 2 {
		return CheckAnswer{}, fmt.Errorf("the webhook answered %d, and only 2xx is an answer", response.StatusCode)
	}
	body, err := io.ReadAll(io.LimitReader(response.Body, maxCheckAnswer+1))
	if err != nil {
		return CheckAnswer{}, fmt.Errorf("reading the webhook's answer: %w", err)
	}
	var answer struct {
		Allow  *bool  `json:"allow"`
		Reason string `json:"reason"`
	}
	if len(body) > maxCheckAnswer || json.Unmarshal(bytes.TrimPrefix(body, []byte("\ufeff")), &answer) != nil || answer.Allow == nil {
		return CheckAnswer{}, errors.New(`the webhook's answer is not like {"allow": false, "reason": "text"}, in at most 64 KiB`)
	}
	return CheckAnswer{*answer.Allow, answer.Reason}, nil
}

func (w *checkWebhook) post(ctx context.Context, payment CheckRequest) (*http.Response, error) {
	body, _ := json.Marshal(payment) // plain data always encodes
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, w.Webhook, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	id, timestamp := rand.Text(), strconv.FormatInt(w.now().Unix(), 10)
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("User-Agent", "paygrid")
	request.Header.Set("Webhook-Id", id)
	request.Header.Set("Webhook-Timestamp", timestamp)
	// This lets net/http send again on an idle connection that the server has just closed, which would else decline a payment.
	request.Header.Set("Idempotency-Key", id)
	propagation.TraceContext{}.Inject(ctx, propagation.HeaderCarrier(request.Header))
	if w.Secret != "" {
		signed, err := signature.Sign(w.Secret, id, timestamp, body)
		if err != nil {
			return nil, err
		}
		request.Header.Set("Webhook-Signature", signed)
	}
	return w.client.Do(request)
}
