package simulator_test

import (
	"net/http"
	"net/http/httptest"
	"regexp"
	"testing"

	"github.com/paygrid/paygrid/plugins/cardpay/acquirer"
	"github.com/paygrid/paygrid/plugins/cardpay/internal/simulator"
)

const approved, declined = acquirer.Approved, acquirer.Declined

func (l till) hold(trace int) acquirer.Payment {
	a := l.payment(trace, "4111111111111111")
	a.Hold = true
	l.expect(approved)(l.Authorize(l.t.Context(), a))
	return a.Payment
}

func (l till) capture(p acquirer.Payment, trace int, amount int64) (acquirer.Answer, error) {
	return l.Capture(l.t.Context(), acquirer.Capture{Message: message(trace), Amount: amount, Payment: p})
}

func (l till) release(p acquirer.Payment, stays int64) (acquirer.Answer, error) {
	return l.Release(l.t.Context(), acquirer.Release{Reversal: acquirer.Reversal{Payment: p}, Captured: stays})
}

// hasBooks checks what the newest entry has held, captured, released and refunded.
func (l till) hasBooks(want ...int64) {
	ledger := l.bank.Ledger()
	e := ledger[len(ledger)-1]
	if l.t.Helper(); [4]int64(want) != [4]int64{e.Held, e.Captured, e.Released, e.Refunded} {
		l.t.Fatalf("the entry is %+v; want %v", e, want)
	}
}

// hasStatement checks the lines of /ledger.csv without their times.
func (l till) hasStatement(want string) {
	response := httptest.NewRecorder()
	l.bank.Handler().ServeHTTP(response, httptest.NewRequest(http.MethodGet, "/ledger.csv", nil))
	if got := regexp.MustCompile(`^.*\n|,[^,]*Z`).ReplaceAllString(response.Body.String(), ""); got != want {
		l.t.Helper()
		l.t.Fatalf("the statement has %q; want %q", got, want)
	}
}

func TestAHoldIsCapturedReleasedAndRefundedWithinItsBounds(t *testing.T) {
	overBothProtocols(t, func(t *testing.T, l till) {
		p := l.hold(1)
		refund := acquirer.Refund{Message: message(9), Amount: 150, Payment: p}
		l.hasStatement("")
		l.expect(approved)(l.capture(p, 2, 100))
		l.expect(l.repeats)(l.capture(p, 2, 100))
		l.expect(declined)(l.capture(p, 3, 401))
		l.expect(declined)(l.Refund(t.Context(), refund))
		l.hasBooks(400, 100, 0, 0)

		l.expect(approved)(l.release(p, 300))
		l.expect(declined)(l.capture(p, 4, 201))
		l.expect(approved)(l.capture(p, 5, 50))
		l.expect(approved)(l.release(p, 150))
		l.expect(approved)(l.release(p, 300))
		l.expect(declined)(l.release(p, 149))
		l.expect(declined)(l.Reverse(t.Context(), acquirer.Reversal{Payment: p}))
		l.expect(approved)(l.Refund(t.Context(), refund))
		l.hasBooks(0, 150, 350, 150)
		l.hasStatement("2,100,captured\n5,50,captured\n9,150,refunded\n")
	})
}

func TestAFullReversalMayFollowAReleaseAndEndsTheHold(t *testing.T) {
	overBothProtocols(t, func(t *testing.T, l till) {
		p := l.hold(1)
		l.expect(approved)(l.release(p, 200))
		l.expect(approved)(l.Reverse(t.Context(), acquirer.Reversal{Payment: p}))
		l.expect(approved)(l.release(p, 200))
		l.expect(declined)(l.capture(p, 2, 200))
		l.hasBooks(0, 0, 500, 0)
		l.hasStatement("1,500,reversed\n")
	})
}

func TestACheckASaleAndAPartialApprovalAreNoHolds(t *testing.T) {
	overBothProtocols(t, func(t *testing.T, l till) {
		check, sale, partial := l.payment(1, "4111111111111111"), l.payment(2, "4111111111111111"), l.payment(3, simulator.PartialCard)
		check.Amount, sale.MerchantInitiated = 0, true
		l.expect(approved)(l.Authorize(t.Context(), check))
		l.expect(approved)(l.Authorize(t.Context(), sale))
		l.expect(declined)(l.capture(sale.Payment, 4, 100))
		l.expect(declined)(l.release(sale.Payment, 100))
		l.expect(acquirer.Undecided)(l.Authorize(t.Context(), partial))
		l.hasStatement("2,500,approved\n3,250,approved\n")
		l.expect(approved)(l.Reverse(t.Context(), acquirer.Reversal{Payment: partial.Payment}))
		l.hasStatement("2,500,approved\n3,500,reversed\n")
	})
}
