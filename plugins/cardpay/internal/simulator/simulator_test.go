package simulator_test

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/paygrid/paygrid/plugins/cardpay/acquirer"
	"github.com/paygrid/paygrid/plugins/cardpay/internal/httpjson"
	"github.com/paygrid/paygrid/plugins/cardpay/internal/iso"
	"github.com/paygrid/paygrid/plugins/cardpay/internal/simulator"
	"github.com/paygrid/paygrid/plugins/cardpay/internal/testhost"
)

func overISO(t *testing.T, bank *simulator.Acquirer) (acquirer.Adapter, error) {
	codec, _ := iso.NewCodec(iso.Format{})
	var links sync.WaitGroup
	t.Cleanup(links.Wait)
	environment := acquirer.Environment{Timeout: time.Minute, Logger: slog.New(slog.DiscardHandler), Unexpected: func(string, string, ...any) {}}
	return iso.NewClient(environment, iso.Settings{SkipSignOn: true}, func(context.Context) (net.Conn, error) {
		near, far := net.Pipe()
		links.Go(func() { bank.ServeLink(t.Context(), far, codec) })
		return near, nil
	})
}

func overHTTP(t *testing.T, bank *simulator.Acquirer) (acquirer.Adapter, error) {
	server := httptest.NewServer(bank.Handler())
	t.Cleanup(server.Close)
	return httpjson.NewClient(acquirer.Environment{Address: server.URL, Unexpected: func(string, string, ...any) {}}, nil, nil)
}

// A till is an adapter with a simulator of its own behind it.
type till struct {
	acquirer.Adapter
	acquirer.Capturer
	t       *testing.T
	bank    *simulator.Acquirer
	repeats acquirer.Outcome // how the protocol answers a refund or capture that it has had
}

func overBothProtocols(t *testing.T, test func(*testing.T, till)) {
	for name, connect := range map[string]func(*testing.T, *simulator.Acquirer) (acquirer.Adapter, error){"iso": overISO, "http": overHTTP} {
		t.Run(name, func(t *testing.T) {
			bank := simulator.New(simulator.Options{Keep: 10})
			adapter, err := connect(t, bank)
			if err != nil {
				t.Fatal(err)
			}
			var running sync.WaitGroup
			running.Go(func() { adapter.Run(t.Context()) })
			t.Cleanup(running.Wait)
			test(t, till{adapter, adapter.(acquirer.Capturer), t, bank, map[string]acquirer.Outcome{"iso": acquirer.Duplicate, "http": acquirer.Approved}[name]})
		})
	}
}

func message(trace int) acquirer.Message {
	return acquirer.Message{Trace: trace, Reference: strconv.Itoa(trace), Time: time.Now()}
}

func (l till) payment(trace int, card string) acquirer.Authorization {
	a := acquirer.Authorization{SendBy: time.Now().Add(time.Minute), Payment: acquirer.Payment{
		Message: message(trace), Merchant: "M1", Amount: 500, Currency: "USD", Card: acquirer.Card{Number: card, Expiry: "2812"},
	}}
	a.Memo, _ = l.Prepare(a)
	return a
}

func (l till) expect(want acquirer.Outcome) func(acquirer.Answer, error) {
	return func(got acquirer.Answer, err error) {
		if l.t.Helper(); err != nil || got.Outcome != want {
			l.t.Fatalf("got %v, %v; want outcome %v", got, err, want)
		}
	}
}

func TestTheLedgerFollowsBothProtocols(t *testing.T) {
	overBothProtocols(t, func(t *testing.T, adapter till) {
		ctx, bank, payment, expect := t.Context(), adapter.bank, adapter.payment, adapter.expect
		good, bad, silent := payment(1, "4111111111111111"), payment(2, simulator.DeclinedCard), payment(3, simulator.SilentCard)
		expect(acquirer.NotFound)(adapter.Reverse(ctx, acquirer.Reversal{Payment: good.Payment}))
		expect(acquirer.Approved)(adapter.Authorize(ctx, good))
		expect(acquirer.Undecided)(adapter.Authorize(ctx, good))
		expect(acquirer.Declined)(adapter.Authorize(ctx, bad))
		refund := acquirer.Refund{Message: message(4), Amount: 300, Payment: good.Payment}
		expect(acquirer.Approved)(adapter.Refund(ctx, refund))
		refund.Repeat = true
		expect(adapter.repeats)(adapter.Refund(ctx, refund))
		refund.Message = message(5)
		expect(acquirer.Declined)(adapter.Refund(ctx, refund))

		var running sync.WaitGroup
		defer running.Wait()
		waiting, giveUp := context.WithCancel(ctx)
		defer giveUp()
		running.Go(func() {
			if _, err := adapter.Authorize(waiting, silent); err == nil || errors.Is(err, acquirer.ErrNotSent) {
				t.Errorf("a lost answer must leave the outcome unknown; got %v", err)
			}
		})
		testhost.Eventually(t, "the approval is in the ledger", func() bool { return len(bank.Ledger()) == 3 })
		giveUp()
		expect(acquirer.Approved)(adapter.Reverse(ctx, acquirer.Reversal{Payment: silent.Payment}))

		l := bank.Ledger()
		if l[0].Status != "approved" || l[0].Refunded != 300 || l[0].Requests != 2 || l[1].Status != "declined" || l[2].Status != "reversed" {
			t.Errorf("the ledger is %+v", l)
		}
	})
}

func TestOverHTTPOnlyAResultDecidesAndOnlyAFailedDialIsNotSent(t *testing.T) {
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/authorizations" || r.Header.Get("Authorization") != "Bearer key" {
			t.Errorf("got %s with %v", r.URL, r.Header)
		}
		http.Redirect(w, r, "/elsewhere", http.StatusSeeOther)
	}))
	defer server.Close()
	environment, headers := acquirer.Environment{Address: server.URL, Unexpected: func(string, string, ...any) {}}, map[string]string{"Authorization": "Bearer key"}
	a := acquirer.Authorization{SendBy: time.Now().Add(time.Minute), Payment: acquirer.Payment{Amount: 1}}

	trusting, _ := httpjson.NewClient(environment, headers, server.Client().Transport.(*http.Transport).TLSClientConfig)
	if _, err := trusting.Authorize(t.Context(), a); err == nil || errors.Is(err, acquirer.ErrNotSent) {
		t.Errorf("a redirect gave %v", err)
	}
	wary, _ := httpjson.NewClient(environment, headers, nil)
	if _, err := wary.Authorize(t.Context(), a); !errors.Is(err, acquirer.ErrNotSent) {
		t.Errorf("a failed handshake gave %v", err)
	}
}
