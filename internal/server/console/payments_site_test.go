//go:build integration

package console_test

import (
	"context"
	"crypto/ed25519"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/paygrid/paygrid/gridtest"
	"github.com/paygrid/paygrid/internal/testutil/must"
	"github.com/paygrid/paygrid/plugin"
	"github.com/paygrid/paygrid/plugins/cardpay"
	"github.com/paygrid/paygrid/plugins/cardpay/acquirer"
	"github.com/paygrid/paygrid/plugins/qrpay"
)

const (
	tenantToken = "the-tenants-secret-token"

	gatewayDefinitions = `
security:
  tokens:
    - {name: root, secret: ` + adminToken + `, role: admin}
    - {name: cafe, secret: ` + tenantToken + `, role: write, merchants: [cafe]}
queues: {qr-shop-notices: {webhook: "%[1]s/notices"}, qr-customer-notices: {webhook: "%[1]s/notices"}}
plugins:
  cardpay:
    confirm_within: 1h
    reversal_horizon: 1h
    acquirers: [{name: main, protocol: simulated}, {name: moody, protocol: moody, prefixes: ["5"]}]
  qrpay:
    wallet: {url: "%[1]s"}
    tokens: {jwks_url: "%[1]s/keys", issuer: app, audience: qrpay}
`
	goodCard, moodyCard = "4111111111111111", "5555555555554444"
)

// moody is an acquirer that approves each payment, and treats its reversal as its ID says.
type moody struct{ rigid }

func (m moody) Reverse(ctx context.Context, r acquirer.Reversal) (acquirer.Answer, error) {
	switch {
	case strings.HasPrefix(r.Payment.ID, "unmatched"):
		return acquirer.Answer{Outcome: acquirer.NotFound, Code: "25"}, nil
	case strings.HasPrefix(r.Payment.ID, "unsent"):
		return acquirer.Answer{}, acquirer.ErrNotSent
	}
	return m.rigid.Reverse(ctx, r)
}

func (moody) Refund(context.Context, acquirer.Refund) (acquirer.Answer, error) {
	return acquirer.Answer{Outcome: acquirer.Declined, Code: "54"}, nil
}

func (moody) Capture(context.Context, acquirer.Capture) (acquirer.Answer, error) {
	return acquirer.Answer{Outcome: acquirer.Declined, Code: "05"}, nil
}

func (moody) Release(context.Context, acquirer.Release) (acquirer.Answer, error) {
	return acquirer.Answer{Outcome: acquirer.Approved, Code: "00"}, nil
}

var appKey = ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))

// startGateway starts nodes with both payment plugins. Their payment service approves another amount for a debit
// of 300, and of any other says only later that it stands.
func startGateway(t *testing.T, nodes int) *gridtest.Cluster {
	services := http.NewServeMux()
	services.HandleFunc("POST /debits", func(w http.ResponseWriter, r *http.Request) {
		var debit struct{ Amount int }
		if json.NewDecoder(r.Body).Decode(&debit) == nil && debit.Amount == 300 {
			_, _ = io.WriteString(w, `{"status":"authorized","amount":1}`)
		}
	})
	for pattern, answer := range map[string]string{
		"GET /debits/": `{"status":"authorized"}`, "POST /debits/": `{"status":"cancelled"}`, "/notices": "",
		"/keys": fmt.Sprintf(`{"keys":[{"kty":"OKP","crv":"Ed25519","alg":"EdDSA","kid":"k","x":%q}]}`, base64.RawURLEncoding.EncodeToString(appKey[ed25519.SeedSize:])),
	} {
		services.HandleFunc(pattern, func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, answer) })
	}
	server := httptest.NewServer(services)
	t.Cleanup(server.Close)
	protocol := cardpay.WithProtocol("moody", func(acquirer.Environment) (acquirer.Adapter, error) { return moody{}, nil })
	return gridtest.Start(t, gridtest.Options{
		Nodes: nodes, Config: fmt.Sprintf(gatewayDefinitions, server.URL), Plugins: func() []plugin.Plugin { return []plugin.Plugin{cardpay.New(protocol), qrpay.New()} },
	})
}

// pay authorizes a payment. The price is as "1200 JPY", and more are further members of the request.
func (s site) pay(id, merchant, price, card, more string) {
	s.t.Helper()
	amount, currency, _ := strings.Cut(price, " ")
	s.do("POST /v1/card/payments", fmt.Sprintf(`{"id":%q,"system":"shop","merchant":%q,"amount":%s,"currency":%q,"card":{"number":%q,"expiry":"4012"}%s}`,
		id, merchant, amount, currency, card, more), 201)
}

// payByQR makes a payment in JPY at the cafe.
func (s site) payByQR(amount int) {
	s.do("PUT /v1/qr/merchants/cafe", `{"name":"Cafe","city":"Tokyo","postcode":"1000001","country":"JP","currency":"JPY","category":"5812"}`, 200)
	token := jwt.NewWithClaims(jwt.SigningMethodEdDSA, jwt.MapClaims{"iss": "app", "aud": "qrpay", "sub": "ann", "exp": time.Now().Add(24 * time.Hour).Unix()})
	token.Header["kid"] = "k"
	signed := must.Get(token.SignedString(appKey))
	answer, _ := s.call(1, signed, "POST /v1/qr/sessions", s.do("GET /v1/qr/merchants/cafe/code", "", 200), 201)
	var session struct{ ID string }
	must.Get(0, json.Unmarshal([]byte(answer), &session))
	request := must.Get(http.NewRequestWithContext(s.t.Context(), http.MethodPost, s.Node(1).URL()+"/v1/qr/sessions/"+session.ID+"/payment", strings.NewReader(fmt.Sprintf(`{"amount":%d}`, amount))))
	request.Header = http.Header{"Authorization": {"Bearer " + signed}, "Idempotency-Key": {fmt.Sprint(amount)}}
	response, err := http.DefaultClient.Do(request)
	must.OK(s.t, err)
	must.OK(s.t, response.Body.Close())
}
