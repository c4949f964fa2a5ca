//go:build integration

package console_test

import (
	"fmt"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/paygrid/paygrid/gridtest"
)

// The steps share one cluster and one tab, and each builds on those before it.
func TestIntegrationPayments(t *testing.T) {
	browser, cluster := openTab(t), startGateway(t, 3)
	for _, step := range []struct {
		name string
		run  func(tab, site)
	}{
		{"what is owed behind a paused listener", owedBehindAPause},
		{"a payment's story", paymentStory},
		{"a declined reversal behind 200 marks, and an unsent one", failingReversals},
		{"search", paymentSearch},
		{"a tenant", tenantConsole},
		{"settling", settling},
		{"a capture's outcome", outcomes},
		{"QR payments after a restore, and a split", restoredQR},
	} {
		if !t.Run(step.name, func(t *testing.T) { step.run(tab{browser.ctx, t}, site{cluster, t}) }) {
			return
		}
	}
}

// goTo follows an address, and has every feed ask at once, as on coming back to the tab.
func (b tab) goTo(hash string) {
	b.t.Helper()
	b.await(fmt.Sprintf(`(location.hash = %q, document.dispatchEvent(new Event('visibilitychange')))`, hash))
	b.await(fmt.Sprintf(`document.querySelector('.page')?.dataset.key === %q`, hash))
}

// enter is choose for a control that lies many Tabs away.
func (b tab) enter(selector string) {
	b.t.Helper()
	b.await(fmt.Sprintf(`(document.querySelector(%q)?.focus(), document.activeElement.matches(%[1]q))`, selector))
	b.press(kb.Enter)
}

func (s site) comesTo(line, text string) {
	s.t.Helper()
	gridtest.Eventually(s.t, line+" to say "+text, func() bool { return strings.Contains(s.do(line, "", 200), text) })
}

func owedBehindAPause(b tab, s site) {
	const listener = "POST /v1/listeners/cardpay.pending.main/reverse/"
	s.do(listener+"pause", "", 204)
	s.pay("lapsed", "M1", "7700 JPY", goodCard, "")
	s.pay("cancelled", "M1", "1999 USD", goodCard, "")
	s.do("POST /v1/card/payments/cancelled/cancel", "", 202)
	s.Advance(61 * time.Minute)
	s.comesTo("GET /v1/card/summary", "7700")
	b.prefer("light")
	b.do(chromedp.Navigate(s.Node(0).URL()))
	b.signIn(adminToken)
	b.sees(".tiles", "Reversals owed 2 7,700 JPY + 19.99 USD")
	s.do(listener+"resume", "", 204)
	s.comesTo("GET /v1/card/summary", `"reversals_owed":[]`)
}

func paymentStory(b tab, s site) {
	messages := section("Messages to the acquirer")
	s.pay("stay", "cafe", "30000 USD", goodCard, fmt.Sprintf(`,"capture":"manual","metadata":{"guest":%q}`, markup))
	s.do("POST /v1/card/payments/stay/captures", `{"id":"room","amount":20000}`, 202)
	s.comesTo("GET /v1/card/payments/stay", `"status":"reversed"`)
	b.goTo("#payments")
	b.search("stay")
	b.sees(messages, "Hold", "Approved, code 00", "Capture room", "200.00 USD", "Release of the rest", "100.00 USD")
	b.sees(section("Details"), markup)
	b.lacks("#markup")

	b.choose("Refund")
	b.press("200.01" + kb.Enter)
	b.sees("dialog [role=alert]", "up to 200.00 USD")
	b.press(strings.Repeat(kb.Backspace, 6) + "12.5")
	b.sees("dialog", "12.50 USD goes back to the card")
	b.press(kb.Enter)
	b.sees(section("History"), "of 12.50 USD asked for", "by root")
	b.sees(section("Audit trail"), "card.refund ok 12.50 USD")
	b.await(fmt.Sprintf("!document.body.innerText.includes(%q)", goodCard))
	b.fitsAPhone("payment")
}

func failingReversals(b tab, s site) {
	for i := range 201 {
		s.pay(fmt.Sprintf("unmatched-%03d", i), "M1", "10 JPY", moodyCard, "")
	}
	s.Advance(61 * time.Minute)
	s.Advance(62 * time.Minute)
	s.comesTo("GET /v1/card/summary", `"marked":[{"currency":"JPY","payments":201,"amount":2010}]`)
	s.pay("declined", "cafe", "1500 KWD", moodyCard, "")
	s.pay("unsent", "M1", "7700 JPY", moodyCard, "")
	s.do("POST /v1/card/payments/declined/cancel", "", 202)
	s.do("POST /v1/card/payments/unsent/cancel", "", 202)
	s.payByQR(300)
	const finding = "A reversal does not get through for 2 card payments (7,700 JPY + 1.500 KWD)."
	s.comesTo("GET /v1/card/summary", finding)
	s.comesTo("GET /v1/cluster/doctor", "does not get through for")

	b.goTo("#work")
	b.sees(".verdict", "Money is at risk", finding, "201 card payments (2,010 JPY)", "1 QR payment (300 JPY)")
	b.sees(".tiles", "Reversals owed 2 7,700 JPY + 1.500 KWD")
	b.sees(section("Card payments")+" tbody tr", "unmatched-000", "10 JPY", "no record of this payment")
	b.enter(".pager a")
	b.sees(section("Card payments")+" tbody tr", "unmatched-050")
	b.enter(`.verdict a[href*=at_risk]`)
	b.sees(section("Card payments")+" tbody tr", "declined", "1.500 KWD", "refused the reversal")
	b.sees(section("Card payments"), "unsent", "7,700 JPY", "Not sent")
	b.lacks(section("Settle unsent"))
	b.fitsAPhone("work")
	for _, query := range []string{"cursor=nonsense", "at_risk=false", "id=", "id=unsent&at_risk=true", "merchant=M1"} {
		s.do("GET /v1/card/work?"+query, "", 400)
	}
}

func paymentSearch(b tab, _ site) {
	first := section("Card payments") + " tbody tr"
	b.goTo("#payments")
	b.sees(first, "unsent")
	if !evaluate[bool](b, `(document.querySelector('.filters').requestSubmit(), document.querySelector('.page').dataset.key === '#payments?')`) {
		b.t.Fatal("the next key would go to the page that is being left")
	}
	b.goTo("#payments")
	b.search("")
	b.press(kb.Tab + "reversed" + kb.Tab + kb.Tab + "M1" + kb.Enter)
	b.sees(first, "unmatched-200")
	b.await(`location.hash === '#payments?status=reversed&merchant=M1'`)
	b.enter(".pager a")
	b.sees(first, "unmatched-175")
	b.enter(".pager a")
	b.sees(first, "unmatched-200")

	b.goTo("#payments?last4=1111&amount=30000&from=2001-01-01&until=2999-01-01+10:00&metadata=" + url.QueryEscape("guest="+markup))
	b.sees(first, "stay 300.00 USD")
	b.fitsAPhone("payments")
	b.goTo("#payments?last4=11")
	b.sees(".page [role=alert]", "last 4 digits")
}

func tenantConsole(b tab, _ site) {
	b.enter(`[data-key="Sign out"]`)
	b.signIn(tenantToken)
	b.goTo("#maps")
	b.await(textOf("nav") + ` === 'Payments Work list'`)
	b.sees(".verdict", "1 card payment (1.500 KWD)")
	b.await(`[...document.querySelectorAll('tbody a')].map((a) => a.innerText).join() === 'declined,stay'`)
	b.photograph("tenant")
	b.goTo("#payments?id=unsent")
	b.sees(".page [role=alert]", "no such payment")
	b.goTo("#payments?qr=cafe")
	b.sees(section("QR payments"), "300 JPY")
	b.goTo("#work")
	b.sees(".page", "Reversals owed 1 1.500 KWD", "refused the reversal")
	b.await(`!/unsent|unmatched|M1|JPY/.test(document.body.innerText)`)
	b.lacks("main button")
	b.enter(`[data-key="Sign out"]`)
	b.signIn(adminToken)
}

func settling(b tab, s site) {
	b.goTo("#lanes?lane=cardpay.pending.moody%2Freverse")
	b.enter(section("Retry declined"))
	b.sees("dialog", "1.500 KWD is at stake")
	b.press(kb.Escape)
	b.enter(`[data-key="Retry all"]`)
	b.sees("dialog", "7,700 JPY + 1.500 KWD")
	b.press(kb.Escape)

	b.goTo("#work?at_risk=true")
	b.enter(section("Settle declined"))
	b.sees("dialog", "The reversal of 1.500 KWD is recorded as done")
	b.photograph("settle")
	b.choose("Settle 1.500 KWD")
	b.sees(".tiles", "Reversals owed 1 7,700 JPY")
	b.lacks("dialog")
	b.enter(section("QR payments") + " button")
	b.choose("Close 300 JPY")
	b.sees(section("QR payments"), "No QR payment needs an operator")
	b.goTo("#payments?id=declined")
	b.sees(section("Messages to the acquirer"), "Declined, code 05; settled by root")

	// Somebody else settles while the question is open.
	b.goTo("#payments?id=unmatched-000")
	b.enter(section("Settle unmatched-000"))
	b.sees("dialog", "moves no money")
	s.do("POST /v1/card/payments/unmatched-000/settle", "", 200)
	b.press(kb.Tab + kb.Enter)
	b.sees("dialog [role=alert]", "has changed since")
	b.press(kb.Escape)

	s.pay("returned", "M1", "900 JPY", moodyCard, "")
	s.do("POST /v1/card/payments/returned/confirm", "", 200)
	s.do("POST /v1/card/payments/returned/refunds", `{"id":"r1","amount":400}`, 202)
	s.comesTo("GET /v1/card/work?id=returned", `"at_stake":400`)
	b.goTo("#payments?id=returned")
	b.enter(section("The refund r1 was paid"))
	b.sees("dialog", "Record refund r1 of 400 JPY as paid?")
	b.choose("Record as paid")
	b.sees(section("Details"), "Refunded 400 JPY")
	b.sees(section("Next step"), "now on record as paid")

	s.pay("open", "M1", "500 JPY", goodCard, "")
	b.goTo("#payments?id=open")
	b.enter("[data-key=Reverse]")
	b.choose("Reverse 500 JPY")
	s.comesTo("GET /v1/card/payments/open", `"status":"reversed"`)
}

func outcomes(b tab, s site) {
	messages := section("Messages to the acquirer")
	for id, verdict := range map[string]struct{ word, status string }{"taken": {"paid", "captured"}, "refused": {"not paid", "declined"}} {
		s.pay(id, markup, "900 JPY", moodyCard, `,"capture":"manual"`)
		s.do("POST /v1/card/payments/"+id+"/captures", `{"id":"c1","amount":600,"final":false}`, 202)
		s.comesTo("GET /v1/card/work?id="+id, `"at_stake":600`)
		b.goTo("#payments?id=" + id)
		b.sees(section("Next step"), "600 JPY at stake", "refused a capture")
		b.fitsAPhone("capture")
		b.enter(section("The capture c1 was " + verdict.word))
		b.sees("dialog", "Record capture c1 of 600 JPY as "+verdict.word+"?")
		b.choose("Record as " + verdict.word)
		b.sees(section("History"), "settled capture c1")
		b.sees(messages, "Capture c1", verdict.status)
		b.lacks("dialog, #markup, " + messages + " button")
	}
}

// restoredQR decides two debits that were under way in a backup. Its cluster then splits.
func restoredQR(b tab, s site) {
	s.payByQR(400)
	s.payByQR(500)
	backup := s.do("POST /v1/cluster/backup", "", 200)
	s.Cluster = startGateway(b.t, 2)
	s.Advance(4 * time.Hour) // past the first cluster's clock
	s.do("POST /v1/cluster/restore", backup, 200)
	s.do("POST /v1/cluster/resume", "", 204)
	gridtest.Eventually(b.t, "both marks", func() bool {
		s.Advance(10 * time.Second)
		return strings.Count(s.do("GET /v1/qr/payments/marked", "", 200), `"restored"`) == 2
	})
	s.comesTo("GET /v1/cluster/doctor", `"level":"problem","detail":"marked for an operator: 2 QR payments (900 JPY)"`)
	b.do(chromedp.Navigate(s.Node(0).URL() + "/#work?at_risk=true"))
	b.signIn(adminToken)
	b.sees(".verdict", "2 QR payments (900 JPY)")
	b.sees(section("QR payments"), "400 JPY", "500 JPY")
	b.fitsAPhone("restored")
	b.await(`[...document.querySelectorAll('[data-key=Keep]')].some((e) => e.closest('tr').innerText.includes('400 JPY') && !e.focus())`)
	b.press(kb.Enter)
	b.sees("dialog", "The debit of 400 JPY stands")
	b.choose("Keep 400 JPY")
	b.sees(".tiles", "QR marks 1 500 JPY")
	b.lacks("dialog")
	b.await(`document.querySelectorAll('[data-key=Keep]').length === 1`)
	b.enter(`[data-key="Give back"]`)
	b.sees("dialog", "gives 500 JPY back")
	b.choose("Give back 500 JPY")
	b.lacks("dialog, [data-key=Keep]")
	gridtest.Eventually(b.t, "the cancel", func() bool {
		s.Advance(10 * time.Second)
		return strings.Count(s.do("GET /v1/qr/merchants/cafe/payments", "", 200), `"cancelled"`) == 2
	})
	b.goTo("#payments?qr=cafe")
	b.sees(section("QR payments"), "400 JPY paid", "500 JPY cancelled")

	// Without a majority, a resize stays under way.
	s.do("POST /v1/cluster/resize", `{"shards":64}`, 204)
	gridtest.Eventually(b.t, "the first node to know", func() bool {
		cluster, _ := s.call(0, adminToken, "GET /v1/cluster", "", 200)
		return strings.Contains(cluster, `"growth"`)
	})
	s.Node(1).Kill()
	b.goTo("#cluster")
	b.sees(section("Shards"), "splitting into 64 for a resize")
	b.fitsAPhone("splitting")
}
