package plugin_test

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/paygrid/paygrid/grid"
	"github.com/paygrid/paygrid/plugin"
)

func TestABodyWithAByteOrderMarkIsReadLikeOneWithout(t *testing.T) {
	for _, body := range []string{`"a"`, "\ufeff\"a\"\r\n", "\xff\xfe\"\x00a\x00\"\x00"} {
		var got string
		if err := plugin.ReadJSON(httptest.NewRequest(http.MethodPut, "/", strings.NewReader(body)), &got); err != nil || got != "a" {
			t.Errorf("%q: got %q, %v", body, got, err)
		}
	}
}

func TestABodyPastItsLimitIsTooLarge(t *testing.T) {
	request := httptest.NewRequest(http.MethodPut, "/", strings.NewReader(`"abcdefgh"`))
	request.Body = http.MaxBytesReader(nil, request.Body, 5)
	if err := plugin.ReadJSON(request, new(string)); !errors.Is(err, grid.ErrTooLarge) {
		t.Errorf("got %v", err)
	}
}
