package listeners

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/paygrid/paygrid/internal/base/clock"
	"github.com/paygrid/paygrid/internal/fsm/catalog"
	"github.com/paygrid/paygrid/internal/kv/api"
)

func TestEachAnswerOfAWebhookHasAnOutcome(t *testing.T) {
	t.Parallel()
	const endless = "\r\nContent-Length: 999999999999"
	for answer, want := range map[string]string{
		"202 Accepted" + endless:                                     "done",
		"103 Early Hints\r\n\r\nHTTP/1.1 204 No Content":             "done",
		"500 Oops" + endless:                                         "after 0s",
		"101 Switching\r\nConnection: Upgrade\r\nUpgrade: websocket": "after 0s",
		"200 OK\r\nX: " + strings.Repeat("x", 2*maxHeaders):          "headers exceeded",
		"308 Moved\r\nLocation: /elsewhere":                          "set webhook to the final address",
		"410 Gone":                                                   "dead: the webhook answered 410 Gone: set webhook to another address",
		"425 Too Early":                                              "after 0s",
		"403 Slow Down\r\nRetry-After: 1.5":                          "after 1.5s",
		"503 Busy\r\nRetry-After: 99999999999999999999999":           "after 24h0m0s",
		"503 Busy\r\nRetry-After: Fri, 31 Dec 9999 23:59:59 GMT":     "after 24h0m0s",
		"503 Busy\r\nRetry-After: NaN":                               "after 0s",
	} {
		t.Run(fmt.Sprintf("%.30s", answer), func(t *testing.T) {
			t.Parallel()
			server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
				connection, _, _ := http.NewResponseController(w).Hijack()
				defer connection.Close()
				_, _ = io.WriteString(connection, "HTTP/1.1 "+answer+"\r\n\r\n")
				_, _ = io.Copy(io.Discard, connection) // its body never ends
			}))
			defer server.Close()
			w := webhook{client: newWebhookClient(), clock: clock.New(), subscription: &catalog.Subscription{}}
			defer w.client.CloseIdleConnections()
			w.subscription.Webhook, w.subscription.Timeout, w.subscription.Retry.Attempts = server.URL, time.Hour, 3

			err := w.deliver(t.Context(), []api.Delivery{{ID: "id"}})
			got := fmt.Sprint(err)
			if later, ok := errors.AsType[*api.LaterError](err); ok {
				got = fmt.Sprintf("after %v: %v", later.After, later.Err)
			} else if dead, ok := errors.AsType[*api.GiveUpError](err); ok {
				got = fmt.Sprint("dead: ", dead.Err)
			} else if err == nil {
				got = "done"
			}
			if !strings.Contains(got, want) {
				t.Errorf("got %s, want %s", got, want)
			}
		})
	}
}
