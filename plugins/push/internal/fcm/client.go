// Package fcm owns the wire format of Firebase Cloud Messaging's HTTP v1 API, and a client for it.
// The client sends each message once, and uses no credentials but those that it is given.
package fcm

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/jwt"
)

// The causes of failure that callers tell apart.
const (
	Internal      = "INTERNAL"
	Unavailable   = "UNAVAILABLE"
	QuotaExceeded = "QUOTA_EXCEEDED"
	Unregistered  = "UNREGISTERED"
)

const (
	// ErrorType marks the detail that holds a failure's cause.
	ErrorType = "type.googleapis.com/google.firebase.fcm.v1.FcmError"

	maxAnswer = 64 << 10
	// maxRetryAfter keeps a wrong header from parking a campaign for years.
	maxRetryAfter = 24 * time.Hour
)

// An ErrorBody is FCM's answer to a message that it did not take.
type ErrorBody struct {
	Error struct {
		Code    int      `json:"code"`
		Message string   `json:"message"`
		Status  string   `json:"status"`
		Details []Detail `json:"details,omitempty"`
	} `json:"error"`
}

// A Detail is one part of an error's details.
type Detail struct {
	Type      string `json:"@type"`
	ErrorCode string `json:"errorCode"`
}

// A Refusal says why a message is not known to be delivered.
type Refusal struct {
	Code       string
	Message    string
	RetryAfter time.Duration // 0 if FCM did not say
}

func (r *Refusal) Error() string { return r.Code + ": " + r.Message }

// A Client sends messages for one project.
type Client struct {
	http   *http.Client
	tokens oauth2.TokenSource
	url    string
	now    func() time.Time
}

// NewClient returns a client that keeps up to so many connections.
func NewClient(account *Account, endpoint string, connections int, timeout time.Duration, now func() time.Time) *Client {
	client := &http.Client{
		Timeout: timeout,
		Transport: &http.Transport{
			Proxy: http.ProxyFromEnvironment, ForceAttemptHTTP2: true, MaxIdleConnsPerHost: connections, IdleConnTimeout: time.Minute,
		},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	signer := &jwt.Config{
		Email: account.ClientEmail, PrivateKey: []byte(account.PrivateKey), PrivateKeyID: account.PrivateKeyID,
		Scopes: []string{Scope}, TokenURL: account.TokenURI,
	}
	return &Client{
		http: client, now: now,
		tokens: signer.TokenSource(context.WithValue(context.Background(), oauth2.HTTPClient, client)),
		url:    strings.TrimRight(endpoint, "/") + "/v1/projects/" + url.PathEscape(account.ProjectID) + "/messages:send",
	}
}

// Close drops the idle connections.
func (c *Client) Close() { c.http.CloseIdleConnections() }

// Token returns an access token, and fetches one only when the last is about to expire.
func (c *Client) Token() (string, error) {
	token, err := c.tokens.Token()
	if err != nil {
		return "", err
	}
	return token.AccessToken, nil
}

// Send returns nil if FCM took the message. No answer counts as Unavailable.
func (c *Client) Send(ctx context.Context, token string, message json.RawMessage) *Refusal {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, c.url, bytes.NewReader(fmt.Appendf(nil, `{"message":%s}`, message)))
	if err != nil {
		return &Refusal{Code: Unavailable, Message: err.Error()}
	}
	request.Header.Set("Authorization", "Bearer "+token)
	request.Header.Set("Content-Type", "application/json")
	response, err := c.http.Do(request)
	if err != nil {
		return &Refusal{Code: Unavailable, Message: err.Error()}
	}
	defer response.Body.Close()
	data, _ := io.ReadAll(io.LimitReader(response.Body, maxAnswer)) // without a body, the status decides
	if response.StatusCode == http.StatusOK {
		return nil
	}
	var body ErrorBody
	_ = json.Unmarshal(data, &body) // a proxy on the way may answer in HTML
	return &Refusal{
		Code:       causeOf(response.StatusCode, &body),
		Message:    fmt.Sprintf("%.300s", cmp.Or(body.Error.Message, response.Status)),
		RetryAfter: c.retryAfter(response.Header.Get("Retry-After")),
	}
}

// causeOf gives Unregistered only where FCM says so: a bare 404 may mean a wrong project or address.
func causeOf(status int, body *ErrorBody) string {
	for _, detail := range body.Error.Details {
		if detail.Type == ErrorType && detail.ErrorCode != "" {
			return fmt.Sprintf("%.60s", detail.ErrorCode)
		}
	}
	switch status {
	case http.StatusInternalServerError:
		return Internal
	case http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout:
		return Unavailable
	case http.StatusTooManyRequests:
		return QuotaExceeded
	default:
		return "HTTP_" + strconv.Itoa(status)
	}
}

func (c *Client) retryAfter(header string) time.Duration {
	if seconds, err := strconv.ParseUint(header, 10, 32); err == nil {
		return min(time.Duration(seconds)*time.Second, maxRetryAfter)
	}
	if at, err := http.ParseTime(header); err == nil {
		return min(max(at.Sub(c.now()), 0), maxRetryAfter)
	}
	return 0
}
