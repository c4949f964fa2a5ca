package qrpay

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/paygrid/paygrid/gridtest"
	"github.com/paygrid/paygrid/idempotency"
)

// insist repeats a call through an election, as an app would.
func insist(t *testing.T, call func() answer) (last answer) {
	t.Helper()
	gridtest.Eventually(t, "an answer from the cluster", func() bool {
		last = call()
		return last.status != http.StatusServiceUnavailable
	})
	return last
}

func TestANodeIsKilledInMidPayment(t *testing.T) {
	t.Parallel()
	m := newMarket(t).open(t, 3, time.Hour)
	type purchase struct {
		customer, session string
		retries           bool
	}
	var purchases []purchase
	// Each payment is stopped at a point of its own, and then its node dies with all of them open.
	for point, stop := range map[string]func(gridtest.Calls) *gridtest.Fault{
		"never arrives": gridtest.Calls.Drop, "is debited": gridtest.Calls.HoldAnswer, "arrives late": gridtest.Calls.Hold,
	} {
		for _, retries := range []bool{true, false} {
			name := fmt.Sprint(point, ", retried: ", retries)
			customer := m.customer(name, 0)
			p := purchase{name, customer.session(t, m.code), retries}
			fault := stop(m.network.Next("POST /debits"))
			go customer.pay(p.session, "k", 500)
			fault.Wait()
			purchases = append(purchases, p)
		}
	}
	m.Node(0).Kill()

	for _, p := range purchases {
		customer := m.customer(p.customer, 1)
		insist(t, func() answer { return customer.payment(p.session) }).is(t, 200, pending)
		insist(t, func() answer { return customer.pay(p.session, "k", 500) }).is(t, 409, "in_flight")
	}
	m.Advance(walletTimeout)
	for _, p := range purchases {
		if p.retries {
			insist(t, func() answer { return m.customer(p.customer, 2).pay(p.session, "k", 500) }).is(t, 201, paid)
		}
	}
	m.Advance(repairAfter)
	for _, p := range purchases {
		if !p.retries {
			m.noticed(t, p.session, cancelled)
			insist(t, func() answer { return m.customer(p.customer, 2).pay(p.session, "k", 500) }).is(t, 402, cancelled)
		}
	}

	m.network.Heal() // the late debits arrive now
	gridtest.Eventually(t, "the late debit to be cancelled", func() bool {
		m.Advance(30 * time.Second)
		late, retried := m.debitsOf("arrives late, retried: false"), m.debitsOf("arrives late, retried: true")
		return len(late) == 1 && late[0].Status == idempotency.Cancelled && retried[0].Requests == 2
	})
	m.Node(0).Restart()
	for _, p := range purchases {
		status, amount := cancelled, int64(0)
		if p.retries {
			status, amount = paid, 500
		}
		insist(t, func() answer { return m.customer(p.customer, 0).payment(p.session) }).is(t, 200, status)
		m.charged(t, p.customer, amount)
		m.noticed(t, p.session, status)
	}
}

func TestTheWalletFails(t *testing.T) {
	t.Parallel()
	m := newMarket(t).open(t, 1, time.Hour)

	t.Run("a retry learns a lost answer without a second debit", func(t *testing.T) {
		alice := m.customer("alice", 0)
		session := alice.session(t, m.code)
		m.network.Next("POST /debits").CutOffAnswer()
		alice.pay(session, "k", 300).is(t, 504, "outcome_unknown")
		m.network.Next("GET /debits/{id}").Fail(500)
		alice.pay(session, "k", 300).is(t, 504, "outcome_unknown")
		alice.pay(session, "k", 300).is(t, 201, paid)
		if debits := m.debitsOf("alice"); len(debits) != 1 || debits[0].Requests != 1 {
			t.Fatalf("%+v", debits)
		}
	})

	t.Run("a proxy's 404 is not taken for the wallet's", func(t *testing.T) {
		bob := m.customer("bob", 0)
		session := bob.session(t, m.code)
		m.network.Next("POST /debits").CutOffAnswer()
		bob.pay(session, "k", 300).is(t, 504, "outcome_unknown")
		proxy := m.network.Every("/debits/").Fail(404)
		m.Advance(repairAfter)
		gridtest.Eventually(t, "the repair to ask again", func() bool { return proxy.Count() >= 2 })
		bob.payment(session).is(t, 200, pending)
		m.network.Next("POST /debits/{id}/cancel").CutOff()
		proxy.Release()
		m.noticed(t, session, cancelled)
		m.charged(t, "bob", 0)
	})
}
