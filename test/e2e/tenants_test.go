//go:build linux

package e2e

import (
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/paygrid/paygrid/client"
	"github.com/paygrid/paygrid/grid"
	"github.com/paygrid/paygrid/internal/kv/api"
	"github.com/paygrid/paygrid/internal/testutil/must"
)

func TestATenantIsShownAndMovesNothingOfAnother(t *testing.T) {
	startsProcesses(t)
	n := startTenancy(t)
	before := n.state(t)
	for token := range otherTenants {
		t.Run(token, func(t *testing.T) {
			n.tryEveryRoute(t, token)
			n.tryOtherPorts(t, token)
		})
	}
	if after := n.state(t); !slices.Equal(before, after) {
		t.Errorf("the victim had\n%s\nand now has\n%s", before, after)
	}
	n.as("owner").want(t, 201, "POST /v1/card/payments", paymentFor("again", "victim-system", "victim-shop", `"card_token":"`+n.savedCard+`"`))

	t.Run("the commands show a tenant its own payments", func(t *testing.T) {
		sh := append(shellFor(n.url), "PAYGRID_TOKEN="+n.as("by-system").token)
		for _, args := range [][]string{{"payment", "list"}, {"payment", "export"}, {"payment", "show", "of-by-system"}} {
			if printed := sh.run(t, 0, args...); !strings.Contains(printed, "of-by-system") || n.secretIn(printed, "") != "" {
				t.Errorf("%q printed:\n%s", args, printed)
			}
		}
		sh.run(t, 1, "payment", "show", "victim-held")
	})
}

// tryEveryRoute takes the routes from the node, so that a new one is tried without a change here.
func (n *tenancy) tryEveryRoute(t *testing.T, token string) {
	type operation struct{ Parameters []struct{ Name, In string } }
	paths := decoded[struct {
		Paths map[string]map[string]operation
	}](t, n.as(token).want(t, 200, "GET /openapi.json", "")).Paths
	if paths["/v1/card/payments/{id}"] == nil || paths["/v1/qr/merchants/{id}"] == nil {
		t.Fatal("the plugins' routes are not described")
	}
	paths["/console/status"] = map[string]operation{"get": {}}
	for pattern, operations := range paths {
		for method, described := range operations {
			for _, path := range n.fill(pattern) {
				n.tryRoute(t, token, strings.ToUpper(method)+" "+path, path != pattern)
			}
			for _, parameter := range described.Parameters {
				if method != "get" || parameter.In != "query" || strings.Contains(pattern, "{") {
					continue
				}
				for _, value := range []string{"victim-system", "victim-shop", "other-system", "held", "1000", "1111", "true", ""} {
					n.ask(t, token, "GET "+pattern+"?"+parameter.Name+"="+value, "")
				}
			}
		}
	}
}

var wildcard = regexp.MustCompile(`\{\w+\}`)

// fill returns a pattern with everything of the victim's that its wildcards can stand for.
func (n *tenancy) fill(pattern string) (paths []string) {
	name := wildcard.FindString(pattern)
	if name == "" {
		return []string{pattern}
	}
	values, known := map[string][]string{"{map}": n.maps, "{queue}": n.queues, "{listener}": n.listeners, "{key}": {"victim-held"}}[name]
	if !known {
		values = append([]string{"victim-shop"}, n.secrets...)
	}
	for _, value := range values {
		paths = append(paths, n.fill(strings.Replace(pattern, name, value, 1))...)
	}
	return paths
}

// bodies must get every route past the check of its input.
func (n *tenancy) bodies(token string) []string {
	system, merchant := otherTenants[token][0], otherTenants[token][1]
	return []string{
		`{"id":"new","amount":1}`, `{"id":"victim-refund","amount":1}`,
		paymentFor("new", "victim-system", "victim-shop", testCard),
		paymentFor("victim-authorized", "victim-system", "victim-shop", testCard),
		paymentFor("victim-authorized", system, merchant, testCard),
		paymentFor("new", system, merchant, `"card_token":"`+n.savedCard+`"`),
		`{"operations":[{"op":"get","map":"cardpay.payments","key":"victim-held"}]}`,
		`{"operations":[{"op":"check","map":"cardpay.payments","key":"victim-held","if_present":true}]}`,
		`{"operations":[{"op":"enqueue","queue":"qr-shop-notices","value":1}]}`,
	}
}

// tryRoute lets only a list succeed. A path that names something of the victim's must not even admit that it exists.
func (n *tenancy) tryRoute(t *testing.T, token, request string, names bool) {
	isRefusal := func(status int) bool {
		return status == http.StatusUnauthorized || status == http.StatusForbidden || status == http.StatusNotFound
	}
	status := n.ask(t, token, request, "")
	if isRefusal(status) || !names && strings.HasPrefix(request, "GET ") {
		return
	}
	statuses := []int{status}
	for _, body := range n.bodies(token) {
		statuses = append(statuses, n.ask(t, token, request, body))
	}
	if !slices.ContainsFunc(statuses, isRefusal) || slices.ContainsFunc(statuses, func(status int) bool {
		return status/100 != 4 || names && status != http.StatusBadRequest && !isRefusal(status)
	}) {
		t.Fatalf("%s gave %v, without a body and with each of bodies", request, statuses)
	}
}

// ask ends the test at a fault, since each watch that is let through would last until the timeout.
func (n *tenancy) ask(t *testing.T, token, request, body string) int {
	status, answer := n.as(token).try(request, body)
	if status == 0 || n.secretIn(answer, request+body) != "" {
		t.Fatalf("%s %s gave %d %.500s", request, body, status, answer)
	}
	return status
}

func (n *tenancy) tryOtherPorts(t *testing.T, token string) {
	secret := n.as(token).token
	redis, hazelcast := redisAt(t, n.respAddr, nil), hazelcastAt(t, n.hazelcastAddr, nil, secret)
	wantText(t, redis("AUTH", secret), "+OK")
	remote, err := client.Connect(t.Context(), client.Options{Servers: []string{n.url}, Token: secret})
	must.OK(t, err)
	defer remote.Close()

	// The map that one token names shows that each port would serve a call.
	for _, name := range append([]string{"orders"}, n.maps...) {
		check := func(call string, done, refused bool) {
			if allowed := name == "orders" && token == "by-merchant"; allowed && !done || !allowed && !refused {
				t.Errorf("%s on %s: done is %v, and refused is %v", call, name, done, refused)
			}
		}
		key := name + ":victim-held"
		for _, command := range [][]string{{"EXISTS", key}, {"GET", key}, {"DEL", key}, {"KEYS", name + ":*"}, {"GRID.COUNT", name}} {
			reply := redis(command...)
			check("Redis "+command[0], reply[0] != '-', strings.HasPrefix(reply, "-NOPERM"))
		}
		for _, action := range []string{"read:", "write:"} {
			done := hazelcast(action, name)
			check("Hazelcast "+action, done, !done)
		}
		m := grid.NewMap[string, []byte](remote.Grid(), name)
		_, _, getErr := m.Get(t.Context(), "victim-held")
		_, countErr := m.Count(t.Context())
		_, removeErr := m.Remove(t.Context(), "victim-held")
		watch, watchErr := m.Watch(t.Context())
		if watchErr == nil {
			watch.Close()
		}
		for i, err := range []error{getErr, countErr, removeErr, watchErr} {
			check(fmt.Sprint("the Go client's call ", i), err == nil, errors.Is(err, api.ErrForbidden))
		}
	}
	wantText(t, redis("DBSIZE"), ":0\r\n")
	for _, name := range n.queues {
		if _, err := grid.NewQueue[int](remote.Grid(), name).Enqueue(t.Context(), grid.Task[int]{}); !errors.Is(err, api.ErrForbidden) {
			t.Errorf("a task for %s: %v", name, err)
		}
	}
}
