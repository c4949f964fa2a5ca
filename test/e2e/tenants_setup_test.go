//go:build linux

package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/paygrid/paygrid/internal/dev/localcluster"
	"github.com/paygrid/paygrid/internal/server/httpapi"
	"github.com/paygrid/paygrid/internal/testutil/must"
)

const tenantsConfig = `
cluster: {shards: 1}
maps: {orders: {}}
plugins:
  cardpay:
    confirm_within: 1h
    acquirers: [{name: main, protocol: simulated, timeout: 1m}]
    clearing: {webhook: "%[1]s/absent", retry: {attempts: 1}}
  qrpay:
    wallet: {url: "%[1]s", timeout: 50s}
    tokens: {jwks_url: "%[1]s/jwks.json", issuer: paygrid-simulator, audience: qrpay}
security:
  tokens:
    - {name: admin, role: admin, secret: admin-0123456789ab}
    - {name: owner, role: write, secret: owner-0123456789ab, systems: [victim-system], merchants: [victim-shop]}
    - {name: by-system, role: write, secret: by-system-0123456789ab, systems: [other-system]}
    - {name: by-merchant, role: write, secret: by-merchant-0123456789ab, merchants: [other-shop], plugins: [cardpay, qrpay], maps: [orders]}
    - {name: same-system, role: write, secret: same-system-0123456789ab, systems: [victim-system], merchants: [other-shop]}
    - {name: same-merchant, role: write, secret: same-merchant-0123456789ab, systems: [other-system], merchants: [victim-shop]}
`

const testCard = `"card":{"number":"4111111111111111","expiry":"4012"}`

// otherTenants are the tokens that own nothing of the victim's, each with a system and a merchant that it may use.
var otherTenants = map[string][2]string{
	"by-system": {"other-system", "victim-shop"}, "by-merchant": {"victim-system", "other-shop"},
	"same-system": {"victim-system", "other-shop"}, "same-merchant": {"other-system", "victim-shop"},
}

func paymentFor(id, system, merchant, rest string) string {
	return fmt.Sprintf(`{"id":%q,"system":%q,"merchant":%q,"amount":1000,"currency":"JPY",%s}`, id, system, merchant, rest)
}

// A tenancy is a node on which one tenant, the victim, has something of every kind.
type tenancy struct {
	*server
	savedCard    string
	secrets      []string // what only the victim may be shown
	maps, queues []string // that hold the plugins' data
	listeners    []string
}

func (n *tenancy) as(token string) caller {
	return caller{url: n.url, token: token + "-0123456789ab", client: &http.Client{Timeout: time.Minute}}
}

func decoded[T any](t *testing.T, text string) (value T) {
	t.Helper()
	must.OK(t, json.Unmarshal([]byte(text), &value))
	return value
}

func textAt(t *testing.T, object, field string) string {
	t.Helper()
	text, _ := decoded[map[string]any](t, object)[field].(string)
	if text == "" {
		t.Fatalf("%s is missing from %s", field, object)
	}
	return text
}

func startWallet(t *testing.T) caller {
	addresses, err := localcluster.FreeAddresses(1)
	must.OK(t, err)
	process := shell{}.command(t.Context(), []string{"simulate", "wallet", "--addr", addresses[0]})
	must.OK(t, process.Start())
	t.Cleanup(func() { _ = process.Wait() }) // the test's end has killed it
	wallet := caller{url: "http://" + addresses[0]}
	wallet.await(t, "GET /jwks.json", "keys")
	return wallet
}

func startTenancy(t *testing.T) *tenancy {
	wallet := startWallet(t)
	n := &tenancy{server: newServer(t, "n1", writeFile(t, "grid.yaml", fmt.Sprintf(tenantsConfig, wallet.url)))}
	n.token = n.as("admin").token
	n.start(t).awaitReady(t)
	n.payByCard(t)
	n.payByQR(t, wallet)
	claimed := decoded[httpapi.Claimed](t, n.want(t, 200, "POST /v1/queues/qr-shop-notices/claim?wait=1m&lease=1h", ""))
	n.want(t, 200, "POST /v1/queues/qr-shop-notices/fail", fmt.Sprintf(`{"receipts":[%q],"give_up":true}`, claimed.Tasks[0].Receipt))
	n.await(t, "GET /v1/queues/qr-shop-notices/dead", "victim-shop")
	n.await(t, "GET /v1/queues/cardpay.clearing", `"dead":2`) // the confirmed payment and its refund
	for _, m := range decoded[httpapi.Maps](t, n.want(t, 200, "GET /v1/maps", "")).Maps {
		if m.Plugin != "" {
			n.maps = append(n.maps, m.Name)
		}
	}
	for _, queue := range decoded[httpapi.Queues](t, n.want(t, 200, "GET /v1/queues", "")).Queues {
		n.queues = append(n.queues, queue.Name)
	}
	for _, listener := range decoded[httpapi.Listeners](t, n.want(t, 200, "GET /v1/listeners", "")).Listeners {
		n.listeners = append(n.listeners, listener.Name)
	}
	n.listeners = slices.Compact(slices.Sorted(slices.Values(n.listeners)))
	return n
}

func (n *tenancy) payByCard(t *testing.T) {
	const payments = "POST /v1/card/payments"
	owner := n.as("owner")
	pay := func(id, rest string) string {
		n.secrets = append(n.secrets, id)
		return owner.want(t, 201, payments, paymentFor(id, "victim-system", "victim-shop", rest))
	}
	pay("victim-authorized", testCard)
	pay("victim-held", testCard+`,"capture":"manual"`)
	n.savedCard = textAt(t, pay("victim-confirmed", testCard+`,"save_card":true`), "card_token")
	wantText(t, owner.want(t, 200, payments+"/victim-held/confirm", ""), `"by":"owner"`)
	owner.want(t, 200, payments+"/victim-confirmed/confirm", "")
	owner.want(t, 202, payments+"/victim-confirmed/refunds", `{"id":"victim-refund","amount":1}`)
	owner.await(t, "GET /v1/card/payments/victim-confirmed", `"status":"refunded"`)
	n.secrets = append(n.secrets, n.savedCard, "victim-refund")
	for token, own := range otherTenants {
		n.as(token).want(t, 201, payments, paymentFor("of-"+token, own[0], own[1], testCard))
	}
}

func (n *tenancy) payByQR(t *testing.T, wallet caller) {
	const shop = "/v1/qr/merchants/victim-shop"
	n.want(t, 200, "PUT "+shop, `{"system":"victim-system","name":"victim-name","city":"Tokyo","country":"JP","currency":"JPY","category":"5812"}`)
	customer := caller{url: n.url, token: strings.TrimSpace(wallet.want(t, 200, "GET /token?customer=victim-customer", ""))}
	session := textAt(t, customer.want(t, 201, "POST /v1/qr/sessions", n.as("owner").want(t, 200, "GET "+shop+"/code", "")), "id")
	paid := textAt(t, customer.want(t, 201, "POST /v1/qr/sessions/"+session+"/payment", `{"amount":1000}`, "Idempotency-Key", "k"), "id")
	wantText(t, n.as("owner").want(t, 200, "GET "+shop+"/payments", ""), paid)
	n.secrets = append(n.secrets, session, paid, "victim-name", "victim-customer")
}

// state returns all that is stored of the victim, with each queue's backlog and dead letters.
func (n *tenancy) state(t *testing.T) (lines []string) {
	for _, name := range n.maps {
		for line := range strings.Lines(n.want(t, 200, "GET /v1/maps/"+name+"/export", "")) {
			if n.secretIn(line, "") != "" {
				lines = append(lines, name+" "+line)
			}
		}
	}
	for _, queue := range decoded[httpapi.Queues](t, n.want(t, 200, "GET /v1/queues", "")).Queues {
		lines = append(lines, fmt.Sprintln(queue.Name, queue.Pending, queue.Paused, n.want(t, 200, "GET /v1/queues/"+queue.Name+"/dead", "")))
	}
	return lines
}

// secretIn returns a secret of the victim's that an answer holds, and that it cannot have from the request.
func (n *tenancy) secretIn(answer, request string) string {
	for _, secret := range n.secrets {
		if strings.Contains(answer, secret) && !strings.Contains(request, secret) {
			return secret
		}
	}
	return ""
}
