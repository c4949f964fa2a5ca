package audit_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/paygrid/paygrid/client"
	"github.com/paygrid/paygrid/config"
	"github.com/paygrid/paygrid/grid"
	"github.com/paygrid/paygrid/gridtest"
	"github.com/paygrid/paygrid/internal/kv/api"
	"github.com/paygrid/paygrid/internal/testutil/must"
	"github.com/paygrid/paygrid/node"
	"github.com/paygrid/paygrid/plugin"
	"github.com/paygrid/paygrid/plugins/cardpay"
	"github.com/paygrid/paygrid/plugins/qrpay"
)

const (
	limited = "maps: {m: {limits: [{by: merchant, max: 5}]}, plain: {}}\n"
	cards   = "plugins: {cardpay: {confirm_within: 1h, acquirers: [{name: main, protocol: simulated}]}}\n"
)

func newCards() plugin.Plugin { return cardpay.New() }

func TestTheTrail(t *testing.T) {
	t.Parallel()
	cluster := gridtest.Start(t, gridtest.Options{
		Nodes: 1, Config: tokens + limited + cards, Plugins: withPayments(t, newCards), Configure: func(c *config.Config) { c.Node.RESPAddr = "127.0.0.1:0" },
	})
	run := func(name string, test func(t *testing.T, s site)) {
		t.Run(name, func(t *testing.T) { test(t, site{t, cluster.Node(0)}) })
	}

	run("starts empty, and is in no list or count", func(t *testing.T, s site) {
		s.finds("")
		s.do(204, root, "POST /v1/cluster/hold", "")
		s.do(204, root, "POST /v1/cluster/resume", "")
		s.finds("", "root cluster.resume cluster ok held:true>false", "root cluster.hold cluster ok held:false>true")
		if r := s.search("").Records[0]; r.Node != s.node.Name() || !strings.HasPrefix(r.Address, "127.0.0.1:") || r.At.IsZero() {
			t.Errorf("the record is %+v", r)
		}
		for _, path := range []string{"/v1/maps", "/v1/config", "/v1/cluster/hold", "/metrics"} {
			if answer := s.do(200, root, "GET "+path, ""); strings.Contains(answer, api.AuditMap) {
				t.Errorf("%s shows it: %s", path, answer)
			}
		}
	})

	run("has the old and the new value of a setting, and no secret", func(t *testing.T, s site) {
		s.do(204, root, "PUT /v1/limits/m/merchant", `{"max":7}`)
		s.do(404, root, "PUT /v1/limits/m/none", `{"max":7}`)
		s.finds("action=limit.set", "root limit.set m/none failed not_found", "root limit.set m/merchant ok maps.m.limits.merchant.max:5>7")
		s.do(204, root, "PUT /v1/config", limited+`queues: {q: {webhook: "http://me:s3cr3t@127.0.0.1:1/in?k=s3cr3t", secret: s3cr3t}}`)
		s.do(200, root, "POST /v1/config/compare", `{"digests":{}}`)
		s.do(204, root, "POST /v1/queues/q/pause", "")
		s.do(200, shop, "DELETE /v1/maps/plain/entries?all=true", "")
		s.do(200, shop, "DELETE /v1/maps/plain/entries?where=a%3D%3F+OR+b%3D%3F&arg=1&arg="+card, "")
		if got := s.search("action=map.remove").Records[0].Details; got["where"] != "a=? OR b=?" || got["arg"] != "1, 411111******1111" || got["removed"] != "0" {
			t.Errorf("the details of a removal are %q", got)
		}
		s.finds("limit=4", "shop map.remove plain ok", "shop map.clear plain ok", "root queue.pause q ok paused.q:false>true",
			"root config.apply cluster ok queues.q:>defined queues.q.secret:>(hidden) queues.q.webhook:>http://127.0.0.1:1/in?(hidden)")
	})

	run("has each refund, capture, cancel and settle", func(t *testing.T, s site) {
		s.pay("p1", `,"capture":"manual"`)
		s.do(202, shop, "POST /v1/card/payments/p1/captures", `{"id":"c1","amount":800}`)
		s.do(409, shop, "POST /v1/card/payments/p1/refunds", `{"id":"r0","amount":900}`)
		gridtest.Eventually(t, "the capture", func() bool { return strings.Contains(s.do(200, shop, "GET /v1/card/payments/p1", ""), `"captured"`) })
		s.do(202, shop, "POST /v1/card/payments/p1/refunds", `{"id":"r1","amount":300}`)
		s.do(403, shop, "POST /v1/card/payments/p1/settle", "")
		s.finds("target=p1", "shop card.settle p1 refused forbidden", "shop card.refund p1 ok JPY 300",
			"shop card.refund p1 failed refund_too_large 900", "shop card.capture p1 ok JPY 800")
		s.pay("p2", "")
		s.do(202, shop, "POST /v1/card/payments/p2/cancel", "")
		gridtest.Eventually(t, "the reversal", func() bool { return strings.Contains(s.do(200, shop, "GET /v1/card/payments/p2", ""), `"reversed"`) })
		s.do(200, root, "POST /v1/card/payments/p2/settle", "")
		s.finds("target=p2", "root card.settle p2 ok JPY 1000", "shop card.cancel p2 ok JPY 1000")
		s.finds("target=p2&token=shop", "shop card.cancel p2 ok JPY 1000")
		s.do(404, shop, "POST /v1/card/payments/"+card+"/refunds", `{"id":"`+card+`","amount":`+card+`}`)
		if all := s.do(200, root, "GET /v1/audit?target="+card, ""); strings.Contains(all, card) || !strings.Contains(all, "411111******1111") {
			t.Errorf("a card number gave %s", all)
		}
	})

	run("is searched by time, in pages, across a split", func(t *testing.T, s site) {
		s.do(204, root, "POST /v1/cluster/resize", `{"shards":3}`)
		cluster.Settle()
		s.finds("action=cluster.resize", "root cluster.resize cluster ok cluster.shards:2>3")
		all := s.search("").Records
		var paged []api.AuditRecord
		for page := s.search("limit=4"); ; page = s.search("limit=4&cursor=" + page.Next) {
			if paged = append(paged, page.Records...); page.Next == "" {
				break
			}
		}
		same := func(a, b api.AuditRecord) bool { return a.ID == b.ID }
		if len(all) != 16 || !slices.EqualFunc(paged, all, same) {
			t.Errorf("the pages have %d records, and the whole %d", len(paged), len(all))
		}
		span := url.Values{"from": {all[5].At.Format(time.RFC3339Nano)}, "until": {all[2].At.Format(time.RFC3339Nano)}}
		if got := s.search(span.Encode()).Records; !slices.EqualFunc(got, all[3:6], same) {
			t.Errorf("%v found %+v", span, got)
		}
		for _, bad := range []string{"from=monday", "target=", "limit=0", "cursor=x", "outcome=good", "who=me", "from=2027-01-02T00:00:00Z&until=2027-01-01T00:00:00Z"} {
			s.do(400, root, "GET /v1/audit?"+bad, "")
		}
		s.finds("target=" + url.QueryEscape("x' OR target != 'x"))
	})

	run("is out of every other way's reach", func(t *testing.T, s site) {
		const path = " /v1/maps/%23audit"
		for _, line := range []string{
			"GET" + path + "/entries", "GET" + path + "/entries/k", "GET" + path + "/count", "GET" + path + "/watch", "GET" + path + "%23locks/keys",
			"PUT" + path + "/entries/k", "DELETE" + path + "/entries/k", "DELETE" + path + "/entries?all=true", "PUT" + path + "/ttl/k?ttl=1s",
		} {
			s.do(400, root, line, "")
		}
		s.do(400, root, "POST"+path+"/import", `{"key":"k","value":1}`)
		s.do(400, root, "POST"+path+"/get-many", `{"keys":["k"]}`)
		s.do(400, root, "PUT /v1/config", `maps: {"#audit": {ttl: 1s}}`)
		s.do(403, shop, "GET /v1/audit", "")
		trail := grid.NewMap[string, string](cluster.Grid(), api.AuditMap)
		if _, err := trail.Count(t.Context()); !errors.Is(err, grid.ErrInvalid) || !errors.Is(trail.Put(t.Context(), "k", "v"), grid.ErrInvalid) {
			t.Errorf("Go code got %v", err)
		}
	})

	run("has refusals on every port, and counts those past the bound", func(t *testing.T, s site) {
		conn := must.Get(net.Dial("tcp", s.node.Addr("resp")))
		defer conn.Close()
		replies := bufio.NewReader(conn)
		redis := func(line, want string) {
			must.Get(fmt.Fprint(conn, line, "\r\n"))
			if reply := must.Get(replies.ReadString('\n')); !strings.HasPrefix(reply, want) {
				t.Fatalf("%s: %s", line, reply)
			}
		}
		redis("AUTH s3cr3t", "-WRONGPASS")
		redis("AUTH "+shop, "+OK")
		redis("SET cardpay.payments:p1 x", "-NOPERM")
		remote := must.Get(client.Connect(t.Context(), client.Options{Servers: []string{s.node.Addr("http")}, Token: shop}))
		defer remote.Close()
		if err := grid.NewMap[string, string](remote.Grid(), "cardpay.cards").Put(t.Context(), "k", "v"); !errors.Is(err, grid.ErrForbidden) {
			t.Fatal(err)
		}
		s.do(401, "s3cr3t", "GET /v1/card/tokens/s3cr3t", "")
		s.finds("outcome=refused&limit=4", "request cardpay refused unauthenticated", "shop request cardpay.cards refused forbidden",
			"shop request cardpay.payments refused forbidden", "login cluster refused unauthenticated")

		const attempts = 300
		for range attempts {
			redis("AUTH s3cr3t", "-WRONGPASS")
		}
		s.do(403, shop, "POST /v1/nodes/x/drain", "")
		s.finds("target=x", "shop node.drain x refused forbidden")
		recorded, counted := len(s.search("action=login&limit=1000").Records)-1, 0
		for _, r := range s.search("action=audit.omitted").Records {
			counted += must.Get(strconv.Atoi(r.Details["count"]))
		}
		if recorded+counted != attempts || recorded > 110 {
			t.Errorf("%d were recorded, and %d counted", recorded, counted)
		}
		if all := s.do(200, root, "GET /v1/audit?limit=1000", ""); strings.Contains(all, "s3cr3t") || strings.Contains(all, "secret-of") {
			t.Errorf("a secret is in %s", all)
		}
	})

	run("comes back with a restore, beside the new cluster's own", func(t *testing.T, s site) {
		backup := s.do(200, root, "POST /v1/cluster/backup", "")
		fresh := site{t, gridtest.Start(t, gridtest.Options{Nodes: 1, Config: tokens + limited}).Node(0)}
		fresh.do(204, root, "PUT /v1/limits/m/merchant?value=M1", `{"max":1}`)
		fresh.do(400, root, "POST /v1/cluster/restore", backup[:len(backup)-9])
		fresh.do(204, root, "POST /v1/cluster/hold", "")
		fresh.do(200, root, "POST /v1/cluster/restore", backup)
		fresh.finds("target=m/merchant", "root limit.set m/merchant ok maps.m.limits.merchant.overrides.M1:>1", "root limit.set m/merchant ok maps.m.limits.merchant.max:5>7")
		fresh.finds("action=cluster.hold", "root cluster.hold cluster ok", "root cluster.hold cluster ok held:false>true")
		fresh.finds("action=cluster.restore&outcome=ok", "root cluster.restore cluster ok")

		// The backup has only the beginning of its own record.
		s.do(200, root, "POST /v1/cluster/restore?force=true", backup)
		s.finds("action=cluster.backup", "root cluster.backup cluster ok")
	})
}

// stuck has a route that ends only with its node.
type stuck struct{ entered chan struct{} }

func (stuck) Name() string               { return "stuck" }
func (stuck) Stop(context.Context) error { return nil }

func (p stuck) Start(_ context.Context, host plugin.Host) error {
	if host.Route(plugin.Route{Pattern: "POST /v1/bad", Action: "Not a word", Handler: http.NotFound}) == nil {
		return errors.New("a bad action was taken")
	}
	return host.Route(plugin.Route{Pattern: "PUT /v1/stuck/things/{id}", Admin: true, Handler: func(w http.ResponseWriter, r *http.Request) {
		plugin.Audit(r.Context(), plugin.AuditNote{Changes: []plugin.AuditChange{{Key: "size", Old: "1", New: "2"}}})
		p.entered <- struct{}{}
		<-r.Context().Done()
		plugin.WriteError(w, grid.ErrUnknown)
	}})
}

func TestARecordIsDurableBeforeItsActionAndNeedsNoQuorum(t *testing.T) {
	t.Parallel()
	p := stuck{make(chan struct{})}
	var configs sync.Map
	log := must.Get(os.Create(filepath.Join(t.TempDir(), "log")))
	t.Cleanup(func() { _ = log.Close() })
	cluster := gridtest.Start(t, gridtest.Options{
		Nodes: 2, Log: log, Config: tokens, Plugins: func() []plugin.Plugin { return []plugin.Plugin{p} },
		Configure: func(c *config.Config) { configs.Store(c.Node.Name, *c) },
	})
	first, second := site{t, cluster.Node(0)}, site{t, cluster.Node(1)}
	ended := make(chan error, 2)
	begin := func(id string) {
		go func() {
			_, _, err := first.try(root, "PUT /v1/stuck/things/"+id, `{"amount":9}`)
			ended <- err
		}()
		<-p.entered
	}
	begin("a")
	second.finds("", "root stuck.thing.set a unknown 9 size:1>2")

	second.node.Kill()
	begin("b")
	if waiting := must.Get(os.ReadFile(filepath.Join(first.node.DataDir(), "audit-waiting.jsonl"))); !strings.Contains(string(waiting), `"old":"1"`) {
		t.Errorf("the node's file has %s", waiting)
	} else if !strings.Contains(string(must.Get(os.ReadFile(log.Name()))), "audit records wait") {
		t.Error("the log does not say why a record waits")
	}
	first.node.Kill()
	_, _ = <-ended, <-ended
	cluster.Restart(first.node, second.node)
	second.finds("", "root stuck.thing.set b unknown outcome_unknown 9 size:1>2", "root stuck.thing.set a unknown outcome_unknown 9 size:1>2")

	first.node.Kill()
	second.node.Kill()
	survivor, _ := configs.Load(second.node.Name())
	must.OK(t, node.Recover(survivor.(config.Config), nil, nil))
	second.node.Restart()
	second.finds("action=cluster.recover", "(node) cluster.recover cluster ok")
	if r := second.search("limit=1").Records[0]; r.Node != second.node.Name() || r.Details["survivors"] != "this node alone" {
		t.Errorf("the record of a recovery is %+v", r)
	}
}

func TestTheTrailBeginsWithFormat2AndRecordsKeepTheirDeadlines(t *testing.T) {
	t.Parallel()
	keep, ttl := 48*time.Hour, time.Minute
	cluster := gridtest.Start(t, gridtest.Options{Nodes: 1, Format: 1, Config: tokens + limited, Configure: func(c *config.Config) {
		c.Audit.Keep, c.Maps["plain"] = keep, config.Map{TTL: ttl}
	}})
	s := site{t, cluster.Node(0)}
	s.do(204, root, "PUT /v1/limits/m/merchant", `{"max":6}`)
	if answer := s.do(409, root, "GET /v1/audit", ""); !strings.Contains(answer, "the audit trail needs cluster format 2") {
		t.Error(answer)
	}
	s.node.Upgrade()
	gridtest.Eventually(t, "format 2", func() bool { status, _, _ := s.try(root, "GET /v1/audit", ""); return status == http.StatusOK })
	s.do(204, root, "PUT /v1/limits/m/merchant", `{"max":7}`)

	ttl = time.Second
	s.node.Restart()
	s.finds("action=config.apply", "(node) config.apply cluster ok maps.plain.ttl:1m0s>1s")

	keep = time.Hour
	if needsRestart, err := s.node.Reload(); err != nil || needsRestart != nil {
		t.Fatal(needsRestart, err)
	}
	s.do(204, root, "PUT /v1/limits/m/merchant", `{"max":8}`)
	older := "root limit.set m/merchant ok maps.m.limits.merchant.max:6>7"
	s.finds("action=limit.set", "root limit.set m/merchant ok maps.m.limits.merchant.max:7>8", older)
	cluster.Advance(2 * time.Hour)
	gridtest.Eventually(t, "the newer record to expire", func() bool { return len(s.search("action=limit.set").Records) == 1 })
	s.finds("action=limit.set", older)
}

func TestACancelIsRecordedWhileMemoryIsFull(t *testing.T) {
	t.Parallel()
	cluster := gridtest.Start(t, gridtest.Options{Nodes: 1, Config: tokens + cards + "node: {memory_budget: 1MiB}", Plugins: withPayments(t, newCards)})
	s := site{t, cluster.Node(0)}
	s.pay("p1", "")
	filler, n := grid.NewMap[int, string](cluster.Grid(), "filler"), 0
	gridtest.Eventually(t, "memory to be full", func() bool {
		n++
		return errors.Is(filler.Put(t.Context(), n, strings.Repeat("x", 1<<20)), grid.ErrFull)
	})
	s.do(202, shop, "POST /v1/card/payments/p1/cancel", "")
	s.do(200, root, "DELETE /v1/maps/filler/entries?all=true", "")
	s.finds("", "root map.clear filler ok", "shop card.cancel p1 ok JPY 1000")
}

func TestAQRMerchantsFieldsAndASettleAreRecorded(t *testing.T) {
	t.Parallel()
	none := httptest.NewServer(http.NotFoundHandler())
	t.Cleanup(none.Close)
	section := fmt.Sprintf("plugins: {qrpay: {wallet: {url: %q}, tokens: {jwks_url: %[1]q, issuer: i, audience: a}}}", none.URL)
	s := site{t, gridtest.Start(t, gridtest.Options{Nodes: 1, Config: tokens + section, Plugins: withPayments(t, qrpay.New)}).Node(0)}
	const cafe = `{"name":"Cafe","city":"Tokyo","country":"JP","currency":"JPY","category":"5812","max_amount":%d}`
	s.do(200, root, "PUT /v1/qr/merchants/cafe", fmt.Sprintf(cafe, 500))
	s.do(200, root, "PUT /v1/qr/merchants/cafe", fmt.Sprintf(cafe, 900))
	s.do(404, root, "POST /v1/qr/payments/q1/settle", `{"decision":"keep"}`)
	s.finds("limit=2", "root qr.settle q1 failed not_found", "root qr.merchant.set cafe ok max_amount:500>900")
}
