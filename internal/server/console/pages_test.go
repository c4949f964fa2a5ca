//go:build integration

package console_test

import (
	"fmt"
	"net/url"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/paygrid/paygrid/config"
	"github.com/paygrid/paygrid/gridtest"
)

// allIsWell allows for a test machine whose disk is nearly full, which the console rightly tells.
var allIsWell = `/No money is at risk|needs a look n\d has \S+ \S+ free/.test(` + textOf(".verdict") + ")"

func section(title string) string { return fmt.Sprintf("[aria-label=%q]", title) }

// The steps share one cluster and one tab, and each builds on those before it.
func TestIntegrationConsole(t *testing.T) {
	browser, cluster := openTab(t), start(t).Cluster
	for _, step := range []struct {
		name string
		run  func(tab, site)
	}{
		{"signing in", signingIn},
		{"overview", overviewPage},
		{"light and dark", themes},
		{"maps", mapsPage},
		{"limits", limitsPage},
		{"listeners and queues", subscriptionsPage},
		{"values and mistakes", valuesAndMistakes},
		{"only what was shown is dropped", dropShown},
		{"cluster", clusterPage},
		{"audit", auditPage},
		{"a slow node", slowNode},
		{"roles", roles},
		{"nodes fail", failures},
		{"no tokens and no plugins", bareNode},
		{"TLS, an archive and drift", secureCluster},
	} {
		if !t.Run(step.name, func(t *testing.T) { step.run(tab{browser.ctx, t}, site{cluster, t}) }) {
			return
		}
	}
}

func signingIn(b tab, s site) {
	b.prefer("light")
	b.do(chromedp.Navigate(s.Node(0).URL()))
	b.signIn("mistyped")
	b.sees(".sign-in", "does not know that token")
	b.photograph("sign-in")
	b.do(chromedp.Reload())
	b.signIn(adminToken)
	b.sees(".bar", "on n1", "root: admin")
	b.do(chromedp.Reload())
	b.sees(".bar", "root: admin")
	b.await(`document.cookie === '' && localStorage.length === 0 && !location.href.includes('secret')`)
}

func overviewPage(b tab, s site) {
	s.do("PUT /v1/maps/brief/entries/a?ttl=1ms", "1", 201)
	b.await(allIsWell)
	b.sees(".tiles", "Reversals owed 0", "Nodes up 3 of 3")
	b.await(`document.querySelectorAll('.seat.leader').length === 2 && document.querySelectorAll('.seat.replica').length === 4`)
	for _, chart := range []string{"Traffic", "Latency", "Expiry lateness"} {
		b.await(fmt.Sprintf(`/peak was (?!0 ms|0\/s)/.test(document.querySelector(%q).ariaLabel)`, section(chart)+" svg"))
	}
	b.await(`performance.getEntriesByType('resource').every((entry) => entry.name.startsWith(location.origin + '/'))`)
	b.fitsAPhone("overview")
}

func themes(b tab, _ site) {
	const isDark = `(getComputedStyle(document.body).backgroundColor.match(/\d+/)[0] < 50 && getComputedStyle(document.body).color.match(/\d+/)[0] > 200)`
	b.await("!" + isDark)
	b.prefer("dark")
	b.await(isDark)
	b.photograph("overview-dark")
	b.choose("Switch to the light theme")
	b.await("!" + isDark)
	b.do(chromedp.Reload())
	b.sees(".bar", "root: admin")
	b.await("!" + isDark)
	b.prefer("light")
}

func mapsPage(b tab, s site) {
	entries, events := section("Entries"), section("Live events")
	for i := range 30 {
		s.do(fmt.Sprintf("PUT /v1/maps/orders/entries/tx%d?ttl=1h", i), fmt.Sprintf(`{"merchant":"M%d","amount":%d}`, i%3, 100*i), 201)
	}
	b.visit("2", "Maps")
	b.sees(section("All maps"), "orders memory 30 30 0")
	b.fitsAPhone("maps")
	b.choose("orders")
	b.sees(entries, "30 entries")
	b.choose("Next page")
	b.await(`document.querySelectorAll('tbody tr').length === 5`)
	b.choose("Previous page")
	b.await(`document.querySelectorAll('tbody tr').length === 25`)

	b.search("amount >")
	b.sees(entries+" [role=alert]", "where")
	b.press(" 2800" + kb.Enter)
	b.sees(entries, "1 entry", "tx29")
	b.sees(events, "live")
	left := evaluate[string](b, textOf("time"))
	b.await(fmt.Sprintf("%s.startsWith('59 min') && %[1]s !== %q", textOf("time"), left))

	s.do("PUT /v1/maps/orders/entries/small", `{"amount":1}`, 201)
	s.do("PUT /v1/maps/orders/entries/"+url.PathEscape(markup), `{"amount":9007199254740993,"note":"<i id=markup>x</i>"}`, 201)
	s.do("DELETE /v1/maps/orders/entries/tx29", "", 204)
	b.sees(events, "added "+markup, "9007199254740993", "removed tx29")
	b.sees(entries, markup, "9007199254740993", "<i id=markup>x</i>", "never")
	b.await("!" + textOf(events) + ".includes('small')")
	b.lacks("#markup")

	b.search("")
	b.sees(entries, "31 entries")
	b.sees(events, "live")
	s.do("PUT /v1/maps/orders/entries/plain", markup, 201)
	b.sees(events, "added plain", markup)
	b.lacks("#markup")
	b.fitsAPhone("map")
	b.choose("Pause")
	b.choose("Resume")
	b.sees(events, "live", "went unseen")
}

func limitsPage(b tab, s site) {
	merchant := section("inflight / merchant")
	for i, name := range []string{"M1", "M1", "M1", "KIOSK", markup} {
		s.do(fmt.Sprintf("PUT /v1/maps/inflight/entries/%d", i), fmt.Sprintf(`{"merchant":%q,"acquirer":"main"}`, name), 201)
	}
	s.do("PUT /v1/maps/inflight/entries/more", `{"merchant":"KIOSK"}`, 429)
	b.visit("3", "Limits")
	b.sees(".card", "inflight / merchant", "1 refused")
	b.sees(merchant+" tbody tr", "KIOSK", "full 1 of 1")
	b.sees(merchant, markup)
	b.lacks("#markup")

	b.fitsAPhone("limits-page")

	// A row keeps its place when another becomes the fullest.
	b.tabTo("Set the maximum for KIOSK")
	s.do("DELETE /v1/maps/inflight/entries/3", "", 204)
	b.sees(merchant+" tbody tr", "KIOSK override 0 of 1")
	b.press(kb.Enter)
	b.sees("dialog", "Change inflight / merchant")
	b.photograph("limits")
	b.press("7" + kb.Enter)
	b.sees(merchant, "KIOSK override 0 of 7")
	if limits := s.do("GET /v1/limits/inflight", "", 200); !strings.Contains(limits, `{"value":"KIOSK","used":0,"max":7}`) {
		b.t.Fatalf("got %s", limits)
	}
	b.choose("Remove the override for KIOSK")
	b.choose("Remove")
	b.await("!" + textOf(merchant) + ".includes('KIOSK')")
	b.choose("Change inflight / merchant")
	b.press("3" + kb.Enter)
	b.sees(merchant, "at most 3 per merchant", "M1 full 3 of 3")

	// An override is trimmed, and can be removed although it equals the maximum.
	b.choose("Change inflight / merchant")
	b.press(kb.Tab + "M1 " + kb.Enter)
	b.sees(merchant, "M1 override")
	b.choose("Remove the override for M1")
	b.choose("Remove")
	b.await("!" + textOf(merchant) + ".includes('override')")
}

func subscriptionsPage(b tab, s site) {
	letters := section("Dead letters")
	for key, value := range map[string]string{"first": markup, "second": "bob", "third": "eve"} {
		s.do("POST /v1/queues/mail/tasks", fmt.Sprintf(`{"key":%q,"value":%q}`, key, value), 202)
	}
	b.visit("4", "Listeners and queues")
	b.sees(".verdict", "needs a look", "Queue mail has 3 dead letters")
	b.sees(section("Listeners"), "orders/lapse on expiry")
	b.sees(section("Queues"), "send, ")
	b.fitsAPhone("lanes")
	b.choose("mail")
	b.sees(section("Stages")+" tbody tr", "send")
	b.sees(letters, "no mailbox "+markup)
	b.lacks("#markup")
	b.fitsAPhone("lane")

	b.choose("Drop first")
	b.sees("dialog", "cannot be brought back")
	b.press(kb.Enter) // on Cancel
	b.lacks("dialog")
	b.choose("Retry second")
	b.choose("Retry")
	b.sees(section("Work")+" td:nth-child(5)", "1") // done
	b.choose("Drop third")
	b.choose("Drop")
	b.sees(".verdict", "Queue mail has 1 dead letter")
	if dead := s.do("GET /v1/queues/mail/dead", "", 200); !strings.Contains(dead, `"key":"first"`) {
		b.t.Fatalf("got %s", dead)
	}
}

func roles(b tab, _ site) {
	b.choose("Sign out")
	b.lacks(".page")
	b.signIn(readerToken)
	b.sees(".bar", "oncall: read")
	b.visit("3", "Limits")
	b.sees(".card", "M1")
	b.lacks("main button")
	b.choose("Queue mail has 1 dead letter.")
	b.sees(section("Dead letters"), "no mailbox")
	b.lacks("main button")

	b.choose("Sign out")
	b.signIn(narrowToken)
	b.sees(".verdict", "within this token’s reach")
	b.visit("2", "Maps")
	b.await(textOf("tbody") + `.startsWith('inflight') && document.querySelectorAll('tbody tr').length === 1`)
	b.visit("5", "Payments")
	b.sees("[role=alert]", "token till reaches only")
	b.visit("1", "Overview")
	b.lacks(".placement, .chart")
	b.photograph("overview-narrow-token")
	b.choose("Sign out")
	b.signIn(readerToken)
}

func failures(b tab, s site) {
	b.sees(".tiles", "3 of 3")
	s.Node(1).Kill()
	s.Node(2).Kill()
	b.sees(".verdict", "Money is at risk", "shards [0 1] have no leader", "paygrid recover", "n2 does not answer")
	b.await("!" + textOf(".verdict") + ".includes('node remove')")
	b.sees(section("Backlog")+" dd", "–")
	b.sees(".page", "Reversals owed ?", "The charts leave out n2, n3")
	b.sees(".verdict", "What is owed on card payments could not be read")
	b.photograph("no-quorum")

	// A list that waits for a leader frees its connection, of which all tabs together have six.
	b.goTo("#maps?map=inflight")
	b.sees(section("Entries"), "asked for again soon")
	b.open("overview")

	s.Node(0).Kill()
	b.sees(".verdict", "Node n1 is unreachable", "It last answered at")
	b.await(fmt.Sprintf(`document.querySelector('.stale') && document.querySelector('.verdict a').href.startsWith(%q)`, s.Node(1).URL()))
	b.photograph("unreachable")
}

func bareNode(b tab, s site) {
	address := s.Node(0).Addr("http")
	gridtest.Start(b.t, gridtest.Options{Nodes: 1, Configure: func(c *config.Config) { c.Node.HTTPAddr = address }})
	// The page finds the new node at the old address by itself.
	b.sees(".verdict", "No reversal is held up", "would stop with the loss of one more node")
	b.sees(".tiles", "Expiries to handle 0", "Nodes up 1 of 1")
	b.lacks(".stale, .bar .badge")
	b.visit("5", "Payments")
	b.sees(".page", "takes no card payments")
}
