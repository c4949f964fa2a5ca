//go:build integration

package console_test

import (
	"encoding/base64"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"path/filepath"
	"strings"
	"sync/atomic"

	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/paygrid/paygrid/config"
	"github.com/paygrid/paygrid/gridtest"
	"github.com/paygrid/paygrid/internal/ops/provision"
	"github.com/paygrid/paygrid/internal/testutil/must"
)

func (b tab) open(hash string) {
	b.t.Helper()
	evaluate[string](b, fmt.Sprintf("location.hash = %q", hash))
}

// refresh makes every list ask again at once, as coming back to the tab does.
func (b tab) refresh() {
	b.t.Helper()
	evaluate[bool](b, `document.dispatchEvent(new Event('visibilitychange'))`)
}

func (b tab) pointAt(x, y float64) {
	b.t.Helper()
	must.Get(chromedp.Call(b.ctx, input.DispatchMouseEvent, input.DispatchMouseEventParams{Type: "mouseMoved", X: x, Y: y}))
}

func valuesAndMistakes(b tab, s site) {
	const value = "{ \"b\": 1.50,\n\t\"2\": \"\\u00e9<\", \"b\": 1e3 }"
	s.do("PUT /v1/maps/exact/entries/a", value, 201)
	b.open("maps?map=exact")
	b.await(fmt.Sprintf("document.querySelector('td pre')?.textContent === %q", value))

	// A row that goes keeps its place for as long as the pointer is on the table.
	at := evaluate[[2]float64](b, `(({x, y}) => [x + 5, y + 5])(document.querySelector('tbody tr').getBoundingClientRect())`)
	b.pointAt(at[0], at[1])
	s.do("PUT /v1/maps/exact/entries/b", "\xff\x00", 201)
	s.do("DELETE /v1/maps/exact/entries/a", "", 204)
	b.refresh()
	b.await(`document.querySelector('tbody tr').inert`)
	b.pointAt(0, 0)
	b.lacks("tr[inert]")
	b.sees("tbody", "base64:"+base64.StdEncoding.EncodeToString([]byte("\xff\x00")))

	// Another tab takes the one stream that a browser keeps.
	evaluate[bool](b, `!new BroadcastChannel('events').postMessage('mine')`)
	b.sees(section("Live events"), "paused", "Another tab")

	b.search("merchant = ‘M1’")
	b.sees("[role=alert]", "curly quotes")
	b.open("maps?map=exatc")
	b.sees("[role=alert]", "no map of this name")
}

func dropShown(b tab, s site) {
	letters := section("Dead letters")
	s.do("POST /v1/queues/mail/tasks", `{"value":"keyless"}`, 202)
	b.open("lanes?lane=mail&cursor=1")
	b.sees(letters, "no mailbox keyless", "1 of 2", "Page 2")
	b.choose("Previous page")
	b.sees(letters, "first")
	b.sees(letters, "no mailbox keyless", "ID ")
	b.choose("Drop all")
	b.sees("dialog", "these 2 dead letters")
	s.do("POST /v1/queues/mail/tasks", `{"value":"latecomer"}`, 202)
	gridtest.Eventually(b.t, "the third dead letter", func() bool { return strings.Contains(s.do("GET /v1/queues/mail/dead", "", 200), "latecomer") })
	b.refresh()
	b.sees(letters, "no mailbox latecomer")
	b.choose("Drop")
	b.lacks("dialog")
	if dead := s.do("GET /v1/queues/mail/dead", "", 200); strings.Count(dead, `"id"`) != 1 || !strings.Contains(dead, "latecomer") {
		b.t.Fatalf("got %s", dead)
	}

	s.do("POST /v1/queues/mail/tasks", `{"value":"`+bouncing+`"}`, 202)
	b.sees(section("Work"), "the mailbox is full", "failed; waiting since")
}

func clusterPage(b tab, _ site) {
	b.follow("Cluster")
	b.sees(section("Nodes"), "cluster format 2", "n3 alive", "cardpay v")
	b.sees(section("Shards"), "n1, n2, n3")
	b.sees(section("Archive"), "None is set")
	b.sees(section("Checks"), "clocks ok", "mail has 1 dead letter", "paygrid queue retry mail")
	b.fitsAPhone("cluster")
}

func auditPage(b tab, s site) {
	records := section("Records")
	for i := range 26 {
		s.do("PUT /v1/limits/inflight/acquirer", fmt.Sprintf(`{"max":%d}`, 100+i), 204)
	}
	b.follow("Audit")
	b.sees(records, "root", "max: 125")
	b.fitsAPhone("audit")
	b.choose("Next page")
	b.sees(records, "Page 2", "max: 100")
	b.choose("Previous page")
	b.sees(records, "Page 1", "max: 125")
	b.search("mail")
	b.sees(records+" tbody tr", "drop mail ok")
	b.open("audit?from=2020-01-01&until=2020-01-02+14:30")
	b.sees(records, "No record matches")
	b.open("audit?from=yesterday")
	b.sees("[role=alert]", "from: expected a time")
}

// slowNode looks through a proxy that holds back the requests whose paths have a prefix.
func slowNode(b tab, s site) {
	var (
		held      atomic.Value
		abandoned atomic.Bool
	)
	held.Store("nothing")
	proxy := httputil.NewSingleHostReverseProxy(must.Get(url.Parse(s.Node(0).URL())))
	proxy.ErrorLog = log.New(io.Discard, "", 0)
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !strings.HasPrefix(r.URL.Path, held.Load().(string)) {
			proxy.ServeHTTP(w, r)
			return
		}
		_, _ = io.Copy(io.Discard, r.Body) // only then is a closed connection noticed
		<-r.Context().Done()
		abandoned.CompareAndSwap(false, r.Method == http.MethodPut)
	}))
	defer front.Close()
	defer front.CloseClientConnections()

	b.do(chromedp.Navigate(front.URL + "/#limits"))
	b.await(`document.activeElement.name === 'token'`)
	evaluate[string](b, `document.activeElement.value = 'a\x01b'`)
	b.press(kb.Enter)
	b.sees(".sign-in", "control character")
	b.do(chromedp.Reload())
	b.signIn(adminToken)
	b.sees(".page .age", "Read")

	held.Store("/")
	b.choose("Change inflight / acquirer")
	b.press("9" + kb.Enter)
	b.sees("dialog [aria-busy=true]", "Working…")
	b.choose("Cancel")
	b.sees("dialog", "Cancelled. The change may or may not have been made")
	gridtest.Eventually(b.t, "the call to end", abandoned.Load)
	b.press(kb.Enter)
	b.lacks("dialog")
	b.sees(".page .age", "Stale: last read")
	b.await(`/n1 is slow|n1 is unreachable/.test(` + textOf(".verdict") + ") && document.querySelector('.page.stale')")
	b.photograph("slow")

	b.do(chromedp.Navigate(s.Node(0).URL()))
	b.sees(".bar", "root: admin")
}

func secureCluster(b tab, _ site) {
	dir := b.t.TempDir()
	must.Get(provision.Create(dir, provision.Options{Nodes: must.Get(provision.ParseNodes([]string{"n1=127.0.0.1", "n2=127.0.0.1", "n3=127.0.0.1"}))}))
	text := fmt.Sprintf("{archive: {url: %q}, security: {tokens: [{name: root, secret: %s, role: admin}]}}", "file://"+b.t.TempDir(), adminToken)
	cluster := gridtest.Start(b.t, gridtest.Options{Config: text, Configure: func(c *config.Config) {
		own := filepath.Join(dir, c.Node.Name)
		c.Security.TLS = config.TLS{CA: filepath.Join(own, "ca.pem"), Cert: filepath.Join(own, "cert.pem"), Key: filepath.Join(own, "key.pem")}
		if c.Node.Name == "n3" {
			c.Security.Tokens = append(c.Security.Tokens, config.Token{Name: "oncall", Secret: readerToken, Role: "read"})
		}
	}})
	b.do(chromedp.Navigate(cluster.Node(0).URL() + "/#cluster"))
	b.signIn(adminToken)
	b.await(`location.protocol === 'https:'`)
	b.sees(".verdict", "n3 differs from other nodes in security.tokens")
	b.sees(section("Nodes"), "security.tokens")
	b.sees(section("Archive"), "file://", "Lag")
	cluster.SetStandby(true)
	b.sees(section("Standby"), "Follows", "Behind")
	b.sees(".verdict", "This cluster is a standby")
	b.fitsAPhone("secure")
}
