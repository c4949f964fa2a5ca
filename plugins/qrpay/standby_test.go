package qrpay

import (
	"testing"
	"time"

	"github.com/paygrid/paygrid/plugins/internal/webtest"
)

func TestAStandbyServesReadsCallsNoWalletAndPaysOnceItIsPromoted(t *testing.T) {
	t.Parallel()
	m := newMarket(t).open(t, 1, time.Hour)
	alice := m.customer("alice", 0)
	spent, open := alice.session(t, m.code), alice.session(t, m.code)
	alice.pay(spent, "first", 100).is(t, 201, paid)
	m.noticed(t, spent, paid)
	m.SetStandby(true)
	m.SetStandby(false) // after which the wallet would be asked about older sessions
	m.SetStandby(true)
	alice.payment(spent).is(t, 200, paid)

	keys, debits, lookups := m.network.Every("GET /jwks.json").Delay(0), m.network.Every("POST /debits").Delay(0), m.network.Every("GET /debits/{id}").Delay(0)
	m.Node(0).Restart()
	alice = m.customer("alice", 0)
	webtest.Reload(t, m, m.edited("refresh: 1h0m0s", "refresh: 2h", "Authorization:", "X-Site: b, Authorization:"))
	alice.scan(m.code).is(t, 503, "standby")
	alice.pay(open, "second", 100).is(t, 503, "standby")
	m.operator().call("PUT", merchantsPath+"/bar", cafeRecord).is(t, 503, "standby")
	m.operator().call("POST", paymentsPath+"/any/settle", `{"decision":"keep"}`).is(t, 503, "standby")
	m.operator().call("GET", merchantsPath+"/cafe/payments", "").is(t, 200, "").has(t, spent)
	if keys.Count() > 0 {
		t.Error("the standby fetched keys that no read needed")
	}
	alice.payment(spent).is(t, 200, paid)
	alice.payment(open).is(t, 404, "no_payment")
	if calls := debits.Count() + lookups.Count(); calls > 0 {
		t.Errorf("the standby made %d calls to the wallet", calls)
	}

	m.SetStandby(false)
	alice.pay(open, "second", 100).is(t, 201, paid)
	if m.charged(t, "alice", 200); debits.Count() != 1 {
		t.Errorf("%d debits were sent after the promotion, want 1", debits.Count())
	}
}
