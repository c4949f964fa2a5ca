package node_test

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/paygrid/paygrid/config"
	"github.com/paygrid/paygrid/gridtest"
	"github.com/paygrid/paygrid/internal/testutil/must"
	"github.com/paygrid/paygrid/node"
	"github.com/paygrid/paygrid/plugin"
)

type multitenant struct{ scripted }

func (multitenant) SharedQueues() []string { return []string{"notices"} }

func TestCheckRefusesATenantWhatItCannotBeGiven(t *testing.T) {
	plugins := []plugin.Plugin{multitenant{scripted{name: "shop"}}, scripted{name: "plain"}}
	for keys, want := range map[string]string{
		"plugins: [shop], maps: [orders, notices], queues: [mail]": "",
		"plugins: [shop], maps: [shop.payments]":                   "shop.payments holds plugin shop's data",
		"plugins: [shop], queues: [plain.work]":                    "plain.work holds plugin plain's data",
		"plugins: [shop], queues: [notices]":                       "notices holds plugin shop's data",
		"plugins: [shop, plain]":                                   `"plain" is none of this binary's plugins that keep tenants apart, which are ["shop"]`,
	} {
		err := node.Check(lone(t, "security: {tokens: {name: a, role: read, secret: a-0123456789abcdef, systems: a, "+keys+"}}"), plugins)
		if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", keys, err, want)
		}
	}
}

const tenantTokens = `
security:
  tokens:
    - {name: staff, role: write, secret: staff-0123456789ab}
    - {name: bare, role: write, secret: bare-0123456789ab, systems: [a]}
    - {name: named, role: write, secret: named-0123456789ab, merchants: [M1], plugins: [shop], maps: [orders, holds], queues: [mail, work]}
`

// startShop returns a function that checks a token's request. The plugins' routes answer with their Caller.
func startShop(t *testing.T, yaml string) func(token, pattern string, status int, part string) {
	who := func(w http.ResponseWriter, r *http.Request) {
		plugin.WriteJSON(w, http.StatusOK, plugin.CallerOf(r.Context()))
	}
	shop := func(ctx context.Context, host plugin.Host) error {
		if host.Route(plugin.Route{Pattern: "GET /both", Tenants: true, Public: true, Handler: who}) == nil {
			return errors.New("a Public route was taken for Tenants")
		}
		return errors.Join(
			host.DeclareMap(ctx, "holds", config.Map{}), host.DeclareQueue(ctx, "work", config.Queue{}),
			host.Route(plugin.Route{Pattern: "GET /own", Tenants: true, Handler: who}),
			host.Route(plugin.Route{Pattern: "GET /all", Handler: who}),
			host.Route(plugin.Route{Pattern: "GET /public", Public: true, Handler: who}),
		)
	}
	other := func(_ context.Context, host plugin.Host) error {
		return host.Route(plugin.Route{Pattern: "GET /other", Tenants: true, Handler: who})
	}
	url := gridtest.Start(t, gridtest.Options{Nodes: 1, Config: yaml, Plugins: func() []plugin.Plugin {
		return []plugin.Plugin{multitenant{scripted{"shop", &journal{}, shop}}, multitenant{scripted{"other", &journal{}, other}}}
	}}).Node(0).URL()
	return func(token, pattern string, status int, part string) {
		t.Helper()
		method, path, _ := strings.Cut(pattern, " ")
		request, err := http.NewRequestWithContext(t.Context(), method, url+path, nil)
		must.OK(t, err)
		request.Close = true
		request.Header.Set("Authorization", "Bearer "+token+"-0123456789ab")
		response, err := http.DefaultClient.Do(request)
		must.OK(t, err)
		defer response.Body.Close()
		answer, err := io.ReadAll(response.Body)
		if err != nil || response.StatusCode != status || !strings.Contains(string(answer), part) {
			t.Errorf("%s, %s: got %d %s, %v; want %d %s", token, pattern, response.StatusCode, answer, err, status, part)
		}
	}
}

const nobody = `{"Name":"","Systems":null,"Merchants":null}`

func TestATenantReachesOnlyRoutesForTenantsAndWhatNoPluginOwns(t *testing.T) {
	t.Parallel()
	want := startShop(t, tenantTokens)
	want("staff", "GET /all", 200, `{"Name":"staff","Systems":null,"Merchants":null}`)
	want("bare", "GET /own", 200, `{"Name":"bare","Systems":["a"],"Merchants":null}`)
	want("named", "GET /own", 200, `{"Name":"named","Systems":null,"Merchants":["M1"]}`)
	want("named", "GET /public", 200, nobody)
	want("bare", "GET /other", 200, "bare")
	want("named", "GET /other", 403, "reaches only")

	for _, pattern := range []string{"GET /v1/maps/orders/count", "POST /v1/maps/orders/locks/k?lease=1s"} {
		want("named", pattern, 200, "")
		want("bare", pattern, 403, "bound to systems or merchants")
	}
	want("named", "POST /v1/queues/mail/tasks", 400, "expected a task")
	for _, pattern := range []string{"GET /v1/maps/holds/count", "GET /v1/maps/holds%23locks/count", "POST /v1/queues/work/claim", "GET /v1/queues/work/dead"} {
		want("named", pattern, 403, "belongs to plugin shop")
		want("bare", pattern, 403, "bound to systems or merchants")
	}
	for _, token := range []string{"bare", "named"} {
		want(token, "GET /all", 403, "bound to systems or merchants")
		want(token, "GET /metrics", 403, "bound to systems or merchants")
		want(token, "GET /v1/queues", 200, `{"queues":[]}`)
	}
}

func TestWithoutTokensTheCallerIsZero(t *testing.T) {
	t.Parallel()
	startShop(t, "")("any", "GET /own", 200, nobody)
}
