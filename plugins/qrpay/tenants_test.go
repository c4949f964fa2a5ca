package qrpay

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"
	"time"
)

const tenantTokens = `
security:
  tokens:
    - {name: operator, role: admin, secret: operator-0123456789ab}
    - {name: cafe, role: write, secret: cafe-0123456789ab, merchants: [cafe]}
    - {name: till, role: read, secret: till-0123456789ab, systems: [till], plugins: [qrpay]}
    - {name: both, role: read, secret: both-0123456789ab, systems: [till], merchants: [cafe, bar]}
`

func withSystem(system string) string {
	return strings.Replace(cafeRecord, "{", `{"system":"`+system+`",`, 1)
}

func TestATenantSeesOnlyItsMerchantsAndTheirPayments(t *testing.T) {
	t.Parallel()
	m := newMarket(t)
	m.more = tenantTokens
	m.start(t, 1, time.Hour)
	as := func(name string) app { return app{url: m.Node(0).URL(), token: name + "-0123456789ab"} }
	operator, alice := as("operator"), m.customer("alice", 0)
	operator.call("PUT", merchantsPath+"/cafe", withSystem("till ")).is(t, 400, "invalid")
	codes := map[string]string{}
	for id, system := range map[string]string{"cafe": "", "bar": "till", "deli": "till"} {
		operator.call("PUT", merchantsPath+"/"+id, withSystem(system)).is(t, 200, "")
		codes[id] = operator.call("GET", merchantsPath+"/"+id+"/code", "").text("payload")
		alice.pay(alice.session(t, codes[id]), id, 100).is(t, 201, paid)
	}

	for name, own := range map[string][]string{"operator": {"cafe", "bar", "deli"}, "cafe": {"cafe"}, "till": {"bar", "deli"}, "both": {"bar"}} {
		list := as(name).call("GET", merchantsPath, "").is(t, 200, "")
		for id := range codes {
			if strings.Contains(list.body, `"id":"`+id+`"`) != slices.Contains(own, id) {
				t.Errorf("%s has the merchants %s", name, list.body)
			}
			for _, part := range []string{"", "/code", "/code.png", "/payments"} {
				if got := as(name).call("GET", merchantsPath+"/"+id+part, ""); slices.Contains(own, id) {
					got.is(t, 200, "")
				} else {
					got.is(t, 404, "unknown_merchant")
				}
			}
		}
	}
	as("cafe").call("GET", paymentsPath+"/marked", "").is(t, 403, "forbidden")

	t.Run("payments come newest first, and without the customer", func(t *testing.T) {
		m.Advance(2 * time.Second)
		alice.pay(alice.session(t, codes["cafe"]), "second", 200).is(t, 201, paid)
		m.network.Next("POST /debits").CutOffAnswer()
		alice.pay(alice.session(t, codes["cafe"]), "pending", 300).is(t, 504, "outcome_unknown")
		printed := (&shell{server: as("cafe")}).succeeds(t, "", "merchant", "payments", "cafe")
		var page paymentPage
		var amounts []int64
		err := json.Unmarshal([]byte(printed.body), &page)
		for _, p := range page.Payments {
			amounts = append(amounts, p.Amount)
		}
		if err != nil || !slices.Equal(amounts, []int64{200, 100, 300}) || strings.Contains(printed.body, "alice") {
			t.Errorf("got %s", printed.body)
		}
	})
}

func TestASystemAndAListOfPaymentsWaitForFormat2(t *testing.T) {
	t.Parallel()
	m := newMarket(t)
	m.format = 1
	m.open(t, 1, time.Hour)
	m.operator().call("PUT", merchantsPath+"/cafe", withSystem("till")).is(t, 409, "old_format")
	m.operator().call("GET", merchantsPath+"/cafe/payments", "").is(t, 409, "old_format")
}
