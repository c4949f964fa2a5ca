package qrpay

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/paygrid/paygrid/gridtest"
	"github.com/paygrid/paygrid/plugins/internal/webtest"
	"github.com/paygrid/paygrid/plugins/qrpay/internal/wallet"
)

// edited returns the market's grid.yaml with some texts replaced.
func (m *market) edited(oldAndNew ...string) string {
	return strings.NewReplacer(oldAndNew...).Replace(fmt.Sprintf(marketConfig, m.network.URL(), time.Hour))
}

func TestReload(t *testing.T) {
	t.Parallel()
	m := newMarket(t).open(t, 1, time.Hour)
	alice := m.customer("alice", 0)
	alice.pay(alice.session(t, m.code), "first", 100).is(t, 201, paid)
	oldWallet, oldKeys := `url: "`+m.network.URL()+`", timeout`, m.network.URL()+"/jwks.json"
	walletAt := func(d *gridtest.Downstream) string { return `url: "` + d.URL() + `", timeout` }

	var debits atomic.Int32
	issuer := wallet.NewIssuer()
	moved := gridtest.NewDownstream(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/keys" {
			issuer.ServeKeys(w, r)
		} else if r.Header.Get("Authorization") != "Bearer rotated" {
			w.WriteHeader(http.StatusUnauthorized)
		} else if m.wallet.ServeHTTP(w, r); r.URL.Path == "/debits" {
			debits.Add(1)
		}
	}))
	another := gridtest.NewDownstream(t, wallet.NewSimulator(wallet.Behaviour{Balance: 10_000}))

	t.Run("what would stop payments is refused, and what needs a restart is named", func(t *testing.T) {
		webtest.Refused(t, m, m.edited("session_ttl: 30m", "session_ttl: 0s"), "session_ttl: must be positive")
		webtest.Refused(t, m, m.edited(oldKeys, moved.URL()+"/typo"), "tokens.jwks_url: it gives no key")
		if said := webtest.Refused(t, m, m.edited(oldWallet, walletAt(moved)), "with 401"); strings.Contains(said, "secret") {
			t.Errorf("the error shows the header: %s", said)
		}
		webtest.Reload(t, m, m.edited()+"    scheme: com.example\n    notices: {shop: other}\n", "plugins.qrpay.notices.shop", "plugins.qrpay.scheme")
		withoutSection, _, _ := strings.Cut(m.edited(), "plugins:")
		webtest.Reload(t, m, withoutSection, "plugins.qrpay")
		alice.pay(alice.session(t, m.code), "second", 100).is(t, 201, paid)
	})

	t.Run("a payment in flight keeps another service out, and finishes while its own one moves", func(t *testing.T) {
		held, session, answered := m.network.Next("POST /debits").HoldAnswer(), alice.session(t, m.code), make(chan answer, 1)
		go func() { answered <- alice.pay(session, "held", 100) }()
		held.Wait()
		webtest.Refused(t, m, m.edited(oldWallet, walletAt(another)), "1 unfinished")
		webtest.Reload(t, m, m.edited(oldWallet, walletAt(moved), "Bearer secret", "Bearer rotated", oldKeys, moved.URL()+"/keys", "repair_after: 3m", "repair_after: 150s"))
		held.Release()
		(<-answered).is(t, 201, paid)

		alice.scan(m.code).is(t, 401, "bad_token")
		alice.token = issuer.Sign(wallet.Claims("alice"))
		alice.pay(alice.session(t, m.code), "moved", 100).is(t, 201, paid)
		if m.charged(t, "alice", 400); debits.Load() != 1 {
			t.Errorf("the new address got %d debits, want 1", debits.Load())
		}
	})

	t.Run("the repair has the new address and time, and is owed its cancel", func(t *testing.T) {
		session := alice.session(t, m.code)
		moved.Every("POST /debits").CutOffAnswer()
		alice.pay(session, "lost", 100).is(t, 504, "outcome_unknown")
		cancel := moved.Next("POST /debits/{id}/cancel").Hold()
		m.Advance(150 * time.Second)
		cancel.Wait()
		webtest.Refused(t, m, m.edited(oldWallet, walletAt(another)), "1 unfinished")
		cancel.Release()
		m.noticed(t, session, cancelled)
		m.charged(t, "alice", 400)
		gridtest.Eventually(t, "the other service to be taken", func() bool {
			_, err := m.Reload(m.edited(oldWallet, walletAt(another)))
			return err == nil
		})
	})
}
