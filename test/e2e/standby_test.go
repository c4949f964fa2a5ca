//go:build linux

package e2e

import (
	"encoding/json"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/paygrid/paygrid/gridtest"
	"github.com/paygrid/paygrid/internal/dev/localcluster"
	"github.com/paygrid/paygrid/internal/testutil/must"
)

// A tap is a site's line to the acquirer, and counts what is sent on it.
type tap struct {
	net.Listener
	sent atomic.Int64
}

func (l *tap) Write(data []byte) (int, error) {
	l.sent.Add(int64(len(data)))
	return len(data), nil
}

func newTap(t *testing.T, target string) *tap {
	l := &tap{Listener: must.Get(net.Listen("tcp", "127.0.0.1:0"))}
	var copying sync.WaitGroup
	t.Cleanup(copying.Wait)
	t.Cleanup(func() { _ = l.Close() })
	copying.Go(func() {
		for near, err := l.Accept(); err == nil; near, err = l.Accept() {
			far := must.Get(net.Dial("tcp", target))
			pass := func(to net.Conn, from io.Reader) {
				_, _ = io.Copy(to, from) // until either end is killed
				_ = to.Close()
			}
			copying.Go(func() { pass(far, io.TeeReader(near, l)) })
			copying.Go(func() { pass(near, far) })
		}
	})
	return l
}

// books are the callers' own records. Each payment has an amount of its own, which is also in its ID.
type books struct {
	mu               sync.Mutex
	begun, confirmed []int
}

func order(amount int) string { return fmt.Sprint("order-", amount) }

// pay takes payments until its node dies, and confirms two in three.
func (b *books) pay(gateway caller) {
	for status := -1; status != 0; time.Sleep(10 * time.Millisecond) {
		b.mu.Lock()
		amount := 100 + len(b.begun)
		b.begun = append(b.begun, amount)
		b.mu.Unlock()
		if status, _ = gateway.try("POST /v1/card/payments", payment(order(amount), amount)); status != 201 || amount%3 == 0 {
			continue
		}
		if status, _ = gateway.try("POST /v1/card/payments/"+order(amount)+"/confirm", ""); status == 200 {
			b.mu.Lock()
			b.confirmed = append(b.confirmed, amount)
			b.mu.Unlock()
		}
	}
}

// awaitConfirms returns the last of so many.
func (b *books) awaitConfirms(t *testing.T, count int) (amount int) {
	gridtest.Eventually(t, "confirmed payments", func() bool {
		b.mu.Lock()
		defer b.mu.Unlock()
		if len(b.confirmed) >= count {
			amount = b.confirmed[len(b.confirmed)-1]
		}
		return amount != 0
	})
	return amount
}

// This is the runbook of docs/standby.md.
func TestTheDrillOfLosingASite(t *testing.T) {
	startsProcesses(t)
	ctx, from := t.Context(), "file://"+filepath.Join(t.TempDir(), "archive")
	acquirer, err := localcluster.StartAcquirer(ctx, os.Args[0], t.TempDir())
	must.OK(t, err)
	t.Cleanup(acquirer.Kill)
	key := strings.Repeat("A", 43) + "="
	site := func(shards int) string {
		return fmt.Sprintf("cluster: {shards: %d}\nsecurity: {encryption_key: %s}\narchive: {url: %q}", shards, key, from)
	}
	plugins := func(address string) string {
		return fmt.Sprintf(`
plugins:
  cardpay:
    confirm_within: 4s
    card_key: %s
    acquirers: [{name: main, protocol: iso8583, address: %q, timeout: 2s}]`, key, address)
	}
	start := func(nodes int, file string, env ...string) *localcluster.Cluster {
		c, err := localcluster.Start(ctx, localcluster.Options{Binary: os.Args[0], Dir: t.TempDir(), Nodes: nodes, Config: file, Env: env})
		must.OK(t, err)
		t.Cleanup(c.Kill)
		return c
	}
	tokyo := start(3, site(2)+plugins(acquirer.Address))
	caller{url: tokyo.Nodes[0].URL}.await(t, "GET /v1/archive", `"latest"`)
	line := newTap(t, acquirer.Address)
	osaka := start(1, site(3)+plugins(line.Addr().String()), "PAYGRID_STANDBY=true")
	standby, operator := caller{url: osaka.Nodes[0].URL}, shellFor(osaka.Nodes[0].URL)
	wantText(t, operator.run(t, 0, "restore", "--from", from, "--follow"), "Standby of "+from) // which it is already

	var b books
	var tills sync.WaitGroup
	for _, node := range tokyo.Nodes {
		tills.Go(func() { b.pay(caller{url: node.URL}) })
	}
	safe := b.awaitConfirms(t, 20)
	standby.await(t, "GET /v1/card/payments/"+order(safe), `"status":"confirmed"`)
	wantText(t, standby.want(t, 503, "POST /v1/card/payments", payment("early", 1)), "standby")
	wantText(t, operator.run(t, 1, "hold", "resume"), "promote")
	// The standby has this payment, and will hardly get its confirm.
	const late = 98
	gateway := caller{url: tokyo.Nodes[0].URL}
	gateway.want(t, 201, "POST /v1/card/payments", strings.Replace(payment(order(late), late), "{", `{"confirm_within":"10m",`, 1))
	standby.await(t, "GET /v1/card/payments/"+order(late), `"status":"authorized"`)
	gateway.want(t, 200, "POST /v1/card/payments/"+order(late)+"/confirm", "")

	tokyo.Kill()
	for _, node := range tokyo.Nodes {
		must.OK(t, os.RemoveAll(node.DataDir))
	}
	tills.Wait()
	b.begun, b.confirmed = append(b.begun, late), append(b.confirmed, late)
	if sent := line.sent.Load(); sent != 0 {
		t.Fatalf("the standby sent %d bytes to the acquirer", sent)
	}

	wantText(t, operator.run(t, 0, "cluster", "promote"), "this cluster is the primary", "Replay from some minutes before", "are held")
	lost := map[int]bool{}
	for _, amount := range b.begun {
		status, _ := standby.try("GET /v1/card/payments/"+order(amount), "")
		if lost[amount] = status == 404; !slices.Contains(b.confirmed, amount) {
			standby.want(t, 200, "POST /v1/card/payments/"+order(amount)+"/replay-id", "")
		} else if lost[amount] {
			standby.want(t, 404, "POST /v1/card/payments/"+order(amount)+"/replay-confirm", "")
		} else {
			standby.want(t, 200, "POST /v1/card/payments/"+order(amount)+"/replay-confirm", "")
		}
	}
	operator.run(t, 0, "hold", "resume")
	for _, amount := range b.begun {
		gridtest.Eventually(t, order(amount)+" to end", func() bool {
			_, answer := standby.try("GET /v1/card/payments/"+order(amount), "")
			var p struct{ Status string }
			_ = json.Unmarshal([]byte(answer), &p) // a refusal has none
			return lost[amount] || p.Status == "confirmed" || p.Status == "reversed"
		})
	}

	var named []string
	ledger := must.Get(acquirer.Ledger(ctx))
	for _, entry := range ledger {
		switch amount := int(entry.Amount); {
		case slices.Contains(b.confirmed, amount) && entry.Status != "approved", entry.Requests > 1:
			t.Errorf("the acquirer has %+v", entry)
		case lost[amount] && entry.Status == "approved":
			named = append(named, entry.Reference)
		case amount%3 == 0 && entry.Status == "approved":
			t.Errorf("%s was never confirmed, and is charged", order(amount))
		}
	}
	t.Logf("of %d payments, %d charges of the last moment are not in the grid", len(b.begun), len(named))
	statement := writeFile(t, "statement.csv", caller{url: acquirer.URL}.want(t, 200, "GET /ledger.csv", ""))
	report := operator.run(t, min(len(named), 1), "payment", "reconcile", statement, "--day", ledger[0].Time.UTC().Format(time.DateOnly))
	wantText(t, strings.Join(strings.Fields(report), " "), append(named, fmt.Sprint("differences ", len(named)))...)

	// The new primary takes payments, and goes on with the archive.
	standby.want(t, 201, "POST /v1/card/payments", payment("next", 1))
	standby.await(t, "GET /v1/archive", `"state":"writing"`)
	wantText(t, operator.run(t, 0, "restore", "--check", "--from", from, "--config", osaka.ConfigFile()), "it restores from")
}
