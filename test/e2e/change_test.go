//go:build linux

package e2e

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/paygrid/paygrid/config"
	"github.com/paygrid/paygrid/gridtest"
	"github.com/paygrid/paygrid/internal/base/wait"
	"github.com/paygrid/paygrid/internal/dev/localcluster"
	"github.com/paygrid/paygrid/internal/testutil/must"
	"github.com/paygrid/paygrid/plugin"
)

// loyalty is a plugin of the version that a variable gives, so that one binary can stand for two.
type loyalty int

func testPlugins() []plugin.Plugin {
	if version, err := strconv.Atoi(os.Getenv("LOYALTY")); err == nil {
		return []plugin.Plugin{loyalty(version)}
	}
	return nil
}

func (loyalty) Name() string               { return "loyalty" }
func (l loyalty) Version() int             { return int(l) }
func (loyalty) Stop(context.Context) error { return nil }

func (loyalty) Start(_ context.Context, host plugin.Host) error {
	return host.Route(plugin.Route{Pattern: "GET /lowest", Handler: func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "version ", host.LowestVersion()) }})
}

// A changing cluster takes payments all the time, through a load balancer that repeats nothing.
type changing struct {
	*secured
	t         *testing.T
	inService [3]sync.RWMutex
	paid      atomic.Int64
	confirmed sync.Map // by amount, which tells payments apart
}

func (c *changing) pay(ctx context.Context, first int) {
	for amount := first; wait.For(ctx, 20*time.Millisecond); amount += 2 {
		i := amount % 3
		if !c.inService[i].TryRLock() {
			continue
		}
		shop, id, confirms := caller{c.nodes[i].url, "checkout-0123456789", c.nodes[i].client}, fmt.Sprint("p", amount), amount%5 != 0
		body := payment(id, amount)
		if !confirms {
			body = strings.Replace(body, "{", `{"confirm_within":"1s",`, 1)
		}
		status, answer := shop.try("POST /v1/card/payments", body)
		if status == http.StatusCreated && confirms {
			status, answer = shop.try("POST /v1/card/payments/"+id+"/confirm", "")
		}
		if c.inService[i].RUnlock(); status/100 != 2 {
			c.t.Errorf("%s on n%d: %d %s", id, i+1, status, answer)
		}
		c.confirmed.Store(int64(amount), confirms)
		c.paid.Add(1)
	}
}

func (c *changing) awaitPayments() {
	before := c.paid.Load()
	gridtest.Eventually(c.t, "more payments", func() bool { return c.paid.Load() >= before+6 })
}

// edit replaces the first of each pair of texts with the second, in the files of some nodes.
func (c *changing) edit(nodes []*server, pairs ...string) {
	c.t.Helper()
	for _, n := range nodes {
		text := readFile(c.t, n.config)
		wantText(c.t, text, pairs[0])
		must.OK(c.t, os.WriteFile(n.config, []byte(strings.NewReplacer(pairs...).Replace(text)), 0o600))
	}
}

func (c *changing) reload(status int, parts ...string) {
	c.t.Helper()
	wantText(c.t, c.operator.run(c.t, status, "config", "reload"), parts...)
	c.awaitPayments()
}

// trusting returns a client that reads the authorities for each connection.
func trusting(file string) *http.Client {
	return &http.Client{Transport: &http.Transport{DialTLSContext: func(ctx context.Context, network, address string) (net.Conn, error) {
		authorities, err := os.ReadFile(file)
		if err != nil {
			return nil, err
		}
		dialer := tls.Dialer{Config: &tls.Config{RootCAs: x509.NewCertPool()}}
		dialer.Config.RootCAs.AppendCertsFromPEM(authorities)
		return dialer.DialContext(ctx, network, address)
	}}}
}

const changingConfig = `
cluster: {shards: 2}
node:
  log_level: info
plugins:
  cardpay:
    confirm_within: 1h
    card_key: MDEyMzQ1Njc4OWFiY2RlZjAxMjM0NTY3ODlhYmNkZWY=
    acquirers:
      - {name: old, address: %q, timeout: 1m}
security:
  tokens:
    - {name: checkout, secret: checkout-0123456789, role: write, plugins: [cardpay]}
    - {name: leaked, secret: leaked-0123456789, role: read}
`

func TestPaymentsFlowWhileEverythingChanges(t *testing.T) {
	startsProcesses(t)
	var acquirers [2]*localcluster.Acquirer
	for i := range acquirers {
		acquirers[i] = must.Get(localcluster.StartAcquirer(t.Context(), os.Args[0], t.TempDir()))
		t.Cleanup(acquirers[i].Kill)
	}
	c := &changing{secured: startSecured(t, fmt.Sprintf(changingConfig, acquirers[0].Address), "LOYALTY=1"), t: t}
	for _, n := range c.nodes {
		n.client = trusting(filepath.Join(c.dir, "ca.pem"))
	}
	ctx, stop := context.WithCancel(t.Context())
	var shops sync.WaitGroup
	defer shops.Wait()
	defer stop()
	shops.Go(func() { c.pay(ctx, 101) })
	shops.Go(func() { c.pay(ctx, 102) })
	c.awaitPayments()

	c.changeTokens()
	c.changeAcquirer(acquirers[1].Address)
	c.findDrift()
	c.rotateByReloads()
	c.rotateAndUpgradeByRestarts()
	stop()
	shops.Wait()

	c.nodes[0].want(t, 200, "POST /v1/card/payments/p101/refunds", `{"id":"r1","amount":7}`)
	wantText(t, c.operator.run(t, 0, "audit", "list", "--target", "p101"), "admin", "card.refund", "amount=7 JPY")
	trail := c.operator.run(t, 0, "audit", "list", "--limit", "0", "--output", "json")
	wantText(t, trail, "config.reload", "security.tokens.leaked.secret", "plugins.cardpay.confirm_within", "security.tls.ca", "refused")
	for _, secret := range []string{"0123456789", c.config.Security.GossipKey, newKey('g'), c.config.Security.EncryptionKey, "4111111111111111"} {
		if strings.Contains(trail, secret) {
			t.Errorf("the audit trail has %s", secret)
		}
	}
	c.checkBooks(acquirers[:])
}

func (c *changing) changeTokens() {
	n := c.nodes[1]
	request := must.Get(http.NewRequestWithContext(c.t.Context(), http.MethodGet, n.url+"/v1/maps/cardpay.payments/watch", nil))
	request.Header.Set("Authorization", "Bearer leaked-0123456789")
	watch, err := n.client.Do(request)
	must.OK(c.t, err)
	defer watch.Body.Close()

	c.edit(c.nodes, "{name: leaked, secret: leaked-0123456789, role: read}", "{name: greedy, secret: greedy-0123456789, role: read, rate: 0.01, burst: 1}",
		"log_level: info", "log_level: debug\n  memory_budget: 1GiB")
	c.edit(c.nodes[2:], "confirm_within: 1h", "confirm_within: soon")
	c.reload(1, "no node was changed", "n3", "confirm_within")
	caller{n.url, "leaked-0123456789", n.client}.want(c.t, 200, "GET /v1/cluster", "")
	c.edit(c.nodes[2:], "confirm_within: soon", "confirm_within: 1h")
	c.reload(0, "node.log_level", "node.memory_budget")
	_, _ = io.Copy(io.Discard, watch.Body) // it ends
	caller{n.url, "leaked-0123456789", n.client}.want(c.t, 401, "GET /v1/cluster", "")
	caller{n.url, "greedy-0123456789", n.client}.want(c.t, 200, "GET /v1/cluster", "")
	caller{n.url, "greedy-0123456789", n.client}.want(c.t, 429, "GET /v1/cluster", "")
}

func (c *changing) changeAcquirer(address string) {
	c.nodes[0].want(c.t, 201, "POST /v1/card/payments", payment("open", 99))
	c.confirmed.Store(int64(99), false)
	c.edit(c.nodes, "{name: old,", "{name: renamed,")
	c.reload(1, "no node was changed", "old")
	c.edit(c.nodes, "{name: renamed,", fmt.Sprintf("{name: new, address: %q, timeout: 1m}\n      - {name: old, drain: true,", address))
	c.reload(0, "plugins.cardpay.acquirers")
	wantText(c.t, c.operator.run(c.t, 0, "payment", "acquirers"), "draining")
	c.nodes[2].want(c.t, 200, "POST /v1/card/payments/open/cancel", "")
}

func (c *changing) findDrift() {
	const found = "n2 differs from other nodes in plugins.cardpay.confirm_within"
	c.edit(c.nodes[1:2], "confirm_within: 1h", "confirm_within: 2h")
	must.OK(c.t, c.nodes[1].process.Process.Signal(syscall.SIGHUP))
	c.nodes[0].await(c.t, "GET /v1/cluster/doctor", found)
	wantText(c.t, c.operator.run(c.t, 0, "status"), found)
	c.edit([]*server{c.nodes[0], c.nodes[2]}, "confirm_within: 1h", "confirm_within: 2h")
	c.reload(0)
	c.nodes[0].await(c.t, "GET /v1/cluster/doctor", "the nodes' settings agree")
}

func newKey(letter byte) string {
	return base64.StdEncoding.EncodeToString([]byte(strings.Repeat(string(letter), 32)))
}

func (c *changing) rotateByReloads() {
	old, next := c.config.Security.GossipKey, newKey('g')
	keys := func(sent, accepted string) string {
		return "gossip_key: " + sent + "\n  accepted_gossip_keys: [" + accepted + "]"
	}
	steps := []string{"gossip_key: " + old, keys(old, next), keys(next, old), "gossip_key: " + next}
	for i, flag := range []string{"--new-authority", "--renew", "--drop-authority"} {
		shell{}.run(c.t, 0, "init", c.dir, flag)
		c.edit(c.nodes, steps[i], steps[i+1])
		c.reload(0, "gossip_key", "security.tls.c")
		for _, n := range c.nodes {
			n.client.CloseIdleConnections()
		}
	}
}

func (c *changing) rotateAndUpgradeByRestarts() {
	old := c.config.Security.EncryptionKey
	oldKeys := "\n  old_encryption_keys: [" + old + "]"
	c.edit(c.nodes, "encryption_key: "+old, "encryption_key: "+newKey('e')+oldKeys)
	c.reload(1, "restart it to apply security.encryption_key")
	for i, n := range c.nodes {
		n.await(c.t, "GET /lowest", "version 1")
		c.inService[i].Lock()
		n.client.CloseIdleConnections()
		status := n.signal(syscall.SIGTERM)
		n.variables = shell{"LOYALTY=2"}
		func() {
			defer c.inService[i].Unlock()
			n.start(c.t, c.join).awaitReady(c.t).awaitCluster(c.t, 3)
		}()
		if c.awaitPayments(); status != 0 {
			c.t.Errorf("%s stopped with status %d", n.name, status)
		}
	}
	c.nodes[0].await(c.t, "GET /lowest", "version 2")
	wantText(c.t, c.operator.run(c.t, 0, "node", "list"), "loyalty=2")
	c.nodes[0].await(c.t, "GET /v1/cluster/doctor", "no data folder needs an old encryption key")
	c.edit(c.nodes, oldKeys, "")
	c.reload(0, "old_encryption_keys")
	if now := must.Get(config.Load(c.nodes[0].config)).Security; now.EncryptionKey == old || now.OldEncryptionKeys != nil {
		c.t.Error("the file still has the old key")
	}
}

// checkBooks waits until the acquirers have each payment once, and have reversed just those that were not confirmed.
func (c *changing) checkBooks(acquirers []*localcluster.Acquirer) {
	gridtest.Eventually(c.t, "the last reversals", func() bool {
		seen, open := map[int64]bool{}, false
		for _, acquirer := range acquirers {
			ledger := must.Get(acquirer.Ledger(c.t.Context()))
			for _, entry := range ledger {
				confirmed, known := c.confirmed.Load(entry.Amount)
				if !known || seen[entry.Amount] || entry.Requests != 1 || confirmed == true && entry.Status != "approved" {
					c.t.Fatalf("confirmed is %v, and the acquirer has %+v", confirmed, entry)
				}
				seen[entry.Amount], open = true, open || confirmed == false && entry.Status != "reversed"
			}
			if len(ledger) == 0 {
				c.t.Fatal("an acquirer has had no payment")
			}
		}
		if made := c.paid.Load() + 1; int64(len(seen)) != made {
			c.t.Fatalf("the acquirers have %d of %d payments", len(seen), made)
		}
		return !open
	})
}
