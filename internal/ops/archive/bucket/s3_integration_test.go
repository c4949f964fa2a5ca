//go:build integration

package bucket

import (
	"context"
	"encoding/pem"
	"errors"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/minio/minio-go/v7"

	"github.com/paygrid/paygrid/config"
	"github.com/paygrid/paygrid/internal/testutil/must"
	"github.com/paygrid/paygrid/internal/testutil/s3test"
)

// A rig is a prefix of the server's bucket, reached through a proxy.
type rig struct {
	*s3
	*s3test.Proxy
	server *s3test.Server
}

func openS3(c config.Archive) *s3 {
	s := must.Get(Open(c)).(*s3)
	s.firstPause = time.Millisecond
	return s
}

// CheckS3 has the bucket's cases. It is exported so that they share a server with a cluster, which imports this package.
func CheckS3(t *testing.T, server *s3test.Server) {
	t.Run("conforms", func(t *testing.T) {
		t.Parallel()
		conform(t, func(t *testing.T) Bucket { return openS3(server.Archive(t.Name())) })
	})
	for name, check := range map[string]func(*testing.T, rig){
		"a small object takes one request":     oneRequest,
		"passing faults are outlasted":         outlastsFaults,
		"a lasting fault is named":             namesLastingFaults,
		"a lost answer leaves one object":      survivesLostAnswers,
		"a failed upload leaves no parts":      abortsUploads,
		"a cut download is resumed or fails":   resumesDownloads,
		"a stall ends and is repeated":         outlastsStalls,
		"a listing goes through its pages":     listsPages,
		"a server without conditions is fatal": refusesUnconditionalServers,
		"wrong settings are named":             namesWrongSettings,
		"a private authority can be trusted":   trustsTheCA,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			proxy := server.Proxy()
			defer proxy.Close()
			c := server.Archive(strings.ReplaceAll(name, " ", "-"))
			c.Endpoint = proxy.URL
			check(t, rig{openS3(c), proxy, server})
		})
	}
}

// twoParts is the least that needs them.
func twoParts() []byte { return large()[:partSize(1)+1] }

func oneRequest(t *testing.T, r rig) {
	put(t, r, "first")
	before := r.Requests(s3test.Any)
	put(t, r, "second")
	if n := r.Requests(s3test.Any); before != 3 || n != 4 {
		t.Errorf("%d requests with the probe's two, and then %d", before, n)
	}
}

func outlastsFaults(t *testing.T, r rig) {
	put(t, r, "first")
	r.uploads.verified.Store(true) // or the probe would take the faults
	r.Inject("PutObject", 1, s3test.Fail(409, codeConflict))
	r.Inject("PutObject", 1, s3test.CutRequest(2))
	r.Inject("UploadPart", 1, s3test.CutRequest(1<<20))
	r.Inject("CompleteMultipartUpload", 1, s3test.Fail(200, "InternalError"))
	for _, operation := range []string{"PutObject", "CreateMultipartUpload", "UploadPart", "GetObject", "ListObjectsV2", "DeleteObject"} {
		r.Inject(operation, 1, s3test.Fail(503, "SlowDown"))
	}
	put(t, r, "small")
	must.OK(t, r.Create(t.Context(), "large", unsized(twoParts())), r.Delete(t.Context(), "first"))
	holds(t, r, "small", []byte("small"))
	holds(t, r, "large", twoParts())
	if got := must.Get(list(t.Context(), r, "", "")); len(got) != 2 {
		t.Errorf("got %v", got)
	}
}

func namesLastingFaults(t *testing.T, r rig) {
	r.Inject(s3test.Any, s3test.Always, s3test.Fail(503, "SlowDown"))
	says(t, r.Create(t.Context(), "a", unsized(nil)), "throttling")
	r.Heal()
	r.Inject(s3test.Any, s3test.Always, s3test.Fail(403, "AccessDenied"))
	says(t, r.Delete(t.Context(), "a"), "s3:DeleteObject")
	if n := r.Requests(s3test.Any); n != maxAttempts+1 {
		t.Errorf("%d requests", n)
	}
}

func survivesLostAnswers(t *testing.T, r rig) {
	put(t, r, "first")
	r.uploads.verified.Store(true)
	r.Inject("PutObject", 1, s3test.LoseAnswer)
	is(t, r.Create(t.Context(), "small", unsized([]byte("mine"))), ErrExists)
	holds(t, r, "small", []byte("mine"))

	r.Inject("UploadPart", 1, s3test.LoseAnswer)
	r.Inject("CompleteMultipartUpload", 1, s3test.LoseAnswer)
	r.Inject("CompleteMultipartUpload", 1, s3test.Fail(404, "NoSuchUpload"))
	is(t, r.Create(t.Context(), "large", unsized(twoParts())), ErrExists)
	holds(t, r, "large", twoParts())
}

func abortsUploads(t *testing.T, r rig) {
	r.uploads.verified.Store(true)
	r.Inject("CompleteMultipartUpload", 1, s3test.Fail(409, codeConflict))
	says(t, r.Create(t.Context(), "a", unsized(twoParts())), "try again")

	ctx, cancel := context.WithCancel(t.Context())
	r.Inject("UploadPart", 1, func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		cancel()
		s3test.Stall(w, r, server)
	})
	is(t, r.Create(ctx, "a", unsized(twoParts())), context.Canceled)
	uploads := func() int {
		all := must.Get(r.server.Client.ListMultipartUploads(t.Context(), s3test.Bucket, r.prefix, "", "", "", 100))
		return len(all.Uploads)
	}
	if got := must.Get(list(t.Context(), r, "", "")); got != nil || uploads() != 0 {
		t.Errorf("left %v and %d uploads", got, uploads())
	}

	r.Inject("UploadPart", 1, s3test.Fail(403, "AccessDenied"))
	r.Inject("AbortMultipartUpload", 1, s3test.Fail(403, "AccessDenied"))
	says(t, r.Create(t.Context(), "a", unsized(twoParts())), "lifecycle rule")
	if uploads() != 1 {
		t.Errorf("%d uploads", uploads())
	}
}

func resumesDownloads(t *testing.T, r rig) {
	data := large()[:100_000]
	must.OK(t, r.Create(t.Context(), "a", unsized(data)))
	r.Inject("GetObject", s3test.Always, s3test.CutAnswer(len(data)/(2*maxAttempts)))
	holds(t, r, "a", data)

	for _, c := range []struct {
		want string
		then s3test.Fault
	}{
		{"unexpected EOF", s3test.CutAnswer(0)},
		{"does not send the rest", s3test.Rewrite(func(r *http.Request) { r.Header.Del("Range") })},
		{"was replaced", func(w http.ResponseWriter, request *http.Request, server http.Handler) {
			must.Get(r.server.Client.PutObject(t.Context(), s3test.Bucket, r.prefix+"a", unsized(large()[1:len(data)+1]), int64(len(data)), "", "", minio.PutObjectOptions{}))
			server.ServeHTTP(w, request)
		}},
	} {
		r.Heal()
		r.Inject("GetObject", 1, s3test.CutAnswer(1000))
		r.Inject("GetObject", s3test.Always, c.then)
		_, err := get(t.Context(), r, "a")
		says(t, err, c.want)
	}
}

func outlastsStalls(t *testing.T, r rig) {
	put(t, r, "first")
	r.transport.stallTimeout = time.Second
	r.Inject("PutObject", 1, s3test.Stall)
	r.Inject("GetObject", 1, s3test.StallAnswer(2))
	if err := r.Create(t.Context(), "a", unsized([]byte("stalled"))); !errors.Is(err, ErrExists) { // a busy machine stalls too
		must.OK(t, err)
	}
	holds(t, r, "a", []byte("stalled"))

	impatient := openS3(r.settings)
	impatient.transport.stallTimeout = 10 * time.Millisecond
	r.Inject(s3test.Any, s3test.Always, s3test.Stall)
	is(t, impatient.Delete(t.Context(), "a"), errStalled)
}

func listsPages(t *testing.T, r rig) {
	var want []Object
	for i := range 10 {
		name := "log/" + strconv.Itoa(i/3) + "/" + strconv.Itoa(i)
		put(t, r, name)
		want = append(want, Object{name, int64(len(name))})
	}
	put(t, r, "log/1x/a")
	must.OK(t, r.Delete(t.Context(), "log/1x/a")) // which leaves SeaweedFS with an empty directory
	query := func(key, value string) s3test.Fault {
		return s3test.Rewrite(func(r *http.Request) {
			values := r.URL.Query()
			values.Set(key, value)
			r.URL.RawQuery = values.Encode()
		})
	}
	r.Inject("ListObjectsV2", 2, query("max-keys", "2"))
	r.Inject("ListObjectsV2", 1, s3test.CutAnswer(200))
	r.Inject("ListObjectsV2", s3test.Always, query("max-keys", "2"))
	if got, err := list(t.Context(), r, "log/", want[0].Name); err != nil || !slices.Equal(got, want[1:]) || r.Requests("ListObjectsV2") < 6 {
		t.Errorf("got %v, %v in %d requests", got, err, r.Requests("ListObjectsV2"))
	}

	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var last error
	for _, last = range r.List(ctx, "", "") {
		cancel()
	}
	is(t, last, context.Canceled)

	r.Heal()
	r.Inject("ListObjectsV2", 1, query("start-after", ""))
	_, err := list(t.Context(), r, "log/", want[5].Name)
	says(t, err, "needs names in order")
}

func refusesUnconditionalServers(t *testing.T, r rig) {
	ignore := s3test.Rewrite(func(r *http.Request) { r.Header.Del("If-None-Match") })
	r.Inject("PutObject", s3test.Always, ignore)
	says(t, r.Create(t.Context(), "a", unsized(nil)), "ignores If-None-Match on PutObject")
	r.Heal()
	r.Inject("CompleteMultipartUpload", s3test.Always, ignore)
	says(t, r.Create(t.Context(), "a", unsized(twoParts())), "ignores If-None-Match on CompleteMultipartUpload")
	if got := must.Get(list(t.Context(), r, "", "")); got != nil {
		t.Errorf("wrote %v", got)
	}
}

func namesWrongSettings(t *testing.T, r rig) {
	for want, spoil := range map[string]func(*config.Archive){
		"check archive.access_key": func(c *config.Archive) { c.AccessKey = "other" },
		"check archive.secret_key": func(c *config.Archive) { c.SecretKey = "other" },
		"create the bucket":        func(c *config.Archive) { c.URL = "s3://missing" },
	} {
		c := r.settings
		spoil(&c)
		b := openS3(c)
		_, read := get(t.Context(), b, "a")
		_, listed := list(t.Context(), b, "", "")
		says(t, read, want)
		says(t, listed, want)
		if want != "create the bucket" { // which SeaweedFS does by itself for an administrator
			says(t, b.Create(t.Context(), "a", unsized(nil)), want)
		}
	}
}

func trustsTheCA(t *testing.T, r rig) {
	secure := httptest.NewUnstartedServer(r.Proxy)
	secure.Config.ErrorLog = log.New(io.Discard, "", 0)
	secure.StartTLS()
	defer secure.Close()
	c := r.settings
	c.Endpoint = secure.URL
	says(t, openS3(c).Create(t.Context(), "a", unsized(nil)), "archive.ca")

	c.CA = filepath.Join(t.TempDir(), "ca.pem")
	must.OK(t, os.WriteFile(c.CA, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: secure.Certificate().Raw}), 0o600))
	put(t, openS3(c), "a")
	holds(t, openS3(c), "a", []byte("a"))
}
