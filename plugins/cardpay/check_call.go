package cardpay

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/paygrid/paygrid/grid"
	"github.com/paygrid/paygrid/plugin"
)

const (
	maxReason = 200 // characters
	// maxChecks bounds the calls that a node has running, which matters once a check ignores its timeout.
	maxChecks = 10_000
)

// A checker is a node's checks, those in Go first.
type checker struct {
	checkSettings
	hooks   []Check
	running chan struct{}
	calls   *prometheus.HistogramVec
}

// newChecker returns nil if there is no check.
func (s *service) newChecker() (*checker, error) {
	c := &checker{checkSettings: *cmp.Or(s.settings.Check, new(checkSettings)), hooks: slices.Clone(s.settings.checks)}
	if c.Webhook != "" {
		hook := newCheckWebhook(c.checkSettings, s.host.Now)
		c.hooks = append(c.hooks, hook.call)
		context.AfterFunc(s.background, hook.client.CloseIdleConnections)
	}
	if len(c.hooks) == 0 {
		return nil, nil
	}
	c.Timeout, c.running = cmp.Or(c.Timeout, defaultCheckTimeout), make(chan struct{}, maxChecks)
	c.calls = prometheus.NewHistogramVec(prometheus.HistogramOpts{
		Name: "paygrid_cardpay_check_seconds", Help: "Time spent waiting for the check of a payment, by its outcome.",
	}, []string{"outcome"})
	return c, s.host.Metrics().Register(c.calls)
}

// check returns why the payment is to be declined, or "".
func (a *attempt) check(ctx context.Context, fingerprint string) (refusal string, _ error) {
	c := a.screen.checker
	if c == nil {
		return "", nil
	}
	defer grid.Stage(ctx, "check")()
	for _, hook := range c.hooks {
		started, outcome := time.Now(), "allowed"
		switch answer, err := a.callCheck(ctx, hook, a.checkRequest(ctx, fingerprint)); {
		case ctx.Err() != nil: // the node stops, which is no fault of the check's
			return "", notScreened(ctx.Err())
		case err != nil:
			a.logger.Warn("the check of a payment failed", "payment", a.request.ID, "on_error", cmp.Or(c.OnError, "decline"), "error", err)
			if outcome = "error"; c.OnError != "allow" {
				refusal = "the check failed"
			}
		case !answer.Allow:
			outcome, refusal = "refused", cmp.Or(fitReason(answer.Reason, a.request.Card.Number), "refused by the check")
		}
		if c.calls.WithLabelValues(outcome).Observe(time.Since(started).Seconds()); refusal != "" {
			break
		}
	}
	return refusal, nil
}

// callCheck returns at the timeout, whatever the hook does.
func (s *service) callCheck(ctx context.Context, hook Check, request CheckRequest) (CheckAnswer, error) {
	c := s.screen.checker
	select {
	case c.running <- struct{}{}:
	default:
		return CheckAnswer{}, fmt.Errorf("%d earlier calls have not returned", maxChecks)
	}
	ctx, cancel := context.WithTimeout(ctx, c.Timeout)
	defer cancel()
	var answer CheckAnswer
	err, done := errors.New("it ended without an answer"), make(chan struct{})
	s.workers.Go(func() {
		defer func() {
			if value := recover(); value != nil {
				err = fmt.Errorf("panic: %v\n%s", value, debug.Stack())
			}
			<-c.running
			close(done)
		}()
		answer, err = hook(ctx, request)
	})
	select {
	case <-done:
		return answer, err
	case <-ctx.Done():
		return CheckAnswer{}, fmt.Errorf("no answer within %s", c.Timeout)
	}
}

// fitReason makes a check's text fit to store.
func fitReason(reason, card string) string {
	words := strings.FieldsFunc(strings.ToValidUTF8(reason, "?"), func(r rune) bool { return unicode.IsSpace(r) || unicode.IsControl(r) })
	// Masking comes before the cut, which could leave most of a number, and after it, which could make one.
	reason = plugin.MaskCardNumbers(strings.Join(words, " "))
	reason = plugin.MaskCardNumbers(fmt.Sprintf("%.*s", maxReason, reason))
	if plugin.RefuseCardNumber("reason", reason, card) != nil {
		return ""
	}
	return reason
}
