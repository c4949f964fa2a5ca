package audit_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/paygrid/paygrid/gridtest"
	"github.com/paygrid/paygrid/internal/kv/api"
	"github.com/paygrid/paygrid/internal/testutil/leaks"
	"github.com/paygrid/paygrid/internal/testutil/must"
)

func TestMain(m *testing.M) { leaks.Check(m) }

const (
	root, shop = "the-secret-of-root", "the-secret-of-shop"
	tokens     = `security: {tokens: [{name: root, role: admin, secret: ` + root + `}, {name: shop, role: write, secret: ` + shop + "}]}\n"
	card       = "4111111111111111"
)

// A site calls one node.
type site struct {
	t    *testing.T
	node *gridtest.Node
}

func (s site) try(secret, line, body string) (status int, answer string, _ error) {
	method, path, _ := strings.Cut(line, " ")
	request := must.Get(http.NewRequestWithContext(s.t.Context(), method, s.node.URL()+path, strings.NewReader(body)))
	request.Header.Set("Authorization", "Bearer "+secret)
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return 0, "", err
	}
	defer response.Body.Close()
	data, err := io.ReadAll(response.Body)
	return response.StatusCode, string(data), err
}

// do sends "METHOD /path", and returns the answer, which must have the status.
func (s site) do(status int, secret, line, body string) string {
	s.t.Helper()
	got, answer, err := s.try(secret, line, body)
	if err != nil || got != status {
		s.t.Fatalf("%s: %d %.300s, %v; want %d", line, got, answer, err, status)
	}
	return answer
}

// search waits until no node keeps a record back, as one may after a slow commit.
func (s site) search(query string) (page api.AuditPage) {
	s.t.Helper()
	gridtest.Eventually(s.t, "all records to be shipped", func() bool {
		page = api.AuditPage{}
		must.OK(s.t, json.Unmarshal([]byte(s.do(200, root, "GET /v1/audit?"+query, "")), &page))
		return page.Waiting == 0 && page.Unasked == nil
	})
	return page
}

// finds compares the records of a search, newest first, with their summaries.
func (s site) finds(query string, want ...string) {
	s.t.Helper()
	var got []string
	for _, r := range s.search(query).Records {
		parts := []string{r.Token, r.Action, r.Target, r.Outcome, r.Error, r.Currency}
		if r.Amount != 0 {
			parts = append(parts, fmt.Sprint(r.Amount))
		}
		for _, c := range r.Changes {
			parts = append(parts, fmt.Sprintf("%s:%s>%s", c.Key, c.Old, c.New))
		}
		got = append(got, strings.Join(strings.Fields(strings.Join(parts, " ")), " "))
	}
	if got, want := strings.Join(got, "\n"), strings.Join(want, "\n"); got != want {
		s.t.Errorf("%s found:\n%s\nwant:\n%s", query, got, want)
	}
}

func (s site) pay(id, more string) {
	s.t.Helper()
	s.do(201, shop, "POST /v1/card/payments", fmt.Sprintf(
		`{"id":%q,"system":"s","merchant":"M1","amount":1000,"currency":"JPY","card":{"number":%q,"expiry":"4912"}%s}`, id, card, more))
}
