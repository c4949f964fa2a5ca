//go:build integration

package iso

import (
	"context"
	"testing"
	"time"

	"github.com/paygrid/paygrid/plugins/cardpay/acquirer"
	"github.com/paygrid/paygrid/plugins/cardpay/internal/testhost"
)

func TestIntegrationAHostBuiltOnJ8583TakesEveryMessageInEveryEncoding(t *testing.T) {
	for encoding, host := range testhost.StartJ8583(t, "testdata/j8583", "ascii", "bcd", "ebcdic") {
		t.Run(encoding, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
			defer cancel()
			expect := func(want acquirer.Answer) func(acquirer.Answer, error) {
				return func(got acquirer.Answer, err error) {
					if t.Helper(); err != nil || got != want {
						t.Fatalf("got %v, %v; want %v", got, err, want)
					}
				}
			}
			done := acquirer.Answer{Outcome: acquirer.Approved, Code: "00"}
			client := connect(t, host.Address, environment(nil), Settings{Format: Format{Encoding: encoding}})
			a, other := payment(client, 42), payment(client, 43)
			a.VerificationCode = "737"

			expect(acquirer.Answer{Outcome: acquirer.Approved, Code: "00", ApprovalCode: "J8583A"})(client.Authorize(ctx, a))
			expect(done)(client.Refund(ctx, acquirer.Refund{Message: other.Message, Amount: 200, Payment: a.Payment}))
			expect(done)(client.Reverse(ctx, acquirer.Reversal{Payment: a.Payment, ApprovalCode: "J8583A"}))
			expect(done)(client.Reverse(ctx, acquirer.Reversal{Payment: a.Payment, Repeat: true}))
			expect(acquirer.Answer{Outcome: acquirer.NotFound, Code: "25"})(client.Reverse(ctx, acquirer.Reversal{Payment: other.Payment}))

			hold, check := payment(client, 50), payment(client, 51)
			hold.VerificationCode, hold.Hold = "737", true
			check.VerificationCode, check.Amount = "737", 0
			capture := acquirer.Capture{Message: payment(client, 52).Message, Amount: 700, Payment: hold.Payment, ApprovalCode: "J8583A"}
			release := acquirer.Release{Reversal: acquirer.Reversal{Payment: hold.Payment}, Captured: 700}
			expect(acquirer.Answer{Outcome: acquirer.Approved, Code: "85", ApprovalCode: "J8583A"})(client.Authorize(ctx, check))
			expect(acquirer.Answer{Outcome: acquirer.Approved, Code: "00", ApprovalCode: "J8583A"})(client.Authorize(ctx, hold))
			expect(done)(client.Capture(ctx, capture))
			capture.Repeat = true
			expect(acquirer.Answer{Outcome: acquirer.Duplicate, Code: "94"})(client.Capture(ctx, capture))
			expect(done)(client.Release(ctx, release))
			release.Repeat = true
			expect(done)(client.Release(ctx, release))
			capture.Message, capture.Amount = payment(client, 53).Message, 1
			expect(acquirer.Answer{Outcome: acquirer.Declined, Code: "05"})(client.Capture(ctx, capture))
		})
	}
}
