package bucket

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"time"
)

var errStalled = errors.New("the connection has stalled")

// A transport ends a request that makes no progress. No limit on the whole could suit both a log's few
// kilobytes and a snapshot's gigabytes.
type transport struct {
	next         http.RoundTripper
	stallTimeout time.Duration
}

func newTransport(caFile string) (*transport, error) {
	security := &tls.Config{MinVersion: tls.VersionTLS12}
	if caFile != "" {
		pem, err := os.ReadFile(caFile)
		if err != nil {
			return nil, fmt.Errorf("archive.ca: %w", err)
		}
		if security.RootCAs = x509.NewCertPool(); !security.RootCAs.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("archive.ca: %s holds no certificate in PEM", caFile)
		}
	}
	// With a TLS configuration of its own this speaks HTTP/1.1, so ending a request also ends its connection.
	return &transport{stallTimeout: 20 * time.Second, next: &http.Transport{
		Proxy:               http.ProxyFromEnvironment,
		TLSClientConfig:     security,
		TLSHandshakeTimeout: 20 * time.Second,
		DisableCompression:  true,
		MaxIdleConnsPerHost: 64,
		IdleConnTimeout:     15 * time.Second, // which is why a Bucket needs no closing
	}}, nil
}

func (t *transport) RoundTrip(request *http.Request) (*http.Response, error) {
	ctx, cancel := context.WithCancelCause(request.Context())
	watchdog := func() *time.Timer { return time.AfterFunc(t.stallTimeout, func() { cancel(errStalled) }) }
	sending := watchdog()
	request = request.WithContext(ctx)
	if request.Body != nil {
		request.Body = &sentBody{request.Body, sending, t.stallTimeout}
	}
	response, err := t.next.RoundTrip(request)
	sending.Stop()
	if err == nil && request.Method == http.MethodGet && isForeign(response) {
		err = errors.Join(refusal("the answer, "+response.Status+", is not S3's; check archive.endpoint"), response.Body.Close())
	}
	if err != nil {
		cancel(nil)
		return nil, err
	}
	response.Body = &receivedBody{response.Body, watchdog, cancel}
	return response, nil
}

// isForeign tells a web server's answer, which the library would take for a missing object or an empty list.
func isForeign(response *http.Response) bool {
	kind := response.Header.Get("Content-Type")
	return response.StatusCode == http.StatusNotFound && !strings.Contains(kind, "xml") ||
		response.StatusCode == http.StatusOK && strings.HasPrefix(kind, "text/html")
}

// A sentBody is asked for more when the connection has taken the last.
type sentBody struct {
	io.ReadCloser
	watchdog *time.Timer
	timeout  time.Duration
}

func (b *sentBody) Read(p []byte) (int, error) {
	if b.watchdog.Stop() {
		b.watchdog.Reset(b.timeout)
	}
	return b.ReadCloser.Read(p)
}

// A receivedBody is timed only inside Read, since a slow reader is no stall.
type receivedBody struct {
	io.ReadCloser
	watchdog func() *time.Timer
	cancel   context.CancelCauseFunc
}

func (b *receivedBody) Read(p []byte) (int, error) {
	defer b.watchdog().Stop()
	return b.ReadCloser.Read(p)
}

func (b *receivedBody) Close() error {
	defer b.cancel(nil)
	return b.ReadCloser.Close()
}
