package httpjson

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/paygrid/paygrid/plugins/cardpay/acquirer"
)

func TestEachAnswerIsUnderstoodOrDecidesNothingAndIsReported(t *testing.T) {
	const undecided, approved, declined = acquirer.Undecided, acquirer.Approved, acquirer.Declined
	a := acquirer.Authorization{SendBy: time.Now().Add(time.Hour), Payment: acquirer.Payment{
		Message: acquirer.Message{Reference: "635900000001"}, ID: "p1", Merchant: "M1", Amount: 10000, Currency: "JPY",
		Card: acquirer.Card{Number: "4111111111111111"},
	}}
	for _, c := range []struct {
		status    int
		body      string
		unchecked []string
		want      acquirer.Outcome
		told      string // the mismatch, or the kind of report
	}{
		{200, `{"result":"approved","reference":635900000001,"payment_id":"p1","merchant":"M1","amount":"10000","currency":"jpy"}`, nil, approved, ""},
		{201, `{"Result":"approved","code":0,"amount":null,"card":{"number":"411111******1111"},"note":"` + "\x8f\xb3" + `"}`, nil, approved, ""},
		{200, `{"result":"approved","card":{"brand":"visa"}}`, nil, approved, ""},
		{409, `{"result":"approved"}`, nil, approved, ""},
		{402, `{"result":"declined","amount":0}`, nil, declined, ""},
		{200, `{"result":"approved","reference":"theirs"}`, []string{"reference"}, approved, ""},
		{200, `{"result":"approved","reference":"theirs"}`, nil, undecided, "another reference"},
		{200, `{"result":"approved","amount":500}`, nil, undecided, "another amount"},
		{200, `{"result":"approved","amount":{"value":10000}}`, nil, undecided, "another amount"},
		{200, `{"result":"approved","code":"10","amount":10000}`, nil, undecided, "only a part of the amount"},
		{200, `{"result":"approved","code":"10"}`, []string{"code"}, approved, ""},
		{200, `{"result":"approved","amount":10000,"approved_amount":500}`, nil, undecided, "another approved_amount"},
		{200, `{"result":"partially_approved"}`, nil, undecided, "unknown_code"},
		{404, `<html>`, nil, undecided, "unreadable"},
		{200, `{"result":"approved","currency":"USD"}`, nil, undecided, "another currency"},
		{200, `{"result":"approved","merchant":"M2"}`, nil, undecided, "another merchant"},
		{200, `{"result":"approved","card":"************4444"}`, nil, undecided, "another card"},
		{200, `{"result":"declined","payment_id":"p2"}`, nil, undecided, "another payment_id"},
		{401, `{"result":"approved"}`, nil, undecided, "HTTP status 401"},
		{200, `{"result":"pending"}`, nil, undecided, "unknown_code"},
		{429, `{"error":"slow down"}`, nil, undecided, "unknown_code"},
		{200, `null`, nil, undecided, "unknown_code"},
		{204, ``, nil, undecided, "unreadable"},
		{200, `<html>`, nil, undecided, "unreadable"},
		{503, `{"result":"approved"}`, nil, undecided, "unreadable"},
		{200, `{"result":"approved","note":"` + strings.Repeat("x", maxAnswer) + `"}`, nil, undecided, "unreadable"},
	} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(c.status)
			_, _ = io.WriteString(w, c.body)
		}))
		told := ""
		client, err := NewClient(acquirer.Environment{Address: server.URL, Unexpected: func(kind, _ string, _ ...any) { told += kind }}, nil, nil, c.unchecked...)
		if err != nil {
			t.Fatal(err)
		}
		got, err := client.Authorize(t.Context(), a)
		if told += got.Mismatch; got.Outcome != c.want || !strings.HasSuffix(told, c.told) || c.told == "" && (told != "" || err != nil) {
			t.Errorf("%d %.100s gave %+v, %v, and told %q", c.status, c.body, got, err, told)
		}
		server.Close()
	}
	if _, err := NewClient(acquirer.Environment{Address: "http://127.0.0.1:1"}, nil, nil, "total"); err == nil || !strings.Contains(err.Error(), "total") {
		t.Errorf("an unknown name under unchecked gave %v", err)
	}
}
