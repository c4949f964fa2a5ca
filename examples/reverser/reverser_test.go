package main

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/paygrid/paygrid/gridtest"
	"github.com/paygrid/paygrid/plugin"
)

func TestOnlyTheUnconfirmedHoldIsReleasedAlsoAfterACrash(t *testing.T) {
	released := make(chan string, 10)
	bank := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { released <- r.URL.Path }))
	defer bank.Close()
	cluster := gridtest.Start(t, gridtest.Options{
		Config:  "plugins: {reverser: {bank: " + bank.URL + ", confirm_within: 1h, per_merchant: 2}}",
		Plugins: func() []plugin.Plugin { return []plugin.Plugin{&Reverser{}} },
	})
	const hold = `{"merchant":"M1","amount":1200}`
	call := func(method, path, body string, want int) {
		t.Helper()
		request, _ := http.NewRequest(method, cluster.Leader("holds", "").URL()+path, strings.NewReader(body))
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			t.Fatal(err)
		}
		defer response.Body.Close()
		if response.StatusCode != want {
			t.Fatalf("%s %s: %s, want %d", method, path, response.Status, want)
		}
	}
	call("PUT", "/holds/paid", hold, http.StatusCreated)
	call("PUT", "/holds/forgotten", hold, http.StatusCreated)
	call("PUT", "/holds/third", hold, http.StatusTooManyRequests)
	if _, err := cluster.Reload("plugins: {reverser: {bank: " + bank.URL + ", confirm_within: 24h, per_merchant: 3}}"); err != nil {
		t.Fatal(err)
	}
	call("PUT", "/holds/third", hold, http.StatusCreated)
	call("POST", "/holds/forgotten/confirm", hold, http.StatusBadRequest)
	call("POST", "/holds/paid/confirm", "", http.StatusNoContent)

	cluster.Leader("holds", "").Kill()
	cluster.Advance(time.Hour)

	if path := <-released; path != "/holds/forgotten" {
		t.Fatalf("the bank released %s", path)
	}
	call("POST", "/holds/forgotten/confirm", "", http.StatusConflict)
	call("POST", "/holds/paid/confirm", "", http.StatusNoContent)
}
