// Package webtest owns the HTTP calls and reloads that the plugins' tests make of a node.
package webtest

import (
	"io"
	"net/http"
	"strings"
	"testing"
)

// No connection is kept, since the next call may find its node killed.
var client = &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}

// Try returns an answer's status and body, or else 0 and why no whole answer came.
func Try(t testing.TB, method, url, body string) (status int, answer string) {
	request, err := http.NewRequestWithContext(t.Context(), method, url, strings.NewReader(body))
	if err != nil {
		return 0, err.Error()
	}
	response, err := client.Do(request)
	if err != nil {
		return 0, err.Error()
	}
	defer response.Body.Close()
	data, err := io.ReadAll(response.Body)
	if err != nil {
		return 0, err.Error()
	}
	return response.StatusCode, string(data)
}

// Call is Try, and ends the test unless an answer came.
func Call(t testing.TB, method, url, body string) (status int, answer string) {
	t.Helper()
	if status, answer = Try(t, method, url, body); status == 0 {
		t.Fatal(answer)
	}
	return status, answer
}
