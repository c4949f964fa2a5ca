package cardpay

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/paygrid/paygrid/config"
	"github.com/paygrid/paygrid/gridtest"
	"github.com/paygrid/paygrid/plugin"
	"github.com/paygrid/paygrid/plugins/cardpay/acquirer"
)

// stray is a card that no payment of these tests is made with.
const stray = "4929736581047262"

func spellingsOf(card string) []string {
	grouped := func(separator string) string {
		return strings.Join([]string{card[:4], card[4:8], card[8:12], card[12:]}, separator)
	}
	return []string{
		card, grouped("-"), grouped(" "), grouped("."), grouped("%20"), "order-7-" + grouped("_") + "-b", "x" + card + "y",
		strings.Map(func(r rune) rune { return r - '0' + '０' }, card), "%3" + strings.Join(strings.Split(card, ""), "%3"),
	}
}

// showsCard looks for the digits that a masked number hides, with up to a few other characters
// between them. It shares nothing with the product's detector.
func showsCard(text, card string) string {
	var digits []string
	for _, d := range card[4:13] {
		digits = append(digits, fmt.Sprintf(`(%c|%c|%%(25)*3%[1]c|%%(25)*EF%%(25)*BC%%(25)*9%[1]c|\\uff1%[1]c)`, d, d-'0'+'０'))
	}
	return regexp.MustCompile(strings.Join(digits, `([-+ ._]|%(25)*20)?`)).FindString(text)
}

func TestACardNumberInAnyOfACallersTextsIsRefusedOrKeptOut(t *testing.T) {
	t.Parallel()
	var logs, hooks, spans, answers tape
	recorder := func(to *tape) string {
		server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			fmt.Fprintf(to, "%v %s\n", r.Header, body)
		}))
		t.Cleanup(server.Close)
		return server.URL
	}
	collector := recorder(&spans)
	s := start(t, fmt.Sprintf("limits: {merchant: {max: 9}}, clearing: {webhook: %q}", recorder(&hooks)), func(options *gridtest.Options) {
		options.Log, options.Nodes = &logs, 1
		options.Configure = func(c *config.Config) { c.Node.TraceEndpoint = collector }
	})
	call := func(method, path string, body any, headers ...string) reply {
		r := s.call(method, s.url(0)+path, body, headers...)
		fmt.Fprintln(&answers, r.body)
		return r
	}
	kept := s.order(t, visa).confirmed()
	own := paymentsPath + "/" + kept.ID

	for _, card := range spellingsOf(stray) {
		equal(t, "the search finds "+card, showsCard(card, stray) != "" && showsCard(url.QueryEscape(card), stray) != "", true)
		for _, plant := range []func(*request){
			func(q *request) { q.ID = card }, func(q *request) { q.System = card }, func(q *request) { q.Merchant = card },
			func(q *request) { q.Currency = card }, func(q *request) { q.Card.Expiry = card }, func(q *request) { q.Card.CVV = card },
			func(q *request) { q.ThreeDS = &acquirer.ThreeDS{ECI: card} }, func(q *request) { q.ThreeDS = &acquirer.ThreeDS{ECI: "05", Version: card} },
		} {
			o := s.order(t, visa)
			plant(&o.request)
			call("POST", paymentsPath, o.request).is(t, 400, "invalid")
		}
		keyed := s.order(t, visa)
		keyed.ID = ""
		call("POST", paymentsPath, keyed.request, "Idempotency-Key", card).is(t, 400, "Idempotency-Key")
		call("POST", own+"/refunds", transferRequest{Amount: 1}, "Idempotency-Key", card).is(t, 400, "Idempotency-Key")
		call("POST", own+"/refunds", transferRequest{ID: card, Amount: 1}).is(t, 400, "id: ")

		passing := s.order(t, visa) // what is only passed on to the acquirer, or not read at all
		passing.ThreeDS = &acquirer.ThreeDS{ECI: "05", Cryptogram: card, TransactionID: card}
		call("POST", paymentsPath, passing.request, "Idempotency-Key", card, "User-Agent", card, "X-Request-Id", card,
			"Traceparent", "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01", "Tracestate", "shop="+card)
		passing.confirm()

		inPath, inQuery := paymentsPath+"/"+url.PathEscape(card), url.QueryEscape(card)
		for _, action := range []string{"confirm", "cancel", "settle", "replay-confirm", "replay-id", "replay-refund", "settle-refund", "refunds", "nothing"} {
			call("POST", inPath+"/"+action, nil)
			call("POST", own+"/"+action+"?"+inQuery+"="+inQuery, nil)
			call("POST", own+"/"+action, map[string]string{card: card})
		}
		call("POST", own+"/replay-refund", lostRefund{ID: card, Amount: 1, Reference: "635900000001"}).is(t, 400, "id: ")
		call("POST", own+"/replay-refund", lostRefund{ID: "r", Amount: 1, Reference: card}).is(t, 400, "reference: ")
		call("POST", own+"/settle-refund", refundSettlement{Refund: card, Status: refunded}).is(t, 404, "refund: ")
		call("GET", inPath, nil).is(t, 404, "not_found")
		call("POST", paymentsPath, map[string]any{"card": map[string]string{card: card}}).is(t, 400, "invalid")
		call("POST", paymentsPath, `{"amount":`+card+`}`).is(t, 400, "invalid")
		for _, name := range append([]string{inQuery}, listParams...) {
			call("GET", paymentsPath+"?"+name+"="+inQuery, nil)
		}
		for _, header := range []string{"Authorization", "Origin", "Content-Type", "Content-Encoding", "If-Match"} {
			call("POST", own+"/settle", nil, header, card)
		}

		for _, line := range []string{card + ",1,approved", "1," + card + ",approved", "1,1," + card} {
			file := filepath.Join(t.TempDir(), "statement.csv")
			equal(t, "error", os.WriteFile(file, []byte("reference,amount,status\n"+line), 0o600), nil)
			fmt.Fprintln(&answers, s.run(t, "reconcile "+file, false))
		}
	}
	last := s.order(t, visa)
	call("POST", paymentsPath, last.request, "Traceparent", "00-0000000000000000"+stray+"-"+stray+"-01").is(t, 201, authorized)
	last.confirm()
	gridtest.Eventually(t, "the feed", func() bool { return strings.Contains(hooks.String(), `"entry":"`+last.ID+"/") })
	call("GET", "/metrics", nil)
	backup := s.call("POST", s.url(0)+"/v1/cluster/backup", nil).is(t, 200, "").body
	gridtest.Eventually(t, "the spans", func() bool { return strings.Contains(spans.String(), last.ID) })
	s.Node(0).Kill()

	const packed = "\x49\x29\x73\x65\x81\x04\x72\x62"
	for place, text := range map[string]string{
		"log": logs.String(), "webhook": hooks.String(), "trace": spans.String(), "answer": answers.String(),
		"backup": unpack(t, backup), "data folder": strings.ReplaceAll(folderText(t, s.Node(0).DataDir()), "\x00", ""),
	} {
		if !strings.Contains(text, kept.ID) {
			t.Errorf("the %s does not even show a payment's ID, so the search proves nothing", place)
		}
		if found := showsCard(text, stray); found != "" || strings.Contains(text, packed) {
			t.Errorf("the %s holds the card number: %q", place, text[max(strings.Index(text, found)-100, 0):][:120])
		}
	}
}

func TestAnIDThatOnlyReadsAsACardNumber(t *testing.T) {
	t.Parallel()
	allowed := true
	s := start(t, "", func(options *gridtest.Options) {
		options.Nodes = 1
		plugins := options.Plugins
		options.Plugins = func() []plugin.Plugin {
			made := plugins()
			if allowed {
				made[0].(*cardPlugin).settings.AllowCardLike = []string{"ID"}
			}
			return made
		}
	})
	const unbranded = "9000123456789016"
	earlier, exposing := s.order(t, visa), s.order(t, unbranded)
	earlier.ID, exposing.ID = stray, "9000-123-456789016"
	earlier.authorized()
	refunded := s.order(t, unbranded).confirmed()
	refunded.refund(stray, 1).is(t, 202, confirmed)

	t.Run("is refused all the same if it is the payment's own card, of whatever brand", func(t *testing.T) {
		exposing.authorize().is(t, 400, "id: must not hold the card")
		refunded.refund(exposing.ID, 1).is(t, 400, "id: must not hold the card")
	})

	allowed = false
	s.Node(0).Stop()
	s.Node(0).Restart()
	s.awaitReady(t)

	t.Run("still works for what was stored under it", func(t *testing.T) {
		earlier.authorize().is(t, 201, authorized)
		earlier.confirm().is(t, 200, confirmed)
		equal(t, "refunds", len(refunded.refund(stray, 1).is(t, 202, confirmed).Refunds), 1)
		earlier.refund(stray, 1).is(t, 400, "id: must not hold the card")
	})

	t.Run("needs more than a check digit", func(t *testing.T) {
		for _, id := range []string{"1798368629123451", "20261227105024", "2612270000000013", "41111111-1111-1111-9111-111111111111"} {
			o := s.order(t, mastercard)
			o.ID, o.Card.Number, o.bank = id, "4242424242424242", s.main
			o.confirmed()
		}
	})
}
