package cardpay

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/paygrid/paygrid/gridtest"
	"github.com/paygrid/paygrid/plugin"
)

func withCheck(check Check) func(*gridtest.Options) {
	return func(options *gridtest.Options) {
		plugins := options.Plugins
		options.Plugins = func() []plugin.Plugin {
			all := plugins()
			WithCheck(check)(all[0].(*cardPlugin))
			return all
		}
	}
}

func (o *order) isRefused(reason string) {
	o.t.Helper()
	r := o.authorize().is(o.t, 402, declined)
	equal(o.t, "the reason", r.History[len(r.History)-1].Reason, reason)
	equal(o.t, "a repeat", o.authorize().body, r.body)
}

func TestTheWebhookDecidesOnceAndNeverSeesTheCard(t *testing.T) {
	t.Parallel()
	var calls, cleared tape
	hook := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if r.URL.Path == "/clearing" {
			fmt.Fprintf(&cleared, "%s\n", body)
			return
		}
		mac := hmac.New(sha256.New, []byte("key"))
		fmt.Fprintf(mac, "%s.%s.%s", r.Header.Get("Webhook-Id"), r.Header.Get("Webhook-Timestamp"), body)
		var payment CheckRequest
		if r.Header.Get("Webhook-Signature") != "v1,"+base64.StdEncoding.EncodeToString(mac.Sum(nil)) || json.Unmarshal(body, &payment) != nil {
			t.Errorf("the call is %v %s", r.Header, body)
		}
		fmt.Fprintf(&calls, "%s\n", body)
		switch answer := payment.Metadata["answer"]; answer {
		case "redirect":
			http.Redirect(w, r, "/elsewhere", http.StatusTemporaryRedirect)
		case "500":
			http.Error(w, `{"allow":true}`, http.StatusInternalServerError)
		case "long":
			fmt.Fprint(w, `{"allow":true}`, strings.Repeat(" ", maxCheckAnswer))
		case "wordy":
			fmt.Fprintf(w, `{"allow":false,"reason":"card\n%s %s"}`, visa, strings.Repeat("é", 999))
		default:
			fmt.Fprint(w, answer)
		}
	}))
	t.Cleanup(hook.Close)
	s := start(t, fmt.Sprintf(`check: {webhook: %q, secret: whsec_a2V5, timeout: 1m}, clearing: {webhook: "%[1]s/clearing"},
		velocity: [{by: card, within: 1h, max_count: 1}]`, hook.URL))
	answered := func(answer string) *order {
		o := s.order(t, visa)
		o.Card.CVV, o.Metadata = secretCode, map[string]string{"answer": answer}
		return o
	}
	refusals := map[string]string{
		`{"allow":false,"reason":"too far from home"}`: "too far from home",
		`{"allow":false}`: "refused by the check",
		"wordy":           "card 411111******1111 " + strings.Repeat("é", maxReason-22),
	}
	for _, answer := range []string{"", "{}", "null", "yes", `{"allow":"true"}`, `{"allow":true}x`, "redirect", "500", "long"} {
		refusals[answer] = "the check failed"
	}
	for answer, reason := range refusals {
		answered(answer).isRefused(reason)
	}
	allowed := answered(`{"allow":true,"score":3}`)
	together(6, func(int) reply { return allowed.authorize() })
	allowed.confirmed()
	s.drain(t)

	fingerprint, err := s.service().cardFingerprint(t.Context(), visa)
	equal(t, "error", err, nil)
	equal(t, "calls", strings.Count(calls.String(), `"card":"411111******1111","card_fingerprint":"`+fingerprint), len(refusals)+1)
	equal(t, "card data in the calls", len(secretsIn(calls.String())), 0)
	equal(t, "authorizations", len(s.main.Received("010")), 1)
	equal(t, "declines were cleared", strings.Count(cleared.String(), `"status":"declined"`) >= len(refusals), true)
	s.Advance(mainTimeout + horizon)
	s.drain(t)
	equal(t, "reversals", len(s.main.Received("042")), 0)
}

func TestAFailingCheckInGoGoesByOnError(t *testing.T) {
	t.Parallel()
	check := withCheck(func(_ context.Context, payment CheckRequest) (CheckAnswer, error) {
		switch payment.Merchant {
		case "panic":
			panic("oops")
		case "exit":
			runtime.Goexit()
		case "error":
			return CheckAnswer{Allow: true}, errors.New("no scores today")
		}
		return CheckAnswer{Allow: payment.Merchant == "M1", Reason: "unknown merchant"}, nil
	})
	strict, lax := start(t, "check: {timeout: 1m}", oneNode, check), start(t, "check: {timeout: 1m, on_error: allow}", oneNode, check)
	at := func(s *site, merchant string) *order {
		o := s.order(t, visa)
		o.Merchant = merchant
		return o
	}
	for _, merchant := range []string{"panic", "exit", "error"} {
		at(strict, merchant).isRefused("the check failed")
		at(lax, merchant).authorized()
	}
	at(strict, "M1").authorized()
	at(lax, "M2").isRefused("unknown merchant")
	lax.call("GET", lax.url(0)+"/metrics", nil).is(t, 200, `paygrid_cardpay_check_seconds_count{outcome="error"} 3`)
}

func TestAPaymentDoesNotWaitForACheckThatIgnoresItsTimeout(t *testing.T) {
	t.Parallel()
	var returned atomic.Bool
	s := start(t, "check: {timeout: 10ms}", oneNode, withCheck(func(context.Context, CheckRequest) (CheckAnswer, error) {
		<-t.Context().Done()
		returned.Store(true)
		return CheckAnswer{Allow: true}, nil
	}))
	s.order(t, visa).isRefused("the check failed")
	equal(t, "the check has returned", returned.Load(), false)
}
