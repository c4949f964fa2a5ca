package cardpay

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/paygrid/paygrid/gridtest"
	"github.com/paygrid/paygrid/plugins/cardpay/acquirer"
	"github.com/paygrid/paygrid/plugins/cardpay/internal/testhost"
)

func TestTheAPI(t *testing.T) {
	t.Parallel()
	s := start(t, "")

	t.Run("a confirm can be repeated, sends nothing and rules out a cancel", func(t *testing.T) {
		o := s.order(t, visa)
		approval := o.authorize().is(t, 201, authorized)
		wire := o.sent("010")[0].Fields
		equal(t, "card on the wire", wire[2]+" "+wire[14]+" "+wire[48]+" "+wire[49], visa+" 2812 9203737 392")
		equal(t, "answer", approval.Card+" "+approval.Reference+" "+approval.ApprovalCode, "411111******1111 "+wire[37]+" "+wire[11])
		o.confirm().is(t, 200, confirmed)
		o.confirm().is(t, 200, confirmed)
		o.cancel().is(t, 409, "payment_confirmed")
		o.authorize().is(t, 200, confirmed)
		o.hasSent("0", 1)
	})

	t.Run("the history has the time spent in each stage", func(t *testing.T) {
		o := s.order(t, visa).authorized()
		s.Advance(time.Minute)
		o.confirm()
		p := o.get().is(t, 200, confirmed).payment
		equal(t, "stages", stages(p), "authorizing authorized confirmed")
		if h := p.History; h[0].Milliseconds == nil || *h[1].Milliseconds < 60_000 || h[2].Milliseconds != nil {
			t.Fatalf("got %+v", h)
		}
	})

	t.Run("a cancel reverses with the original's data", func(t *testing.T) {
		o := s.order(t, visa).authorized()
		o.cancel().is(t, 202, reversing)
		o.confirm().is(t, 409, "payment_revers")
		equal(t, "stages", stages(o.becomes(reversed)), "authorizing authorized reversing reversed")
		o.cancel().is(t, 202, reversed)
		original := o.sent("0100")[0].Fields
		equal(t, "DE90", o.sent("0420")[0].Fields[90], "0100"+original[11]+original[7]+strings.Repeat("0", 22))
		o.hasSent("042", 1)
	})

	t.Run("an unknown payment is not found", func(t *testing.T) {
		o := s.order(t, visa)
		for _, r := range []reply{o.get(), o.confirm(), o.cancel(), o.refund("r", 1)} {
			r.is(t, 404, "not_found")
		}
	})

	t.Run("a response code declines or reverses", func(t *testing.T) {
		for _, code := range []string{"05", "51", "25", "91"} {
			o := s.order(t, visa).on("010", testhost.Answering(code))
			equal(t, "code", o.authorize().is(t, 402, declined).ResponseCode, code)
			o.authorize().is(t, 402, declined)
			o.confirm().is(t, 409, "payment_declined")
			o.hasSent("0", 1)
		}
		for _, code := range []string{"68", "94", "96"} {
			o := s.order(t, visa).on("010", testhost.Answering(code))
			o.authorize().is(t, 504, reversing)
			o.becomes(reversed)
			o.hasSent("042", 1)
		}
	})

	t.Run("a repeat sends nothing", func(t *testing.T) {
		o := s.order(t, visa)
		answer, held := o.hold(s.Node(0))
		o.authorize().is(t, 409, "in_flight")
		o.get().is(t, 200, authorizing)
		o.confirm().is(t, 409, "payment_authorizing")
		held.Answer("00")
		first := answer().is(t, 201, authorized)
		equal(t, "the repeat", o.authorize().is(t, 201, authorized).body, first.body)
		for _, change := range []func(*request){
			func(q *request) { q.Amount-- }, func(q *request) { q.Merchant = "M2" }, func(q *request) { q.System = "app" },
			func(q *request) { q.Currency = "USD" }, func(q *request) { q.Card.Number = mastercard }, func(q *request) { q.Card.Expiry = "2901" },
		} {
			other := o.request
			change(&other)
			o.do("POST", "", other).is(t, 422, "id_reused")
		}
		o.hasSent("0", 1)
	})

	t.Run("a caller that hangs up finds the approval when it repeats", func(t *testing.T) {
		o := s.order(t, visa).on("010", testhost.Silent)
		body, _ := json.Marshal(o.request)
		conn, err := net.Dial("tcp", s.Node(0).Addr("http"))
		equal(t, "error", err, nil)
		fmt.Fprintf(conn, "POST %s HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n%s", paymentsPath, len(body), body)
		held := o.await("010", 1)[0]
		conn.Close()
		o.authorize().is(t, 409, "in_flight")
		held.Answer("00")
		o.becomes(authorized)
		o.authorize().is(t, 201, authorized)
	})

	t.Run("an Idempotency-Key stands in for the id, for each system", func(t *testing.T) {
		o := s.order(t, visa)
		o.ID = ""
		post := func(key string) reply { return s.call("POST", o.url(""), o.request, "Idempotency-Key", key) }
		first := post("k 1").is(t, 201, authorized)
		equal(t, "the repeat", post(`"k 1"`).ID, first.ID)
		post(`"k 1`).is(t, 400, "Idempotency-Key")
		o.hasSent("010", 1)
		o.System = "app"
		post("k 1").is(t, 201, authorized)
		o.hasSent("010", 2)
		o.Currency = "USD"
		post("k 1").is(t, 422, "id_reused")
	})

	t.Run("50 identical requests at once make one debit", func(t *testing.T) { oneDebit(t, s) })

	t.Run("a field too long for the wire refuses only its own payment", func(t *testing.T) {
		orders := make([]*order, 50)
		for i := range orders {
			orders[i] = s.order(t, visa)
		}
		long := orders[25]
		long.Merchant = strings.Repeat("M", 16)
		for i, r := range together(len(orders), func(i int) reply { return orders[i].authorize() }) {
			if orders[i] == long {
				r.is(t, 400, "merchant: is longer than the 15 characters")
			} else {
				r.is(t, 201, authorized)
			}
		}
		long.get().is(t, 404, "not_found")
		long.hasSent("0", 0)
	})

	t.Run("a bad request names its field and changes nothing", func(t *testing.T) {
		o := s.order(t, visa)
		good, _ := json.Marshal(o.request)
		for _, c := range []struct{ old, new, want string }{
			{o.ID, "", "id: "}, {o.ID, "{a}b", "id: "}, {o.ID, strings.Repeat("a", 129), "id: "}, {o.ID, "x" + visa, "id: must not hold the card"},
			{`"shop"`, `""`, "system: "}, {`"M1"`, `"店"`, "merchant: "}, {`"M1"`, `"` + visa + `"`, "merchant: must not hold the card"},
			{`"amount":`, `"amount":-`, "amount: "}, {`,"currency"`, `.5,"currency"`, "amount: "}, {`,"currency"`, `000000000000,"currency"`, "amount: "},
			{"JPY", "jpy", "currency: "}, {visa, "4111111111111112", "card.number: has a wrong check digit"},
			{visa, "4111 1111 1111 1111", "card.number: "}, {`"` + visa + `"`, visa, "card.number: "},
			{"2812", "1228", "card.expiry: "}, {"737", "73", "card.cvv: "}, {"null", `{"eci":"5"}`, "three_ds.eci: "},
			{`"cvv"`, `"pin"`, "pin"}, {string(good), "", "body: "}, {string(good), "[", "body: "},
		} {
			r := o.do("POST", "", strings.Replace(string(good), c.old, c.new, 1)).is(t, 400, c.want)
			if strings.Contains(r.body, "1111") {
				t.Errorf("the refusal quotes the card: %s", r.body)
			}
		}
		o.get().is(t, 404, "not_found")
		o.hasSent("0", 0)
	})

	t.Run("a 3-D Secure result is passed through", func(t *testing.T) {
		o := s.order(t, visa)
		o.ThreeDS = &acquirer.ThreeDS{ECI: "05", Cryptogram: "AAABBg==", TransactionID: "f25084f0", Version: "2.2.0"}
		equal(t, "eci", o.authorize().is(t, 201, authorized).ECI, "05")
		equal(t, "DE48", o.sent("010")[0].Fields[48], "9203737"+"420205"+"4308AAABBg=="+"4408f25084f0"+"66052.2.0")
	})

	t.Run("a silent acquirer gets a reversal at once", func(t *testing.T) {
		o := s.order(t, mastercard).on("010", testhost.Silent)
		o.authorize().is(t, 504, reversing)
		o.confirm().is(t, 409, "payment_revers")
		equal(t, "reason", o.becomes(reversed).History[1].Reason, "the acquirer did not answer")
		o.hasSent("010", 1)
	})

	t.Run("without a link nothing is sent, and the id stays free", func(t *testing.T) {
		earlier, o := s.order(t, mastercard).on("010", testhost.Answering("05")), s.order(t, mastercard)
		before := earlier.authorize()
		s.cutHasty(t)
		s.call("POST", o.url(""), o.request).is(t, 503, "nothing was sent")
		o.get().is(t, 404, "not_found")
		equal(t, "a repeat needs no link", s.call("POST", o.url(""), earlier.request).Reference, before.Reference)
		s.hasty.SetDown(false)
		o.authorize()
		o.hasSent("010", 1)
	})

	t.Run("a list is filtered and paged", func(t *testing.T) {
		s.Advance(time.Minute)
		var last payment
		for range 3 {
			o := s.order(t, visa)
			o.Merchant = "O'Neil & Co"
			last = o.authorized().get().payment
		}
		list := func(query string) (p page) {
			_ = json.Unmarshal([]byte(s.call("GET", s.url(0)+paymentsPath+"?"+query, nil).is(t, 200, "payments").body), &p)
			return p
		}
		own, from := "merchant="+url.QueryEscape("O'Neil & Co"), last.CreatedAt.Add(-50*time.Second).Format(time.RFC3339)
		for query, want := range map[string]int{
			own: 3, own + "&status=confirmed": 0, own + "&attention=true": 0, "reference=" + last.Reference: 1,
			"from=" + from: 3, own + "&until=" + from: 0, own + "&limit=2": 2, own + "&cursor=" + list(own+"&limit=2").Next: 1,
		} {
			equal(t, query, len(list(query).Payments), want)
		}
		for _, query := range []string{"limit=0", "from=today", "colour=red"} {
			s.call("GET", s.url(0)+paymentsPath+"?"+query, nil).is(t, 400, "invalid")
		}
	})

	t.Run("others cannot write the plugin's maps", func(t *testing.T) {
		o := s.order(t, visa).authorized()
		s.call("DELETE", s.url(0)+"/v1/maps/cardpay.pending.main/entries/"+o.ID, nil).is(t, 403, "forbidden")
	})
}

func oneDebit(t *testing.T, s *site) {
	o, created := s.order(t, visa), 0
	for _, r := range together(50, func(int) reply { return o.authorize() }) {
		if r.code == 201 {
			created++
		} else {
			r.is(t, 409, "in_flight")
		}
	}
	equal(t, "somebody is told of the approval", created > 0, true)
	o.hasSent("010", 1)
}

// cutHasty takes that host down, and returns once every node has noticed.
func (s *site) cutHasty(t *testing.T) {
	s.hasty.SetDown(true)
	s.mu.Lock()
	defer s.mu.Unlock()
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	for _, p := range s.plugins {
		gridtest.Eventually(t, "the link's end", func() bool { return p.running.setup().routes["hasty"].adapter.Ready(ended) != nil })
	}
}
