package s3test

import (
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"strings"
	"sync"

	"github.com/minio/minio-go/v7/pkg/signer"
)

// A Proxy passes requests on to the server, counts them, and lets faults befall them. Its URL is an endpoint.
type Proxy struct {
	*httptest.Server
	server *httputil.ReverseProxy

	mu       sync.Mutex
	rules    []rule
	requests map[string]int
}

type rule struct {
	operation string
	times     int
	fault     Fault
}

// A Fault handles a request in the proxy's place.
type Fault func(w http.ResponseWriter, r *http.Request, server http.Handler)

// For Inject and Requests.
const (
	Any    = "" // operation
	Always = -1 // times
)

// Proxy starts a proxy on loopback. The caller must Close it.
func (s *Server) Proxy() *Proxy {
	p := &Proxy{requests: map[string]int{}, server: &httputil.ReverseProxy{
		// The Host header stays, since it is signed.
		Rewrite: func(r *httputil.ProxyRequest) {
			r.Out.URL.Scheme, r.Out.URL.Host = "http", strings.TrimPrefix(s.URL, "http://")
		},
		Transport: &http.Transport{DisableCompression: true, MaxIdleConnsPerHost: 64},
		ErrorLog:  log.New(io.Discard, "", 0),
	}}
	p.Server = httptest.NewServer(p)
	return p
}

// Close ends the proxy, and the requests that it holds.
func (p *Proxy) Close() {
	p.CloseClientConnections()
	p.Server.Close()
	p.server.Transport.(*http.Transport).CloseIdleConnections()
}

// Inject makes fault befall the next requests of an operation, by S3's name, such as PutObject or UploadPart.
// Earlier rules come first.
func (p *Proxy) Inject(operation string, times int, fault Fault) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.rules = append(p.rules, rule{operation, times, fault})
}

// Heal drops all rules.
func (p *Proxy) Heal() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.rules = nil
}

// Requests returns how many of an operation have come.
func (p *Proxy) Requests(operation string) int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.requests[operation]
}

// ServeHTTP is the proxy, for those who want it behind another listener.
func (p *Proxy) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if fault := p.admit(operationOf(r)); fault != nil {
		fault(w, r, p.server)
	} else {
		p.server.ServeHTTP(w, r)
	}
}

func (p *Proxy) admit(operation string) Fault {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.requests[operation]++
	p.requests[Any]++
	for i, rule := range p.rules {
		if rule.times != 0 && (rule.operation == Any || rule.operation == operation) {
			p.rules[i].times--
			return rule.fault
		}
	}
	return nil
}

func operationOf(r *http.Request) string {
	switch query := r.URL.Query(); {
	case query.Has("list-type"):
		return "ListObjectsV2"
	case query.Has("uploads"):
		return "CreateMultipartUpload"
	case query.Has("uploadId"):
		return map[string]string{"PUT": "UploadPart", "POST": "CompleteMultipartUpload", "DELETE": "AbortMultipartUpload"}[r.Method]
	default:
		return r.Method[:1] + strings.ToLower(r.Method[1:]) + "Object"
	}
}

// Fail answers with one of S3's errors, such as 503 and SlowDown.
func Fail(status int, code string) Fault {
	return func(w http.ResponseWriter, r *http.Request, _ http.Handler) {
		_, _ = io.Copy(io.Discard, r.Body)
		w.Header().Set("Content-Type", "application/xml")
		w.WriteHeader(status)
		_, _ = fmt.Fprintf(w, "<Error><Code>%s</Code><Message>injected</Message></Error>", code)
	}
}

// Stall takes a request and says nothing until its caller leaves.
func Stall(_ http.ResponseWriter, r *http.Request, _ http.Handler) {
	_, _ = io.Copy(io.Discard, r.Body) // only then does net/http notice a closed connection
	<-r.Context().Done()
}

// LoseAnswer lets the server do its work, and then closes the connection.
func LoseAnswer(_ http.ResponseWriter, r *http.Request, server http.Handler) {
	server.ServeHTTP(httptest.NewRecorder(), r)
	panic(http.ErrAbortHandler)
}

// CutRequest gives the server the start of a request's body, and closes both connections.
func CutRequest(after int64) Fault {
	return func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		r.Body = io.NopCloser(io.LimitReader(r.Body, after))
		LoseAnswer(w, r, server)
	}
}

// CutAnswer closes the connection inside an answer's body, if that is long enough.
func CutAnswer(after int) Fault {
	return func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		server.ServeHTTP(&shortWriter{w, after, func() {}}, r)
	}
}

// StallAnswer stops inside an answer's body until the caller leaves.
func StallAnswer(after int) Fault {
	return func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		server.ServeHTTP(&shortWriter{w, after, func() { <-r.Context().Done() }}, r)
	}
}

type shortWriter struct {
	http.ResponseWriter
	left  int
	atEnd func()
}

func (w *shortWriter) Write(p []byte) (int, error) {
	n, err := w.ResponseWriter.Write(p[:min(len(p), w.left)])
	if w.left -= n; err == nil && n < len(p) {
		_ = http.NewResponseController(w.ResponseWriter).Flush()
		w.atEnd()
		panic(http.ErrAbortHandler)
	}
	return n, err
}

// Rewrite changes a request and signs it anew, to play a server that ignores a header or has other limits.
func Rewrite(change func(*http.Request)) Fault {
	return func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		change(r)
		r.Header.Del("Content-Length") // net/http writes its own
		server.ServeHTTP(w, signer.SignV4(*r, AccessKey, SecretKey, "", region))
	}
}
