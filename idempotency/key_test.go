package idempotency_test

import (
	"errors"
	"net/http"
	"strings"
	"testing"

	"github.com/paygrid/paygrid/idempotency"
)

func TestKeysComeQuotedOrBare(t *testing.T) {
	longest := strings.Repeat("k", 255)
	for header, want := range map[string]string{
		`abc`: "abc", `"abc"`: "abc", `"a\"b\\c"`: `a"b\c`, `a b`: "a b", longest: longest, `"` + longest + `"`: longest,
	} {
		if got, err := idempotency.Key(&http.Request{Header: http.Header{"Idempotency-Key": {header}}}); got != want || err != nil {
			t.Errorf("%s: got %q, %v", header, got, err)
		}
	}
	for _, headers := range [][]string{nil, {""}, {`""`}, {`"abc`}, {`"a"b`}, {`"a\n"`}, {`"a\`}, {"clé"}, {longest + "k"}, {"a", "b"}} {
		if _, err := idempotency.Key(&http.Request{Header: http.Header{"Idempotency-Key": headers}}); !errors.Is(err, idempotency.ErrKey) {
			t.Errorf("%q: got %v", headers, err)
		}
	}
}
