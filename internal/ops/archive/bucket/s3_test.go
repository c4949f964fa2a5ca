package bucket

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/paygrid/paygrid/config"
	"github.com/paygrid/paygrid/internal/base/wait"
	"github.com/paygrid/paygrid/internal/testutil/must"
)

func TestThePartsHoldHundredsOfGigabytes(t *testing.T) {
	var total int64
	for number := 1; number <= maxParts; number++ {
		total += int64(partSize(number))
	}
	if partSize(1) < 5<<20 || partSize(maxParts) != 160<<20 || total>>30 != 820 {
		t.Errorf("parts of %d to %d bytes hold %d", partSize(1), partSize(maxParts), total)
	}
}

func TestAStrangeAnswerIsNeitherAMissingObjectNorAnEmptyList(t *testing.T) {
	for want, handler := range map[string]http.HandlerFunc{
		"404 Not Found, is not S3's": http.NotFound,
		"200 OK, is not S3's":        func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "<html></html>") },
		"token (hidden)": func(w http.ResponseWriter, r *http.Request) {
			http.Error(w, "token "+r.Header.Get("X-Amz-Security-Token"), http.StatusBadRequest)
		},
		`set archive.region to "eu-west-1"`: func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("X-Amz-Bucket-Region", "eu-west-1")
			w.WriteHeader(http.StatusBadRequest)
			_, _ = fmt.Fprint(w, "<Error><Code>AuthorizationHeaderMalformed</Code></Error>")
		},
	} {
		server := httptest.NewServer(handler)
		b := must.Get(Open(config.Archive{URL: "s3://pay", Endpoint: server.URL, AccessKey: "id", SecretKey: "hush", SessionToken: "quiet"}))
		_, read := get(t.Context(), b, "a")
		_, listed := list(t.Context(), b, "", "")
		says(t, read, want)
		says(t, listed, want)
		server.Close()
	}
}

// A slowPeer echoes a request, and pauses before each byte in both directions.
type slowPeer struct{ pause time.Duration }

func (p slowPeer) RoundTrip(r *http.Request) (*http.Response, error) {
	slow := func(from io.Reader) io.Reader {
		return readerFunc(func(buffer []byte) (int, error) {
			if !wait.For(r.Context(), p.pause) {
				return 0, r.Context().Err()
			}
			return iotest.OneByteReader(from).Read(buffer)
		})
	}
	body, err := io.ReadAll(slow(r.Body))
	return &http.Response{Body: io.NopCloser(slow(strings.NewReader(string(body))))}, err
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }

func TestOnlyALackOfProgressIsAStall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		echo := func(pause time.Duration) (string, error) {
			request := must.Get(http.NewRequest(http.MethodPut, "http://127.0.0.1/", strings.NewReader("slowly")))
			response, err := (&transport{slowPeer{pause}, time.Minute}).RoundTrip(request)
			if err != nil {
				return "", err
			}
			defer response.Body.Close()
			time.Sleep(time.Hour) // a busy reader
			body, err := io.ReadAll(response.Body)
			return string(body), err
		}
		if got, err := echo(59 * time.Second); got != "slowly" || err != nil {
			t.Errorf("got %q, %v", got, err)
		}
		if _, err := echo(61 * time.Second); err == nil {
			t.Error("a stall went unnoticed")
		}
	})
}
