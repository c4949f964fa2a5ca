package httpjson

import (
	"io"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/paygrid/paygrid/plugins/cardpay/acquirer"
)

func clientOf(t *testing.T, handler http.Handler) *Client {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	client, err := NewClient(acquirer.Environment{Address: server.URL, Unexpected: func(string, string, ...any) {}}, nil, nil)
	if err != nil {
		t.Fatal(err)
	}
	return client
}

func TestAnAcquirerWithOnlyThePlainPathsActsOnNothingElse(t *testing.T) {
	routes := http.NewServeMux()
	for _, path := range []string{"/authorizations", "/reversals", "/refunds"} {
		routes.HandleFunc(path, func(http.ResponseWriter, *http.Request) { t.Errorf("%s was called", path) })
	}
	client, hold := clientOf(t, routes), acquirer.Payment{Amount: 500, Hold: true}
	for _, p := range []acquirer.Payment{hold, {Amount: 0}, {Amount: 500, MerchantInitiated: true}} {
		got, err := client.Authorize(t.Context(), acquirer.Authorization{Payment: p, SendBy: time.Now().Add(time.Hour)})
		if err != nil || got != (acquirer.Answer{Outcome: acquirer.Declined, Code: "40"}) {
			t.Errorf("%+v gave %+v, %v", p, got, err)
		}
	}
	if got, err := client.Capture(t.Context(), acquirer.Capture{Payment: hold, Amount: 100}); err == nil {
		t.Errorf("a capture gave %+v", got)
	}
	if got, err := client.Release(t.Context(), acquirer.Release{Reversal: acquirer.Reversal{Payment: hold}, Captured: 100}); err == nil {
		t.Errorf("a release gave %+v", got)
	}
}

func TestEachCallHasItsOwnKeyAndOnlyItsOwnFields(t *testing.T) {
	calls := make(chan string, 1)
	client := clientOf(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		calls <- r.Header.Get("Idempotency-Key") + " " + string(body)
		_, _ = io.WriteString(w, `{"result":"approved","captured_amount":100}`)
	}))
	sends := func(want string, outcome acquirer.Outcome) func(acquirer.Answer, error) {
		return func(answer acquirer.Answer, err error) {
			if t.Helper(); err != nil || answer.Outcome != outcome {
				t.Fatalf("got %+v, %v", answer, err)
			}
			if got := <-calls; got != want {
				t.Errorf("sent %s; want %s", got, want)
			}
		}
	}
	p := acquirer.Payment{Message: acquirer.Message{Reference: "1"}, ID: "p", Merchant: "M", Amount: 500, Currency: "JPY"}
	const whole = `{"reference":"1","payment_id":"p","merchant":"M","amount":500,"currency":"JPY"`
	sends(`authorizations-1 `+whole+`,"card":{"number":"","expiry":""}}`, acquirer.Approved)(
		client.Authorize(t.Context(), acquirer.Authorization{Payment: p, SendBy: time.Now().Add(time.Hour)}))
	sends(`captures-2 {"reference":"2","original_reference":"1","payment_id":"p","merchant":"M","amount":100,"currency":"JPY","final":false}`, acquirer.Approved)(
		client.Capture(t.Context(), acquirer.Capture{Message: acquirer.Message{Reference: "2"}, Amount: 100, Payment: p}))
	sends(`releases-1-100 `+whole+`,"captured_amount":100}`, acquirer.Approved)(
		client.Release(t.Context(), acquirer.Release{Reversal: acquirer.Reversal{Payment: p}, Captured: 100}))
	sends(`releases-1-50 `+whole+`,"captured_amount":50}`, acquirer.Undecided)(
		client.Release(t.Context(), acquirer.Release{Reversal: acquirer.Reversal{Payment: p}, Captured: 50}))
}
